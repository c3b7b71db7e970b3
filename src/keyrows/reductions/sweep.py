"""The kernel that costs one read of memory: a score for each row, and sums for each column.

It also validates, since a NaN or an infinity anywhere in a row reaches that row's score.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from keyrows.arrays import Array, Floats
from keyrows.jit import fast_kernel, pointer
from keyrows.reductions.code_kernels import (
    add_factor_scores,
    add_level_sums,
    column_sums,
    new_level_sums,
    score_table,
)
from keyrows.reductions.coded_matrix import AnyMatrix, CodedMatrix
from keyrows.reductions.matrix import Matrix, address, require_length
from keyrows.reductions.rules import LINEAR, Rule, cell_score

_STRIP = 2048  # rows of a column-major strip, whose scores stay in the first-level cache


@dataclass(frozen=True)
class Center:
    """A point near the data. Sums are taken about it, so that a large offset costs no digits."""

    x: Floats
    y: float


@dataclass
class Sums:
    """Sums over usable rows, where t is y less its center and, if LINEAR, less the score."""

    x: Floats  # Σ w (x - center), times t if LINEAR
    xx: Floats  # Σ w (x - center)²
    totals: Floats  # Σ 1, Σ w, Σ w², Σ w t, Σ w t²

    @classmethod
    def zeros(cls, width: int) -> "Sums":
        return cls(np.zeros(width), np.zeros(width), np.zeros(5))

    @property
    def count(self) -> int:
        return int(self.totals[0])

    @property
    def weight(self) -> float:
        return float(self.totals[1])

    @property
    def t(self) -> float:
        return float(self.totals[3])

    @property
    def tt(self) -> float:
        return float(self.totals[4])

    def __add__(self, other: "Sums") -> "Sums":
        with np.errstate(all="ignore"):  # an overflow is reported once the pass is over
            return Sums(self.x + other.x, self.xx + other.xx, self.totals + other.totals)


def sweep(
    x: AnyMatrix,
    y: Floats | None,
    weights: Floats | None,
    rule: Rule,
    center: Center | None,
) -> tuple[Floats, Sums]:
    """Scores, NaN for unusable rows, and sums; those of columns only if there is a `center`."""
    mode, a, b = rule
    scores, sums = np.empty(x.size), Sums.zeros(x.width)
    shift, y_shift = (a, 0.0) if center is None else (center.x, center.y)
    a, b, shift = (_vector(own, x.width) for own in (a, b, shift))
    y, weights = (None if own is None else _vector(own, x.size) for own in (y, weights))
    sides = (0 if y is None else address(y), 0 if weights is None else address(weights), y_shift)
    summing = center is not None
    if isinstance(x, CodedMatrix):
        factors, numbers, own = x.factors, x.coding.numbers, Sums.zeros(x.numbers.width)
        coded = (factors, score_table(factors, mode, a, b), shift, new_level_sums(factors))
        columns, out = (a[numbers], b[numbers], shift[numbers]), (own.x, own.xx, sums.totals)
        _kernel(mode, False)(_layout(x.numbers), columns, coded, sides, summing, scores, out)
        if summing:
            column_sums(factors, shift, coded[-1], (sums.x, sums.xx))
            sums.x[numbers], sums.xx[numbers] = own.x, own.xx
        return scores, sums
    if not x.contiguous:
        x = Matrix.of(x.take(np.arange(x.size)))
    out = (sums.x, sums.xx, sums.totals)
    _kernel(mode, x.by_rows)(_layout(x), (a, b, shift), None, sides, summing, scores, out)
    return scores, sums


def _layout(x: Matrix) -> tuple:
    return x.addresses, x.step, x.like


def _vector(values: Array, length: int) -> Floats:
    require_length(values, length)
    ready = values.dtype == np.float64 and values.flags.c_contiguous and values.flags.aligned
    return values if ready else np.array(values, np.float64)


@fast_kernel
def _judge(mode: int, score: float, i: int | np.integer, sides: tuple) -> tuple:
    """Row i's score, weight, t and factor in the column sums. If unusable: NaN and zeros."""
    y, weights, y_shift = sides
    w = pointer(weights, y_shift)[i] if weights else 1.0
    t = pointer(y, y_shift)[i] - y_shift if y else 0.0
    if mode == LINEAR:
        t -= score
    usable = (w > 0) & (abs(score) + t * t + w < np.inf)  # no branches, so that loops vectorise
    w, t = w if usable else 0.0, t if usable else 0.0
    return score if usable else np.nan, w, t, w * t if mode == LINEAR else w


@fast_kernel
def _settle(mode: int, scores: Floats, first: int | np.int64, sides: tuple, totals: Floats) -> None:
    """Mark the unusable among these rows, and add the others to the totals."""
    count = w1 = w2 = t1 = t2 = 0.0
    for i in range(len(scores)):
        scores[i], w, t, _ = _judge(mode, scores[i], first + i, sides)
        count += 1.0 if w > 0 else 0.0
        w1, w2, t1, t2 = w1 + w, w2 + w * w, t1 + w * t, t2 + w * t * t
    for at, total in enumerate((count, w1, w2, t1, t2)):
        totals[at] += total


@fast_kernel
def _column_sums(column: Array, shift: float, factors: Floats) -> tuple[float, float]:
    first = second = 0.0
    for i in range(len(factors)):
        d = column[i] - shift
        d = d if factors[i] != 0 else 0.0
        first += factors[i] * d
        second += factors[i] * d * d
    return first, second


@cache
def _kernel(mode: int, by_rows: bool) -> Callable[..., None]:
    """The mode is a constant of the closure, so each is compiled apart, and only if it is used.

    `coded` has the factors, their table of scores, the center, and their sums by level.
    """

    def along_rows(
        x: tuple,
        columns: tuple,
        coded: tuple | None,
        sides: tuple,
        summing: bool,
        scores: Floats,
        sums: tuple,
    ) -> None:
        (addresses, step, like), (a, b, shift), (sum_x, sum_xx, totals) = x, columns, sums
        size, width, base, blank = len(scores), len(addresses), addresses[0], like.ctypes.data
        first, second = np.zeros(width), np.zeros(width)  # local, so known to overlap nothing
        # Four distant rows at a time: the processor fetches four streams ahead while it sums.
        quarter = (size + 3) // 4
        for at in range(quarter):
            # Past the end, the first row stands in, and is not summed again.
            i0 = np.uint64(at)
            i1 = np.uint64(at + quarter if at + quarter < size else at)
            i2 = np.uint64(at + 2 * quarter if at + 2 * quarter < size else at)
            i3 = np.uint64(at + 3 * quarter if at + 3 * quarter < size else at)
            r0, r1 = pointer(base + at * step, like), pointer(base + np.int64(i1) * step, like)
            r2 = pointer(base + np.int64(i2) * step, like)
            r3 = pointer(base + np.int64(i3) * step, like)
            s0 = s1 = s2 = s3 = 0.0
            for j in range(width):
                s0 += cell_score(mode, r0[j], a[j], b[j])
                s1 += cell_score(mode, r1[j], a[j], b[j])
                s2 += cell_score(mode, r2[j], a[j], b[j])
                s3 += cell_score(mode, r3[j], a[j], b[j])
            scores[i3], scores[i2], scores[i1], scores[i0] = s3, s2, s1, s0
            if not summing:
                continue
            u0 = _judge(mode, s0, i0, sides)[3]
            u1 = _judge(mode, s1, i1, sides)[3] if i1 != i0 else 0.0
            u2 = _judge(mode, s2, i2, sides)[3] if i2 != i0 else 0.0
            u3 = _judge(mode, s3, i3, sides)[3] if i3 != i0 else 0.0
            zeros = pointer(blank, like)  # stands in for a row that may hold NaN
            r0, r1 = r0 if u0 else zeros, r1 if u1 else zeros
            r2, r3 = r2 if u2 else zeros, r3 if u3 else zeros
            for j in range(width):
                c = shift[j]
                d0, d1, d2, d3 = r0[j] - c, r1[j] - c, r2[j] - c, r3[j] - c
                e0, e1, e2, e3 = u0 * d0, u1 * d1, u2 * d2, u3 * d3
                first[j] += e0 + e1 + e2 + e3
                second[j] += e0 * d0 + e1 * d1 + e2 * d2 + e3 * d3
        for j in range(width):
            sum_x[j], sum_xx[j] = first[j], second[j]
        _settle(mode, scores, np.int64(0), sides, totals)

    def along_columns(
        x: tuple,
        columns: tuple,
        coded: tuple | None,
        sides: tuple,
        summing: bool,
        scores: Floats,
        sums: tuple,
    ) -> None:
        (addresses, step, like), (a, b, shift), (sum_x, sum_xx, totals) = x, columns, sums
        width = len(addresses)
        first, second, spare = np.empty(width), np.empty(width), np.empty(_STRIP)
        for start in range(0, len(scores), _STRIP):
            strip, at = scores[start : start + _STRIP], start * step
            factors = spare[: len(strip)]
            strip.fill(0.0)
            if coded is not None:
                add_factor_scores(coded[0], mode, coded[1], start, strip)
            for i in range(len(strip)):
                factors[i] = _judge(mode, strip[i], start + i, sides)[3]
            # Sum while scoring, in the hope that the scores will not change any row's factor.
            for j in range(0, width, 2):
                k = min(j + 1, width - 1)
                left, right = pointer(addresses[j] + at, like), pointer(addresses[k] + at, like)
                aj, bj, cj, ak, bk, ck = a[j], b[j], shift[j], a[k], b[k], shift[k]
                real, j1, j2, k1, k2 = float(k - j), 0.0, 0.0, 0.0, 0.0
                for i in range(len(strip)):
                    xj, xk = left[i], right[i]
                    strip[i] += cell_score(mode, xj, aj, bj) + real * cell_score(mode, xk, ak, bk)
                    if mode != LINEAR:
                        ej, ek = factors[i] * (xj - cj), factors[i] * (xk - ck)
                        j1, j2, k1, k2 = j1 + ej, j2 + ej * (xj - cj), k1 + ek, k2 + ek * (xk - ck)
                first[j], second[j], first[k], second[k] = j1, j2, k1, k2
            surprises = 0
            for i in range(len(strip) if summing else 0):
                factor = _judge(mode, strip[i], start + i, sides)[3]
                surprises += factor != factors[i]
                factors[i] = factor
            _settle(mode, strip, start, sides, totals)
            if coded is not None:
                add_level_sums(coded[0], coded[2], start, factors[: len(strip) * summing], coded[3])
            for j in range(width - 1 if summing else -1, -1, -1):  # the last is still in the cache
                if surprises or mode == LINEAR or not second[j] < np.inf:
                    column = pointer(addresses[j] + at, like)
                    first[j], second[j] = _column_sums(column, shift[j], factors)
                sum_x[j] += first[j]
                sum_xx[j] += second[j]

    return fast_kernel(along_rows if by_rows else along_columns)
