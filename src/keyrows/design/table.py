"""The design over all rows, as methods see it: something to scan, and to take rows from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from keyrows.arrays import Floats, Ints, contains, distinct
from keyrows.design.accounts import RowCounts, account
from keyrows.design.design import Design
from keyrows.design.store import Store
from keyrows.engines.base import Engine
from keyrows.linalg import Basis, decompose
from keyrows.reductions.base import Reduction, State, Together
from keyrows.reductions.block import Block, Rows
from keyrows.reductions.census import Census, Moments
from keyrows.reductions.gather import Gather
from keyrows.reductions.gram import Gram
from keyrows.reductions.sweep import Center
from keyrows.reductions.top import NO_LOTTERY, Leaders, Top

_CENTER_ROWS = 31
_PILOT_SHARE = 1 / 24


class Table:
    """The first scan, whatever it is for, also validates the rows and takes their moments."""

    def __init__(self, design: Design, partitions: Sequence[Any], engine: Engine) -> None:
        self.design, self.store = design, Store(design, partitions, engine)
        self.size, self.width, self.engine = self.store.size, self.store.width, self.store.engine
        self.intercept, self.weighted = design.formula.intercept, bool(design.weights)
        self._census: tuple[RowCounts, Moments] | None = None
        self._requests: list[Ints] = []
        self._kept: list[Rows] = []

    def of(self, rows: Rows) -> Table:
        """A table of just these rows, numbered afresh."""
        return Table(self.design, [rows.block()], self.engine)

    def scan(self, reduction: Reduction[State]) -> State:
        requests, self._requests = self._requests, []
        together = Together(reduction, *map(Gather, requests))
        if self._census is None:
            states, tally = self.store.run(Census(together, self.center))
            counts = account(self.design, tally, self.size)
            self._census = counts, Moments.of(tally.sums, self.center)
        else:
            states = self.store.run(together, all_usable=not self.counts.dropped)
        for pieces in states[1:]:
            self.keep(pieces)
        return states[0]

    def top(
        self, score: Callable[[Block], Floats], size: int, key: int, lottery: int = NO_LOTTERY
    ) -> Leaders:
        """The rows of highest score, which can then be taken without another pass."""
        leaders = self.scan(Top(score, size, key, not self.store.indexed, lottery))
        self.keep(leaders.values)
        return leaders

    def take(self, rows: Ints) -> Rows:
        """Copies of these rows, which are in ascending order and may repeat."""
        for kept in self._kept:
            if contains(kept.index, rows).all():
                return kept.find(rows)
        return self.store.take(rows)

    def request(self, rows: Ints) -> None:
        """Say that these rows will be taken, so that the next scan can fetch them as it goes."""
        if not self.store.indexed and len(rows):
            self._requests.append(distinct(rows))

    def fetch_requested(self) -> None:
        if self._requests:
            self.scan(Together())

    def keep(self, pieces: Sequence[Rows]) -> None:
        """Remember rows that a scan brought back, in case they are taken."""
        if pieces:
            self._kept = [Rows.join(pieces).sorted(), *self._kept[:3]]

    def validate(self) -> tuple[RowCounts, Moments]:
        """Take the census, unless a scan has. It raises if a row is at fault."""
        if self._census is None:
            self.scan(Together())
        assert self._census is not None
        return self._census

    @property
    def scanned(self) -> bool:
        return self._census is not None

    @property
    def counts(self) -> RowCounts:
        return self.validate()[0]

    @property
    def moments(self) -> Moments:
        return self.validate()[1]

    def pilot(self) -> Moments | None:
        """Rough moments, at a small part of the cost of a pass."""
        _, tally = self.store.rehearse(Census(Together(), self.center), _PILOT_SHARE)
        usable = tally.sums.count and np.isfinite(tally.sums.xx).all()
        return Moments.of(tally.sums, self.center) if usable else None

    @cached_property
    def center(self) -> Center:
        """The medians of a few rows: exact for a constant column, and safe from outliers."""
        rows = None
        if self.store.held and self.size:
            rows = self.take(np.linspace(0, self.size - 1, _CENTER_ROWS).astype(np.int64)).usable()
        rows = rows or self.store.first_rows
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
