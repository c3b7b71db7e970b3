"""Cross products of the design: all of them, or only those with the residuals."""

from functools import partial

import numpy as np

from keyrows.arrays import Floats
from keyrows.jit import fast_lean_kernel, kernel
from keyrows.layout import ONE, X, Y
from keyrows.plane import Plane
from keyrows.reductions.array_states import Summed
from keyrows.reductions.block import Block
from keyrows.reductions.coded_tiles import add_tile_products
from keyrows.reductions.matrix import Matrix
from keyrows.reductions.rules import Rule
from keyrows.reductions.strip_kernels import (
    add_cross_products,
    add_squares,
    fill_tile,
    load,
    workspace,
)
from keyrows.reductions.strips import FEW_COLUMNS, cross_products, layout, vector
from keyrows.reductions.sweep import Center, Sums
from keyrows.triangular import mirrored

_FEWEST_ROWS, _FEWEST_CELLS = 20_000, 200_000  # either is enough for strips
_NONE = np.empty(0)


class Gram(Summed):
    """ZᵀZ, where the rows of Z are √w (1, x - center, y - center), times `transform` if given.

    `precision` is the least that will do for the sums within a strip of rows.
    """

    label = "Fitting"
    tall = True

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
        """The kernel finds the unusable rows itself, so the block is read only once."""
        weights, judging = block.present_weights(), not block.all_usable
        center = (vector(self.center.x, x.width), float(self.center.y))
        sides = (
            np.full(x.size, self.center.y) if block.y is None else vector(block.y, x.size),
            _NONE if weights is None else vector(weights, x.size),
        )
        totals = np.zeros(2)
        add = partial(_add_gram, layout(x), center, sides, judging, totals)
        products = cross_products(x, add, x.width + 2, precision=self.precision)
        if totals[0] == x.size and self.precision == np.float64 and np.isfinite(products).all():
            sums = np.array([x.size, products[ONE, ONE], totals[1], *products[[ONE, Y], Y]])
            block.offer_sums(self.center, Sums(products[ONE, X], np.diag(products)[X], sums))
        return products


def _suits_strips(x: Matrix, block: Block) -> bool:
    """They are quicker than BLAS on few columns, but a small table is not worth compiling them."""
    narrow = x.contiguous and x.width + 2 <= FEW_COLUMNS
    return narrow and (x.size >= _FEWEST_ROWS or x.size * x.width >= _FEWEST_CELLS)


@kernel
def _add_gram(
    x: tuple, center: tuple, sides: tuple, judging: bool, totals: Floats, span: tuple, out: tuple
) -> None:
    """If `judging`, rows may be unusable, and `totals` gains the usable ones' count and Σ w²."""
    (start, stop, height), (y, weights), last = span, sides, len(x[0]) + 1
    own, columns, strip = workspace(x, height, out)
    space, scales = np.zeros((2, height)), np.ones(len(x[0]))
    for first in range(start, stop, height):
        count = min(height, stop - first)
        at, roots, lengths = load(x, first, count, columns), space[0, :count], space[1, :count]
        if judging:
            lengths.fill(0.0)
            add_squares(own, at, center[0], scales, lengths)
        _weigh(y[first:], center[1], weights[first:], lengths, roots, strip[last], totals)
        fill_tile(own, at, center[0], roots, strip, 0)
        add_cross_products(strip, count, last + 1, out[1])


@fast_lean_kernel
def _weigh(
    y: Floats,
    center: float,
    weights: Floats,
    lengths: Floats,
    roots: Floats,
    responses: Floats,
    totals: Floats,
) -> None:
    """Each row's √w and √w (y - center), or zeros if it is unusable."""
    usable_rows = squares = 0.0
    for i in range(len(roots)):
        w, t = weights[i] if len(weights) else 1.0, y[i] - center
        usable = (w > 0) & (lengths[i] + t * t + w < np.inf)
        w = w if usable else 0.0
        roots[i] = root = np.sqrt(w) if len(weights) else w
        responses[i] = root * t if usable else 0.0
        usable_rows, squares = usable_rows + usable, squares + w * w
    totals[0] += usable_rows
    totals[1] += squares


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
