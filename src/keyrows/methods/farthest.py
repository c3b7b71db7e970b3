"""The rows farthest from the mean, in one pass although the mean is known only after it.

Rows are scored by a pilot's moments while the exact ones are taken, and some spare rows are kept.
Those are scored again, and a bound proves that no other row could have entered. Only if the proof
fails is there a second pass.
"""

from collections.abc import Callable

import numpy as np

from keyrows.hashing import uniforms
from keyrows.methods.scores import Distance
from keyrows.reductions.census import Moments
from keyrows.reductions.top import PRIORITY, Leaders, best
from keyrows.table.table import Table

PILOT_CELLS = 1_000_000  # a smaller table stays in the cache, where a second pass is cheap
_SLACK = 1e-7  # covers the rounding of scores


def farthest(
    table: Table, size: int, key: int, distance: Callable[[Moments], Distance], lottery: int
) -> Leaders:
    """The same as `table.top(distance(table.moments), size, key, lottery)`."""
    if table.size * table.width > PILOT_CELLS and (pilot := table.guess_moments()):
        rough = distance(pilot)
        # Without a lottery, the more columns there are, the closer together the scores lie.
        spare = size * 3 // 4 if lottery else 2 * size + 20 * table.width
        leaders = table.top(rough, size + spare + 1000, key, lottery)
        if proven := _rescored(table, leaders, size, key, lottery, rough, distance(table.moments)):
            return proven
    return table.top(distance(table.moments), size, key, lottery)


def _rescored(
    table: Table,
    leaders: Leaders,
    size: int,
    key: int,
    lottery: int,
    rough: Distance,
    exact: Distance,
) -> Leaders | None:
    if len(leaders.rows) <= size or not rough.inverse_variance[exact.inverse_variance > 0].all():
        return None
    scores = np.full(len(leaders.rows), -np.inf)
    pending = np.zeros(len(scores), bool)
    pending[best(leaders.scores, leaders.rows, size + size // 8, key)[0]] = True
    while pending.any():
        rows = table.take(leaders.rows[pending])
        scores[pending] = exact(rows.block()) / (
            uniforms(key, rows.index) if lottery == PRIORITY else 1
        )
        least = _least_rough_score(np.partition(scores, -size)[-size], rough, exact)
        pending = np.isneginf(scores) & (leaders.scores >= least)
    if leaders.floor >= least:
        return None
    chosen, floor, _ = best(scores, leaders.rows, size, key)
    return Leaders(leaders.rows[chosen], scores[chosen], floor)


def _least_rough_score(score: float, rough: Distance, exact: Distance) -> float:
    """A row whose rough score is below this has an exact score below `score`.

    By the triangle inequality, √D ≤ √(stretch × rough D) + the offset between the means.
    """
    varies = exact.inverse_variance > 0
    stretch = (exact.inverse_variance[varies] / rough.inverse_variance[varies]).max(initial=1e-300)
    offset = np.sqrt((rough.mean - exact.mean) ** 2 @ exact.inverse_variance)
    if not rough.base:
        return float(max(np.sqrt(score) - offset, 0.0) ** 2 / stretch * (1 - _SLACK))
    # Weights and the lottery multiply a score, so here the bound must be a plain factor.
    factor = np.sqrt(max(stretch, exact.base / rough.base)) + offset / np.sqrt(rough.base)
    return float(score / factor**2 * (1 - _SLACK))
