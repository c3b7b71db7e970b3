"""The squared scaled distance algorithm."""

from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Floats, Ints
from keyrows.design.table import Table
from keyrows.hashing import stream
from keyrows.methods.base import Chosen, Method
from keyrows.methods.scores import Distance
from keyrows.reductions.census import Moments
from keyrows.reductions.top import best

PILOT_CELLS = 1_000_000  # a smaller table stays in the cache, where a second pass is cheap
_SLACK = 1e-7  # covers the rounding of scores


@dataclass(frozen=True)
class SSDA(Method):
    """The k rows of largest D = Σⱼ ((xⱼ - meanⱼ) / sdⱼ)² (Zheng 2017, Algorithm 1).

    Under weights the moments are weighted, and the score is w (1 + D).
    """

    def choose(self, table: Table, k: int, seed: int) -> Chosen:
        ties = stream(seed, "ties")
        large = table.size * table.width > PILOT_CELLS
        if large and not table.scanned and not table.weighted:
            rows = _in_one_pass(table, k, ties)
            if rows is not None:
                return Chosen(rows)
        moments = table.moments
        distance = Distance(moments.mean, moments.precision, base=float(table.weighted))
        return Chosen(table.top(distance, k, ties).rows)


def _in_one_pass(table: Table, k: int, ties: int) -> Ints | None:
    """Score by a pilot's moments while taking the exact ones, then prove the result or give up."""
    rough = table.pilot()
    if rough is None:
        return None
    spare = 1000 + 20 * table.width  # the more columns, the closer together the scores lie
    leaders = table.top(Distance(rough.mean, rough.precision), 3 * k + spare, ties)
    exact = table.moments
    if len(leaders.rows) <= k:
        return leaders.rows
    distance = Distance(exact.mean, exact.precision)

    scores = np.full(len(leaders.rows), -np.inf)
    pending = np.zeros(len(scores), bool)
    pending[best(leaders.scores, leaders.rows, k + k // 4, ties)[0]] = True
    while pending.any():
        scores[pending] = distance(table.take(leaders.rows[pending]).block())
        least = _least_rough_score(np.partition(scores, -k)[-k], rough, exact)
        if least <= 0 and leaders.floor > -np.inf:
            return None
        pending = np.isneginf(scores) & (leaders.scores >= least)
    if leaders.floor >= least:
        return None
    return leaders.rows[best(scores, leaders.rows, k, ties)[0]]


def _least_rough_score(score: float, rough: Moments, exact: Moments) -> float:
    """A row whose rough score is below this has an exact score below `score`.

    By the triangle inequality, √exact ≤ √(stretch × rough) + the distance between the means.
    """
    varies = exact.variance > 0
    if not varies.any() or not rough.variance[varies].all():
        return 0.0
    stretch: Floats = rough.variance[varies] / exact.variance[varies]
    offset = np.sqrt((rough.mean - exact.mean) ** 2 @ exact.precision)
    return float(max(np.sqrt(score) - offset, 0.0) ** 2 / stretch.max() * (1 - _SLACK))
