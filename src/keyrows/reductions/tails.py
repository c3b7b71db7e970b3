"""The extreme rows of each column, in one pass."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from keyrows.arrays import Floats, Ints, Mask, contains
from keyrows.hashing import uniform, uniforms
from keyrows.jit import kernel
from keyrows.layout import X, Y
from keyrows.reductions.base import Reduction
from keyrows.reductions.block import Block
from keyrows.reductions.matrix import address
from keyrows.reductions.rows import Rows
from keyrows.reductions.rules import OUTSIDE, Rule
from keyrows.reductions.sieve import Sieve
from keyrows.reductions.sweep import Center
from keyrows.reductions.tail_kernels import Bars, fill_tails

_ONLY_ZERO = (0.0, np.finfo(float).smallest_subnormal)  # as a half-open range
_FIRST_X = X.start


@dataclass
class Taken:
    """The state of `Tails`."""

    bars: Bars
    rows: list[Rows] = field(default_factory=list)  # those in the tails, and then newcomers
    newcomers: int = 0
    seen: int = 0


@dataclass
class Tails(Reduction[Taken]):
    """Each tail of each column takes its quota of rows. `tail_kernels` numbers the tails.

    If `exclusive`, as in IBOSS, a tail chooses among the rows that earlier tails left. More rows
    can only raise a tail's bar, so a row that has once lost is never needed again. The state is
    thus the rows in the tails, and newcomers, which contest them whenever enough have gathered.

    Rows below a `floor` are passed over, which changes nothing if every tail is still filled.
    """

    quotas: Ints
    ties: int
    exclusive: bool
    floor: Bars | None = None
    label = "Choosing rows"
    tall = True

    def __post_init__(self) -> None:
        self.k = int(self.quotas.sum())
        self.first_rows = 0 if self.floor else max(self.k, 1024)

    def start(self) -> Taken:
        if self.floor:
            return Taken(Bars(self.floor.keys.copy(), self.floor.hashes.copy()))
        return Taken(Bars(np.where(self.quotas > 0, -np.inf, np.inf), np.ones(len(self.quotas))))

    def add(self, state: Taken, block: Block) -> Taken:
        positions = self._contenders(state, block)
        expected = self.k * block.size / max(state.seen, 1)
        if len(positions) > 4 * expected + self.k + block.size / 32:
            # Sorted data: the last rows, and a few from all over, raise the bars for the rest.
            stride = 1 + int(np.sqrt(len(positions) / self.quotas.max()))
            scouts = np.concatenate([positions[: -self.k : stride], positions[-self.k :]])
            self._offer(state, Rows.of(block, scouts))
            positions = self._contenders(self._shed(state), block)
            positions = positions[~contains(scouts, positions)]
        self._offer(state, Rows.of(block, positions))
        state.seen += block.size
        return state

    def merge(self, earlier: Taken, later: Taken) -> Taken:
        for rows in later.rows:
            self._offer(earlier, rows)
        earlier.seen += later.seen
        return earlier

    def finish(self, state: Taken) -> Taken:
        # Few rows pass a floor, and one contest among them all is the quickest.
        return state if self.floor else self._shed(state)

    def winners(self, state: Taken) -> Ints:
        """The ascending numbers of the rows in the tails. The bars are brought up to date too."""
        if not state.rows:
            return np.empty(0, np.int64)
        index, taken = self._contest(state)
        return np.sort(index[taken])

    def carried(self, state: Taken) -> Sequence[Sequence[Rows]]:
        return [state.rows]

    def _offer(self, state: Taken, rows: Rows) -> None:
        if len(rows):
            state.rows.append(rows)
            state.newcomers += len(rows)
        if state.newcomers > self.k * (4 if self.floor else 1):
            self._shed(state)

    def _shed(self, state: Taken) -> Taken:
        """Let go of the rows that no tail takes."""
        if state.newcomers:
            state.rows, state.newcomers = [Rows.among(state.rows, self._contest(state)[1])], 0
        return state

    def _contest(self, state: Taken) -> tuple[Ints, Mask]:
        """The numbers of the state's rows, and which of them the tails take."""
        index = np.concatenate([own.index for own in state.rows])
        cells = [np.ascontiguousarray(own.x, np.float64) for own in state.rows]
        addresses = [address(x) + 8 * x.shape[1] * np.arange(len(x)) for x in cells]
        rows = (np.concatenate(addresses), uniforms(self.ties, index))
        return index, fill_tails(rows, self.quotas, state.bars, self.exclusive)

    def _contenders(self, state: Taken, block: Block) -> Ints:
        """Every row of the block that some tail could want, and few others."""
        bars, hashes = state.bars
        # A row that only ties with a bar needs a smaller hash. Where ties abound that hash is
        # tiny, and it is cheaper to let in every row below it than every row that ties.
        seen = max(state.seen, block.size)
        strict = hashes < min(max(np.sqrt(self.quotas.max() / seen), 2 * self.k / seen), 1)
        bars = np.where(strict | (self.quotas == 0), bars, np.nextafter(bars, -np.inf))
        low, high = -bars[0::2], bars[1::2].copy()
        if np.isneginf(bars).any() or (low > high).any():
            return block.usable()
        sieve = Sieve(*_ONLY_ZERO, hashes.max(where=strict, initial=0.0), self.ties)
        return block.sifted(Rule(OUTSIDE, low, high), sieve).positions


@dataclass
class DerivedTails(Tails):
    """The tails of √w (x - center), or with `ratios` those of y / x, where x is not zero."""

    center: Center = field(kw_only=True)
    ratios: bool = False
    tall = False

    def add(self, state: Taken, block: Block) -> Taken:
        for tile in block.tiles(self.center, by_rows=True, weighted=not self.ratios):
            rows = tile.positions + block.start
            own = np.flatnonzero(_derive(tile.cells, self.ratios, rows, self.ties, state.bars))
            self._offer(state, Rows(rows[own], tile.x[own]))
        return state

    def carried(self, state: Taken) -> Sequence[Sequence[Rows]]:
        return ()  # the state's rows are not the table's


@kernel
def _derive(cells: Floats, ratios: bool, rows: Ints, ties: int, bars: Bars) -> Mask:
    """The rows of a tile that reach some bar. With `ratios`, each x first becomes y / x."""
    lower, upper = bars.keys[0::2].copy(), bars.keys[1::2].copy()
    lower_luck, upper_luck = bars.hashes[0::2].copy(), bars.hashes[1::2].copy()
    reaching = np.empty(len(rows), np.bool_)
    for i in range(len(rows)):
        x, y, hash_, reaches = cells[i, _FIRST_X:], cells[i, Y], uniform(ties, rows[i]), False
        for j in range(len(lower)):
            value = x[j] = (y / x[j] if x[j] != 0 else np.nan) if ratios else x[j]
            reaches |= (-value > lower[j]) | ((-value == lower[j]) & (hash_ <= lower_luck[j]))
            reaches |= (value > upper[j]) | ((value == upper[j]) & (hash_ <= upper_luck[j]))
        reaching[i] = reaches
    return reaching
