"""The extreme rows of each column, in one pass."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Floats, Ints, Mask, contains
from keyrows.hashing import uniform
from keyrows.jit import kernel
from keyrows.reductions.base import Reduction
from keyrows.reductions.block import Block
from keyrows.reductions.heaps import Heaps, accept, compete, merge_heaps
from keyrows.reductions.rows import Rows
from keyrows.reductions.rules import OUTSIDE, Rule
from keyrows.reductions.sweep import Center


@dataclass
class Taken:
    heaps: Heaps  # whose owners are slots of `slots`
    tied: Mask  # tails at whose bar a tie has been seen
    free: Ints  # the slot for the next row, and how many slots were ever used
    slots: Rows | None = None
    seen: int = 0

    def numbers(self) -> Ints:
        assert self.slots is not None
        return np.sort(self.slots.index[self.heaps.owners[self.heaps.owners >= 0]])

    def rows(self) -> Rows:
        assert self.slots is not None
        filled = self.heaps.owners[self.heaps.owners >= 0]
        return self.slots.take(filled[np.argsort(self.slots.index[filled])])


class ExclusiveTails(Reduction[Taken]):
    """IBOSS: each tail in turn takes its quota of the rows that earlier tails left.

    A new row goes to the first tail that wants it, and the row that it displaces tries the later
    tails. That is deferred acceptance, so the order in which rows arrive does not matter.

    Rows below every tail's `floor` are passed over. That changes nothing if no bar ends below it.
    """

    label = "Choosing rows"

    def __init__(self, quotas: Ints, ties: int, floor: Floats | None = None) -> None:
        self.quotas, self.ties, self.k = quotas, ties, int(quotas.sum())
        self.floor = np.full(len(quotas), -np.inf) if floor is None else floor
        self.first_rows = max(self.k, 1024) * (1 if floor is None else 16)

    def start(self) -> Taken:
        return Taken(Heaps.empty(self.quotas), np.zeros(len(self.quotas), bool), np.array([0, 1]))

    def add(self, state: Taken, block: Block) -> Taken:
        positions = self._contenders(state, block)
        expected = self.k * block.size / max(state.seen, 1)
        if len(positions) > 4 * expected + self.k + block.size / 32:
            # Sorted data: the last rows, and a few from all over, raise the bars for the rest.
            stride = 1 + int(np.sqrt(len(positions) / self.quotas.max()))
            scouts = np.concatenate([positions[: -self.k : stride], positions[-self.k :]])
            self._offer(state, Rows.of(block, scouts[::-1].copy()))
            positions = self._contenders(state, block)
            positions = positions[~contains(scouts, positions)]
        self._offer(state, Rows.of(block, positions))
        state.seen += block.size
        return state

    def merge(self, earlier: Taken, later: Taken) -> Taken:
        if later.slots is not None:
            self._offer(earlier, later.rows())
        earlier.seen += later.seen
        return earlier

    def carried(self, state: Taken) -> Sequence[Sequence[Rows]]:
        return [] if state.slots is None else [[state.rows()]]

    def _contenders(self, state: Taken, block: Block) -> Ints:
        """Every row of the block that some tail could want, and few others."""
        heaps = state.heaps
        bars, seen = np.maximum(heaps.bars, self.floor), max(state.seen, 1)
        if np.isneginf(bars).any():
            return block.usable()
        # A row that only ties with a bar needs a smaller hash. Where ties abound that hash is
        # tiny, and it is cheaper to let in every row below it than every row that ties.
        bar_hashes = heaps.hashes[np.minimum(heaps.starts[:-1], self.k - 1)]
        tiny = max(np.sqrt(self.quotas.max() / seen), 2 * self.k / seen)
        strict = state.tied & (bar_hashes < tiny) & (bars == heaps.bars)
        lucky = bar_hashes.max(where=strict, initial=0.0)
        bars = np.where(strict | (self.quotas == 0), bars, np.nextafter(bars, -np.inf))
        low, high = -bars[0::2], bars[1::2].copy()
        if (low > high).any():
            return block.usable()
        beyond = block.scores(Rule(OUTSIDE, low, high))
        positions = np.empty(block.size, np.int64)
        return positions[: _beyond_or_lucky(beyond, block.start, self.ties, lucky, positions)]

    def _offer(self, state: Taken, rows: Rows) -> None:
        if state.slots is None:
            size = self.k + 1
            carried = rows.each_carried(lambda own: np.empty(size, own.dtype))
            x = np.empty((size, rows.x.shape[1]))
            state.slots = Rows(np.empty(size, np.int64), x, *carried)
        slots, origins = state.slots, np.full(self.k + 1, -1)
        accept(rows.x, rows.index, self.ties, state.heaps, state.tied, state.free, slots.x, origins)
        filled = np.flatnonzero(origins >= 0)
        newcomers = origins[filled]
        slots.index[filled] = rows.index[newcomers]
        for role, values in rows.values.items():
            slots.values[role][filled] = values[newcomers]
        for name, codes in rows.groups.items():
            slots.groups[name][filled] = codes[newcomers]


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
        for positions, cells in block.tiles(self.center, by_rows=True):
            compete(cells, positions + block.start, self.ties, self.ratios, state)
        return state

    def merge(self, earlier: Heaps, later: Heaps) -> Heaps:
        merge_heaps(earlier, later)
        return earlier


@kernel
def _beyond_or_lucky(beyond: Floats, start: int, ties: int, lucky: float, positions: Ints) -> int:
    count = 0
    for i in range(len(beyond)):
        if beyond[i] > 0 or (lucky > 0 and beyond[i] == 0 and uniform(ties, start + i) < lucky):
            positions[count] = i
            count += 1
    return count
