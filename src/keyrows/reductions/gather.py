"""Reductions that keep whole blocks, or fetch rows by their numbers."""

from collections.abc import Sequence
from typing import Any

from keyrows.arrays import Ints
from keyrows.reductions.base import Reduction
from keyrows.reductions.block import Block
from keyrows.reductions.rows import Rows
from keyrows.sources.base import within


class Collect(Reduction[list[Any]]):
    """Everything, in order. For results that hold every row anyway."""

    keeps_all = True

    def start(self) -> list[Any]:
        return []

    def add(self, state: list[Any], block: Any) -> list[Any]:
        state.append(block)
        return state

    def merge(self, earlier: list[Any], later: list[Any]) -> list[Any]:
        return earlier + later


class Gather(Collect):
    """Copies of these ascending rows, usable or not."""

    label = "Fetching rows"

    def __init__(self, rows: Ints) -> None:
        self.rows = rows

    def add(self, state: list[Rows], block: Block) -> list[Rows]:
        if len(wanted := within(self.rows, block.start, block.size)):
            state.append(Rows.of(block, wanted - block.start))
        return state

    def carried(self, state: list[Rows]) -> Sequence[Sequence[Rows]]:
        return [state]
