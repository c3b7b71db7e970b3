"""What a measuring study knows: the table, its proxy, its focus, and the rows chosen so far."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from keyrows.arrays import Floats, Ints, Mask, contains
from keyrows.design.design import Design
from keyrows.errors import DataError, OptionError
from keyrows.methods.rank import lost
from keyrows.models.base import Model
from keyrows.models.glm import GLM
from keyrows.reductions.roles import Role
from keyrows.reductions.rows import Rows
from keyrows.table.table import Table


@dataclass(frozen=True)
class Earlier:
    """Rows that were chosen in earlier rounds, or measured for other reasons."""

    rows: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # ascending, each once
    responses: Floats = field(default_factory=lambda: np.empty(0))  # NaN where there is none
    weights: Floats | None = None  # of selection; None or NaN where chance had no part
    with_sampling: bool = False  # whether they include the table's own sampling weights

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True)
class Study:
    """The state of a study. Its "long" table has the model's columns and then the proxy's.

    That table carries no response, so that no step can use one that was not measured.
    """

    design: Design  # the model's own, with its response if the formula names one
    long: Table
    partitions: Sequence[Any]
    model: Model
    focus: Ints  # places among the coefficients, where the intercept has the first
    earlier: Earlier

    @property
    def width(self) -> int:
        """How many of the long table's columns are the model's own."""
        return len(self.design.names)

    @property
    def has_proxy(self) -> bool:
        return self.long.width > self.width

    @cached_property
    def chosen(self) -> Rows | None:
        """The earlier rows of the long table that are usable, each with its selection weight."""
        earlier = self.earlier
        if not len(earlier):
            return None
        self.long.validate()  # the first scan fetches them, so that no pass is spent on that
        rows = self.long.take(earlier.rows)
        weights = np.ones(len(rows)) if earlier.weights is None else earlier.weights
        if earlier.with_sampling and earlier.weights is not None:
            with np.errstate(divide="ignore", invalid="ignore"):
                weights = weights / rows.values.get(Role.SAMPLING, 1.0)
        drawn = np.isfinite(weights) & (weights > 0)  # any other row stands for itself
        return rows.selected_with(np.where(drawn, weights, 1.0)).usable() or None

    @cached_property
    def measured(self) -> Rows | None:
        """Those of them that have a response, with that response."""
        if (rows := self.chosen) is None:
            return None
        responses = self.earlier.responses[np.searchsorted(self.earlier.rows, rows.index)]
        return replace(rows, values={**rows.values, Role.RESPONSE: responses}).usable() or None

    @cached_property
    def unbounded(self) -> Mask:
        """The model's coefficients that have no finite estimate on the measured rows."""
        rows, unbounded = self.measured, None
        if rows and isinstance(self.model, GLM):
            unbounded = self.model.solve(self.table_of(self.shortened(rows))).unbounded
        return np.zeros(self.width + 1, bool) if unbounded is None else unbounded

    @property
    def counted_on(self) -> Rows | None:
        """The earlier rows that will be in the fit. If none has a response, they all await one."""
        return self.measured.without(Role.RESPONSE) if self.measured else self.chosen

    @property
    def unchosen_count(self) -> int:
        """How many usable rows a further round can choose from."""
        return self.long.counts.usable - len(self.chosen or ())

    def require_measured(self) -> Rows:
        if self.measured is None:
            raise DataError(
                "None of the rows in measured has both a response and all of its predictors. "
                "Check that the responses were filled in, and that the file was saved."
            )
        return self.measured

    def require_enough(self, k: int) -> None:
        count = self.long.intercept + self.long.width - self.has_proxy  # less the flag for gaps
        if k + len(self.earlier) < min(count, self.long.size):
            having = "the model and the proxy have" if self.has_proxy else "the model has"
            raise OptionError(f"k = {k:,} is too small: {having} {count:,} coefficients.")

    def without_blanks(self, rows: Rows) -> Rows:
        """The rows of all rounds, less the earlier ones that could not be measured."""
        if self.chosen is None or self.measured is None:
            return rows
        blank = np.setdiff1d(self.chosen.index, self.measured.index)
        return rows.take(np.flatnonzero(~contains(blank, rows.index)))

    def shortened(self, rows: Rows) -> Rows:
        """Rows of the long table, without the proxy's columns."""
        return replace(rows, x=np.ascontiguousarray(rows.x[:, : self.width]))

    def lost_columns(self, sample: Table) -> list[str]:
        """The model's columns that the table can estimate, and a sample of its rows cannot."""
        columns = np.flatnonzero(sample.basis.aliased)
        if not (columns < self.width).any():
            return []
        return [self.design.names[j] for j in columns[lost(self.long, sample)] if j < self.width]

    def table_of(self, rows: Rows) -> Table:
        """A table of these rows, which have the model's own columns."""
        return Table.open(self.design, [rows.block()], self.long.engine)
