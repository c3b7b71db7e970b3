"""A probability sample that uses the responses, for any model."""

from dataclasses import dataclass, replace

import numpy as np

from keyrows.arrays import Array, Floats, Ints
from keyrows.errors import OptionError
from keyrows.hashing import round_bits, stream, uniforms
from keyrows.methods.base import Chosen, ModelMethod
from keyrows.methods.influence_pool import CERTAIN, influence_pool, usual_residual
from keyrows.methods.neighbours import neighbour_order, new_directions, set_directions
from keyrows.methods.pilot import Guess, draw_pilot, has_events, is_event
from keyrows.methods.pivotal import capped, pivotal
from keyrows.methods.pool import Pool, pool_size
from keyrows.methods.separation import unbounded_in_sample_alone
from keyrows.models.base import Model
from keyrows.models.quantile import Quantile
from keyrows.plane import shifted
from keyrows.table.sample import Spreading
from keyrows.table.table import Table

_RESIDUAL_FLOOR = 0.2  # of the mean residual: a row that pulls nowhere still adds curvature
_EVEN_FLOOR = 0.05  # of the mean size, which bounds the weights
_RIDGE = 0.01  # in rows: the pool is large, so its fit needs next to no shrinking
_RECORDED = 2  # rows of the pool for each row of the sample


@dataclass(frozen=True)
class Influence(ModelMethod):
    """Aims at the fit to all rows, from the rows that pull on it hardest.

    A row's influence is s = e Lᵀx, where e is its residual and LLᵀ is the inverse curvature. A
    pilot gives rough residuals, by which a pool of `pool` times k rows is drawn with probabilities
    π₁. The pool is fitted, and k of its rows are drawn with π₂ ∝ ‖s‖/π₁, spread over s/‖s‖ so that
    their pulls cancel as the pool's do. The weights are 1/(π₁π₂). Only those k rows enter the fit.
    """

    pool: float = 15

    def __post_init__(self) -> None:
        if not self.pool >= 1:
            raise OptionError("influence needs a pool of at least 1.")

    def choose_for(self, model: Model, table: Table, k: int, seed: int) -> tuple[Chosen, Spreading]:
        pilot = draw_pilot(table, model, seed)
        kept = _rare_class(model, pilot.counts, k, table.width + 1)
        size, rough = pool_size(table, k, self.pool), Guess.fitted(model, table, pilot.rows)
        pool = influence_pool(table, rough, pilot.rows, size, kept, seed)
        weighted = pool.rows.selected_with(1 / pool.probability)
        guess = Guess.fitted(model, table, weighted, _RIDGE, start=rough.plane)
        chosen, spreading = _draw(pool, guess, k, kept, seed)
        if has_events(model):
            drawn = table.of(pool.rows.find(chosen.rows).selected_with(chosen.weights))
            alone, exact = unbounded_in_sample_alone(table, model.solve(drawn))
            if exact and alone.any():
                # The classes barely overlap, and only the exact fit shows in which rows they do.
                guess = Guess.of(exact, pool.rows)
                pool = influence_pool(table, guess, pilot.rows, size, kept, seed)
                return _draw(pool, guess, k, kept, seed)
        return chosen, spreading


def _rare_class(model: Model, counts: list[int], k: int, coefficients: int) -> bool | None:
    """True if k has room for every event, False if it has for every other row, or else None."""
    if has_events(model):
        others, events = counts
        room = min(k // 2, k - coefficients)
        if events <= room:
            return True
        if others <= room and model.name == "binomial":
            return False
    return None


def _draw(
    pool: Pool, guess: Guess, k: int, kept: bool | None, seed: int
) -> tuple[Chosen, Spreading]:
    importance, directions = _influences(pool, guess)
    if kept is not None:
        importance[is_event(pool.rows) == kept] *= CERTAIN
    chance = _chances(pool, importance, k)
    luck = uniforms(stream(seed, "pivotal"), pool.rows.index)
    order = neighbour_order(directions, chance, pool.sample.engine)
    met = np.full(len(chance), -1)
    positions = pool.spanning(pivotal(chance, order, luck, k, met), luck)
    chosen = Chosen(pool.rows.index[positions], 1 / (pool.probability * chance)[positions])
    spreading = _record(pool, chance, order, met, seed)
    if isinstance(guess.model, Quantile):
        spreading = replace(spreading, whitener=shifted(guess.whitener, -guess.plane.center))
    return chosen, spreading


def _record(pool: Pool, chance: Floats, order: Ints, met: Ints, seed: int) -> Spreading:
    """Record the duels of a random part of the pool, from which their variance is estimated.

    A row adds at most its chance to that variance, so a few times k rows estimate it well.
    """
    own, traded = chance[order], np.zeros(len(chance))
    held = (np.cumsum(own) - own) % 1  # by the rival, when the two met
    traded[order] = np.minimum(held * own, (1 - held) * (1 - own))
    share = np.minimum(_RECORDED * chance, 1.0)
    recorded = uniforms(stream(seed, "record"), pool.rows.index) < share
    rival = np.where(recorded & (met >= 0), met, np.arange(len(met)))
    needed = recorded.copy()
    needed[rival[recorded]] = True
    at = np.flatnonzero(needed)
    return Spreading(
        rows=pool.rows.take(at).selected_with(1 / pool.probability[at]),
        chance=chance[at],
        stands_for=recorded[at] / share[at],
        rival=np.searchsorted(at, rival[at]),
        traded=traded[at],
    )


def _chances(pool: Pool, importance: Floats, k: int) -> Floats:
    """In proportion to importance/π₁, and raised so that each direction expects several rows.

    Unlike spread's, the sizes are not capped before they are raised, so a row that the fit hangs
    on stays certain.
    """
    if k >= len(importance):
        return np.ones(len(importance))
    sizes = importance / pool.probability
    sizes *= np.max(capped(sizes, k) / sizes)
    return capped(round_bits(np.maximum(sizes, pool.least_chance(k))), k)


def _influences(pool: Pool, guess: Guess) -> tuple[Floats, Array]:
    """How hard each of the pool's rows pulls on the fit, and in which direction."""
    block, weights = pool.rows.block(), pool.rows.weights_or_ones
    residuals, curvature = guess.residual(block), guess.curvature(block)
    squares, directions = pool.leverage, pool.directions
    if has_events(guess.model):
        curvature = curvature / np.average(curvature, weights=weights / pool.probability)
        products = (pool.z.T * ((curvature + 1e-9) / pool.probability)) @ pool.z
        z = pool.z @ np.linalg.inv(np.linalg.cholesky(products)).T
        squares, directions = np.empty(len(z)), new_directions(*z.shape)
        set_directions(z, directions, squares)
    residuals /= usual_residual(guess, pool.rows, residuals, weights / pool.probability)
    sizes = np.sqrt(weights * squares * (residuals**2 + _RESIDUAL_FLOOR**2 * curvature))
    mean = np.sum(sizes / pool.probability) / np.sum(weights / pool.probability)
    signs = np.where(residuals < -1e-4, -1.0, 1.0)  # so that rounding never decides a sign
    return sizes + _EVEN_FLOOR * mean * weights, directions * signs.astype(np.float32)[:, None]
