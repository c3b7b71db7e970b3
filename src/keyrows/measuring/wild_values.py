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

_GAP = 5.0  # times the range of the ordinary values
_SURPRISE = 6.0  # a long tail leaves such a gap with a probability of about exp(-6)
_TAIL_ROWS = 50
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
    if len(bins) < 2:
        return None
    bins = bins[np.argsort(bins[:, 1])]
    counts, lows, highs = bins.T
    first = last = int(np.searchsorted(counts.cumsum(), counts.sum() / 2))
    while outside := [*range(first), *range(last + 1, len(counts))]:
        span, wild_rows = highs[last] - lows[first], counts[outside].sum()
        below = lows[first] - highs[first - 1] if first else np.inf
        above = lows[last + 1] - highs[last] if last + 1 < len(counts) else np.inf
        is_most = span > 0 and wild_rows < counts.sum() / 2
        is_apart = min(below, above) > _GAP * span >= _GAP * (highs - lows)[outside].max()
        if is_most and is_apart and _is_beyond_the_tails(bins, first, last):
            example = lows[outside][counts[outside].argmax()]
            return Ordinary(column, lows[first], highs[last], int(wild_rows), example)
        first, last = (first - 1, last) if below < above else (first, last + 1)
    return None


def _is_beyond_the_tails(bins: Floats, first: int, last: int) -> bool:
    """Whether the values outside these bins are too far out to be the ends of long tails."""
    inside, below, above = bins[first : last + 1], bins[:first], bins[last + 1 :]
    mirrored = [own[::-1, [0, 2, 1]] * [1, -1, -1] for own in (inside, below)]
    return _is_beyond_the_upper_tail(inside, above) and _is_beyond_the_upper_tail(*mirrored)


def _is_beyond_the_upper_tail(inside: Floats, above: Floats) -> bool:
    """Test the gap against a Pareto tail, with distances taken from the median.

    There, m times the log of the ratio of the m-th largest value to the next is exponential. Its
    mean is estimated from the values below the gap, by Hill's estimator.
    """
    if not len(above):
        return True
    counts, size = inside[:, 0], inside[:, 0].sum()
    # The rank of each bin's least and greatest value. Those between are taken as evenly spaced.
    ranks = np.column_stack([counts.cumsum() - counts, counts.cumsum() - 1]).ravel()
    wanted = np.append(size / 2, size - 1 - np.arange(min(_TAIL_ROWS, size // 4)))
    median, *tail = np.interp(wanted, ranks, inside[:, 1:].ravel())
    logs = np.log([value - median for value in tail if value > median])
    if len(logs) < 2:
        return True
    spacing = above[:, 0].sum() * (np.log(above[0, 1] - median) - logs[0])
    return bool(spacing > _SURPRISE * (logs[:-1] - logs[-1]).mean())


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
