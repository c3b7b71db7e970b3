"""Finds the rows of highest score in one pass, and with a lottery, a weighted random sample."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from keyrows.arrays import Floats, Ints, contains
from keyrows.errors import OptionError
from keyrows.hashing import round_bits, uniforms
from keyrows.reductions.base import Reduction
from keyrows.reductions.block import Block
from keyrows.reductions.rows import Rows
from keyrows.reductions.rules import Rule
from keyrows.reductions.sieve import ARRIVAL, NO_LOTTERY, PRIORITY, Sieve, Sifted, sifted
from keyrows.reductions.strips import vector

__all__ = ["ARRIVAL", "NO_LOTTERY", "PRIORITY", "Leaders", "Top"]

# Scores are compared at this many bits: far above the noise of summation, and far below the
# gaps between rows that differ.
SCORE_BITS = 32


class RuleScore(ABC):
    """A score that is a sweep's own, so that `Top` can have the sweep sift it."""

    @property
    @abstractmethod
    def rule(self) -> Rule: ...

    def __call__(self, block: Block) -> Floats:
        return block.scores(self.rule)


@dataclass
class Leaders:
    """After `finish`: the rows in ascending order, their scores, and their values if carried."""

    rows: Ints
    scores: Floats
    floor: float = -np.inf  # no row that was let go scored higher
    tie_hash: float = 1.0  # a row that only ties with the floor needs a hash no larger than this
    values: list[Rows] = field(default_factory=list)
    total: float = 0.0  # of all rows' scores before any lottery; taken only if there is one
    pending: list[tuple[Ints, Floats]] = field(default_factory=list)  # later rows and their scores
    newcomers: int = 0  # how many rows are pending


@dataclass
class Top(Reduction[Leaders]):
    """The `size` rows of highest `score(block)`, never NaN. The smaller hash wins a tie.

    A `lottery` first divides each score by the row's hash u (PRIORITY), or by -log u (ARRIVAL).
    That turns the highest scores into a sample with probabilities that follow the scores.
    """

    score: Callable[[Block], Floats]
    size: int
    ties: int
    lottery: int = NO_LOTTERY
    carry: bool = False  # whether to keep the rows' values as well as their numbers
    floor: float = -np.inf  # rows that score less are passed over, even if too few are left
    label = "Choosing rows"

    def __post_init__(self) -> None:
        self.first_rows = max(4 * self.size, 8192) if self.floor == -np.inf else 0
        self.tall = isinstance(self.score, RuleScore)

    def start(self) -> Leaders:
        return Leaders(np.empty(0, np.int64), np.empty(0), self.floor)

    def add(self, state: Leaders, block: Block) -> Leaders:
        sieve = Sieve(*_rounding_to(state.floor), state.tie_hash, self.ties, self.lottery)
        positions, scores, total = self._sifted(block, sieve)
        rows = positions + block.start
        state.pending.append((rows, after_lottery(scores, rows, self.ties, self.lottery)))
        state.total += total
        state.newcomers += len(rows)
        if len(state.rows) + state.newcomers > 2 * self.size:
            self.finish(state)
            positions = state.rows[np.searchsorted(state.rows, block.start) :] - block.start
        if self.carry and len(positions):
            state.values.append(Rows.of(block, positions))
        return state

    def merge(self, earlier: Leaders, later: Leaders) -> Leaders:
        earlier.pending.append((later.rows, later.scores))
        earlier.floor = max(earlier.floor, later.floor)
        earlier.values += later.values
        earlier.total += later.total
        return self.finish(earlier)

    def finish(self, state: Leaders) -> Leaders:
        pieces = [(state.rows, state.scores), *state.pending]
        state.pending, state.newcomers = [], 0
        state.rows, state.scores = map(np.concatenate, zip(*pieces, strict=True))
        if len(state.rows) > self.size:
            self._trim(state)
        return state

    def carried(self, state: Leaders) -> Sequence[Sequence[Rows]]:
        return [state.values]

    def _sifted(self, block: Block, sieve: Sieve) -> Sifted:
        if isinstance(self.score, RuleScore):
            return block.sifted(self.score.rule, sieve)
        if np.shape(scores := self.score(block)) != (block.size,):
            raise OptionError(
                f"A score gave {np.size(scores):,} values for a block of {block.size:,} rows. It "
                "must give an array with one for each row, and NaN for an unusable one."
            )
        return sifted(vector(np.asarray(scores), block.size), sieve, block.start)

    def _trim(self, state: Leaders) -> None:
        chosen, floor, state.tie_hash = best(state.scores, state.rows, self.size, self.ties)
        state.floor = max(floor, state.floor)
        state.rows, state.scores = state.rows[chosen], state.scores[chosen]
        if state.values:
            held = np.concatenate([piece.index for piece in state.values])
            state.values = [Rows.among(state.values, contains(state.rows, held))]


def best(scores: Floats, rows: Ints, size: int, ties: int) -> tuple[Ints, float, float]:
    """The ascending positions of the best `size` rows, and the last one's score and hash.

    The hash is given as 1 if it decided nothing.
    """
    if len(rows) <= size:
        return np.arange(len(rows)), -np.inf, 1.0
    floor = float(round_bits(np.partition(scores, -size)[-size], SCORE_BITS))
    low, high = _rounding_to(floor)
    chosen = scores >= high
    tied = np.flatnonzero((scores >= low) & ~chosen)
    hashes = uniforms(ties, rows[tied])
    last = size - np.count_nonzero(chosen) - 1
    winners = np.argpartition(hashes, last)[: last + 1]
    chosen[tied[winners]] = True
    tie_hash = float(hashes[winners[-1]]) if last + 1 < len(tied) else 1.0
    return np.flatnonzero(chosen), floor, tie_hash


def after_lottery(scores: Floats, rows: Ints, key: int, lottery: int) -> Floats:
    """The scores of these rows as `Top` compares them."""
    if not lottery:
        return scores
    hashes = uniforms(key, rows)
    return scores / (hashes if lottery == PRIORITY else -np.log(hashes))


def _rounding_to(floor: float) -> tuple[float, float]:
    """The half-open range of the scores that tie with a rounded one."""
    if floor == math.inf:
        return floor, math.nan  # which no score reaches
    if floor <= 0:
        return floor, math.nextafter(floor, math.inf)
    half = 2.0 ** -(SCORE_BITS + 1)
    below = math.ldexp(half, math.frexp(math.nextafter(floor, 0.0))[1])
    return floor - below, floor + math.ldexp(half, math.frexp(floor)[1])
