"""One read that finds each row's residual from a plane, and the gradient of the quantile loss."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from keyrows.arrays import Floats, Ints, ones
from keyrows.hashing import stream, uniform, uniforms
from keyrows.jit import fast_kernel, kernel, pointer
from keyrows.plane import Plane
from keyrows.reductions.base import Reduction, Together
from keyrows.reductions.block import Block
from keyrows.reductions.coded_matrix import CodedMatrix
from keyrows.reductions.products import add_scores, column_totals
from keyrows.reductions.rules import DISTANCE, LINEAR, Rule
from keyrows.reductions.strip_kernels import add_gradient
from keyrows.reductions.strips import contiguous, layout, vector

_JITTER = stream(0, "jitter")
_STRIP_CELLS = 1 << 17  # a strip is read twice, the second time from the cache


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
            _place(layout(contiguous(x)), columns, rows, numbers, self.summing, sums)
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


@fast_kernel
def _along_rows(matrix: tuple, columns: tuple, first: int, fitted: Floats, extra: Floats) -> None:
    (addresses, step, like, _), (center, beta, squares, slopes) = matrix, columns
    last, base = len(fitted) - 1, addresses[0] + first * step
    # Four distant rows at a time, as in `sweep`. Past the end, the last row stands in.
    quarter = last // 4 + 1
    for i0 in range(quarter):
        i1, i2 = min(i0 + quarter, last), min(i0 + 2 * quarter, last)
        i3 = min(i0 + 3 * quarter, last)
        r0, r1 = pointer(base + i0 * step, like), pointer(base + i1 * step, like)
        r2, r3 = pointer(base + i2 * step, like), pointer(base + i3 * step, like)
        f0 = f1 = f2 = f3 = e0 = e1 = e2 = e3 = 0.0
        for j in range(len(addresses)):
            c, b, s, t = center[j], beta[j], squares[j], slopes[j]
            d0, d1, d2, d3 = r0[j] - c, r1[j] - c, r2[j] - c, r3[j] - c
            f0, f1, f2, f3 = f0 + b * d0, f1 + b * d1, f2 + b * d2, f3 + b * d3
            e0, e1 = e0 + d0 * (s * d0 + t), e1 + d1 * (s * d1 + t)
            e2, e3 = e2 + d2 * (s * d2 + t), e3 + d3 * (s * d3 + t)
        fitted[i0], fitted[i1], fitted[i2], fitted[i3] = f0, f1, f2, f3
        extra[i0], extra[i1], extra[i2], extra[i3] = e0, e1, e2, e3


@fast_kernel
def _along_columns(
    matrix: tuple, columns: tuple, first: int, fitted: Floats, extra: Floats
) -> None:
    (addresses, step, like, _), (center, beta, squares, slopes) = matrix, columns
    fitted.fill(0.0)
    extra.fill(0.0)
    for j in range(len(addresses)):
        column = pointer(addresses[j] + first * step, like)
        c, b, s, t = center[j], beta[j], squares[j], slopes[j]
        for i in range(len(fitted)):
            d = column[i] - c
            fitted[i] += b * d
            extra[i] += d * (s * d + t)


@fast_kernel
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
    matrix: tuple, columns: tuple, rows: tuple, numbers: tuple, summing: bool, sums: Floats
) -> None:
    (y, weights, residuals, extra), width = rows, len(matrix[0])
    height = min(max(_STRIP_CELLS // (width + 1), 256), 2048)
    pulls, gradient = np.empty(height), np.zeros(width)
    for first in range(0, len(y), height):
        stop = min(first + height, len(y))
        strip = (y[first:stop], weights[first:stop], residuals[first:stop], extra[first:stop])
        if matrix[3]:
            _along_rows(matrix, columns, first, strip[2], strip[3])
        else:
            _along_columns(matrix, columns, first, strip[2], strip[3])
        total, loss = _settle(strip, numbers, first, pulls)
        sums[0], sums[-1] = sums[0] + total, sums[-1] + loss
        if summing:
            add_gradient(matrix, first, columns[0], pulls[: stop - first], gradient)
    for j in range(width):
        sums[j + 1] += gradient[j]
