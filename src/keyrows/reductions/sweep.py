"""A sweep reads a block from memory once, and gives a score for each row and sums for each column.

It also validates, since a NaN or an infinity anywhere in a row reaches that row's score.
"""

from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Array, Floats
from keyrows.reductions.code_kernels import column_sums, new_level_sums, score_table
from keyrows.reductions.coded_matrix import AnyMatrix
from keyrows.reductions.judging import RUN
from keyrows.reductions.lanes import LANES, NARROW, aligned_zeros
from keyrows.reductions.matrix import Matrix, address, require_length
from keyrows.reductions.rules import Rule
from keyrows.reductions.sieve import Sieve, Sifted, kept_in, new_room
from keyrows.reductions.strips import vector
from keyrows.reductions.sweep_kernels import (
    CENTER,
    COLUMN_ROWS,
    SQUARES,
    SUMS,
    A,
    B,
    sweep_columns,
    sweep_rows,
)

# A strip's cells, and its fewest and most rows. Columns need long runs, since they lie apart.
_ROW_STRIP, _COLUMN_STRIP = (4096, RUN, 512), (32768, 192, 2048)
_NO_ROWS = np.empty(0, np.int64)
_ANY_SIEVE = Sieve(0, 0, 0, 0).for_kernel(0)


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
    sieve: tuple | None,
) -> tuple[Sifted, Sums]:
    """Scores, NaN for unusable rows, and sums; those of columns only if there is a `center`.

    Without a `sieve`, all rows' scores are given, and no positions. Unusable rows pass any sieve.
    """
    shift, y_shift = (rule.a, 0.0) if center is None else (center.x, center.y)
    a, b, shift = vector(rule.a, x.width), vector(rule.b, x.width), vector(shift, x.width)
    y, weights = _contiguous(y, x.size), _contiguous(weights, x.size)
    sides = (0 if y is None else address(y), 0 if weights is None else address(weights), y_shift)
    scoring, sifting = (rule.mode, rule.base, rule.weighted), (bool(sieve), sieve or _ANY_SIEVE)
    task = (scoring, x.size, sides, center is not None, sifting)
    if isinstance(x, Matrix):
        return _of_numbers(x, (a, b, shift), task, None)
    factors, numbers = x.factors, x.coding.numbers
    coded = (factors, score_table(factors, rule.mode, a, b), shift, new_level_sums(factors))
    found, own = _of_numbers(x.numbers, (a[numbers], b[numbers], shift[numbers]), task, coded)
    sums = Sums(np.zeros(x.width), np.zeros(x.width), own.totals)
    if center is not None:
        column_sums(factors, shift, coded[-1], (sums.x, sums.xx))
        sums.x[numbers], sums.xx[numbers] = own.x, own.xx
    return found, sums


def _of_numbers(x: Matrix, given: tuple, task: tuple, coded: tuple | None) -> tuple[Sifted, Sums]:
    width, cell, (sifting, _) = x.width, x.like.itemsize, task[-1]
    by_rows = x.by_rows and x.step > NARROW * cell and coded is None
    cells, least, most = _ROW_STRIP if x.by_rows else _COLUMN_STRIP
    height = min(max(cells // (width + 1) // RUN * RUN, least), most)
    columns = aligned_zeros(len(COLUMN_ROWS), width)
    columns[A, :width], columns[B, :width], columns[CENTER, :width] = given
    room, totals = new_room(x.size if sifting else 0, height), np.zeros(5)
    factors, scores = aligned_zeros(2, height + LANES)
    out = (room, totals, factors, scores if sifting else np.empty(x.size + LANES))
    arguments = (x.addresses, x.step, x.like, height), columns, task, out
    if by_rows:
        count, total = sweep_rows(*arguments)
    else:
        copies = aligned_zeros(width if x.step != cell else 0, height + LANES, x.like.dtype)
        count, total = sweep_columns(*arguments, (copies, np.empty((2, width), np.int64)), coded)
    found = kept_in(room, count, total) if sifting else Sifted(_NO_ROWS, out[-1][:count], total)
    return found, Sums(columns[SUMS, :width], columns[SQUARES, :width], totals)


def _contiguous(values: Array | None, length: int) -> Floats | None:
    """Kernels get these by address, so unlike a `vector` they need no copy for being read-only."""
    if values is None:
        return None
    require_length(values, length)
    ready = values.dtype == np.float64 and values.flags.c_contiguous and values.flags.aligned
    return values if ready else np.array(values, np.float64)
