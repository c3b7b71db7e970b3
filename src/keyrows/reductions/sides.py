"""One read that finds each row's residual from a plane, and the gradient of the quantile loss."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from keyrows.arrays import Floats, Ints, ones
from keyrows.hashing import stream, uniform, uniforms
from keyrows.jit import fast_lean_kernel, kernel
from keyrows.plane import Plane
from keyrows.reductions.base import Reduction, Together
from keyrows.reductions.block import Block
from keyrows.reductions.coded_matrix import CodedMatrix
from keyrows.reductions.products import add_scores, column_totals
from keyrows.reductions.rules import DISTANCE, LINEAR, Rule
from keyrows.reductions.strip_kernels import (
    add_gradient,
    add_products,
    add_squares,
    load,
    workspace,
)
from keyrows.reductions.strips import contiguous, layout, run, vector

_JITTER = stream(0, "jitter")


def jitter(rows: Ints, size: float) -> Floats:
    """What is added to these rows' responses, so that no two tie. It is at most `size` / 2."""
    return size * (uniforms(_JITTER, rows) - 0.5)


class Placed(NamedTuple):
    """A block with a number for each row. An unusable row has the weight 0, and zeros."""

    block: Block
    weights: Floats
    residuals: Floats  # with the jitter, wherever that could change their sign
    extra: Floats


@dataclass(frozen=True)
class Sides(Reduction[tuple[Floats, list[Any]]]):
    """Σ w a (1, d) and the loss, where d = x - center, and a is τ above the plane and τ - 1 below.

    Each of the `parts` is given the blocks as `Placed`, with Σ d (squares · d + slopes) as extra.
    """

    quantile: float
    plane: Plane  # of the response less `level`
    level: float
    jitter: float = 0.0
    squares: Floats | None = None
    slopes: Floats | None = None
    summing: bool = False  # whether Σ w a d is wanted
    parts: Together = field(default_factory=Together)
    label = "Fitting"
    any_order = True

    def start(self) -> tuple[Floats, list[Any]]:
        return np.zeros(len(self.plane.coefficients) + 1), self.parts.start()

    def add(self, state: tuple[Floats, list[Any]], block: Block) -> tuple[Floats, list[Any]]:
        x, weights, sums = block.x, block.usable_weights(), state[0]
        weights = ones(x.size) if weights is None else weights
        y, weights = (vector(own, x.size) for own in (block.response, weights))
        extra = (np.zeros(x.width) if own is None else own for own in (self.squares, self.slopes))
        columns = tuple(
            vector(own, x.width) for own in (self.plane.center, self.plane.slopes, *extra)
        )
        placed = Placed(block, weights, np.empty(x.size), np.empty(x.size))
        rows = (y, weights, placed.residuals, placed.extra)
        numbers = (self.quantile, self.level, self.plane.level, self.jitter, block.start)
        if isinstance(x, CodedMatrix):
            _place_coded(x, columns, rows, numbers, self.summing, sums)
        else:
            x = contiguous(x)
            run(x, partial(_place, layout(x), columns, rows, numbers, self.summing, sums))
        return state[0], self.parts.add(state[1], placed)

    def merge(
        self, earlier: tuple[Floats, list[Any]], later: tuple[Floats, list[Any]]
    ) -> tuple[Floats, list[Any]]:
        return earlier[0] + later[0], self.parts.merge(earlier[1], later[1])


def _place_coded(
    x: CodedMatrix, columns: tuple, rows: tuple, numbers: tuple, summing: bool, sums: Floats
) -> None:
    """The steps of `_place` one after another, each by look-up."""
    (center, beta, squares, slopes), (*_, fitted, extra) = columns, rows
    fitted[:], extra[:], pulls = 0.0, 0.0, np.empty(x.size)
    add_scores(x, Rule(LINEAR, center, beta), fitted)
    for rule in (Rule(DISTANCE, center, squares), Rule(LINEAR, center, slopes)):
        if rule.b.any():
            add_scores(x, rule, extra)
    sums[[0, -1]] += _settle(rows, numbers, 0, pulls)
    if summing:
        sums[1:-1] += column_totals(x, center, pulls)


@fast_lean_kernel
def _settle(rows: tuple, numbers: tuple, first: int, pulls: Floats) -> tuple[float, float]:
    """Turn fitted values into residuals, and find each w a. Returns their sum, and the loss."""
    (y, weights, residuals, extra), (quantile, level, height, size, start) = rows, numbers
    total, loss, close = 0.0, 0.0, 0
    for i in range(len(y)):
        w, r, e = weights[i], _residual(y[i], level, height, residuals[i]), extra[i]
        r = r if w > 0 else 0.0
        residuals[i], extra[i] = r, e if w > 0 else 0.0
        pulls[i] = pull = w * (quantile - 1 if r < 0 else quantile)
        loss, close = loss + pull * r, close + ((abs(r) < size) & (w > 0))
    for i in range(len(y) if close else 0):
        if abs(residuals[i]) < size and weights[i] > 0:
            residuals[i] += size * (uniform(_JITTER, start + first + i) - 0.5)
            pulls[i] = weights[i] * (quantile - (residuals[i] < 0))
    for i in range(len(y)):
        total += pulls[i]
    return total, loss


@kernel
def _residual(y: float, level: float, height: float, fitted: float) -> float:
    """In strict arithmetic, since adding the height to a far larger level would erase it."""
    return y - level - height - fitted


@kernel
def _place(
    x: tuple,
    columns: tuple,
    rows: tuple,
    numbers: tuple,
    summing: bool,
    sums: Floats,
    span: tuple,
    out: tuple,
) -> None:
    (y, weights, residuals, extra), (center, beta, squares, slopes) = rows, columns
    start, stop, height = span
    own, turned, _ = workspace(x, height, out)
    pulls, with_squares, with_slopes = np.empty(height), squares.any(), slopes.any()
    for first in range(start, stop, height):
        last = min(first + height, stop)
        at = load(x, first, last - first, turned)
        strip = (y[first:last], weights[first:last], residuals[first:last], extra[first:last])
        strip[2].fill(0.0)
        strip[3].fill(0.0)
        add_products(own, at, center, beta, strip[2])
        if with_squares:
            add_squares(own, at, center, squares, strip[3])
        if with_slopes:
            add_products(own, at, center, slopes, strip[3])
        total, loss = _settle(strip, numbers, first, pulls)
        sums[0], sums[-1] = sums[0] + total, sums[-1] + loss
        if summing:
            add_gradient(own, at, center, pulls[: last - first], sums[1:-1])
