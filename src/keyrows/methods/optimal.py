"""Nearly D-optimal rows, and a lower bound on the D-efficiency of any rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from keyrows.arrays import Floats, Ints, contains, distinct
from keyrows.hashing import stream, uniforms
from keyrows.linalg import Basis
from keyrows.methods.base import Chosen, Method
from keyrows.methods.exchange import Exchange
from keyrows.methods.highest_leverage import highest_leverage
from keyrows.methods.pool import Pool, draw_pool, pool_size
from keyrows.methods.rank import lost, spanning
from keyrows.methods.scores import Leverage
from keyrows.methods.spread import Spread
from keyrows.reductions.rows import Rows
from keyrows.table.table import Table

_ROUNDS = 12
_TOLERANCE = 1e-3
_NO_ROWS = np.empty(0, np.int64)


@dataclass(frozen=True)
class Optimal(Method):
    """The k rows that nearly maximise log det XₛᵀXₛ, by convex relaxation and exchanges."""

    def choose(self, table: Table, k: int, seed: int) -> Chosen:
        return self.extend(table, k, seed, None, _NO_ROWS)

    def extend(self, table: Table, k: int, seed: int, held: Rows | None, barred: Ints) -> Chosen:
        """The best k rows to add to the rows `held`, other than the ascending rows `barred`."""
        solved = Relaxation.solve(table, k, seed, held, barred)
        if k >= len(solved.rows):
            return Chosen(np.sort(solved.rows))
        luck = uniforms(stream(seed, "ties"), solved.rows)
        rounded = np.sort(np.lexsort((luck, -solved.weights.round(6)))[:k])
        rounded = spanning(solved.exchange.z, rounded, luck, solved.held)
        return Chosen(np.sort(solved.rows[solved.exchange.polish(rounded, solved.weights)]))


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
    exceed log det M + q log(T/q). That is `bound`, in the pool's whitened coordinates. Rows
    that are `held` in the design add their own xᵀM⁻¹x to T.
    """

    pool: Pool
    rows: Ints
    exchange: Exchange  # among those rows
    weights: Floats
    bound: float
    held: Floats | None  # whitened

    @classmethod
    def solve(
        cls, table: Table, k: int, seed: int, held: Rows | None = None, barred: Ints = _NO_ROWS
    ) -> Relaxation:
        """Trade weight among the rows of highest gain, and renew those rows with each pass."""
        pool = draw_pool(table, pool_size(table, k, 4) + len(barred), seed).without(barred)
        fixed = None if held is None else pool.whitened(held)
        start = Spread().draw(pool, k, seed, fixed)[0]  # of full rank, which every step preserves
        rows, weights, q = pool.rows.index[start], np.ones(len(start)), pool.z.shape[1]
        products = np.zeros((q, q)) if fixed is None else fixed.T @ fixed
        exchange, bound = Exchange(pool.z[start], products, table.engine.in_process), np.inf
        if len(start) < k or not q or exchange.inverse_root(weights)[1] == -np.inf:
            return cls(pool, rows, exchange, weights, bound, fixed)
        size, ties = pool_size(table, k, 10) + len(barred), stream(seed, "ties")
        # With few rows for each of many columns, rounding loses more than further steps could gain.
        tolerance = max(_TOLERANCE, 0.1 * (q / k) ** 2 if q > 100 else 0)
        root, log_det = np.eye(q), 0.0  # to begin with, M is the whole table's
        for round_ in range(_ROUNDS):
            gain = Leverage(pool.center, pool.sample.basis.whitener @ root)
            leaders = highest_leverage(table, gain, size, ties)
            free = ~contains(barred, leaders.rows)
            total = np.partition(leaders.scores[free], -k)[-k:].sum()
            bound = min(bound, log_det + q * np.log((total + np.vdot(root, products @ root)) / q))
            if round_ and bound - log_det <= q * tolerance:
                break
            new = leaders.rows[free & ~contains(np.sort(rows), leaders.rows)]
            if len(new):
                # In the order of their hashes, which thus settle every tie from here on.
                order = np.argsort(uniforms(ties, np.concatenate([rows, new])))
                rows = np.concatenate([rows, new])[order]
                z = np.concatenate([exchange.z, pool.whitened(table.take(new))])[order]
                weights = np.concatenate([weights, np.zeros(len(new))])[order]
                exchange = replace(exchange, z=z)
            exchange.relax(weights, k, tolerance / 2)
            root, log_det = exchange.inverse_root(weights)
        return cls(pool, rows, exchange, weights, float(bound), fixed)
