"""The default method: a well-spread probability sample that leans to high leverage."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from keyrows.arrays import Floats, Ints
from keyrows.errors import OptionError
from keyrows.hashing import round_bits, stream, uniforms
from keyrows.methods.base import Chosen, Method
from keyrows.methods.neighbours import neighbour_order
from keyrows.methods.pivotal import capped, pivotal
from keyrows.methods.pool import Pool, draw_pool, pool_size
from keyrows.table.table import Table


@dataclass(frozen=True)
class Spread(Method):
    """Aims at the fit to all rows, whether or not the linear model is true.

    A pool of `pool` times k rows is drawn with probabilities π₁ that lean to far rows. From it, k
    rows are drawn with π₂ ∝ h^`power` / π₁, where h estimates the leverage, in such a way that
    rows that are alike are seldom both drawn or both passed over. The weights are 1/(π₁π₂).
    """

    pool: float = 15
    power: float = 0.65
    random = True

    def __post_init__(self) -> None:
        if not (self.pool >= 1 and 0 <= self.power <= 2):
            raise OptionError("spread needs a pool of at least 1, and a power from 0 to 2.")

    def choose(self, table: Table, k: int, seed: int) -> Chosen:
        pool = draw_pool(table, pool_size(table, k, self.pool), seed)
        positions, probability, _ = self.draw(pool, k, seed)
        return Chosen(pool.rows.index[positions], 1 / (pool.probability * probability)[positions])

    def draw(self, pool: Pool, k: int, seed: int, held: Floats | None = None) -> SecondPhase:
        # The floor gives a chance to a row of zeros, which a model with no intercept can have.
        leverage = pool.leverage
        importance = (leverage + 1e-6 * leverage.mean() + 1e-300) ** self.power
        return second_phase(pool, importance, k, seed, held)


class SecondPhase(NamedTuple):
    positions: Ints  # in the pool, ascending
    probability: Floats  # of each row of the pool
    order: Ints  # the pool's rows whose probability is below 1, with like rows side by side


def second_phase(
    pool: Pool, importance: Floats, k: int, seed: int, held: Floats | None = None
) -> SecondPhase:
    """Draw k rows of the pool, so that a row's overall chance is in proportion to its importance.

    The drawn rows span the pool, together with any whitened rows `held`, which are in the sample
    already.
    """
    if k >= (size := len(pool.rows)):
        return SecondPhase(np.arange(size), np.ones(size), np.empty(0, np.int64))
    probability = capped(importance / pool.probability, k)
    probability = capped(round_bits(np.maximum(probability, pool.least_chance(k))), k)
    luck = uniforms(stream(seed, "pivotal"), pool.rows.index)
    order = neighbour_order(pool.directions, probability, pool.sample.engine)
    chosen = pivotal(probability, order, luck, k)
    return SecondPhase(pool.spanning(chosen, luck, held), probability, order)
