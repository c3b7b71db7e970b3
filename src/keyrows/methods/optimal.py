"""Nearly D-optimal rows, and a proof of how good any rows are."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Floats, Ints, contains, distinct
from keyrows.hashing import stream, uniforms
from keyrows.linalg import Basis
from keyrows.methods.base import Chosen, Method
from keyrows.methods.exchange import inverse_root, polish, relax
from keyrows.methods.pool import Pool, draw_pool, pool_size
from keyrows.methods.rank import lost, spanning
from keyrows.methods.scores import Leverage
from keyrows.methods.spread import Spread
from keyrows.table.table import Table

_ROUNDS = 12
_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Optimal(Method):
    """The k rows that nearly maximise log det XₛᵀXₛ, by convex relaxation and exchanges."""

    def choose(self, table: Table, k: int, seed: int) -> Chosen:
        solved = Relaxation.solve(table, k, seed)
        if k >= len(solved.rows):
            return Chosen(np.sort(solved.rows))
        luck = uniforms(stream(seed, "ties"), solved.rows)
        rounded = np.sort(np.lexsort((luck, -solved.weights.round(6)))[:k])
        chosen = polish(solved.z, spanning(solved.z, rounded, luck), solved.weights)
        return Chosen(np.sort(solved.rows[chosen]))


def efficiency(table: Table, rows: Ints, k: int, seed: int) -> float:
    """A lower bound on (det XₛᵀXₛ / the most that any k rows reach)^(1/q). Repeats count once."""
    sample = table.of(table.take(distinct(rows)))
    if lost(table, sample).any():
        return 0.0
    return efficiency_of(sample.basis, log_det_bound(table, max(k, sample.size), seed))


def efficiency_of(basis: Basis, bound: float) -> float:
    return min(float(np.exp((basis.log_det - bound) / max(basis.rank, 1))), 1.0)


def log_det_bound(table: Table, k: int, seed: int) -> float:
    """No k rows have a larger log det XₛᵀXₛ."""
    if k >= table.counts.usable:
        return table.basis.log_det
    solved = Relaxation.solve(table, k, seed)
    return solved.bound + solved.pool.sample.basis.log_det  # undoes the pool's whitening


@dataclass(frozen=True)
class Relaxation:
    """The best weights in [0, 1] that sum to k. They are zero outside `rows`.

    For any M, with T the sum of the k largest xᵀM⁻¹x over all rows, concavity shows that no k rows
    exceed log det M + q log(T/q). That is `bound`, in the pool's whitened coordinates.
    """

    pool: Pool
    rows: Ints
    z: Floats
    weights: Floats
    bound: float

    @classmethod
    def solve(cls, table: Table, k: int, seed: int) -> Relaxation:
        pool = draw_pool(table, pool_size(table, k, 4), seed)
        start = Spread().draw(pool, k, seed)[0]  # of full rank, which every step preserves
        rows, z, weights = pool.rows.index[start], pool.z[start], np.ones(len(start))
        q, bound, size = z.shape[1], np.inf, pool_size(table, k, 10)
        if len(start) < k or not q:
            return cls(pool, rows, z, weights, bound)
        ties = stream(seed, "ties")
        # With few rows for each of many columns, rounding loses more than further steps could gain.
        tolerance = max(_TOLERANCE, 0.1 * (q / k) ** 2 if q > 100 else 0)
        root, log_det = np.eye(q), 0.0  # to begin with, M is the whole table's
        for round_ in range(_ROUNDS):
            gain = Leverage(pool.center, pool.sample.basis.whitener @ root)
            leaders = table.top(gain, size, ties)
            bound = min(
                bound, log_det + q * np.log(np.partition(leaders.scores, -k)[-k:].sum() / q)
            )
            if round_ and bound - log_det <= q * tolerance:
                break
            new = leaders.rows[~contains(np.sort(rows), leaders.rows)]
            if len(new):
                # In the order of their hashes, which thus settle every tie from here on.
                order = np.argsort(uniforms(ties, np.concatenate([rows, new])))
                rows = np.concatenate([rows, new])[order]
                z = np.concatenate([z, pool.whitened(table.take(new))])[order]
                weights = np.concatenate([weights, np.zeros(len(new))])[order]
            relax(z, weights, k, tolerance / 2)
            root, log_det = inverse_root(z, weights)
        return cls(pool, rows, z, weights, float(bound))
