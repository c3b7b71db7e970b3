"""The rows farthest from the mean, in one pass although the mean is known only after it.

Rows are scored by a pilot's moments while the exact ones are taken, and some spare rows are kept.
Then each rough score gives bounds on the exact one. Rows that the bounds leave in doubt are scored
again. Only if a row that was not kept could still belong is there a second pass.
"""

from collections.abc import Callable

import numpy as np

from keyrows.hashing import round_bits
from keyrows.methods.pivotal import capped
from keyrows.methods.scores import Distance
from keyrows.reductions.census import Moments
from keyrows.reductions.top import PRIORITY, SCORE_BITS, Leaders, Top, after_lottery, best
from keyrows.table.table import Table

PILOT_CELLS = 1_000_000  # a smaller table stays in the cache, where a second pass is cheap
_SLACK = 1e-7  # covers the rounding of scores
_MANY_ROWS = 8000  # to keep fewer costs less than to guess the score that they must reach
_EXPECTED_ABOVE = 100  # of the random rows that give the guess, so it is within about a tenth
_EXPECTED_BY_CHANCE, _LEAST_ROWS = 30, 4000


def farthest(
    table: Table, size: int, key: int, distance: Callable[[Moments], Distance], lottery: int
) -> Leaders:
    """The rows and floor of `table.top(distance(table.moments), size, key, lottery)`.

    A row that is well clear of the floor may have infinity for its score.
    """
    if table.size * table.width > PILOT_CELLS and (pilot := table.guess_moments()):
        rough = distance(pilot)
        # Without a lottery, the more columns there are, the closer together the scores lie.
        spare = size * 3 // 4 if lottery else 2 * size + 20 * table.width
        kept = size + min(spare, size // 2 + 30_000) + 1000
        floor = _guess_floor(table, rough, kept, lottery)
        room = kept if floor == -np.inf else 2 * kept  # so that they need seldom be trimmed
        (leaders,) = table.tops(Top(rough, room, key, lottery, floor=floor))
        if proven := _rescored(table, leaders, size, key, lottery, rough, distance(table.moments)):
            return proven
    return table.top(distance(table.moments), size, key, lottery)


def _guess_floor(table: Table, distance: Distance, size: int, lottery: int) -> float:
    """The score that about `size` rows reach, or -inf if it would not pay to look."""
    if not table.resident or size < _MANY_ROWS or 2 * size > table.size:
        return -np.inf
    if lottery != PRIORITY:
        rows = table.random_rows(_EXPECTED_ABOVE * table.size // size)
        return float(np.sort(np.fmax(distance(rows.block()), -np.inf))[-_EXPECTED_ABOVE])
    # A row reaches the floor with the chance score/floor, and chances vary less than outcomes do.
    count = min(max(_EXPECTED_BY_CHANCE * table.size // size, _LEAST_ROWS), table.size)
    scores, expected = distance(table.random_rows(count).block()), size * count // table.size
    scores = scores[scores > 0]
    return float(np.min(scores / capped(scores, expected))) if len(scores) > expected else -np.inf


def _rescored(
    table: Table,
    leaders: Leaders,
    size: int,
    key: int,
    lottery: int,
    rough: Distance,
    exact: Distance,
) -> Leaders | None:
    """The exact leaders from the rough ones, or None if a row that was not kept could be one."""
    if len(leaders.rows) <= size:
        return None
    # The last row's exact score lies between the bounds on that of the last by rough score.
    last = np.partition(leaders.scores, -size)[-size]
    certain = leaders.scores > _most(_most(last, rough, exact), exact, rough)
    least = _least(_least(last, exact, rough), rough, exact)
    doubtful = np.flatnonzero(~certain & (leaders.scores >= least))
    rows, wanted = table.take(leaders.rows[doubtful]), size - int(np.count_nonzero(certain))
    scores = after_lottery(exact(rows.block()), rows.index, key, lottery)
    chosen = best(scores, rows.index, wanted, key)[0]
    floor = float(round_bits(scores[chosen].min(), SCORE_BITS))
    if leaders.floor >= _least(floor, rough, exact):
        return None
    certain[doubtful[chosen]] = True
    numbers, own = leaders.rows.compress(certain), np.full(size, np.inf)
    own[np.searchsorted(numbers, rows.index[chosen])] = scores[chosen]
    return Leaders(numbers, own, floor)


def _most(score: float, known: Distance, other: Distance) -> float:
    """A row with this score by the `known` distance has no more than this by the `other`."""
    factor, offset = _comparison(known, other)
    return float((np.sqrt(score) * factor + offset) ** 2 * (1 + _SLACK)) if score else np.inf


def _least(score: float, known: Distance, other: Distance) -> float:
    """A row must have this by the `known` distance to reach `score` by the `other`."""
    factor, offset = _comparison(known, other)
    return float((max(np.sqrt(score) - offset, 0.0) / factor) ** 2 * (1 - _SLACK))


@np.errstate(divide="ignore")
def _comparison(known: Distance, other: Distance) -> tuple[float, float]:
    """Numbers such that √other ≤ factor × √known + offset, by the triangle inequality."""
    varies = other.inverse_variance > 0
    stretch = (other.inverse_variance[varies] / known.inverse_variance[varies]).max(initial=1e-300)
    offset = float(np.sqrt((known.mean - other.mean) ** 2 @ other.inverse_variance))
    if not known.base:
        return np.sqrt(stretch), offset
    # Weights and the lottery multiply a score, so here the bound must be a plain factor.
    return np.sqrt(max(stretch, other.base / known.base)) + offset / np.sqrt(known.base), 0.0
