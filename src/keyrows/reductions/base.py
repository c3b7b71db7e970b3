"""A reduction folds blocks of rows into a state, and two states can be merged."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from keyrows.reductions.rows import Rows

State = TypeVar("State")


class Reduction(ABC, Generic[State]):
    """Folds blocks into a state whose size does not grow with the rows.

    A reduction is picklable and never changes; `add` and `merge` may change the state they get.
    """

    label = "Reading"
    any_order = False  # whether the rows of two states that merge may interleave
    # If set, the first block is this short and later ones double. A reduction that keeps the best
    # rows so far can then pass over most rows of each block.
    first_rows = 0
    tall = False  # whether it makes no array as long as a block, so that taller ones are quicker
    keeps_all = False  # whether the states only divide the result, so that threads add no memory

    @abstractmethod
    def start(self) -> State: ...

    @abstractmethod
    def add(self, state: State, block: Any) -> State: ...

    @abstractmethod
    def merge(self, earlier: State, later: State) -> State: ...

    def finish(self, state: State) -> State:
        """Shed scratch space and spare rows before the state travels."""
        return state

    def carried(self, state: State) -> Sequence[Sequence[Rows]]:
        """Sets of rows, each in pieces, that a final state holds. A table remembers them."""
        return ()


class Together(Reduction[list[Any]]):
    """Several reductions in one pass."""

    def __init__(self, *parts: Reduction[Any]) -> None:
        self.parts = parts
        self.any_order = all(part.any_order for part in parts)
        self.tall = all(part.tall for part in parts)
        if parts:
            self.label, self.first_rows = parts[0].label, parts[0].first_rows

    def start(self) -> list[Any]:
        return [part.start() for part in self.parts]

    def add(self, state: list[Any], block: Any) -> list[Any]:
        return [part.add(own, block) for part, own in zip(self.parts, state, strict=True)]

    def merge(self, earlier: list[Any], later: list[Any]) -> list[Any]:
        return [part.merge(a, b) for part, a, b in zip(self.parts, earlier, later, strict=True)]

    def finish(self, state: list[Any]) -> list[Any]:
        return [part.finish(own) for part, own in zip(self.parts, state, strict=True)]

    def carried(self, state: list[Any]) -> Sequence[Sequence[Rows]]:
        pairs = zip(self.parts, state, strict=True)
        return [pieces for part, own in pairs for pieces in part.carried(own)]
