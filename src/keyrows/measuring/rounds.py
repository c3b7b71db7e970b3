"""One more round of rows, and the weights that join it to the earlier ones."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from keyrows.arrays import Floats
from keyrows.errors import DataError
from keyrows.hashing import stream
from keyrows.measuring.long_model import Projection
from keyrows.measuring.pilot import Pilot
from keyrows.measuring.sizes import Sizes
from keyrows.measuring.study import Study
from keyrows.methods import Method, Optimal
from keyrows.methods.choosing import choose_rows
from keyrows.methods.pool import Pool, draw_pool, pool_size
from keyrows.methods.spread import Spread, second_phase
from keyrows.models.glm import GLM
from keyrows.reductions.roles import Role
from keyrows.reductions.rows import Rows

_ENOUGH_ROWS = 1000  # a pool for so many rows stands well for the table


@dataclass(frozen=True)
class Round:
    """A pool from which a round of up to k new rows can be drawn."""

    study: Study
    method: Spread
    pool: Pool

    @classmethod
    def of(cls, study: Study, method: Spread, k: int, seed: int) -> Round:
        earlier = len(study.earlier)
        size = pool_size(study.long, k + min(earlier, _ENOUGH_ROWS), method.pool) + earlier
        pool = draw_pool(study.long, size, round_seed(study, seed))
        _require_rows_left(study)
        return cls(study, method, pool)

    @cached_property
    def pilot(self) -> Pilot:
        return Pilot.of(self.study) or Pilot.flat(self.study, self.pool)

    @cached_property
    def projection(self) -> Projection:
        rows = self.pool.rows.selected_with(1 / self.pool.probability)
        return Projection.on_sample(self.study, self.pilot.long_model, rows)

    @cached_property
    def sizes(self) -> Sizes:
        return Sizes(self.study, self.pool, self.pilot, self.projection, self.method.power)

    def draw(self, k: int, seed: int) -> Rows:
        """The earlier rows and k new ones, in order, with the weights that combine them."""
        study, (pool, sizes) = self.study, self._candidates
        held = study.counted_on
        spanned = None if held is None else pool.whitened(held.without(Role.SELECTION))
        phase = second_phase(pool, sizes, k, round_seed(study, seed), spanned)
        weights = 1 / (pool.probability * phase.probability)[phase.positions]
        new = pool.rows.take(phase.positions).selected_with(weights)
        if held is None or study.chosen is None:
            return new
        share, reach = self._share(held, new)
        others = study.chosen.values[Role.SELECTION] - 1
        # A weight can be below 1 after two rounds, and must stay positive.
        factor = np.where(others > 0, share / reach, share)
        earlier = _weighted(study.chosen, 1 + factor * others)
        return Rows.join([earlier, _weighted(new, (1 - share) * weights)]).sorted()

    def _share(self, held: Rows, new: Rows) -> tuple[float, float]:
        """α, the share of the estimate that rests on the earlier rounds, and their reach r.

        An earlier row of weight w stands for itself and for w − 1 rows that were not chosen. These
        counts add up to r times the number of such rows: r is about 1, or less if some responses
        are blank. The old and the new rows each estimate a total over the rows not chosen, and α
        weighs the two by the inverses of their variances, Σ w (w − 1) s² for the sizes s.
        """
        others = np.maximum(held.values[Role.SELECTION] - 1, 0).sum()
        if (reach := others / self.study.unchosen_count) < 1e-9:  # none was drawn at random
            return 0.0, 1.0
        old, young = self._variance(held) / reach**2, self._variance(new)
        return young / (old + young), reach

    def _variance(self, rows: Rows) -> float:
        weights = rows.values[Role.SELECTION]
        return float(weights * np.maximum(weights - 1, 0) @ self.sizes.of(rows) ** 2)

    @cached_property
    def _candidates(self) -> tuple[Pool, Floats]:
        pool = self.pool.without(self.study.earlier.rows)
        return pool, self.sizes.of(pool.rows)


def next_rows(study: Study, method: Method, k: int, seed: int) -> Rows:
    """The earlier rows and k new ones. Only a random method gives them selection weights."""
    if isinstance(method, Spread):
        return Round.of(study, method, k, seed).draw(k, seed)
    table, held = study.long, study.counted_on
    if held is None or study.chosen is None:
        return choose_rows(table, k, method, seed).rows
    assert isinstance(method, Optimal)
    _require_rows_left(study)
    held = held.without(Role.SELECTION)
    if isinstance(study.model, GLM) and (pilot := Pilot.of(study)):
        table, held = table.map(pilot.long_model.reweighted), held.map(pilot.long_model.reweighted)
    rows = method.extend(table, k, round_seed(study, seed), held, study.earlier.rows).rows
    new = table.take(rows).without(Role.WORKING)
    return Rows.join([study.chosen.without(Role.SELECTION), new]).sorted()


def round_seed(study: Study, seed: int) -> int:
    """Each round needs hashes of its own, or it would favour the rows that the last just missed."""
    earlier = len(study.earlier)
    return stream(seed, f"round after {earlier} rows") if earlier else seed


def _require_rows_left(study: Study) -> None:
    if not study.unchosen_count:
        raise DataError("Every usable row is in measured already, so none is left to choose.")


def _weighted(rows: Rows, weights: Floats) -> Rows:
    return replace(rows, values={**rows.values, Role.SELECTION: weights})
