"""What robust errors miss when the levels of an absorbed factor have only a few rows each.

Taking a level's mean out spreads each row's error over the level's other rows. If the noisy rows
are those whose predictors are extreme, the squared residuals then understate the variance, however
many levels there are (Stock and Watson 2008). A level's total score has no such bias.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Floats
from keyrows.inference.scores import Scores, positive_part
from keyrows.models.absorbed import Absorbed
from keyrows.reductions.base import Reduction
from keyrows.reductions.block import Block, as_slice
from keyrows.reductions.roles import Role
from keyrows.triangular import mirrored, whitened

_MOST_ROWS = 20.5  # in a longer level, the bias is at most a few per cent
_LEVELS_PER_SLOPE = 10  # with fewer, the levels' totals are too noisy to correct anything


@dataclass(frozen=True)
class ShortLevels(Reduction[list[Floats]]):
    """Sums the scores in each short level, and the outer products of those same scores."""

    scores: Scores
    factor: str
    count: int  # of its levels

    any_order = True

    @classmethod
    def of(cls, scores: Scores, absorbed: Absorbed, observations: float) -> ShortLevels | None:
        """None if the largest factor's levels are long or few. With two rows, there is no bias."""
        count = max(absorbed.levels)
        if count < _LEVELS_PER_SLOPE * scores.rank or not 2 < observations / count < _MOST_ROWS:
            return None
        return cls(scores, absorbed.largest, count)

    def start(self) -> list[Floats]:
        side = len(self.scores.whitener)
        return [np.zeros((self.count, side)), np.zeros((side, side))]

    def add(self, state: list[Floats], block: Block) -> list[Floats]:
        (totals, squares), short = state, block.values[Role.FREE] < 1 - 1 / _MOST_ROWS
        for tile, scored in self.scores.tiles(block, among=short):
            levels = block.groups[self.factor][as_slice(tile.positions)]
            tile.add_by_group(scored.residual, levels, totals)
            tile.scale(scored.residual / np.sqrt(scored.copies))
            tile.add_cross_products(squares)
        return state

    def merge(self, earlier: list[Floats], later: list[Floats]) -> list[Floats]:
        return [np.add(a, b, out=a) for a, b in zip(earlier, later, strict=True)]

    def missed_meat(self, state: list[Floats]) -> Floats:
        """What the levels' totals add to the rows' own scores, where they add anything."""
        totals, squares = state
        return positive_part(whitened(totals.T @ totals - mirrored(squares), self.scores.whitener))
