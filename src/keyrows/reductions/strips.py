"""Runs a kernel over a matrix, a strip at a time, and collects the cross products that it makes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from keyrows.arrays import Array, Floats
from keyrows.reductions.matrix import Matrix, require_length
from keyrows.reductions.strip_kernels import add_scaled_rows
from keyrows.reductions.tiles import tile_height

FEW_COLUMNS = 512  # with more, BLAS takes the cross products
_STRIP_CELLS, _STRIP_ROWS = 1 << 14, 512
_LEAST_TO_MULTIPLY = (
    1536  # bytes of a column, which pay for adding up the lanes of each patch of products
)
_LEAST_WORK = 5e6  # products; fewer are not worth compiling a kernel
_NOTHING = np.empty((0, 0))

# Takes (start, stop, the height of a strip) and (a tile for BLAS, an upper triangle of sums).
# At most one of those two is not empty.
StripKernel = Callable[[tuple[int, int, int], tuple[Array, Floats]], None]


def run(x: Matrix, add: StripKernel) -> None:
    """With no cross products."""
    add((0, x.size, _strip_height(x)), (_NOTHING, _NOTHING))


def cross_products(
    x: Matrix,
    add: StripKernel,
    side: int,
    transform: Floats | None = None,
    precision: type[np.floating] = np.float64,
) -> Floats:
    """Of the rows of this length that the kernel makes, each times `transform` if given.

    Only the sums within a strip or a tile have the given `precision`.
    """
    strip = _strip_height(x)
    if transform is None and side <= FEW_COLUMNS:
        upper = np.zeros((side + 3, side + 3))
        strip = max(strip, _LEAST_TO_MULTIPLY // np.dtype(precision).itemsize)
        add((0, x.size, strip), (np.empty((0, 0), precision), upper))
        upper = upper[:side, :side]
        return np.where(np.tri(side, dtype=bool), upper.T, upper)
    height = min(tile_height(side), max(x.size, 1))
    products = np.zeros((side if transform is None else transform.shape[1],) * 2)
    space, product = np.empty(height * side, precision), np.empty_like(products, precision)
    for start in range(0, x.size, height):
        stop = min(start + height, x.size)
        tile = space[: (stop - start) * side].reshape((-1, side) if x.by_rows else (side, -1))
        add((start, stop, strip), (tile, _NOTHING))
        z = tile if x.by_rows else tile.T
        z = z if transform is None else z @ transform
        products += np.matmul(z.T, z, out=product)
    return products


def scaled_products(columns: Floats, roots: Floats) -> Floats:
    """Σ root² z zᵀ, for an array with one of the columns of z in each row."""
    if columns.size * len(columns) < _LEAST_WORK:
        scaled = columns * roots
        return scaled @ scaled.T
    x = contiguous(Matrix.of(columns.T))
    add = partial(add_scaled_rows, layout(x), np.zeros(x.width), vector(roots, x.size))
    return cross_products(x, add, x.width + 1)[1:, 1:]


def _strip_height(x: Matrix) -> int:
    by_rows = min(max(_STRIP_CELLS // (x.width + 1) // 16 * 16, 32), _STRIP_ROWS)
    return by_rows if x.by_rows else _STRIP_ROWS


def contiguous(x: Matrix) -> Matrix:
    return x if x.contiguous else Matrix.of(x.take(np.arange(x.size)))


def layout(x: Matrix) -> tuple[Any, ...]:
    """A contiguous matrix, as a kernel takes it. These are only addresses, so keep `x` alive."""
    assert x.contiguous
    return x.addresses, x.step, x.like, x.by_rows


def vector(values: Array, length: int) -> Floats:
    """As the one kind of array that the kernels are compiled for."""
    require_length(values, length)
    ready = values.dtype == np.float64 and values.flags.carray
    return values if ready else np.array(values, np.float64)
