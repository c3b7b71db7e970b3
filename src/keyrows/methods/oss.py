"""Orthogonal subsampling (Wang, Elmstedt, Wong and Xu, arXiv 2105.14647)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba.extending import intrinsic

from keyrows.arguments import whole_number
from keyrows.arrays import Array, Floats, Ints
from keyrows.hashing import stream, uniforms
from keyrows.jit import kernel
from keyrows.methods.base import Chosen, Method
from keyrows.methods.oss_candidates import Candidates, Cube, FindCandidates
from keyrows.table.table import Table

_LEAST_POOL_RATIO = 10  # to k


@dataclass(frozen=True)
class OSS(Method):
    """Rows that resemble a two-level orthogonal array: near the corners, with unlike signs.

    Each column is scaled to [-1, 1]. The first row is that of largest norm, and each next row z
    minimises Σ (p - ‖z‖²/2 - ‖zⱼ‖²/2 + δ(z, zⱼ))² over the chosen zⱼ, where δ counts matching
    signs. It runs on the `pool` rows of largest norm, or on 10k if that is more. With `pool=None`
    it runs on all rows, as published.
    """

    pool: int | None = 1_000_000

    def __post_init__(self) -> None:
        if self.pool is not None:
            whole_number("pool", self.pool)

    def choose(self, table: Table, k: int, seed: int) -> Chosen:
        cube, ties = Cube.of(table), stream(seed, "ties")
        (candidates,) = table.scan(FindCandidates(cube, self._pool_size(table, k), ties))
        # In the order of their hashes, so that the first of several tied rows wins.
        candidates = candidates.take(np.argsort(uniforms(ties, candidates.rows)))
        return Chosen(np.sort(_greedy(candidates, k, int(np.count_nonzero(cube.scale)))))

    def note(self, table: Table, k: int) -> str | None:
        size, usable = self._pool_size(table, k), table.counts.usable
        if size >= usable:
            return None
        return (
            f"oss ran on a pool of the {size:,} rows of largest norm, not on all {usable:,}. "
            "keyrows.methods.OSS(pool=None) runs it on all."
        )

    def _pool_size(self, table: Table, k: int) -> int:
        return table.size if self.pool is None else max(int(self.pool), _LEAST_POOL_RATIO * k)


def _greedy(candidates: Candidates, k: int, p: int) -> Ints:
    """The k rows, in the order in which they are chosen. The candidates' arrays are overwritten."""
    rows, norms, signs = candidates.rows, candidates.norms, candidates.signs
    n = left = len(rows)
    if k >= n:
        return rows
    power = 1.0 if n >= k * k else math.log(n) / math.log(k) - 1
    chosen, losses = np.empty(k, np.int64), np.zeros(n)
    at = int(norms.argmax())
    for i in range(1, k):
        chosen[i - 1], losses[at] = rows[at], np.inf
        keep = min(int(n / i**power), left - 1)
        cut = np.partition(losses[:left], keep - 1)[keep - 1]  # vectorised, which Numba's is not
        at, left = _step(rows, norms, signs, losses[:left], at, keep, cut, p), keep
    chosen[-1] = rows[at]
    return chosen


@intrinsic
def _count_bits(context: Any, word: Any) -> tuple[Any, Callable[..., Any]]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return word(word), generate


@kernel
def _step(
    rows: Ints,
    norms: Floats,
    signs: Array,
    losses: Floats,
    newest: int,
    keep: int,
    cut: float,
    p: int,
) -> int:
    """Move the best `keep` candidates to the front, and add their loss against the newest row.

    `cut` is the largest loss among them. Returns the place of the one that is then best.
    """
    its_norm, its_signs = norms[newest], signs[newest].copy()
    room_at_cut = keep
    for i in range(len(losses)):
        room_at_cut -= losses[i] < cut
    kept, best, least = 0, 0, np.inf
    for i in range(len(losses)):
        if losses[i] >= cut:
            if losses[i] > cut or not room_at_cut:
                continue
            room_at_cut -= 1
        matching = p
        for word in range(len(its_signs)):
            positive, negative = signs[i, word, 0], signs[i, word, 1]
            signs[kept, word, 0], signs[kept, word, 1] = positive, negative
            differing = (positive ^ its_signs[word, 0]) | (negative ^ its_signs[word, 1])
            matching -= _count_bits(differing)
        term = p - norms[i] / 2 - its_norm / 2 + matching
        loss = losses[i] + term * term
        rows[kept], norms[kept], losses[kept] = rows[i], norms[i], loss
        if loss < least:
            best, least = kept, loss
        kept += 1
    return best
