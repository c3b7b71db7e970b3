"""The census is a table's first pass. It counts usable and dropped rows, and takes the moments."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from keyrows.arrays import Floats, Mask
from keyrows.hashing import round_bits
from keyrows.jit import fast_kernel
from keyrows.reductions.base import Reduction
from keyrows.reductions.block import Block, usable_rows
from keyrows.reductions.roles import REPRESENTING, WEIGHTS, Role
from keyrows.reductions.rows import Rows
from keyrows.reductions.rules import Rule
from keyrows.reductions.sieve import Sieve, Sifted
from keyrows.reductions.sweep import Center, Sums
from keyrows.reductions.unusable import Unusable


@dataclass
class Totals:
    sums: Sums
    # The sums that become `observations`, `represented` and `log_precision` in Moments.
    by_kind: Floats = field(default_factory=lambda: np.zeros(3))
    unusable: Unusable = field(default_factory=Unusable)

    def __add__(self, other: Totals) -> Totals:
        by_kind = self.by_kind + other.by_kind
        return Totals(self.sums + other.sums, by_kind, self.unusable + other.unusable)


@dataclass(frozen=True)
class Moments:
    """Weighted moments of the usable rows."""

    count: int
    observations: float  # the count, with each row as often as its frequency weight says
    represented: float  # how many rows those stand for, by their sampling and selection weights
    log_precision: float  # the sum over the observations of the logs of their precision weights
    weight: float
    squared_weight: float
    mean: Floats
    variance: Floats  # exactly zero for a column that is constant but for rounding
    y_mean: float
    y_spread: float  # Σ w (y - mean)²

    @classmethod
    def of(cls, totals: Totals, center: Center) -> Moments:
        sums = totals.sums
        count, weight, squared_weight, y_sum, y_squares = sums.totals
        offset = sums.x / weight
        variance = (sums.xx / weight - offset**2) * count / max(count - 1, 1)
        mean = center.x + offset
        variance[variance <= (4 * np.finfo(float).eps * mean) ** 2] = 0.0
        observations, represented, log_precision = totals.by_kind.tolist()
        return cls(
            count=int(count),
            observations=observations,
            represented=represented,
            log_precision=log_precision,
            weight=weight,
            squared_weight=squared_weight,
            mean=mean,
            variance=variance,
            y_mean=center.y + y_sum / weight,
            y_spread=y_squares - y_sum**2 / weight,
        )

    def rounded(self) -> Moments:
        """With means and variances that repeat to the bit, however the rows were split."""
        varies = self.variance > 0
        grid = np.ldexp(1.0, np.frexp(np.sqrt(self.variance))[1] - 24)
        mean = np.where(varies, np.rint(np.where(varies, self.mean, 0) / grid) * grid, self.mean)
        return replace(self, mean=mean, variance=round_bits(self.variance))

    def mean_squares(self, center: Floats) -> Floats:
        """Of x - center."""
        return self.variance * (1 - 1 / self.count) + (self.mean - center) ** 2

    def y_squares(self, about_mean: bool) -> float:
        """The weighted sum of squares of y, about its mean or about zero."""
        return self.y_spread + (0.0 if about_mean else self.weight * self.y_mean**2)

    @property
    def inverse_variance(self) -> Floats:
        """Zero for a constant column."""
        varies = self.variance > 0
        return np.divide(1.0, self.variance, out=np.zeros(len(varies)), where=varies)


class Census(Reduction[tuple[Any, Totals]]):
    """Wraps another reduction, and shares its sweep so as to cost no read of its own."""

    def __init__(self, inner: Reduction[Any], center: Center) -> None:
        self.inner, self.center = inner, center
        self.label, self.first_rows = inner.label, inner.first_rows
        self.any_order, self.tall = inner.any_order, inner.tall

    def start(self) -> tuple[Any, Totals]:
        return self.inner.start(), Totals(Sums.zeros(len(self.center.x)))

    def add(self, state: tuple[Any, Totals], block: Block) -> tuple[Any, Totals]:
        counted, totals = _CountedBlock.of(block, self.center), state[1]
        inner, usable = self.inner.add(state[0], counted), counted.usable_mask()
        sums = counted.first_sweep.sums
        assert sums is not None
        totals.sums += sums
        totals.by_kind += _weights_by_kind(block, usable, sums.count)
        if usable is not None:
            totals.unusable += Unusable.among(block, np.flatnonzero(~usable))
        return inner, totals

    def merge(self, earlier: tuple[Any, Totals], later: tuple[Any, Totals]) -> tuple[Any, Totals]:
        return self.inner.merge(earlier[0], later[0]), earlier[1] + later[1]

    def finish(self, state: tuple[Any, Totals]) -> tuple[Any, Totals]:
        return self.inner.finish(state[0]), state[1]

    def carried(self, state: tuple[Any, Totals]) -> Sequence[Sequence[Rows]]:
        return self.inner.carried(state[0])


def _weights_by_kind(block: Block, usable: Mask | None, count: int) -> tuple[float, float, float]:
    own = {role: values for role, values in block.values.items() if role in WEIGHTS}
    if usable is not None:
        own = {role: values[usable] for role, values in own.items()}
    frequency, precision = own.get(Role.FREQUENCY), own.get(Role.PRECISION)
    observations = count if frequency is None else frequency.sum()
    counting = [own[role] for role in own if role in REPRESENTING or role is Role.FREQUENCY]
    represented = reduce(np.multiply, counting).sum() if counting else count
    if precision is None:
        return observations, represented, 0.0
    if frequency is None:
        return observations, represented, _log_of_product(np.ascontiguousarray(precision))
    return observations, represented, float(np.log(precision) @ frequency)


@fast_kernel
def _log_of_product(values: Floats) -> float:
    """Σ log v, with one logarithm for each run of values whose product is sure to be in range."""
    total = 0.0
    for first in range(0, len(values), 32):
        run, product, extreme = values[first : first + 32], 1.0, False
        for i in range(len(run)):
            product *= run[i]
            extreme |= (run[i] < 1e-9) | (run[i] > 1e9)
        if extreme:
            for i in range(len(run)):
                total += math.log(run[i])
        else:
            total += math.log(product)
    return total


@dataclass(slots=True)
class _FirstSweep:
    center: Center
    sums: Sums | None = None
    usable: Mask | None = None


@dataclass(frozen=True, slots=True)
class _CountedBlock(Block):
    """A block whose first scores, whoever asks for them, also give the census its sums."""

    first_sweep: _FirstSweep = field(kw_only=True)

    @classmethod
    def of(cls, block: Block, center: Center) -> _CountedBlock:
        return cls(
            block.start, block.x, block.values, block.groups, first_sweep=_FirstSweep(center)
        )

    def _scored(self, rule: Rule, sieve: Sieve | None) -> tuple[Sifted, Sums]:
        first = self.first_sweep
        if first.sums is not None or rule.sums_residuals:
            return self._swept(rule, None, sieve)
        found, first.sums = self._swept(rule, first.center, sieve)
        first.usable = usable_rows(self.size, found, first.sums, sieve is not None)
        return found, first.sums

    def offer_sums(self, center: Center, sums: Sums) -> None:
        if center is self.first_sweep.center:
            self.first_sweep.sums = sums

    def usable_mask(self) -> Mask | None:
        if self.first_sweep.sums is None:
            Block.usable_mask(self)
        return self.first_sweep.usable
