"""A sweep reads a block from memory once, and gives a score for each row and sums for each column.

It also validates, since a NaN or an infinity anywhere in a row reaches that row's score.
"""

from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Array, Floats
from keyrows.reductions.code_kernels import column_sums, new_level_sums, score_table
from keyrows.reductions.coded_matrix import AnyMatrix
from keyrows.reductions.lanes import LANES
from keyrows.reductions.matrix import Matrix, address, require_length
from keyrows.reductions.rules import Rule
from keyrows.reductions.strips import vector
from keyrows.reductions.sweep_kernels import sweep_columns, sweep_rows

_NARROW = 3  # rows no longer than this are quicker to turn into columns
# A strip's cells and its fewest rows. Columns need long runs, since each lies in another place.
_ROW_STRIP, _COLUMN_STRIP = (8192, 16), (32768, 128)
_MOST_STRIP_ROWS = 512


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
    shift, y_shift = (a, 0.0) if center is None else (center.x, center.y)
    a, b, shift = vector(a, x.width), vector(b, x.width), vector(shift, x.width)
    y, weights = _contiguous(y, x.size), _contiguous(weights, x.size)
    sides = (0 if y is None else address(y), 0 if weights is None else address(weights), y_shift)
    task = (mode, x.size, sides, center is not None)
    if isinstance(x, Matrix):
        if x.by_rows and x.width > _NARROW:
            scores, *arrays = sweep_rows(_layout(x, *_ROW_STRIP), (a, b, shift), task)
        else:
            scores, *arrays = sweep_columns(_layout(x, *_COLUMN_STRIP), (a, b, shift), task, None)
        return scores, Sums(*arrays)
    factors, numbers = x.factors, x.coding.numbers
    coded = (factors, score_table(factors, mode, a, b), shift, new_level_sums(factors))
    columns = (a[numbers], b[numbers], shift[numbers])
    layout = _layout(x.numbers, *_COLUMN_STRIP)
    scores, first, second, totals = sweep_columns(layout, columns, task, coded)
    sums = Sums(np.zeros(x.width), np.zeros(x.width), totals)
    if center is not None:
        column_sums(factors, shift, coded[-1], (sums.x, sums.xx))
        sums.x[numbers], sums.xx[numbers] = first, second
    return scores, sums


def _layout(x: Matrix, cells: int, least: int) -> tuple:
    height = min(max(cells // (x.width + 1) // LANES * LANES, least), _MOST_STRIP_ROWS)
    return x.addresses, x.step, x.like, height


def _contiguous(values: Array | None, length: int) -> Floats | None:
    """Kernels get these by address, so unlike a `vector` they need no copy for being read-only."""
    if values is None:
        return None
    require_length(values, length)
    ready = values.dtype == np.float64 and values.flags.c_contiguous and values.flags.aligned
    return values if ready else np.array(values, np.float64)
