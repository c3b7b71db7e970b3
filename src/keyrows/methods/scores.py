"""Ways to score the rows of a block. Each gives NaN for a row that is not usable."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from keyrows.arrays import Floats
from keyrows.reductions.block import Block, as_slice
from keyrows.reductions.rules import DISTANCE, Rule
from keyrows.reductions.sweep import Center
from keyrows.reductions.tiles import Metric

Score = Callable[[Block], Floats]


def equal(block: Block) -> Floats:
    usable = block.usable_mask()
    return np.ones(block.size) if usable is None else np.where(usable, 1.0, np.nan)


@dataclass(frozen=True)
class Distance:
    """w (base + Σⱼ (xⱼ - meanⱼ)² / varianceⱼ), at the cost of one read."""

    mean: Floats
    inverse_variance: Floats
    base: float = 0.0

    def __call__(self, block: Block) -> Floats:
        scores = block.scores(Rule(DISTANCE, self.mean, self.inverse_variance))
        if self.base:
            scores += self.base
        if (weights := block.weights) is not None:
            scores *= weights
        return scores


@dataclass(frozen=True)
class Leverage:
    """w ‖(1, x - center) @ transform‖²."""

    center: Floats
    transform: Floats

    def __call__(self, block: Block) -> Floats:
        scores = np.full(block.size, np.nan)
        for tile in block.compact_tiles(Center(self.center, 0.0)):
            scores[as_slice(tile.positions)] = tile.squared_lengths(self._metric)
        return scores

    @cached_property
    def _metric(self) -> Metric:
        return Metric(self.transform)
