"""The first pass over a table counts its rows, explains the unusable, and takes its moments."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from keyrows.arrays import Floats, Ints
from keyrows.hashing import round_bits
from keyrows.reductions.base import Reduction
from keyrows.reductions.block import Block
from keyrows.reductions.sweep import Center, Sums

# A reason is the position of a design column, or one of these.
RESPONSE, WEIGHT, CLUSTER, ZERO_WEIGHT, NEGATIVE_WEIGHT = -2, -3, -4, -5, -6
LARGEST = 1e150  # squares of anything larger overflow


@dataclass
class Tally:
    sums: Sums
    dropped: Counter[int] = field(default_factory=Counter)
    faults: Counter[int] = field(default_factory=Counter)
    first_fault: dict[int, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Moments:
    """Weighted moments of the usable rows."""

    count: int
    weight: float
    squared_weight: float
    mean: Floats
    variance: Floats  # exactly zero for a column that is constant but for rounding
    y_mean: float
    y_spread: float  # Σ w (y - mean)²

    @classmethod
    def of(cls, sums: Sums, center: Center) -> Moments:
        count, weight, squared_weight, y_sum, y_squares = sums.totals
        offset = sums.x / weight
        variance = (sums.xx / weight - offset**2) * count / max(count - 1, 1)
        mean = center.x + offset
        variance[variance <= (4 * np.finfo(float).eps * mean) ** 2] = 0.0
        y_mean, y_spread = center.y + y_sum / weight, y_squares - y_sum**2 / weight
        return cls(int(count), weight, squared_weight, mean, variance, y_mean, y_spread)

    def rounded(self) -> Moments:
        """With means and variances that repeat to the bit, however the rows were split."""
        varies = self.variance > 0
        grid = np.ldexp(1.0, np.frexp(np.sqrt(self.variance))[1] - 24)
        mean = np.where(varies, np.rint(np.where(varies, self.mean, 0) / grid) * grid, self.mean)
        return replace(self, mean=mean, variance=round_bits(self.variance))

    def y_squares(self, about_mean: bool) -> float:
        return self.y_spread + (0.0 if about_mean else self.weight * self.y_mean**2)

    @property
    def precision(self) -> Floats:
        """One over the variance, and zero for a constant column."""
        varies = self.variance > 0
        return np.divide(1.0, self.variance, out=np.zeros(len(varies)), where=varies)


class Census(Reduction[tuple[Any, Tally]]):
    """Wraps another reduction, and shares its sweep so as to cost no read of its own."""

    def __init__(self, inner: Reduction[Any], center: Center) -> None:
        self.inner, self.center = inner, center
        self.label, self.first_rows = inner.label, inner.first_rows
        self.any_order = inner.any_order

    def start(self) -> tuple[Any, Tally]:
        return self.inner.start(), Tally(Sums.zeros(len(self.center.x)))

    def add(self, state: tuple[Any, Tally], block: Block) -> tuple[Any, Tally]:
        block.center = self.center
        inner, tally = self.inner.add(state[0], block), state[1]
        usable = block.check()
        assert block.sums is not None
        tally.sums += block.sums
        if usable is not True:
            explain(block, np.flatnonzero(np.logical_not(usable)), tally)
        return inner, tally

    def merge(self, earlier: tuple[Any, Tally], later: tuple[Any, Tally]) -> tuple[Any, Tally]:
        a, b = earlier[1], later[1]
        firsts = dict(sorted([*a.first_fault.items(), *b.first_fault.items()], reverse=True))
        tally = Tally(a.sums + b.sums, a.dropped + b.dropped, a.faults + b.faults, firsts)
        return self.inner.merge(earlier[0], later[0]), tally

    def finish(self, state: tuple[Any, Tally]) -> tuple[Any, Tally]:
        return self.inner.finish(state[0]), state[1]


def explain(block: Block, unusable: Ints, tally: Tally) -> None:
    """Drop each of these rows for its first missing value. One that lacks none is at fault."""
    reasons = block.x.first_gaps(unusable)
    y, weights, clusters = (None if side is None else side[unusable] for side in block.sides)
    if clusters is not None:
        reasons[(reasons == -1) & np.isnan(clusters)] = CLUSTER
    if weights is not None:
        reasons[(reasons == -1) & np.isnan(weights)] = WEIGHT
        reasons[(reasons == -1) & (weights == 0)] = ZERO_WEIGHT
    if y is not None:
        reasons[np.isnan(y)] = RESPONSE
    counts = np.bincount(reasons - NEGATIVE_WEIGHT)
    for reason, count in enumerate(counts.tolist(), NEGATIVE_WEIGHT):
        if count and reason != -1:
            tally.dropped[reason] += count

    faulty = block.take(unusable[reasons == -1])
    if not len(faulty):
        return
    wild = {j: ~(np.abs(column) < LARGEST) for j, column in enumerate(faulty.x.T)}
    if faulty.y is not None:
        wild[RESPONSE] = ~(np.abs(faulty.y) < LARGEST)
    if faulty.weights is not None:
        wild[WEIGHT], wild[NEGATIVE_WEIGHT] = ~(faulty.weights < LARGEST), faulty.weights < 0
    for reason, mask in wild.items():
        if mask.any():
            tally.faults[reason] += int(mask.sum())
            tally.first_fault.setdefault(reason, int(faulty.index[mask.argmax()]))
