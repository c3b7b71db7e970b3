"""Ways to score the rows of a block. Each gives NaN for a row that is not usable."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from keyrows.arrays import Floats
from keyrows.reductions.block import Block, as_slice
from keyrows.reductions.coded_tiles import AnyTile
from keyrows.reductions.panels import Panels
from keyrows.reductions.rules import DISTANCE, Rule
from keyrows.reductions.sweep import Center
from keyrows.reductions.tiles import Metric, Tile
from keyrows.reductions.top import RuleScore

Score = Callable[[Block], Floats]


def equal(block: Block) -> Floats:
    """1 for every usable row."""
    usable = block.usable_mask()
    return np.ones(block.size) if usable is None else np.where(usable, 1.0, np.nan)


@dataclass(frozen=True)
class Distance(RuleScore):
    """w (base + Σⱼ (xⱼ - meanⱼ)² / varianceⱼ), at the cost of one read."""

    mean: Floats
    inverse_variance: Floats
    base: float = 0.0

    @property
    def rule(self) -> Rule:
        return Rule(DISTANCE, self.mean, self.inverse_variance, float(self.base), weighted=True)


@dataclass(frozen=True)
class Leverage:
    """w ‖(1, x - center) @ transform‖². A triangular transform takes half the time."""

    center: Floats
    transform: Floats
    rough: bool = False  # whether single precision will do. A score that overflows it is infinite

    def __call__(self, block: Block) -> Floats:
        scores = np.full(block.size, np.nan)
        for tile in block.compact_tiles(Center(self.center, 0.0)):
            scores[as_slice(tile.positions)] = self._of(tile)
        return scores

    def _of(self, tile: AnyTile) -> Floats:
        if not isinstance(tile, Tile):
            return tile.squared_lengths(self._metric)
        if not self.rough:
            return self._panels.squared_lengths(tile.z)
        with np.errstate(over="ignore", invalid="ignore"):
            return np.fmin(self._panels.squared_lengths(tile.z.astype(np.float32)), np.inf)

    @cached_property
    def _metric(self) -> Metric:
        return Metric(self.transform)

    @cached_property
    def _panels(self) -> Panels:
        return Panels(np.ascontiguousarray(self.transform, np.float32 if self.rough else float))
