"""The design over all rows, as methods see it: something to scan, and to take rows from."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from keyrows.arrays import Floats, Ints, contains, distinct
from keyrows.design.accounts import RowCounts, account
from keyrows.design.design import Design
from keyrows.engines.base import Engine, prepared
from keyrows.linalg import Basis, decompose
from keyrows.reductions.base import Reduction, State, Together
from keyrows.reductions.block import Block, Rows
from keyrows.reductions.census import Census, Moments
from keyrows.reductions.gather import Collect, Gather
from keyrows.reductions.gram import Gram
from keyrows.reductions.sweep import Center
from keyrows.reductions.top import NO_LOTTERY, Leaders, Top
from keyrows.sources.base import HeldPartition, shares

HELD_CELLS = 6_000_000  # a design that needs no more new numbers than this is computed only once
_CENTER_ROWS, _FIRST_ROWS = 31, 4096


class Table:
    """The first scan, whatever it is for, also validates the rows and takes their moments."""

    def __init__(self, design: Design, partitions: Sequence[Any], engine: Engine) -> None:
        self.design, self.width = design, len(design.names)
        self.size = sum(partition.size for partition in partitions)
        # Whether a row can be fetched without a pass.
        self.indexed = all(isinstance(part, HeldPartition | Block) for part in partitions)
        self.engine = engine.nearby if self.indexed else engine
        self._partitions = self._hold(partitions)
        self.held = all(isinstance(part, Block) for part in self._partitions)
        self.indexed |= self.held
        self._census: tuple[RowCounts, Moments] | None = None
        self._requests: list[Ints] = []
        self._kept: list[Rows] = []

    def of(self, rows: Rows) -> Table:
        """A table of just these rows, numbered afresh."""
        return Table(self.design, [rows.block()], self.engine)

    @property
    def intercept(self) -> bool:
        return self.design.formula.intercept

    @property
    def weighted(self) -> bool:
        return bool(self.design.weights)

    @property
    def scanned(self) -> bool:
        return self._census is not None

    @property
    def counts(self) -> RowCounts:
        return self.validate()[0]

    @property
    def moments(self) -> Moments:
        return self.validate()[1]

    def validate(self) -> tuple[RowCounts, Moments]:
        """Take the census, unless a scan has. It raises if a row is at fault."""
        if self._census is None:
            self.scan(Together())
        assert self._census is not None
        return self._census

    def scan(self, reduction: Reduction[State]) -> State:
        requests, self._requests = self._requests, []
        together = Together(reduction, *map(Gather, requests))
        if self._census is None:
            states, tally = self._run(Census(together, self.center), self._partitions)
            counts = account(self.design, tally, self.size)
            self._census = counts, Moments.of(tally.sums, self.center)
        else:
            states = self._run(together, self._partitions)
        for pieces in states[1:]:
            self.keep(pieces)
        return states[0]

    def _run(self, reduction: Reduction[State], partitions: Sequence[Any]) -> State:
        clean = self._census is not None and not self._census[0].dropped
        prepare = partial(_blocks, self.design, clean)
        return self.engine.scan(reduction, partitions, prepare, self.width)

    def top(
        self,
        score: Callable[[Block], Floats],
        size: int,
        key: int,
        lottery: int = NO_LOTTERY,
    ) -> Leaders:
        """The rows of highest score, which can then be taken without another pass."""
        leaders = self.scan(Top(score, size, key, not self.indexed, lottery))
        self.keep(leaders.values)
        return leaders

    def request(self, rows: Ints) -> None:
        """Say that these rows will be taken, so that the next scan can fetch them as it goes."""
        if not self.indexed and len(rows):
            self._requests.append(distinct(rows))

    def fetch_requested(self) -> None:
        self.scan(Together())

    def keep(self, pieces: Sequence[Rows]) -> None:
        """Remember rows that a scan brought back, in case they are taken."""
        if pieces:
            self._kept = [Rows.join(pieces).sorted(), *self._kept[:3]]

    def take(self, rows: Ints) -> Rows:
        """Copies of these rows, which are in ascending order and may repeat."""
        for kept in self._kept:
            if contains(kept.index, rows).all():
                return kept.find(rows)
        if not self.indexed:
            holders = [partition for partition, _ in shares(self._partitions, rows)]
            return Rows.join(self._run(Gather(rows), holders))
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
        block = self.design.block(partition.batch.take(rows - partition.start), 0)
        return replace(block.take(np.arange(len(rows)), out), index=rows)

    @cached_property
    def center(self) -> Center:
        """The medians of a few rows: exact for a constant column, and safe from outliers."""
        rows = None
        if self.held and self.size:
            rows = self.take(np.linspace(0, self.size - 1, _CENTER_ROWS).astype(np.int64)).usable()
        rows = rows or self._first_rows
        if not rows:
            return Center(np.zeros(self.width), 0.0)
        x, middle = rows.x[:_CENTER_ROWS], min(len(rows), _CENTER_ROWS) // 2
        y = 0.0 if rows.y is None else float(np.sort(rows.y[:_CENTER_ROWS])[middle])
        return Center(np.sort(x, axis=0)[middle].copy(), y)

    @cached_property
    def origin(self) -> Center:
        """What cross products are taken about. A model with no intercept allows no shift."""
        return self.center if self.intercept else Center(np.zeros(self.width), 0.0)

    @cached_property
    def basis(self) -> Basis:
        """Of all rows, at O(np²)."""
        origin = self.origin
        return decompose(lambda turn: self.scan(Gram(origin, turn)), origin.x, self.intercept)

    def pilot(self) -> Moments | None:
        """Rough moments, at a small part of the cost of a pass."""
        if self.held:
            starts = ((np.arange(8) + 0.5) * self.size / 8).astype(np.int64)
            length = max(self.size // 192, 1)
            blocks = [
                block.slice(start - block.start, start - block.start + length)
                for block, own in shares(self._partitions, starts)
                for start in own.tolist()
            ]
        else:
            blocks = [self._first_rows.block()] if self._first_rows else []
        prepare = partial(_blocks, self.design, False)
        census = Census(Together(), self.center)
        _, tally = self.engine.nearby.scan(census, blocks, prepare, self.width)
        return Moments.of(tally.sums, self.center) if tally.sums.totals[0] else None

    @cached_property
    def _first_rows(self) -> Rows | None:
        for partition in self._partitions:
            if rows := self.engine.map(_FirstRows(self.design), [partition])[0]:
                return rows
        return None

    def _hold(self, partitions: Sequence[Any]) -> Sequence[Any]:
        """The partitions as blocks, where that takes little memory beyond their own."""
        design, sides = self.design, len(self.design.side_columns)
        if not self.engine.local or all(isinstance(part, Block) for part in partitions):
            return partitions
        if self.indexed:
            views = [design.view(part.batch) for part in partitions]
            small = self.size * sides <= HELD_CELLS
            if all(views) and (small or all(design.sides_in_place(p.batch) for p in partitions)):
                pairs = zip(partitions, views, strict=True)
                return [design.block(part.batch, part.start, x) for part, x in pairs]
        if self.size * (self.width + sides) > HELD_CELLS:
            return partitions
        return self.engine.scan(Collect(), partitions, design.blocks, self.width)


def _blocks(design: Design, clean: bool, batch: Any, start: int) -> Iterator[Block]:
    for block in [batch] if isinstance(batch, Block) else design.blocks(batch, start):
        if clean:
            block.known_usable = True
        yield block


@dataclass(frozen=True)
class _FirstRows:
    design: Design

    def __call__(self, partition: Any) -> Rows | None:
        for block in prepared([partition], partial(_blocks, self.design, False)):
            if len(usable := block.usable()):
                return block.take(usable[:_FIRST_ROWS])
        return None
