"""Ways to score the rows of a block. Each gives NaN for a row that is not usable."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Floats
from keyrows.reductions.block import Block
from keyrows.reductions.sweep import DISTANCE, Center, Rule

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
        for tile in block.tiles(Center(self.center, 0.0)):
            z = tile.z @ self.transform
            scores[tile.positions] = np.einsum("ij,ij->i", z, z)
        return scores
