"""The rows of highest score."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from keyrows.arrays import Floats, Ints, contains
from keyrows.hashing import round_bits, uniform, uniforms
from keyrows.jit import kernel
from keyrows.reductions.base import Reduction
from keyrows.reductions.block import Block
from keyrows.reductions.rows import Rows

# Scores are compared at this many bits: far above the noise of summation, and far below the
# gaps between rows that differ.
SCORE_BITS = 32
NO_LOTTERY, PRIORITY, ARRIVAL = 0, 1, 2


@dataclass
class Leaders:
    """After `finish`: the rows in ascending order, their scores, and their values if carried."""

    rows: Ints
    scores: Floats
    floor: float = -np.inf  # no row that was let go scored higher
    floor_hash: float = 1.0  # nor as high with a smaller hash
    values: list[Rows] = field(default_factory=list)
    total: float = 0.0  # of all rows' scores before any lottery; taken only if there is one


@dataclass
class Top(Reduction[Leaders]):
    """The `size` rows of highest `score(block)`, never NaN. The smaller hash wins a tie.

    A `lottery` first divides each score by the row's hash u, or by -log u, which turns the highest
    scores into a sample with probabilities that follow the scores.
    """

    score: Callable[[Block], Floats]
    size: int
    ties: int
    lottery: int = NO_LOTTERY
    carry: bool = False  # whether to keep the rows' values as well as their numbers
    label = "Choosing rows"

    def __post_init__(self) -> None:
        self.first_rows = max(4 * self.size, 8192)

    def start(self) -> Leaders:
        return Leaders(np.empty(0, np.int64), np.empty(0))

    def add(self, state: Leaders, block: Block) -> Leaders:
        scores = self.score(block)
        positions = np.empty(len(scores), np.int64)
        bar = (*_rounding_to(state.floor), state.floor_hash)
        count, total = _entering(scores, block.start, self.ties, self.lottery, bar, positions)
        positions, state.total = positions[:count], state.total + total
        state.rows = np.concatenate([state.rows, positions + block.start])
        state.scores = np.concatenate([state.scores, scores[positions]])
        if len(state.rows) > 2 * self.size:
            self._trim(state)
            positions = state.rows[np.searchsorted(state.rows, block.start) :] - block.start
        if self.carry and len(positions):
            state.values.append(Rows.of(block, positions))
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

    def carried(self, state: Leaders) -> Sequence[Sequence[Rows]]:
        return [state.values]

    def _trim(self, state: Leaders) -> None:
        chosen, state.floor, state.floor_hash = best(state.scores, state.rows, self.size, self.ties)
        state.rows, state.scores = state.rows[chosen], state.scores[chosen]
        if state.values:
            kept = (np.flatnonzero(contains(state.rows, piece.index)) for piece in state.values)
            pieces = [piece.take(own) for piece, own in zip(state.values, kept, strict=True)]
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
    last = size - np.count_nonzero(chosen) - 1
    winners = np.argpartition(hashes, last)[: last + 1]
    chosen[tied[winners]] = True
    return np.flatnonzero(chosen), floor, float(hashes[winners[-1]])


def _rounding_to(floor: float) -> tuple[float, float]:
    """The half-open range of the scores that tie with a rounded one."""
    if not 0 < floor < math.inf:
        return floor, math.nextafter(floor, math.inf)
    half = 2.0 ** -(SCORE_BITS + 1)
    below = math.ldexp(half, math.frexp(math.nextafter(floor, 0.0))[1])
    return floor - below, floor + math.ldexp(half, math.frexp(floor)[1])


@kernel
def _entering(
    scores: Floats, start: int, key: int, lottery: int, bar: tuple, positions: Ints
) -> tuple[int, float]:
    """Find the rows that pass the bar, and give them their scores after the lottery."""
    low, high, tie_hash = bar
    count, total = 0, 0.0
    for i in range(len(scores)):
        score = scores[i]
        if lottery and score >= 0:
            total += score
            u = uniform(key, start + i)
            # 1 - u is at most -log u, and spares most rows the logarithm.
            if score < 0.99 * low * (u if lottery == PRIORITY else 1 - u):
                continue
            score = scores[i] = score / (u if lottery == PRIORITY else -math.log(u))
        if score >= low and (score >= high or uniform(key, start + i) <= tie_hash):
            positions[count] = i
            count += 1
    return count, total
