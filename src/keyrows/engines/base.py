"""What an engine offers, and the loop that every engine runs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Generic

from keyrows.reductions.base import Reduction, State
from keyrows.sources.base import Item, Result

# Turns a partition's batch, given the number of its first row, into what a reduction takes.
Prepare = Callable[[Any, int], Iterable[Any]]

CELLS_PER_WORKER = 50_000  # any less, and waking a thread costs more than it saves


class Engine(ABC):
    """Runs functions and reductions on several workers."""

    count: int  # of its workers
    local: bool  # whether they are threads of this process

    @abstractmethod
    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """The results in order."""

    @abstractmethod
    def scan(
        self, reduction: Reduction[State], partitions: Sequence[Any], prepare: Prepare, width: int
    ) -> State:
        """Fold every row of the partitions, each of about `width` numbers."""

    def split(
        self, function: Callable[[tuple[int, int]], Result], size: int, width: int
    ) -> list[Result]:
        """Call a function on (start, stop) for even shares of rows that are in this process."""
        count = self.in_process.useful_workers(size, width)
        spans = [(size * at // count, size * (at + 1) // count) for at in range(count)]
        return self.in_process.map(function, spans)

    def algebra(self, width: int) -> AbstractContextManager[None]:
        """Inside this block BLAS gets all cores, if matrices of this width are worth that."""
        return self.in_process.algebra(width)

    def useful_workers(self, size: int, width: int) -> int:
        """How many workers so many rows can keep busy."""
        return max(1, min(self.count, size, size * (width + 1) // CELLS_PER_WORKER))

    @property
    def in_process(self) -> Engine:
        """The engine for rows that are in this process."""
        return self


def even_runs(partitions: Sequence[Any], size: int, count: int) -> list[list[Any]]:
    """The partitions in about equal consecutive shares. These are fixed, so that results repeat."""
    runs: list[list[Any]] = [[] for _ in range(count)]
    share, done = max(1, -(-size // count)), 0
    for partition in partitions:
        while hasattr(partition, "slice") and partition.size > (room := share - done % share):
            runs[done // share].append(partition.slice(0, room))
            partition, done = partition.slice(room, partition.size), done + room
        runs[min((done + partition.size // 2) // share, count - 1)].append(partition)
        done += partition.size
    return [run for run in runs if run] or [[]]


def prepared(partitions: Sequence[Any], prepare: Prepare) -> Iterator[Any]:
    """What `prepare` makes of each batch of the partitions, in order."""
    for partition in partitions:
        start = partition.start
        for batch in partition.batches():
            if batch.size:
                yield from prepare(batch, start)
            start += batch.size


class Folding(Generic[State]):
    """Adds blocks to a reduction's state. It can stop between blocks, and go on later."""

    def __init__(self, reduction: Reduction[State], blocks: Iterable[Any]) -> None:
        self._reduction, self._blocks, self._seen = reduction, iter(blocks), 0
        self.state = reduction.start()

    def advance(self, stop: Callable[[State], bool] | None = None) -> bool:
        """Add blocks until none is left, which returns True, or until `stop` says so."""
        reduction, least = self._reduction, self._reduction.first_rows
        for block in self._blocks:
            # If the reduction asks for it, begin with a few rows and double them each time.
            while least and block.size > 2 * (height := max(self._seen, least)):
                self.state = reduction.add(self.state, block.slice(0, height))
                block, self._seen = block.slice(height, block.size), self._seen + height
            self.state, self._seen = reduction.add(self.state, block), self._seen + block.size
            if stop and stop(self.state):
                return False
        self.state = reduction.finish(self.state)
        return True


def fold(reduction: Reduction[State], blocks: Iterable[Any]) -> State:
    folding = Folding(reduction, blocks)
    folding.advance()
    return folding.state
