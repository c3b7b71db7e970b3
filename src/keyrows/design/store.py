"""Where the design's rows come from: held in memory if that is cheap, else made on each pass."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from keyrows.arrays import Floats, Ints
from keyrows.design.design import Design
from keyrows.engines.base import Engine, prepared
from keyrows.reductions.base import Reduction, State
from keyrows.reductions.block import Block, Rows
from keyrows.reductions.gather import Collect, Gather
from keyrows.sources.base import HeldPartition, shares

HELD_CELLS = 6_000_000  # a design that needs no more new numbers than this is computed only once
_FIRST_ROWS = 4096
_PILOT_RUNS = 8


class Store:
    def __init__(self, design: Design, partitions: Sequence[Any], engine: Engine) -> None:
        self._design, self.width = design, len(design.names)
        self.size = sum(partition.size for partition in partitions)
        in_memory = all(isinstance(part, HeldPartition | Block) for part in partitions)
        self.engine = engine.nearby if in_memory else engine
        self._partitions = self._hold(partitions, in_memory)
        self.held = all(isinstance(part, Block) for part in self._partitions)
        self.indexed = in_memory or self.held  # a row can be fetched without a pass

    def run(self, reduction: Reduction[State], all_usable: bool = False) -> State:
        return self._run(reduction, self._partitions, self.engine, all_usable)

    def rehearse(self, reduction: Reduction[State], share: float) -> State:
        """Run on about this share of held rows, from all over; otherwise on the first few."""
        if self.held:
            length = max(int(self.size * share / _PILOT_RUNS), 1)
            starts = np.arange(1, 2 * _PILOT_RUNS, 2) * (self.size - length) // (2 * _PILOT_RUNS)
            blocks = [
                block.slice(start - block.start, start - block.start + length)
                for block, own in shares(self._partitions, starts)
                for start in own.tolist()
            ]
        else:
            blocks = [self.first_rows.block()] if self.first_rows else []
        return self._run(reduction, blocks, self.engine.nearby)

    def _run(
        self,
        reduction: Reduction[State],
        partitions: Sequence[Any],
        engine: Engine,
        all_usable: bool = False,
    ) -> State:
        prepare = partial(_blocks, self._design, all_usable)
        return engine.scan(reduction, partitions, prepare, self.width)

    def take(self, rows: Ints) -> Rows:
        """Copies of these rows, which are in ascending order and may repeat."""
        if not self.indexed:
            holders = [partition for partition, _ in shares(self._partitions, rows)]
            return Rows.join(self._run(Gather(rows), holders, self.engine))
        x = np.empty((len(rows), self.width))

        def fetch(span: tuple[int, int]) -> list[Rows]:
            pieces, done = [], span[0]
            for partition, share in shares(self._partitions, rows[slice(*span)]):
                pieces.append(self._fetch(partition, share, x[done : done + len(share)]))
                done += len(share)
            return pieces

        portions = self.engine.split(fetch, len(rows), self.width)
        return Rows.join([piece for pieces in portions for piece in pieces], x)

    def _fetch(self, partition: Any, rows: Ints, out: Floats) -> Rows:
        if isinstance(partition, Block):
            return partition.take(rows - partition.start, out)
        block = self._design.block(partition.batch.take(rows - partition.start), 0)
        return replace(block.take(np.arange(len(rows)), out), index=rows)

    @cached_property
    def first_rows(self) -> Rows | None:
        """Usable rows from the first block that has any."""
        for partition in self._partitions:
            if rows := self.engine.map(partial(_first_rows, self._design), [partition])[0]:
                return rows
        return None

    def _hold(self, partitions: Sequence[Any], in_memory: bool) -> Sequence[Any]:
        """The partitions as blocks, where that takes little memory beyond their own."""
        design, sides = self._design, len(self._design.side_columns)
        if not self.engine.local or all(isinstance(part, Block) for part in partitions):
            return partitions
        if in_memory:
            views = [design.view(part.batch) for part in partitions]
            small = self.size * sides <= HELD_CELLS
            if all(views) and (small or all(design.sides_in_place(p.batch) for p in partitions)):
                pairs = zip(partitions, views, strict=True)
                return [design.block(part.batch, part.start, x) for part, x in pairs]
        if self.size * (self.width + sides) > HELD_CELLS:
            return partitions
        return self.engine.scan(Collect(), partitions, design.blocks, self.width)


def _blocks(design: Design, all_usable: bool, batch: Any, start: int) -> Iterator[Block]:
    for block in [batch] if isinstance(batch, Block) else design.blocks(batch, start):
        if all_usable:
            block.known_usable = True
        yield block


def _first_rows(design: Design, partition: Any) -> Rows | None:
    for block in prepared([partition], partial(_blocks, design, False)):
        if len(usable := block.usable()):
            return block.take(usable[:_FIRST_ROWS])
    return None
