"""Ways to score the rows of a block. Each gives NaN for a row that is not usable."""

from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Floats
from keyrows.reductions.block import Block
from keyrows.reductions.sweep import DISTANCE, Center


def equal(block: Block) -> Floats:
    usable = block.check()
    return np.ones(block.size) if usable is True else np.where(usable, 1.0, np.nan)


@dataclass(frozen=True)
class Distance:
    """w (base + Σⱼ precisionⱼ (xⱼ - meanⱼ)²), at the cost of one read."""

    mean: Floats
    precision: Floats
    base: float = 0.0

    def __call__(self, block: Block) -> Floats:
        scores = block.scores(DISTANCE, self.mean, self.precision)
        if self.base:
            scores += self.base
        if block.weights is not None:
            scores *= block.weights
        return scores


@dataclass(frozen=True)
class Leverage:
    """w ‖(1, x - center) @ transform‖²."""

    center: Floats
    transform: Floats

    def __call__(self, block: Block) -> Floats:
        scores = np.full(block.size, np.nan)
        for positions, tile in block.tiles(Center(self.center, 0.0)):
            z = tile[:, :-1] @ self.transform
            scores[positions] = np.einsum("ij,ij->i", z, z)
        return scores
