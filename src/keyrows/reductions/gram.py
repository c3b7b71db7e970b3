"""Cross products of the design: all of them, or only those with the residuals."""

from functools import partial

import numpy as np

from keyrows.arrays import Floats
from keyrows.jit import kernel
from keyrows.plane import Plane
from keyrows.reductions.array_states import Summed
from keyrows.reductions.block import Block
from keyrows.reductions.coded_tiles import add_tile_products
from keyrows.reductions.matrix import Matrix
from keyrows.reductions.rules import Rule
from keyrows.reductions.strip_kernels import add_cross_products, fill_tile, load, workspace
from keyrows.reductions.strips import FEW_COLUMNS, cross_products, layout, vector
from keyrows.reductions.sweep import Center
from keyrows.triangular import mirrored

_FEWEST_FOR_STRIPS = 20_000
_NONE = np.empty(0)


class Gram(Summed):
    """ZᵀZ, where the rows of Z are √w (1, x - center, y - center), times `transform` if given.

    `precision` is the least that will do for the sums within a strip of rows.
    """

    label = "Fitting"

    def __init__(
        self,
        center: Center,
        transform: Floats | None = None,
        precision: type[np.floating] = np.float64,
    ) -> None:
        self.center, self.precision = center, precision
        self.transform = transform if transform is None else np.ascontiguousarray(transform)

    def start(self) -> Floats:
        width = len(self.center.x) + 2 if self.transform is None else self.transform.shape[1]
        return np.zeros((width, width))

    @np.errstate(all="ignore")  # the census reports an overflow, by name
    def add(self, state: Floats, block: Block) -> Floats:
        x = block.x
        if self.transform is None and isinstance(x, Matrix) and _suits_strips(x, block):
            return state + self._by_strips(x, block)
        for tile in block.compact_tiles(self.center):
            add_tile_products(tile, self.transform, state)
        return state

    def finish(self, state: Floats) -> Floats:
        return mirrored(state)

    def _by_strips(self, x: Matrix, block: Block) -> Floats:
        weights = block.usable_weights()
        center = (vector(self.center.x, x.width), float(self.center.y))
        sides = (
            np.full(x.size, self.center.y) if block.y is None else vector(block.y, x.size),
            _NONE if weights is None else vector(weights, x.size),
        )
        add = partial(_add_gram, layout(x), center, sides)
        return cross_products(x, add, x.width + 2, precision=self.precision)


def _suits_strips(x: Matrix, block: Block) -> bool:
    """They are quicker than BLAS on few columns, but a small table is not worth compiling them."""
    narrow = x.contiguous and x.width + 2 <= FEW_COLUMNS
    return narrow and block.size >= _FEWEST_FOR_STRIPS


@kernel
def _add_gram(x: tuple, center: tuple, sides: tuple, span: tuple, out: tuple) -> None:
    (start, stop, height), (y, weights), last = span, sides, len(x[0]) + 1
    own, columns, strip = workspace(x, height, out)
    space = np.ones(height)
    for first in range(start, stop, height):
        count = min(height, stop - first)
        roots, own_y, own_weights = space[:count], y[first:], weights[first:]
        for i in range(count if len(weights) else 0):
            roots[i] = np.sqrt(own_weights[i])
        fill_tile(own, load(x, first, count, columns), center[0], roots, strip, 0)
        target = strip[last]
        for i in range(count):
            target[i] = roots[i] * (own_y[i] - center[1] if roots[i] != 0 else 0.0)
        add_cross_products(strip, count, last + 1, out[1])


class Gradient(Summed):
    """Σ w e (1, x - center, e), for the residuals e from a plane."""

    label = "Refining"

    def __init__(self, plane: Plane) -> None:
        self.rule, self.center = Rule.linear(plane), Center(plane.center, plane.level)

    def start(self) -> Floats:
        return np.zeros(len(self.center.x) + 2)

    def add(self, state: Floats, block: Block) -> Floats:
        _, sums = block.sweep(self.rule, self.center)
        return state + np.concatenate([[sums.t], sums.x, [sums.tt]])
