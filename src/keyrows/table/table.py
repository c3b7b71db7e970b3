"""The design over all rows, as methods and models see it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from keyrows.arrays import Floats, Ints, contains, distinct
from keyrows.design.design import Design
from keyrows.design.filtering import Filter
from keyrows.engines.base import Engine
from keyrows.errors import OptionError
from keyrows.hashing import stream, uniforms
from keyrows.linalg import Basis, decompose
from keyrows.reductions.base import Reduction, State, Together
from keyrows.reductions.block import Block
from keyrows.reductions.census import Census, Moments
from keyrows.reductions.coded_matrix import CodedMatrix
from keyrows.reductions.gather import Gather
from keyrows.reductions.gram import Gram
from keyrows.reductions.roles import Role
from keyrows.reductions.rows import Rows
from keyrows.reductions.sweep import Center
from keyrows.reductions.top import NO_LOTTERY, Leaders, Top
from keyrows.table.counts import RowCounts, count_rows
from keyrows.table.reader import Change, Reader
from keyrows.table.sample import Sample

_CENTER_ROWS = 31
_PILOT_SHARE = 1 / 24
_REMEMBERED_SETS = 4


class Table:
    """All rows of the design. What it remembers saves passes, and never changes an answer.

    Its first scan, whatever that is for, also validates the rows and takes their moments. Rows
    that a scan brings back can be taken without another pass.

    Under a filter, `where`, the rows that pass are all that it has, and it numbers them afresh.
    """

    def __init__(
        self, reader: Reader, counts: RowCounts | None = None, where: Filter | None = None
    ) -> None:
        self.design, self.engine, self.size = reader.design, reader.engine, reader.size
        self.width, self.intercept = reader.width, reader.design.formula.intercept
        self.resident, self.random_access = reader.resident, reader.random_access
        self._reader, self._counts, self.where = reader, counts, where
        self._moments: Moments | None = None
        self._expected: list[Ints] = []
        self._remembered: list[Rows] = []

    @classmethod
    def open(
        cls, design: Design, partitions: Sequence[Any], engine: Engine, where: Filter | None = None
    ) -> Table:
        return cls(Reader.open(design, partitions, engine), where=where)

    def map(
        self, change: Change, dropping: Mapping[str, int] | None = None, writes_out: bool = False
    ) -> Table:
        """The table with every block changed, as by giving it a model's working weights.

        The change must be picklable, and must work row by row without regard to row numbers. It
        must leave the same rows usable, but for those that `dropping` counts by their reason. If it
        gives a coded block plain columns, `writes_out` must say so.
        """
        dropped = {reason: count for reason, count in (dropping or {}).items() if count}
        counts = replace(self.counts, dropped=self.counts.dropped | dropped)
        return Table(self._reader.map(change, writes_out), counts, self.where)

    def annotated(self, change: Change) -> Table:
        """As `map`, for a change that leaves x, y and the weights alone, and so the moments too."""
        table = self.map(change)
        table._moments = self._moments
        return table

    def subset(self, sample: Sample) -> Table:
        """A sample as a small table."""
        return self.of(self.rows_of(sample))

    def rows_of(self, sample: Sample) -> Rows:
        """The rows of a sample, each once, with their selection weights."""
        merged = sample.merged()
        return self.take(merged.rows).selected_with(merged.weights)

    def of(self, rows: Rows) -> Table:
        """A table of just these rows, numbered afresh."""
        return Table.open(self.design, [rows.block()], self.engine)

    def stand_in(self, rows: Rows) -> Table:
        """As `of`, for a solver's many passes: it has this table's center, and factors as codes."""
        block = rows.block()
        if self.coded:
            block = replace(block, x=CodedMatrix.from_cells(self.design.assembly.coding, rows.x))
        table = Table.open(self.design, [block], self.engine)
        table.center = self.center
        return table

    def expecting(self, rows: Ints) -> Table:
        """The same table, whose next scan fetches these rows as it goes, to be taken later."""
        if self.random_access or not len(rows):
            return self
        table = copy(self)
        table._expected = [*self._expected, distinct(rows)]
        return table

    def scan(self, reduction: Reduction[State]) -> State:
        together = Together(reduction, *map(Gather, self._expected))
        if self._moments is None:
            states, totals = self._reader.run(Census(together, self.center))
            self._counts = self._counts or count_rows(self.design, totals, self.size, self.where)
            self._moments = Moments.of(totals, self.center)
        else:
            states = self._reader.run(together, all_usable=self.counts.usable == self.size)
        if not self.random_access:
            fetched = [Rows.join(pieces).sorted() for pieces in together.carried(states) if pieces]
            self._remembered = [*fetched, *self._remembered][:_REMEMBERED_SETS]
        self._expected = []
        return states[0]

    def scan_part(self, reduction: Reduction[State], share: float) -> State:
        """A pilot: about this share of a resident table, and the first few rows of any other."""
        return self._reader.run_on_part(reduction, share)

    def top(
        self, score: Callable[[Block], Floats], size: int, key: int, lottery: int = NO_LOTTERY
    ) -> Leaders:
        """The rows of highest score, which can then be taken without another pass."""
        return self.tops(Top(score, size, key, lottery))[0]

    def random_rows(self, count: int) -> Rows:
        """One row from each of `count` equal stretches, usable or not. They are always the same."""
        edges = np.arange(count + 1) * self.size // count
        offsets = uniforms(stream(0, "stretches"), np.arange(count)) * np.diff(edges)
        return self.take(edges[:-1] + offsets.astype(np.int64))

    def tops(self, *races: Top) -> list[Leaders]:
        """The rows of highest score by each of several scores, in one pass."""
        parts = races if self.random_access else [replace(own, carry=True) for own in races]
        return self.scan(Together(*parts))

    def take(self, rows: Ints) -> Rows:
        """Copies of these rows, which are in ascending order and may repeat."""
        if len(rows) and (rows[0] < 0 or rows[-1] >= self.size or np.any(rows[1:] < rows[:-1])):
            raise OptionError(f"take needs ascending row numbers from 0 to {self.size - 1}.")
        pieces, wanted = [], rows
        for known in self._remembered:
            if (here := contains(known.index, wanted)).any():
                pieces.append(known.find(wanted[here]))
                wanted = wanted[~here]
        return self._reader.take(rows) if len(wanted) else Rows.join(pieces).sorted()

    def taker(self, rows: Ints) -> Callable[[Ints], Rows]:
        """A function like `take` for any of these rows, which costs at most one pass in all."""
        if self.random_access:
            return self.take
        return Rows.join(self.scan(Gather(distinct(rows)))).find

    def validate(self) -> None:
        """Raise an error if any row is at fault. That takes a pass, unless there has been one."""
        if self._moments is None:
            self.scan(Together())

    @property
    def counts(self) -> RowCounts:
        if self._counts is None:
            self.validate()
        assert self._counts is not None
        return self._counts

    @property
    def moments(self) -> Moments:
        self.validate()
        assert self._moments is not None
        return self._moments

    def guess_moments(self) -> Moments | None:
        """Rough moments from a small part of the rows. None if the exact ones are at hand."""
        if self._moments is not None:
            return None
        _, totals = self.scan_part(Census(Together(), self.center), _PILOT_SHARE)
        usable = totals.sums.count and np.isfinite(totals.sums.xx).all()
        return Moments.of(totals, self.center) if usable else None

    @property
    def first_rows(self) -> Rows | None:
        """Some thousands of the first usable rows."""
        return self._reader.first_rows

    @cached_property
    def roles(self) -> frozenset[Role]:
        """Which values the rows carry, such as a response or weights."""
        return frozenset(self._few_rows.values if self._few_rows else ())

    @property
    def coded(self) -> bool:
        """Whether its blocks hold factors as codes."""
        return self._reader.coded

    @property
    def weighted(self) -> bool:
        return self._few_rows is not None and self._few_rows.weights is not None

    @cached_property
    def center(self) -> Center:
        """The medians of a few rows: exact for a constant column, and safe from outliers."""
        if (rows := self._few_rows) is None:
            return Center(np.zeros(self.width), 0.0)
        middle = len(rows) // 2
        y = 0.0 if rows.y is None else float(np.sort(rows.y)[middle])
        return Center(np.sort(rows.x, axis=0)[middle].copy(), y)

    @cached_property
    def origin(self) -> Center:
        """The point for centering cross products: the center, or zero if there is no intercept."""
        return self.center if self.intercept else Center(np.zeros(self.width), 0.0)

    @cached_property
    def basis(self) -> Basis:
        """The rank and the whitener of all rows, at a cost of O(np²)."""
        origin = self.origin
        with self.engine.algebra(self.width):
            return decompose(lambda turn: self.scan(Gram(origin, turn)), origin.x, self.intercept)

    @cached_property
    def _few_rows(self) -> Rows | None:
        """Some usable rows, from all over the table if that takes no pass."""
        if self.resident and self.size:
            evenly = np.arange(_CENTER_ROWS) * (self.size - 1) // (_CENTER_ROWS - 1)
            if rows := self.take(evenly).usable():
                return rows
        first = self.first_rows
        return first and first.take(np.arange(min(len(first), _CENTER_ROWS)))
