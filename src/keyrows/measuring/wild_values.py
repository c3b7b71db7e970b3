"""Finds values of a proxy, such as a code of -9999, that lie far from all of its others.

One such value would flatten the proxy's slope if its row were measured, and get a wild prediction
if not. So the row counts as lacking the proxy. That cannot bias the fit, which may use any function
of the proxy as long as it is the same in every row.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Floats, Ints, Mask
from keyrows.jit import kernel
from keyrows.reductions.base import Reduction
from keyrows.reductions.block import Block
from keyrows.table.reader import Reader

_GAP = 5.0  # times the range of the ordinary values. A long tail seldom has so wide a gap
_DIGITS = 52  # the bits of a float64 after its sign and exponent
_BINS = 1 << (64 - _DIGITS)


@dataclass(frozen=True)
class Ordinary:
    """The range of a column's ordinary values. `wild_rows` lie outside it."""

    column: int
    low: float
    high: float
    wild_rows: int
    example: float

    def excludes(self, values: Floats) -> Mask:
        """An infinite value is left for the table to refuse."""
        return ((values < self.low) | (values > self.high)) & np.isfinite(values)

    def describe(self, name: str) -> str:
        rows = "1 row" if self.wild_rows == 1 else f"{self.wild_rows:,} rows"
        return (
            f"In {rows}, the proxy {name} has a value such as {self.example:g}, far from its other "
            f"values, which run from {self.low:.4g} to {self.high:.4g}. It is treated as missing "
            "there. The rows still count."
        )


def ordinary_ranges(proxy: Reader) -> tuple[Ordinary, ...]:
    """One for each column that has wild values."""
    columns = np.flatnonzero(~proxy.design.coded_columns)
    if not len(columns):
        return ()
    histograms = zip(columns, proxy.run(_Histograms(columns)), strict=True)
    found = (_ordinary_range(int(column), bins) for column, bins in histograms)
    return tuple(own for own in found if own)


def _ordinary_range(column: int, bins: Floats) -> Ordinary | None:
    """Grow a range from the median, until a wide gap parts it from a few tight clumps of values."""
    bins = bins[bins[:, 0] > 0]
    if len(bins) < 3:
        return None
    counts, lows, highs = bins[np.argsort(bins[:, 1])].T
    first = last = int(np.searchsorted(counts.cumsum(), counts.sum() / 2))
    while outside := [*range(first), *range(last + 1, len(counts))]:
        span, wild_rows = highs[last] - lows[first], counts[outside].sum()
        below = lows[first] - highs[first - 1] if first else np.inf
        above = lows[last + 1] - highs[last] if last + 1 < len(counts) else np.inf
        is_most = span > 0 and wild_rows < counts.sum() / 2
        if is_most and min(below, above) > _GAP * span >= _GAP * (highs - lows)[outside].max():
            example = lows[outside][counts[outside].argmax()]
            return Ordinary(column, lows[first], highs[last], int(wild_rows), example)
        first, last = (first - 1, last) if below < above else (first, last + 1)
    return None


@dataclass(frozen=True)
class _Histograms(Reduction[Floats]):
    """For each column, the count, least and greatest of its values in each power of two."""

    columns: Ints

    label = "Checking the proxy"
    any_order = True

    def start(self) -> Floats:
        return np.tile([0.0, np.inf, -np.inf], (len(self.columns), _BINS, 1))

    def add(self, state: Floats, block: Block) -> Floats:
        x = block.x.select(self.columns).take(np.arange(block.size))
        _add_to_bins(x, x.view(np.int64), state)
        return state

    def merge(self, earlier: Floats, later: Floats) -> Floats:
        combines = (np.add, np.minimum, np.maximum)
        return np.stack([f(earlier[..., j], later[..., j]) for j, f in enumerate(combines)], -1)


@kernel
def _add_to_bins(x: Floats, bits: Ints, bins: Floats) -> None:
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            value, at = x[i, j], (bits[i, j] >> _DIGITS) & (_BINS - 1)
            if np.isfinite(value):
                bins[j, at, 0] += 1
                bins[j, at, 1] = min(bins[j, at, 1], value)
                bins[j, at, 2] = max(bins[j, at, 2], value)
