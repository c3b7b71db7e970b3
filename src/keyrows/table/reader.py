"""Turns a source into blocks of the design: once if they take little memory, else on each pass."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from keyrows.arrays import Floats, Ints
from keyrows.design.design import Design
from keyrows.engines.base import Engine, prepared
from keyrows.reductions.base import Reduction, State
from keyrows.reductions.block import Block
from keyrows.reductions.coded_matrix import CodedMatrix
from keyrows.reductions.gather import Collect, Gather
from keyrows.reductions.rows import Rows
from keyrows.sources.base import HeldPartition, shares

Change = Callable[[Block], Block]

RESIDENT_CELLS = 6_000_000  # a design that needs no more new numbers is computed only once
RESIDENT_SHARE = 0.5  # and so is one that adds no more than this to a table in memory
_FIRST_ROWS = 4096
_PILOT_RUNS = 8


@dataclass(frozen=True)
class Reader:
    design: Design
    partitions: Sequence[Any]
    engine: Engine
    size: int
    resident: bool  # whether the blocks lie ready in memory, so that a pass costs one read
    random_access: bool  # whether a row can be fetched without a pass
    changes: tuple[Change, ...] = ()  # made to every block, in this order
    written_out: bool = False  # whether a change has turned all codes into numbers

    @classmethod
    def open(cls, design: Design, partitions: Sequence[Any], engine: Engine) -> Reader:
        size = sum(partition.size for partition in partitions)
        in_memory = all(isinstance(part, HeldPartition | Block) for part in partitions)
        engine = engine.in_process if in_memory else engine
        partitions = _as_blocks_if_cheap(design, partitions, engine, size, in_memory)
        resident = all(isinstance(part, Block) for part in partitions)
        return cls(design, partitions, engine, size, resident, in_memory or resident)

    @property
    def width(self) -> int:
        return len(self.design.names)

    @cached_property
    def coded(self) -> bool:
        """Whether the blocks hold factors as codes. Those of a sample do not."""
        if self.written_out:
            return False
        if self.resident:
            return any(isinstance(block.x, CodedMatrix) for block in self.partitions[:1])
        return bool(self.design.coded_columns.any())

    def map(self, change: Change, writes_out: bool) -> Reader:
        changes = (*self.changes, change)
        return replace(self, changes=changes, written_out=self.written_out or writes_out)

    def run(self, reduction: Reduction[State], all_usable: bool = False) -> State:
        changes = (Block.known_usable, *self.changes) if all_usable else self.changes
        return self._run(reduction, self.partitions, self.engine, changes)

    def run_on_part(self, reduction: Reduction[State], share: float) -> State:
        """Run on about this share of resident rows, from all over; otherwise on the first few."""
        engine = self.engine.in_process
        if not self.resident:
            return self._run(reduction, [rows.block()] if (rows := self.first_rows) else [], engine)
        length = max(int(self.size * share / _PILOT_RUNS), 1)
        starts = np.arange(1, 2 * _PILOT_RUNS, 2) * (self.size - length) // (2 * _PILOT_RUNS)
        blocks = [
            block.slice(start - block.start, start - block.start + length)
            for block, own in shares(self.partitions, starts)
            for start in own.tolist()
        ]
        return self._run(reduction, blocks, engine, self.changes)

    def take(self, rows: Ints) -> Rows:
        """Copies of these rows, which are in ascending order and may repeat."""
        if not self.random_access:
            holders = [partition for partition, _ in shares(self.partitions, rows)]
            return Rows.join(self._run(Gather(rows), holders, self.engine, self.changes))
        x = np.empty((len(rows), self.width))

        def fetch(span: tuple[int, int]) -> list[Rows]:
            pieces, done = [], span[0]
            for partition, share in shares(self.partitions, rows[slice(*span)]):
                pieces.append(self._fetch(partition, share, x[done : done + len(share)]))
                done += len(share)
            return pieces

        portions = self.engine.split(fetch, len(rows), self.width)
        taken = Rows.join([piece for pieces in portions for piece in pieces], x)
        for change in self.changes:
            taken = taken.map(change)
        return taken

    @cached_property
    def first_rows(self) -> Rows | None:
        """Usable rows from the first block that has any."""
        find = partial(_first_rows, self.design, self.changes)
        for partition in self.partitions:
            if rows := self.engine.map(find, [partition])[0]:
                return rows
        return None

    def _run(
        self,
        reduction: Reduction[State],
        partitions: Sequence[Any],
        engine: Engine,
        changes: Sequence[Change] = (),
    ) -> State:
        tall = reduction.tall and not self.changes
        prepare = partial(_blocks, self.design, changes, tall=tall)
        return engine.scan(reduction, partitions, prepare, self.width)

    def _fetch(self, partition: Any, rows: Ints, out: Floats) -> Rows:
        if isinstance(partition, Block):
            return Rows.of(partition, rows - partition.start, out)
        block = self.design.block(partition.batch.take(rows - partition.start), 0)
        return replace(Rows.of(block, np.arange(len(rows)), out), index=rows)


def _as_blocks_if_cheap(
    design: Design, partitions: Sequence[Any], engine: Engine, size: int, in_memory: bool
) -> Sequence[Any]:
    """The partitions as blocks, where that takes little memory beyond their own."""
    if not engine.local or all(isinstance(part, Block) for part in partitions):
        return partitions
    width, carried = len(design.names), len(design.carried_columns)
    if in_memory:
        views = [design.view(part.batch) for part in partitions]
        small = size * carried <= RESIDENT_CELLS
        if all(views) and (small or all(design.carries_views(p.batch) for p in partitions)):
            pairs = zip(partitions, views, strict=True)
            return [design.block(part.batch, part.start, x) for part, x in pairs]
    most = max(RESIDENT_CELLS, RESIDENT_SHARE * size * len(design.columns) * in_memory)
    if (
        sum(own.size * design.new_cells(own.batch if in_memory else None) for own in partitions)
        > most
    ):
        return partitions
    return engine.scan(Collect(), partitions, design.tall_blocks, width)


def _blocks(
    design: Design, changes: Sequence[Change], batch: Any, start: int, tall: bool = False
) -> Iterator[Block]:
    if isinstance(batch, Block):
        blocks = iter([batch]) if tall else batch.slices()
    else:
        blocks = design.blocks(batch, start)
    for block in blocks:
        for change in changes:
            block = change(block)
        yield block


def _first_rows(design: Design, changes: Sequence[Change], partition: Any) -> Rows | None:
    for block in prepared([partition], partial(_blocks, design, changes)):
        if len(usable := block.usable()):
            return Rows.of(block, usable[:_FIRST_ROWS])
    return None
