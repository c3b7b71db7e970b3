"""A pool is a first, larger sample. It favours far rows, misses no direction, and costs O(np).

It is the first stage of spread, influence, optimal and refinement. A direction is a linear
combination of the columns. To reinforce one is to add rows in which it is not zero.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from keyrows.arrays import Array, Floats, Ints, contains
from keyrows.hashing import round_bits, stream
from keyrows.methods.farthest import farthest
from keyrows.methods.neighbours import new_directions, set_directions
from keyrows.methods.rank import gram_along, lost, spanning, spans
from keyrows.methods.scores import Distance, Leverage, Score
from keyrows.plane import shifted
from keyrows.reductions.census import Moments
from keyrows.reductions.panels import Panels
from keyrows.reductions.roles import Role
from keyrows.reductions.rows import Rows
from keyrows.reductions.sweep import Center
from keyrows.reductions.top import PRIORITY, Leaders
from keyrows.table.table import Table

_EVEN_SHARE = 0.3  # of the probability is spread evenly, which bounds the weights
_THIN = 0.3  # a row of this leverage in the pool stands for a direction almost alone
_ROWS_PER_DIRECTION = 40  # that a pool gets when it is reinforced
_SAMPLED_PER_DIRECTION = 6
_ENOUGH_PER_DIRECTION = 40  # rows, to show that a sample lacks none
_MANY_DIRECTIONS = 50
_POOL_CELLS = 4_000_000
_ROUNDS = 4


def pool_size(table: Table, k: int, ratio: float) -> int:
    """`ratio` times k, or as little as 3k where the pool's own algebra would dominate."""
    q = table.width + 1
    return int(max(min(ratio * k, max(_POOL_CELLS // q, 3 * k)), 20 * q))


@dataclass(frozen=True)
class Pool:
    rows: Rows
    probability: Floats
    sample: Table  # the rows, weighted so that their cross products estimate the table's

    @classmethod
    def of(cls, table: Table, rows: Rows, probability: Floats) -> Pool:
        probability = np.minimum(round_bits(probability), 1.0)
        # Without the response, so that select and fit do the very same arithmetic.
        sample = table.of(rows.without(Role.RESPONSE).selected_with(1 / probability))
        return cls(rows, probability, sample)

    def without(self, rows: Ints) -> Pool:
        """The pool less these ascending rows. Its sample still stands for the whole table."""
        kept = np.flatnonzero(~contains(rows, self.rows.index))
        if len(kept) == len(self.rows):
            return self
        return Pool(self.rows.take(kept), self.probability[kept], self.sample)

    @cached_property
    def z(self) -> Floats:
        """√w (1, x), whitened by the sample's cross products."""
        return self.whitened(self.rows)

    @property
    def leverage(self) -> Floats:
        """An estimate of the leverage that each row has in the whole table."""
        return self._polar[0]

    @property
    def directions(self) -> Array:
        """Of the rows of z, as `neighbour_order` takes them."""
        return self._polar[1]

    @cached_property
    def _polar(self) -> tuple[Floats, Array]:
        """Most methods need no more of z than this, so z never leaves the cache."""
        squares, directions = np.empty(len(self.rows)), new_directions(len(self.rows), self.rank)
        self._whiten(self.rows, lambda at, z: set_directions(z, directions[at], squares[at]))
        return squares, directions

    @property
    def rank(self) -> int:
        return self.sample.basis.rank

    @property
    def center(self) -> Floats:
        return self.sample.origin.x

    def spanning(self, chosen: Ints, luck: Floats, held: Floats | None = None) -> Ints:
        """`chosen`, with the fewest swaps after which they and the rows `held` span the pool."""
        # Of many rows, a part is usually enough to show that nothing is missing.
        part = chosen[:: 1 + len(chosen) // (_ENOUGH_PER_DIRECTION * self.rank + 1)]
        if spans(self.whitened(self.rows.take(part))):
            return chosen
        return spanning(self.z, chosen, luck, held)

    def least_chance(self, k: int) -> Floats:
        """For each row, the chance of being among k that gives even the rarest level several rows.

        That works because leverage sums to 1 along each direction.
        """
        several = min(_SAMPLED_PER_DIRECTION, k / (2 * max(self.rank, 1)))
        return several * self.leverage / self.probability

    def whitened(self, rows: Rows) -> Floats:
        """Any rows, as `z` has the pool's."""
        z = np.empty((len(rows), self.rank))
        self._whiten(rows, z.__setitem__)
        return z

    def _whiten(self, rows: Rows, keep: Callable[[slice, Floats], None]) -> None:
        whitener, block = Panels(self.sample.basis.whitener), rows.block().known_usable()

        def fill(span: tuple[int, int]) -> None:
            first, space = span[0], None
            for tile in block.slice(*span).tiles(Center(self.center, 0.0)):
                count = len(tile.positions)
                space = whitener.times(tile.z, out=None if space is None else space[:count])
                keep(slice(first, first + count), space)
                first += count

        self.sample.engine.split(fill, len(rows), self.rank)


def draw_pool(table: Table, size: int, seed: int, quick: bool = False) -> Pool:
    """Rows with probabilities in proportion to 0.7 D/ΣD + 0.3/n, where D - 1 is SSDA's distance.

    This is priority sampling: keep the rows of largest score/hash. The next largest is then the
    scale of the probabilities, which are thus capped at 1 without iteration.

    Directions that the pool barely spans are then reinforced. Finding them costs as much as the
    pool's cross products, so if `quick`, that is done only under heavy tails.
    """
    key = stream(seed, "pool")
    leaders = farthest(table, size + 1, key, _distance, PRIORITY)
    return pool_of(table, leaders, _distance(table.moments), key, quick)


def pool_of(table: Table, leaders: Leaders, score: Score, key: int, quick: bool = False) -> Pool:
    """A reinforced pool, from the leaders of a PRIORITY lottery with this score and key."""
    if leaders.floor == -np.inf:
        return Pool.of(table, table.take(leaders.rows), np.ones(len(leaders.rows)))

    rows = table.take(np.delete(leaders.rows, leaders.scores.argmin()))
    chances: list[tuple[Score, float]] = [(score, leaders.floor)]
    for _ in range(_ROUNDS):
        probability = reduce(np.maximum, [own(rows.block()) / scale for own, scale in chances])
        pool = Pool.of(table, rows, probability)
        thin_too = len(chances) == 1 and (not quick or bool(probability.max() >= 1))
        directions = _neglected(table, pool, thin_too)
        if not directions.shape[1]:
            break
        # The same hashes serve again, so a row's probability is the larger of its two.
        score, scale = Leverage(pool.center, directions), 1 / _ROWS_PER_DIRECTION
        more = table.top(score, 3 * _ROWS_PER_DIRECTION * directions.shape[1], key, PRIORITY)
        new = more.rows[(more.scores > scale) & ~contains(rows.index, more.rows)]
        chances.append((score, scale))
        if len(new):
            rows = Rows.join([rows, table.take(new)]).sorted()
    return pool


def _distance(moments: Moments) -> Distance:
    moments = moments.rounded()
    average = 1 + np.count_nonzero(moments.variance)
    return Distance(
        moments.mean, moments.inverse_variance, 1 + average * _EVEN_SHARE / (1 - _EVEN_SHARE)
    )


def _neglected(table: Table, pool: Pool, thin_too: bool) -> Floats:
    """Directions that the pool lacks, or with `thin_too` barely has, orthonormal on all rows."""
    basis = pool.sample.basis
    directions = basis.null[:, lost(table, pool.sample)]
    if thin_too:
        leverage = pool.leverage / pool.probability
        thin = pool.rows.take(np.flatnonzero((leverage > _THIN) & (pool.probability < 0.5)))
        directions = np.hstack([directions, basis.whitener @ pool.whitened(thin).T])
    if not directions.shape[1]:
        return directions
    if directions.shape[1] > max(table.width / 2, _MANY_DIRECTIONS):
        # To reinforce every direction then costs less, since the whitener is triangular.
        return shifted(table.basis.whitener, pool.center - table.origin.x)
    gram = gram_along(table, pool.center, directions)
    scale = np.sqrt(np.diag(gram))
    values, vectors = np.linalg.eigh(gram / scale / scale[:, None])
    real = values > 1e-12 * values[-1]
    return directions / scale @ vectors[:, real] / np.sqrt(values[real])
