"""Sampling with replacement by leverage (Ma, Mahoney and Yu 2015)."""

from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from keyrows.arrays import Floats, Ints
from keyrows.errors import OptionError
from keyrows.hashing import round_bits, stream, uniforms
from keyrows.linalg import cross_products, decompose
from keyrows.methods.base import Chosen, Method
from keyrows.methods.scores import Leverage, equal
from keyrows.reductions.block import Block
from keyrows.reductions.sketch import Sketch
from keyrows.reductions.top import ARRIVAL, SCORE_BITS, Leaders, Top
from keyrows.table.table import Table


@dataclass(frozen=True)
class SLev(Method):
    """k draws with π = share · h/q + (1 - share)/n, where h is the leverage; weights 1/(kπ)."""

    share: float = 0.9
    random = True

    def __post_init__(self) -> None:
        if not 0 <= self.share <= 1:
            raise OptionError(f"share must lie between 0 and 1, not {self.share!r}.")

    def leverage(self, table: Table, seed: int) -> Leverage:
        return Leverage(table.origin.x, table.basis.whitener)

    def choose(self, table: Table, k: int, seed: int) -> Chosen:
        leverage = self.leverage(table, seed)
        # A mixture: each draw first decides which of two distributions it is from.
        by_leverage = int((uniforms(stream(seed, "mixture"), np.arange(k)) < self.share).sum())
        parts: list[tuple[Callable[[Block], Floats], int]]
        parts = [(leverage, by_leverage), (equal, k - by_leverage)]
        tops = [
            Top(score, max(count, 1), stream(seed, f"draw {at}"), ARRIVAL)
            for at, (score, count) in enumerate(parts)
        ]
        found = table.tops(*tops)
        draws = [
            with_replacement(leaders, count, top.ties)
            for leaders, top, (_, count) in zip(found, tops, parts, strict=True)
        ]
        rows = np.sort(np.concatenate(draws))
        share_of_leverage = leverage(table.take(rows).block()) / found[0].total
        probability = self.share * share_of_leverage + (1 - self.share) / table.counts.usable
        return Chosen(rows, 1 / (k * probability))


@dataclass(frozen=True)
class Lev(SLev):
    """k draws with π = h/q, where h is the leverage; weights 1/(kπ)."""

    share: float = field(default=1.0, init=False, repr=False)


@dataclass(frozen=True)
class BFSLev(SLev):
    """slev with h replaced by the squared row norms of X R⁻¹ Π₂, for R from the QR of Π₁X.

    Π₁ has `sketch_rows` rows (by default 8q, and at least 1,000), and Π₂ has `directions` columns.
    Both hold random signs. Π₁ is sparse unless `dense`, which costs more than the exact fit.
    """

    sketch_rows: int | None = None
    directions: int = 16
    dense: bool = False

    def leverage(self, table: Table, seed: int) -> Leverage:
        q, origin = table.width + 1, table.origin
        height = int(self.sketch_rows or max(8 * q, 1000))
        if height < q or self.directions < 1:
            raise OptionError(f"bfslev needs at least {q} sketch_rows here, and one direction.")
        sketch = table.scan(Sketch(origin, height, stream(seed, "sketch"), self.dense))
        whitener = decompose(partial(cross_products, sketch), origin.x, table.intercept).whitener
        rank = whitener.shape[1]
        if rank <= self.directions:  # nothing to save by projecting
            return Leverage(origin.x, whitener)
        signs = uniforms(stream(seed, "directions"), np.arange(rank * int(self.directions))) < 0.5
        return Leverage(origin.x, whitener @ (2.0 * signs.reshape(rank, -1) - 1))


def with_replacement(leaders: Leaders, count: int, key: int) -> Ints:
    """`count` independent draws, with chances in proportion to the scores of an ARRIVAL lottery.

    That lottery ranks the rows in the order in which such draws would first meet them. Each draw
    then either repeats a row already met, with that row's probability, or meets the next one.
    """
    order = np.argsort(-round_bits(leaders.scores, SCORE_BITS), kind="stable")
    rows = leaders.rows[order]
    shares = leaders.scores[order] * -np.log(uniforms(key, rows)) / leaders.total
    reach, met, drawn = np.cumsum(shares).tolist(), 0, []
    for hash_ in uniforms(stream(key, "repeats"), np.arange(count)).tolist():
        at = min(bisect(reach, hash_, hi=met), len(rows) - 1)
        drawn.append(at)
        met = max(met, at + 1)
    return rows[np.array(drawn, np.int64)]
