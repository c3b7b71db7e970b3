"""The extreme rows of each column, in one pass.

Tail 2j is the lower tail of column j, and tail 2j + 1 its upper tail. Each is a heap with its
weakest row on top. Keys are negated in lower tails, so the larger key always wins, and after
that the smaller hash.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from keyrows.arrays import Floats, Ints, Mask, contains
from keyrows.hashing import uniform
from keyrows.jit import kernel
from keyrows.reductions.base import Reduction
from keyrows.reductions.block import Block, Rows
from keyrows.reductions.sweep import OUTSIDE, Center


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


@dataclass
class Taken:
    heaps: Heaps  # whose owners are slots of `slots`
    tied: Mask  # tails at whose bar a tie has been seen
    free: Ints  # the slot for the next row, and how many slots were ever used
    slots: Rows | None = None
    seen: int = 0

    def rows(self) -> Rows | None:
        held = self.heaps.owners[self.heaps.owners >= 0]
        if self.slots is None or not len(held):
            return None
        return self.slots.take(held[np.argsort(self.slots.index[held])])


class ExclusiveTails(Reduction[Taken]):
    """IBOSS: each tail in turn takes its quota of the rows that earlier tails left.

    A new row goes to the first tail that wants it, and the row that it displaces tries the later
    tails. That is deferred acceptance, so the order in which rows arrive does not matter.
    """

    label = "Choosing rows"

    def __init__(self, quotas: Ints, ties: int) -> None:
        self.quotas, self.ties, self.k = quotas, ties, int(quotas.sum())
        self.first_rows = max(self.k, 1024)

    def start(self) -> Taken:
        return Taken(Heaps.empty(self.quotas), np.zeros(len(self.quotas), bool), np.array([0, 1]))

    def add(self, state: Taken, block: Block) -> Taken:
        positions = self._contenders(state, block)
        expected = self.k * block.size / max(state.seen, 1)
        if len(positions) > 4 * expected + self.k + block.size / 32:
            # Sorted data: the last rows, and a few from all over, raise the bars for the rest.
            stride = 1 + int(np.sqrt(len(positions) / self.quotas.max()))
            scouts = np.concatenate([positions[: -self.k : stride], positions[-self.k :]])
            self._offer(state, block.take(scouts[::-1].copy()))
            positions = self._contenders(state, block)
            positions = positions[~contains(scouts, positions)]
        self._offer(state, block.take(positions))
        state.seen += block.size
        return state

    def merge(self, earlier: Taken, later: Taken) -> Taken:
        if (rows := later.rows()) is not None:
            self._offer(earlier, rows)
        earlier.seen += later.seen
        return earlier

    def _contenders(self, state: Taken, block: Block) -> Ints:
        """Every row of the block that some tail could want, and few others."""
        heaps = state.heaps
        if np.isneginf(heaps.bars).any():
            return block.usable()
        # A row that only ties with a bar needs a smaller hash. Where ties abound that hash is
        # tiny, and it is cheaper to let in every row below it than every row that ties.
        bar_hashes = heaps.hashes[np.minimum(heaps.starts[:-1], self.k - 1)]
        tiny = max(np.sqrt(self.quotas.max() / state.seen), 2 * self.k / state.seen)
        strict = state.tied & (bar_hashes < tiny)
        lucky = bar_hashes.max(where=strict, initial=0.0)
        bars = np.where(strict | (self.quotas == 0), heaps.bars, np.nextafter(heaps.bars, -np.inf))
        low, high = -bars[0::2], bars[1::2].copy()
        if (low > high).any():
            return block.usable()
        beyond = block.scores(OUTSIDE, low, high)
        positions = np.empty(block.size, np.int64)
        return positions[: _beyond_or_lucky(beyond, block.start, self.ties, lucky, positions)]

    def _offer(self, state: Taken, rows: Rows) -> None:
        if state.slots is None:
            size = self.k + 1
            sides = (None if side is None else np.empty(size) for side in rows.sides)
            state.slots = Rows(np.empty(size, np.int64), np.empty((size, rows.x.shape[1])), *sides)
        slots, origins = state.slots, np.full(self.k + 1, -1)
        _accept(
            rows.x, rows.index, self.ties, state.heaps, state.tied, state.free, slots.x, origins
        )
        filled = np.flatnonzero(origins >= 0)
        for held, new in zip((slots.index, *slots.sides), (rows.index, *rows.sides), strict=True):
            if held is not None and new is not None:
                held[filled] = new[origins[filled]]


class IndependentTails(Reduction[Heaps]):
    """Each tail takes its quota regardless of the others. The heaps' owners are row numbers.

    With `ratios`, the tails are those of y / x, and cells where x = 0 are passed over.
    """

    label = "Choosing rows"

    def __init__(self, quotas: Ints, ties: int, center: Center, ratios: bool) -> None:
        self.quotas, self.ties, self.center, self.ratios = quotas, ties, center, ratios

    def start(self) -> Heaps:
        return Heaps.empty(self.quotas)

    def add(self, state: Heaps, block: Block) -> Heaps:
        for positions, tile in block.tiles(self.center, by_rows=True):
            _compete(tile, positions + block.start, self.ties, self.ratios, state)
        return state

    def merge(self, earlier: Heaps, later: Heaps) -> Heaps:
        _merge_heaps(earlier, later)
        return earlier


@kernel
def _beyond_or_lucky(beyond: Floats, start: int, ties: int, lucky: float, positions: Ints) -> int:
    count = 0
    for i in range(len(beyond)):
        if beyond[i] > 0 or (lucky > 0 and beyond[i] == 0 and uniform(ties, start + i) < lucky):
            positions[count] = i
            count += 1
    return count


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
def _accept(
    x: Floats,
    rows: Ints,
    ties: int,
    heaps: Heaps,
    tied: Mask,
    free: Ints,
    slots: Floats,
    origins: Ints,
) -> None:
    bars, width = heaps.bars, x.shape[1]
    for i in range(len(rows)):
        slot, hash_ = free[0], uniform(ties, rows[i])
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
                slot = free[1]
                free[1] += 1
                break
        free[0] = slot


@kernel
def _compete(tile: Floats, rows: Ints, ties: int, ratios: bool, heaps: Heaps) -> None:
    bars = heaps.bars
    for i in range(len(rows)):
        for j in range(tile.shape[1] - 2):
            value = tile[i, j + 1]
            if ratios:
                value = tile[i, -1] / value if value != 0 else np.nan
            if -value >= bars[2 * j]:
                _challenge(heaps, 2 * j, -value, uniform(ties, rows[i]), rows[i])
            if value >= bars[2 * j + 1]:
                _challenge(heaps, 2 * j + 1, value, uniform(ties, rows[i]), rows[i])


@kernel
def _merge_heaps(heaps: Heaps, others: Heaps) -> None:
    for tail in range(len(heaps.bars)):
        for at in range(others.starts[tail], others.starts[tail + 1]):
            if others.owners[at] >= 0 and others.keys[at] >= heaps.bars[tail]:
                _challenge(heaps, tail, others.keys[at], others.hashes[at], others.owners[at])
