"""Methods that take the extremes of each column."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Floats, Ints
from keyrows.errors import DataError
from keyrows.hashing import stream
from keyrows.methods.base import Chosen, Method
from keyrows.reductions.block import Block
from keyrows.reductions.matrix import Matrix
from keyrows.reductions.rows import Rows
from keyrows.reductions.sweep import Center
from keyrows.reductions.tails import ExclusiveTails, IndependentTails, Taken
from keyrows.table.table import Table

_PILOT_QUOTA = 12  # where 3 are expected, 12 or more come once in 14,000 tails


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
        ties, width = stream(seed, "ties"), table.width
        center = table.moments.rounded().mean if table.weighted else np.zeros(width)
        if self.independent:
            return Chosen(_independent_tails(table, k, ties, center, ratios=False))
        quotas = np.full(2 * width, k // (2 * width))
        upper_then_lower = np.concatenate([np.arange(1, 2 * width, 2), np.arange(0, 2 * width, 2)])
        quotas[upper_then_lower[: k % (2 * width)]] += 1
        if table.weighted:
            return Chosen(table.scan(_WeightedTails(quotas, ties, center)).numbers())
        return Chosen(_scan(table, quotas, ties).numbers())

    def most_rows(self, table: Table, k: int) -> int:
        return int(_equal_quotas(table, k).sum()) if self.independent else k


@dataclass(frozen=True)
class RBIS(Method):
    """Ratio-based informative subsampling (Liu 2020): independent IBOSS on the ratios y / xⱼ.

    It looks at the response, so its fit is biased.
    """

    uses_response = True

    def choose(self, table: Table, k: int, seed: int) -> Chosen:
        zeros = np.zeros(table.width)
        rows = _independent_tails(table, k, stream(seed, "ties"), zeros, ratios=True)
        if not len(rows):
            raise DataError("rbis found no row to take: every predictor is zero.")
        return Chosen(rows)

    def most_rows(self, table: Table, k: int) -> int:
        return int(_equal_quotas(table, k).sum())


def _scan(table: Table, quotas: Ints, ties: int) -> Taken:
    """With large quotas, most of the work is rows that enter a tail only to be pushed out again.

    A pilot then gives a floor for each tail that about four times its quota should pass. If a tail
    ends below its floor, the guess was too bold, and the pass is made again without it.
    """
    share = 3 / max(quotas.min(), 1)
    if table.resident and share <= 1 / 8 and quotas.sum() * 16 < table.size:
        pilot = ExclusiveTails(np.full(len(quotas), _PILOT_QUOTA), ties)
        floor = table.scan_part(pilot, share).heaps.bars
        taken = table.scan(ExclusiveTails(quotas, ties, floor))
        if (taken.heaps.bars >= floor).all():
            return taken
    return table.scan(ExclusiveTails(quotas, ties))


def _equal_quotas(table: Table, k: int) -> Ints:
    return np.full(2 * table.width, -(-k // (2 * table.width)))


def _independent_tails(table: Table, k: int, ties: int, center: Floats, ratios: bool) -> Ints:
    quotas = _equal_quotas(table, k)
    owners = table.scan(IndependentTails(quotas, ties, Center(center, 0.0), ratios)).owners
    return np.unique(owners[owners >= 0])


class _WeightedTails(ExclusiveTails):
    def __init__(self, quotas: Ints, ties: int, center: Floats) -> None:
        super().__init__(quotas, ties)
        self.center = Center(center, 0.0)

    def add(self, state: Taken, block: Block) -> Taken:
        x = np.full((block.size, block.x.width), np.nan)
        for tile in block.tiles(self.center):
            x[tile.positions] = tile.x
        return super().add(state, Block(block.start, Matrix.of(x)))

    def carried(self, state: Taken) -> Sequence[Sequence[Rows]]:
        return ()  # the state holds weighted rows, which are not the table's
