"""The regression of every column on the absorbed factors, solved directly from sums by level.

The large factor's cross products are diagonal, so it is eliminated first. That leaves one equation
for each small level, and their rank gives the exact degrees of freedom.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import lapack

from keyrows.absorbing import meetings
from keyrows.absorbing.sums import Factors, LevelSums
from keyrows.arrays import Array, Floats, Ints, Mask
from keyrows.engines.base import Engine
from keyrows.jit import kernel
from keyrows.layout import ONE, X_AND_Y
from keyrows.reductions.block import Block
from keyrows.reductions.matrix import Matrix
from keyrows.reductions.roles import Role
from keyrows.reductions.sweep import Center
from keyrows.triangular import mirrored, outer_square, root_skipping

_REDUNDANT = 1e-5  # a level is redundant if the others leave no more of its dummy's length


@dataclass(frozen=True)
class Projection:
    """Each level's effect on each of the columns (x - center, y - center)."""

    factors: Factors
    center: Center
    large: Floats  # a row for each level
    small: Floats
    spent: Mask | None = None  # the columns of x of which nothing but rounding is left

    def __call__(self, block: Block) -> Block:
        """The block with the effects taken out of x and y. The slopes are fitted to that."""
        cells, every = np.empty((block.x.width + 1, block.size)), slice(None)
        block.x.copy(np.arange(block.size), self.center.x, cells[:-1].T, 0)
        np.subtract(block.response, self.center.y, out=cells[-1])
        _subtract(*self.factors.numbers(block, every), (self.large, self.small), cells)
        if self.spent is not None:
            with np.errstate(invalid="ignore"):  # in unusable rows
                cells[:-1][self.spent] *= 0.0
        x, values = Matrix.stack([cells[:-1]], block.size), {Role.RESPONSE: cells[-1]}
        return replace(block.with_values(values), x=x)

    def plus(self, more: Projection) -> Projection:
        return replace(self, large=self.large + more.large, small=self.small + more.small)

    def effects(self, slopes: Floats) -> list[Floats]:
        """The model's effects: the large factor's, with the intercept, then each small one's."""
        of_residual, constant = np.append(-slopes, 1.0), self.center.y - self.center.x @ slopes
        return [self.large @ of_residual + constant, *self.factors.split(self.small @ of_residual)]


@kernel
def _subtract(large: Ints, small: Ints, effects: tuple, cells: Floats) -> None:
    for i in range(len(large)):
        if large[i] >= 0:
            for j in range(len(cells)):
                cells[j, i] -= effects[0][np.uint64(large[i]), j]
    for f in range(len(small)):
        for i in range(len(large)):
            if small[f, i] >= 0:
                for j in range(len(cells)):
                    cells[j, i] -= effects[1][np.uint64(small[f, i]), j]


@dataclass(frozen=True)
class Equations:
    """The normal equations of the absorbed factors, factored."""

    factors: Factors
    weights: Floats  # of each large level
    meetings: Array
    inverse: Floats  # of the small levels' equations, with zeros for the redundant levels
    rank: int
    slack: Floats  # could be added to the small levels' effects without changing the fit

    @classmethod
    def solve(
        cls, factors: Factors, sums: LevelSums, center: Center, engine: Engine
    ) -> tuple[Equations, Projection]:
        weights, small_weights = sums.large[:, ONE].copy(), sums.small[:, ONE]
        means, accounted, rest = _without_large(sums.meetings, weights, sums, engine)
        products = mirrored(sums.small_meetings + np.diag(small_weights) - accounted)
        # Of levels that determine each other, the last is the redundant one. Rounding matters least
        # if that is the heaviest, and the labels break ties so that the order of rows does not.
        labels = np.concatenate([np.empty(0, int), *(own.kept.labels for own in factors.small)])
        order = np.lexsort((labels, small_weights))
        least = _REDUNDANT * np.sqrt(small_weights[order])
        root, kept = root_skipping(products[np.ix_(order, order)], least)
        inverse = np.zeros_like(products)
        if kept.any():
            whitener = lapack.dtrtri(root[np.ix_(kept, kept)])[0]
            inverse[np.ix_(order[kept], order[kept])] = outer_square(whitener)
        # Any values will do for the redundant levels, if no few of them add up to zero.
        slack, redundant = np.zeros(len(order)), order[~kept]
        slack[redundant] = (steps := np.arange(len(redundant))) + np.sin(steps + 1.0) / 4
        slack -= inverse @ (products @ slack)
        rank = len(weights) + int(kept.sum())
        equations = cls(factors, weights, sums.meetings, inverse, rank, slack)
        return equations, equations._projection(means, rest, center, engine)

    def project(self, sums: LevelSums, center: Center, engine: Engine) -> Projection:
        """The effects on other columns of the same rows, from their sums."""
        means, _, rest = _without_large(self.meetings, self.weights, sums, engine)
        return self._projection(means, rest, center, engine)

    def _projection(
        self, means: Floats, rest: Floats, center: Center, engine: Engine
    ) -> Projection:
        small = self.inverse @ rest
        return Projection(self.factors, center, self._less_small(means, small, engine), small)

    def slacks(self, engine: Engine) -> list[Floats] | None:
        """A change of every factor's effects, the large one's first, that alters no fitted value.

        It does alter the prediction for a combination of levels that the data leaves undetermined.
        None if there is no such combination, as when each small factor has one redundant level.
        """
        if self.rank + len(self.factors.small) == sum(self.meetings.shape):
            return None
        large = self._less_small(np.zeros((len(self.weights), 1)), self.slack[:, None], engine)
        return [large[:, 0], *self.factors.split(self.slack)]

    def _less_small(self, means: Floats, small: Floats, engine: Engine) -> Floats:
        """The large levels' means, less what these effects of the small levels add to them."""

        def take_out(own: slice) -> None:
            meetings.take_out_small(self.meetings[own], self.weights[own], small, means[own])

        by_large_levels(take_out, self.meetings, engine)
        return means


def _without_large(
    table: Array, weights: Floats, sums: LevelSums, engine: Engine
) -> tuple[Floats, Floats, Floats]:
    """Eliminate the large factor.

    Returns the columns' means in its levels, the part of the small levels' cross products that it
    explains, and what it leaves of the small levels' sums of the columns.
    """
    means, count = sums.large[:, X_AND_Y] / weights[:, None], table.shape[1]

    def accounted(own: slice) -> tuple[Floats, Floats]:
        out = (np.zeros((count, count)), np.zeros((count, means.shape[1])))
        meetings.take_out_large(table[own], weights[own], means[own], out)
        return out

    products, totals = zip(*by_large_levels(accounted, table, engine), strict=True)
    return means, np.add.reduce(products), sums.small[:, X_AND_Y] - np.add.reduce(totals)


def by_large_levels(work: Callable[[slice], Any], table: Array, engine: Engine) -> list[Any]:
    return engine.split(lambda span: work(slice(*span)), *table.shape)
