"""The rows of highest score."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from keyrows.arrays import Floats, Ints
from keyrows.hashing import round_bits, uniform, uniforms
from keyrows.jit import kernel
from keyrows.reductions.base import Reduction
from keyrows.reductions.block import Block, Rows

# Scores are compared at this many bits: far above the noise of summation, and far below the
# gaps between rows that differ.
SCORE_BITS = 32


@dataclass
class Leaders:
    """After `finish`: the rows in ascending order, their scores, and their values if carried."""

    rows: Ints
    scores: Floats
    floor: float = -np.inf  # no row that was let go scored higher
    floor_hash: float = 1.0  # nor as high with a smaller hash
    values: list[Rows] = field(default_factory=list)
    total: float = 0.0  # of all rows' scores before any lottery; taken only if there is one


@dataclass(frozen=True)
class Top(Reduction[Leaders]):
    """The `size` rows of highest `score(block)`, never NaN. The smaller hash wins a tie.

    A `lottery` first divides each score by a function of the row's hash, which turns the highest
    scores into a sample with probabilities that follow the scores.
    """

    score: Callable[[Block], Floats]
    size: int
    ties: int
    carry: bool
    lottery: Callable[[Floats], Floats] | None = None
    label = "Choosing rows"

    def start(self) -> Leaders:
        return Leaders(np.empty(0, np.int64), np.empty(0))

    def add(self, state: Leaders, block: Block) -> Leaders:
        scores = self.score(block)
        if self.lottery is not None:
            state.total += scores.sum(where=block.check())
            scores /= self.lottery(uniforms(self.ties, np.arange(block.size) + block.start))
        positions = np.empty(len(scores), np.int64)
        count = _entering(scores, block.start, self.ties, state.floor, state.floor_hash, positions)
        positions = positions[:count]
        state.rows = np.concatenate([state.rows, positions + block.start])
        state.scores = np.concatenate([state.scores, scores[positions]])
        if len(state.rows) > 1.5 * self.size:
            self._trim(state)
            positions = state.rows[np.searchsorted(state.rows, block.start) :] - block.start
        if self.carry and len(positions):
            state.values.append(block.take(positions))
        return state

    def merge(self, earlier: Leaders, later: Leaders) -> Leaders:
        merged = Leaders(
            np.concatenate([earlier.rows, later.rows]),
            np.concatenate([earlier.scores, later.scores]),
            max(earlier.floor, later.floor),
            values=earlier.values + later.values,
            total=earlier.total + later.total,
        )
        return self.finish(merged)

    def finish(self, state: Leaders) -> Leaders:
        if len(state.rows) > self.size:
            self._trim(state)
        return state

    def _trim(self, state: Leaders) -> None:
        chosen, state.floor, state.floor_hash = best(state.scores, state.rows, self.size, self.ties)
        state.rows, state.scores = state.rows[chosen], state.scores[chosen]
        if state.values:
            kept = (np.flatnonzero(np.isin(held.index, state.rows)) for held in state.values)
            pieces = [held.take(own) for held, own in zip(state.values, kept, strict=True)]
            state.values = [Rows.join(pieces)]


def best(scores: Floats, rows: Ints, size: int, ties: int) -> tuple[Ints, float, float]:
    """The ascending positions of the best `size` rows, and the last one's score and hash."""
    if len(rows) <= size:
        return np.arange(len(rows)), -np.inf, 1.0
    floor = float(round_bits(np.partition(scores, -size)[-size], SCORE_BITS))
    low, high = _rounding_to(floor)
    chosen = scores >= high
    tied = np.flatnonzero((scores >= low) & ~chosen)
    hashes = uniforms(ties, rows[tied])
    winners = np.argsort(hashes)[: size - np.count_nonzero(chosen)]
    chosen[tied[winners]] = True
    return np.flatnonzero(chosen), floor, float(hashes[winners[-1]]) if len(winners) else 0.0


@kernel
def _rounding_to(floor: float) -> tuple[float, float]:
    """The half-open range of the scores that tie with a rounded one."""
    if not 0 < floor < np.inf:
        return floor, np.nextafter(floor, np.inf)
    half = 2.0 ** -(SCORE_BITS + 1)
    below = math.ldexp(half, math.frexp(np.nextafter(floor, 0.0))[1])
    return floor - below, floor + math.ldexp(half, math.frexp(floor)[1])


@kernel
def _entering(
    scores: Floats, start: int, ties: int, floor: float, floor_hash: float, positions: Ints
) -> int:
    low, high = _rounding_to(floor)
    count = 0
    for i in range(len(scores)):
        if scores[i] >= low and (scores[i] >= high or uniform(ties, start + i) <= floor_hash):
            positions[count] = i
            count += 1
    return count
