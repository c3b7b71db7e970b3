"""The pass that sums the columns within each absorbed level, and notes which levels meet."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from keyrows.absorbing.levels import Levels, require_within_limits
from keyrows.absorbing.meetings import add_meetings
from keyrows.arrays import Array, Floats, Ints, ones
from keyrows.reductions.base import Reduction
from keyrows.reductions.block import Block, as_slice
from keyrows.reductions.strips import vector
from keyrows.reductions.sweep import Center
from keyrows.table.table import Table


@dataclass(frozen=True)
class Factors:
    """The absorbed factors: the large one, which has the most levels, and the small ones."""

    large: Levels
    small: Sequence[Levels]

    @classmethod
    def of(cls, levels: Sequence[Levels]) -> Factors:
        large = max(levels, key=lambda own: own.count)
        return cls(large, [own for own in levels if own is not large])

    @cached_property
    def starts(self) -> Ints:
        """Where each small factor's levels begin among the small levels, and then their count."""
        return np.cumsum([0, *(own.count for own in self.small)])

    def split(self, values: Floats) -> list[Floats]:
        """A value for each small level, as an array for each small factor."""
        return np.split(values, self.starts[1:])[:-1]

    def numbers(self, block: Block, rows: Ints | slice) -> tuple[Ints, Ints]:
        """These rows' large levels, and their small levels as an array for each small factor."""
        large = block.groups[self.large.name][rows]
        small = np.empty((len(self.small), len(large)), np.int64)
        for own, start, target in zip(self.small, self.starts, small, strict=False):
            np.add(block.groups[own.name][rows], start, out=target)
        return large, small


@dataclass
class LevelSums:
    large: Floats  # Σ w (1, x - center, y - center) in each level
    small: Floats
    meetings: Array  # Σ w for each large level and each small one
    small_meetings: Floats  # the same for small levels of different factors, in the lower triangle


@dataclass(frozen=True)
class SumLevels(Reduction[LevelSums]):
    factors: Factors
    center: Center
    cell: np.dtype | None  # the type of the meetings, or None to leave them out

    label = "Absorbing"
    any_order = True

    @classmethod
    def of(cls, table: Table, factors: Factors) -> SumLevels:
        """Without weights the meetings are counts, and most fit in a byte."""
        cell = np.dtype(float) if table.weighted else np.min_scalar_type(factors.large.most_rows)
        every = [factors.large, *factors.small]
        names, counts = [own.name for own in every], [own.count for own in every]
        require_within_limits(names, counts, cell.itemsize, table.width)
        return cls(factors, table.center, cell)

    def start(self) -> LevelSums:
        large, small, width = self.factors.large.count, self.factors.starts[-1], len(self.center.x)
        met = 0 if self.cell is None else small
        return LevelSums(
            large=np.zeros((large, width + 2)),
            small=np.zeros((small, width + 2)),
            meetings=np.zeros((large, met), self.cell),
            small_meetings=np.zeros((met, met)),
        )

    def add(self, state: LevelSums, block: Block) -> LevelSums:
        every_weight = ones(block.size) if (given := block.weights) is None else given
        for tile in block.compact_tiles(self.center, weighted=False):
            rows = as_slice(tile.positions)
            large, small = self.factors.numbers(block, rows)
            weights = vector(every_weight[rows], len(large))
            tile.add_by_group(weights, large, state.large)  # which also checks the numbers
            for f, own in enumerate(small):
                tile.add_by_group(weights, own, state.small)
                if self.cell is not None:
                    add_meetings(large, own, weights, state.meetings)
                    for earlier in small[:f]:
                        add_meetings(own, earlier, weights, state.small_meetings)
        return state

    def merge(self, earlier: LevelSums, later: LevelSums) -> LevelSums:
        for name, sums in vars(earlier).items():
            sums += getattr(later, name)
        return earlier
