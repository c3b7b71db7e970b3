"""A sieve lets through the few rows whose scores are worth keeping."""

from typing import NamedTuple

import numpy as np

from keyrows.arrays import Floats, Ints
from keyrows.hashing import uniform
from keyrows.jit import inlined, lean_kernel, pointer
from keyrows.reductions.lanes import (
    LANES,
    aligned_zeros,
    all_below,
    if_positive,
    lanes_at,
    load,
    repeated,
    store,
    total,
)

NO_LOTTERY, PRIORITY, ARRIVAL = 0, 1, 2
_STRIP = 512


class Sieve(NamedTuple):
    """Scores from `high` on pass, and those from `low` on if the row's hash is at most `luck`.

    With a `lottery`, as `Top` describes it, a score passes if the lottery may lift it to `low`.
    """

    low: float
    high: float
    luck: float
    key: int
    lottery: int = NO_LOTTERY

    def for_kernel(self, start: int) -> tuple:
        """As `sift` takes it, for a block whose first row has this number."""
        bars = float(self.low), float(self.high), float(self.luck)
        return *bars, int(self.key), int(self.lottery), int(start)


class Sifted(NamedTuple):
    positions: Ints  # ascending
    scores: Floats
    total: float  # of all rows' scores that are not negative; taken only if there is a lottery


def sifted(scores: Floats, sieve: Sieve, start: int) -> Sifted:
    """The scores that pass, of consecutive rows from the number `start` on. NaN never does."""
    room = new_room(len(scores), _STRIP)
    return kept_in(room, *sift(sieve.for_kernel(start), scores, 0, False, room, 0))


def new_room(size: int, height: int) -> tuple[Ints, Floats, Floats]:
    """As `sift` takes it, for strips of this height. Pages that stay untouched cost nothing."""
    return np.empty(size, np.int64), np.empty(size), aligned_zeros(1, height)[0]


def kept_in(room: tuple, count: int, total: float) -> Sifted:
    """Copies, so that the rest of the room is freed."""
    return Sifted(room[0][:count].copy(), room[1][:count].copy(), total)


@lean_kernel
def sift(
    sieve: tuple, scores: Floats, first: int, nan_passes: bool, room: tuple, count: int
) -> tuple[int, float]:
    """Append the passing rows to the `count` in `room`, and return the new count and the total.

    The scores are those of the block's rows from `first` on. `room` is (the positions, the scores,
    scratch).
    """
    (low, high, luck, key, lottery, start), (positions, kept, bars) = sieve, room
    height, sums = len(bars), repeated(0.0)
    for top in range(0, len(scores), height):
        size, row = min(height, len(scores) - top), start + first + top
        address = int(np.int64(scores.ctypes.data)) + 8 * top
        own = pointer(address, scores)
        if lottery:
            for i in range(size):
                u = uniform(key, row + i)
                # 1 - u is at most -log u, and spares most rows the logarithm.
                bars[i] = low * (u if lottery == PRIORITY else 1 - u) * (1 - 1e-12)
            for i in range(0, size, LANES):
                lanes = load(address + 8 * i, scores, size - i)
                sums = sums + if_positive(lanes, lanes, repeated(0.0))
        elif 0 < luck < 1:
            for i in range(size):
                bars[i] = low if uniform(key, row + i) <= luck else high
        elif _all_below(address, size, scores, low if luck else high):
            continue
        else:
            for i in range(0, size, LANES):
                store(bars, i, repeated(low if luck else high))
        for group in range(0, size, LANES):
            lanes = load(address + 8 * group, scores, size - group)
            if not all_below(lanes, lanes_at(bars, group)):
                for i in range(group, min(group + LANES, size)):
                    score, at = own[i], np.uint64(count)
                    positions[at], kept[at] = first + top + i, score
                    count += (score >= bars[np.uint64(i)]) | (nan_passes & np.isnan(score))
    return count, total(sums)


@inlined
def _all_below(address: int, size: int, like: Floats, bar: float) -> bool:
    """A quick look at the scores from this address on, which spares most strips a closer one."""
    below, bars = not size % LANES, repeated(bar)
    for i in range(0, size - LANES + 1, LANES):
        below &= all_below(load(address + 8 * i, like, LANES), bars)
    return below
