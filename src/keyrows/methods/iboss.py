"""Methods that take the extremes of each column."""

from dataclasses import dataclass, replace

import numpy as np

from keyrows.arrays import Ints
from keyrows.engines.base import fold
from keyrows.errors import DataError
from keyrows.hashing import stream
from keyrows.methods.base import Chosen, Method
from keyrows.reductions.sweep import Center
from keyrows.reductions.tail_kernels import Bars
from keyrows.reductions.tails import DerivedTails, Tails
from keyrows.table.table import Table

_LARGE_QUOTA = 100  # with less, a guess at the bars is too rough to pay for itself
_MARGIN = 4.5  # standard deviations, which a tail passes about once in 100,000 times


@dataclass(frozen=True)
class IBOSS(Method):
    """Information-based optimal subdata selection (Wang, Yang and Stufken 2019).

    Each column in turn gives its ⌊k/2p⌋ smallest and largest rows not yet taken, and the remainder
    goes one row a tail, upper tails first. With `independent`, each column gives ⌈k/2p⌉ rows a
    tail regardless of the others, and repeats are dropped (Liu 2020), so the count is not k.
    Under weights the extremes are those of √w (x - mean).
    """

    independent: bool = False

    @property
    def name(self) -> str:
        return "iboss-independent" if self.independent else "iboss"

    def choose(self, table: Table, k: int, seed: int) -> Chosen:
        quotas = _equal_quotas(table, k) if self.independent else _exact_quotas(table, k)
        ties, exclusive = stream(seed, "ties"), not self.independent
        tails = Tails(quotas, ties, exclusive)
        if table.weighted:
            center = Center(table.moments.rounded().mean, 0.0)
            tails = DerivedTails(quotas, ties, exclusive, center=center)
        elif floor := _guess_floor(table, tails):
            rows = tails.winners(taken := table.scan(replace(tails, floor=floor)))
            # A tail that has not raised its bar may lack rows that the floor kept out.
            if ((taken.bars.keys > floor.keys) | (taken.bars.hashes < floor.hashes)).all():
                return Chosen(rows)
        return Chosen(tails.winners(table.scan(tails)))

    def most_rows(self, table: Table, k: int) -> int:
        return int(_equal_quotas(table, k).sum()) if self.independent else k


@dataclass(frozen=True)
class RBIS(Method):
    """Ratio-based informative subsampling (Liu 2020): independent IBOSS on the ratios y / xⱼ.

    It looks at the response, so its fit is biased.
    """

    uses_response = True

    def choose(self, table: Table, k: int, seed: int) -> Chosen:
        quotas, origin = _equal_quotas(table, k), Center(np.zeros(table.width), 0.0)
        tails = DerivedTails(quotas, stream(seed, "ties"), False, center=origin, ratios=True)
        rows = tails.winners(table.scan(tails))
        if not len(rows):
            raise DataError("rbis found no row to take: every predictor is zero.")
        return Chosen(rows)

    def most_rows(self, table: Table, k: int) -> int:
        return int(_equal_quotas(table, k).sum())


def _equal_quotas(table: Table, k: int) -> Ints:
    return np.full(2 * table.width, -(-k // (2 * table.width)))


def _exact_quotas(table: Table, k: int) -> Ints:
    count = 2 * table.width
    quotas = np.full(count, k // count)
    quotas[np.r_[1:count:2, 0:count:2][: k % count]] += 1
    return quotas


def _guess_floor(table: Table, tails: Tails) -> Bars | None:
    """Bars that each tail is all but sure to pass, from the same choice among random rows.

    Without them, most of the work for a large quota is rows that enter only to be pushed out.
    """
    quota = int(tails.quotas.min())
    if not table.resident or quota < _LARGE_QUOTA:
        return None
    # A larger sample costs more rows, and its closer bars save some. This about balances the two.
    share = min(np.cbrt((_MARGIN * tails.k / table.size) ** 2 / quota), 1 / 16)
    expected = share * (quota + 1)
    quotas = np.full(len(tails.quotas), int((np.sqrt(expected) + _MARGIN / 2) ** 2) + 1)
    if 4 * quotas.sum() > share * table.size:
        return None
    rows = table.random_rows(int(share * table.size))
    bars = fold(replace(tails, quotas=quotas), rows.block().batches()).bars
    return bars if np.isfinite(bars.keys).all() else None
