"""The slopes, as least squares on what the absorbed factors leave of each column.

They and the residuals are those of the fit with dummies (the Frisch-Waugh-Lovell theorem).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from keyrows.absorbing.levels import Levels, find_levels, numbered
from keyrows.absorbing.leverages import Leverages
from keyrows.absorbing.nesting import ClusterRanges
from keyrows.absorbing.projection import Equations, Projection
from keyrows.absorbing.spanning import Spanning
from keyrows.absorbing.sums import Factors, SumLevels
from keyrows.arrays import Floats
from keyrows.layout import SLOPES
from keyrows.linalg import ALIASED, ROUNDING, decompose
from keyrows.models.absorbed import Absorbed
from keyrows.models.base import Solution
from keyrows.models.least_squares import LEAST_SQUARES, without_offset
from keyrows.reductions.base import Together
from keyrows.reductions.census import Moments
from keyrows.reductions.gram import Gram
from keyrows.table.counts import SINGLETON
from keyrows.table.table import Table

_LITTLE_LEFT = 1e-5  # of a column's spread. The rounding of sums by level may then matter.


@dataclass(frozen=True)
class Within:
    table: Table  # the columns less the effects, without the singletons
    solution: Solution
    within_squares: float  # of what the effects leave of the response
    levels: list[Levels]
    equations: Equations
    projection: Projection

    @classmethod
    def fit(cls, table: Table) -> Within:
        table = without_offset(table)
        levels, singletons = find_levels(table)
        kept = table.map(partial(numbered, levels), dropping={SINGLETON: singletons})
        factors, ranges = Factors.of(levels), ClusterRanges(levels, table.design.clusters)
        summing = SumLevels.of(kept, factors)
        sums, spans = kept.scan(Together(summing, ranges))
        equations, projection = Equations.solve(factors, sums, summing.center, table.engine)
        del sums

        within = kept.map(projection, writes_out=True)
        if _little_is_left(within, kept.moments):
            projection = _refined(within, equations, projection, kept)
            within = kept.map(projection, writes_out=True)
        solution, moments = LEAST_SQUARES.solve(within), kept.moments
        absorbed = _for_errors(within, levels, equations, ranges.spanning(spans))
        df = moments.observations - solution.basis.rank - absorbed.rank
        whole = replace(
            solution,
            null_deviance=moments.y_spread,
            dispersion=solution.deviance / df if df > 0 else np.nan,
            constant=None,
            absorbed=absorbed,
        )
        return cls(within, whole, solution.null_deviance, levels, equations, projection)

    def with_leverages(self) -> Table:
        """The table, with the part of each row's leverage that is due to the absorbed factors."""
        return self.table.annotated(Leverages.of(self.equations, self.table.engine))

    def effects(self) -> Sequence[Floats]:
        """Each factor's effects, in the order of `levels`. Those of dropped levels are NaN."""
        return self._for_every_level(self.projection.effects(self.solution.plane.slopes))

    def slacks(self) -> Sequence[Floats | None]:
        """Each factor's slack, in the same order. See `Equations.slacks`."""
        slacks = self.equations.slacks(self.table.engine)
        return [None] * len(self.levels) if slacks is None else self._for_every_level(slacks)

    def _for_every_level(self, values: list[Floats]) -> list[Floats]:
        """From the values of the kept levels, with the large factor first."""
        factors, found = self.equations.factors, []
        names = [own.name for own in (factors.large, *factors.small)]
        by_name = dict(zip(names, values, strict=True))
        for own in self.levels:
            found.append(every := np.full(len(own.is_kept), np.nan))
            every[own.is_kept] = by_name[own.name]
        return found


def _for_errors(
    within: Table, levels: list[Levels], equations: Equations, spanning: dict[str, list[int]]
) -> Absorbed:
    large = [own.name for own in levels].index(equations.factors.large.name)
    effects = {
        name: Spanning(within, equations, name, large_is_nested=not counts[large])
        for name, counts in spanning.items()
    }
    counts = [own.count for own in levels]
    return Absorbed(equations.rank, counts, levels[large].name, spanning, effects)


def _little_is_left(within: Table, whole: Moments) -> bool:
    """Whether the effects and the earlier columns explain nearly all of some column."""
    basis = within.basis
    left = 1 / np.diag(basis.whitener[basis.kept])
    least = _LITTLE_LEFT * np.sqrt(whole.weight * whole.variance) + _rounding(whole)
    return bool((left < least[basis.kept[SLOPES]]).any())


def _rounding(whole: Moments) -> Floats:
    """The length of the rounding in each column's own values."""
    return ROUNDING * np.sqrt(whole.weight) * np.abs(whole.mean)


def _refined(
    within: Table, equations: Equations, projection: Projection, kept: Table
) -> Projection:
    """Absorb again what rounding left, and mark the columns of which next to nothing remains."""
    origin, whole = within.origin, kept.moments
    sums = within.scan(SumLevels(equations.factors, origin, None))
    projection = projection.plus(equations.project(sums, origin, within.engine))
    again = kept.map(projection, writes_out=True)
    least = ALIASED * np.sqrt(whole.weight * whole.variance) + _rounding(whole)
    basis = decompose(lambda turn: again.scan(Gram(origin, turn)), origin.x, False, least)
    return replace(projection, spent=basis.aliased)
