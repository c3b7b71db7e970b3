"""A heap for each tail of each column, with the tail's weakest row on top.

Tail 2j is the lower tail of column j, and tail 2j + 1 its upper tail. Keys are negated in lower
tails, so the larger key always wins, and after that the smaller hash.
"""

from typing import NamedTuple

import numpy as np

from keyrows.arrays import Floats, Ints, Mask
from keyrows.hashing import uniform
from keyrows.jit import kernel
from keyrows.layout import Y


class Heaps(NamedTuple):
    """Tail t owns the entries from `starts[t]` to `starts[t + 1]`. Empty ones lose to any row."""

    starts: Ints
    keys: Floats
    hashes: Floats
    owners: Ints  # -1 while empty
    bars: Floats  # the key on top of each tail, and infinity for a tail with no quota

    @classmethod
    def empty(cls, quotas: Ints) -> "Heaps":
        starts = np.concatenate([[0], np.cumsum(quotas)])
        bars = np.where(quotas > 0, -np.inf, np.inf)
        size = starts[-1]
        return cls(starts, np.full(size, -np.inf), np.ones(size), np.full(size, -1), bars)


@kernel
def _challenge(heaps: Heaps, tail: int, key: float, hash_: float, owner: int) -> tuple[int, float]:
    """Let a row whose key reaches the bar contest the tail. Returns the loser and its hash."""
    keys, hashes, owners = heaps.keys, heaps.hashes, heaps.owners
    top, end = heaps.starts[tail], heaps.starts[tail + 1]
    if top == end or (key == keys[top] and hash_ >= hashes[top]):
        return owner, hash_
    loser, at = (owners[top], hashes[top]), top
    while 2 * at - top + 1 < end:
        child = 2 * at - top + 1
        other = min(child + 1, end - 1)
        if keys[other] < keys[child] or (
            keys[other] == keys[child] and hashes[other] > hashes[child]
        ):
            child = other
        if key < keys[child] or (key == keys[child] and hash_ > hashes[child]):
            break
        keys[at], hashes[at], owners[at] = keys[child], hashes[child], owners[child]
        at = child
    keys[at], hashes[at], owners[at] = key, hash_, owner
    heaps.bars[tail] = keys[top]
    return loser


@kernel
def accept(
    x: Floats,
    rows: Ints,
    ties: int,
    heaps: Heaps,
    tied: Mask,
    free: Ints,
    slots: Floats,
    origins: Ints,
) -> None:
    """Offer rows to exclusive tails. `origins` gets, for each slot written, the row's position."""
    bars, width, slot, used = heaps.bars, x.shape[1], free[0], free[1]
    for i in range(len(rows)):
        hash_ = uniform(ties, rows[i])
        origins[slot] = i
        for j in range(width):
            slots[slot, j] = x[i, j]
        for j in range(width):
            value = slots[np.uint64(slot), j]
            if -value < bars[2 * j] and value < bars[2 * j + 1]:
                continue
            for tail in range(2 * j, 2 * j + 2):
                key = slots[slot, j] if tail % 2 else -slots[slot, j]
                if slot >= 0 and key >= bars[tail]:
                    tied[tail] |= key == bars[tail]
                    slot, hash_ = _challenge(heaps, tail, key, hash_, slot)
            if slot < 0:  # it displaced an empty entry, so the next row needs a new slot
                slot, used = used, used + 1
                break
    free[0], free[1] = slot, used


@kernel
def compete(tile: Floats, rows: Ints, ties: int, ratios: bool, heaps: Heaps) -> None:
    """Offer the rows of a tile to independent tails."""
    bars = heaps.bars
    for i in range(len(rows)):
        for j in range(tile.shape[1] - 2):
            value = tile[i, j + 1]
            if ratios:
                value = tile[i, Y] / value if value != 0 else np.nan
            if -value >= bars[2 * j]:
                _challenge(heaps, 2 * j, -value, uniform(ties, rows[i]), rows[i])
            if value >= bars[2 * j + 1]:
                _challenge(heaps, 2 * j + 1, value, uniform(ties, rows[i]), rows[i])


@kernel
def merge_heaps(heaps: Heaps, others: Heaps) -> None:
    for tail in range(len(heaps.bars)):
        for at in range(others.starts[tail], others.starts[tail + 1]):
            if others.owners[at] >= 0 and others.keys[at] >= heaps.bars[tail]:
                _challenge(heaps, tail, others.keys[at], others.hashes[at], others.owners[at])
