"""Turns the user's data, formula and options into a table that methods can scan."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from keyrows.api.naming import check_terms, name_columns
from keyrows.api.options import DataOptions
from keyrows.arrays import Ints, Mask
from keyrows.design.condition import Condition
from keyrows.design.design import Design
from keyrows.design.expectations import expectations, with_dates
from keyrows.design.filtering import Filter, read_where
from keyrows.design.learning import learn, typed
from keyrows.design.response import require_event, response_labels, with_event
from keyrows.design.terms import Formula
from keyrows.design.text_codes import with_codes
from keyrows.engines.base import Engine
from keyrows.errors import DataError, FormulaError, OptionError, listing
from keyrows.models.base import Model
from keyrows.models.least_squares import LEAST_SQUARES
from keyrows.reductions.roles import Role
from keyrows.reductions.rows import Rows
from keyrows.sources.base import Expect, HeldPartition, Reading, Source
from keyrows.sources.text_format import TextFormat
from keyrows.storage.worksheet_fitting import Worksheet
from keyrows.table.table import Table


@dataclass(frozen=True)
class Problem:
    """The data and a formula. Only a worksheet is read before the table is asked for."""

    source: Source
    engine: Engine
    formula: Formula
    weights: Mapping[Role, str]  # the column of each kind
    clusters: tuple[str, ...]
    text: TextFormat | None
    model: Model
    response_columns: tuple[str, ...] = ()  # even if the table lacks them
    sheet: Worksheet | None = None  # if the data is one
    condition: Condition | None = None

    @classmethod
    def open(
        cls,
        data: Any,
        terms: Any,
        options: DataOptions,
        model: Model = LEAST_SQUARES,
        *,
        needs_response: bool = True,
        intercept: bool = True,
        absorbs: bool = False,
    ) -> Problem:
        """`terms` is a formula, the response's values, or None for every column of an array."""
        check_terms(data, terms, needs_response)
        engine = options.engine_for(data)
        named = name_columns(data, terms, options, engine, needs_response, intercept)
        if named.formula.absorbed and not absorbs:
            raise OptionError(
                "Factors after | can be absorbed only in the exact least-squares fit: by fit, with "
                "no k, family, quantile, screen or measured. Anywhere else, write them as ordinary "
                "terms, as in y ~ x + C(firm)."
            )
        return cls(engine=engine, text=options.text, model=model, **vars(named))

    @cached_property
    def table(self) -> Table:
        reading = self.reading
        if not reading.size:
            raise DataError("The table has no rows.")
        engine = self.engine.in_process if self.in_memory else self.engine
        formula = typed(self._with_numeric_response(engine), reading)
        reading = with_codes(reading, formula, engine)
        design = learn(Design(formula, {}, self.weights, self.clusters), reading, engine)
        _require_distinct(["Intercept"] * formula.intercept + design.names)
        return Table.open(design, reading.partitions, engine, self.where)

    @property
    def reading(self) -> Reading:
        """The columns in use, for the rows that meet the condition. Those are numbered from 0."""
        return self._opened[0]

    @property
    def where(self) -> Filter | None:
        """Which rows of the source meet the condition, if there is one."""
        return self._opened[1]

    @property
    def source_size(self) -> int:
        return self.where.rows.table_size if self.where else self.reading.size

    def in_source(self, rows: Ints) -> Ints:
        """The numbers in the source of these rows of the table."""
        return self.where.rows.rows(rows) if self.where else rows

    @cached_property
    def _opened(self) -> tuple[Reading, Filter | None]:
        return self._read(self.formula)

    def _read(self, formula: Formula, where: Filter | None = None) -> tuple[Reading, Filter | None]:
        """The condition is tested on the same reading, unless its filter is given."""
        columns = Design(formula, {}, self.weights, self.clusters).columns
        expect = expectations(formula, self.clusters)
        expect |= dict.fromkeys(self.weights.values(), Expect.NUMBER)
        reading, where = read_where(
            self.source,
            columns,
            expect,
            where or self.condition,
            self.weights,
            self.text,
            self.engine,
        )
        return with_dates(reading, formula, self.text, self.engine), where

    def _with_numeric_response(self, engine: Engine) -> Formula:
        formula = self.formula
        if (
            formula.response is None
            or (labels := response_labels(formula, self.reading, engine)) is None
        ):
            return formula
        require_event(formula.response, labels, self.model.name == "binomial")
        if len(labels) == 2:
            return with_event(formula, labels[1])
        name = formula.response.label
        # A reader of text can say on which line the first cell lies that is no number.
        self.source.read([name], engine, {name: Expect.NUMBER})
        return formula

    @property
    def in_memory(self) -> bool:
        return all(isinstance(partition, HeldPartition) for partition in self.reading.partitions)

    @property
    def array_width(self) -> int | None:
        """How many columns the data has, if it is an array."""
        source = self.source
        return None if source.named else len(source.names) - len(source.extras)

    @contextmanager
    def unchanged(self, scored: Rows) -> Iterator[None]:
        """For reading chosen rows again. It raises if they differ from those that were scored."""
        with self.source.unchanged():
            if self.source.changes_in_place and not self._still_holds(scored):
                raise DataError(
                    "The data has changed since the rows were chosen, so their positions no longer "
                    "lead to them. Select again, or select from a copy that is left alone."
                )
            yield

    def _still_holds(self, scored: Rows) -> bool:
        # The response and the weights may well have been filled in since.
        design = replace(self.table.design, weights={}, clusters=())
        design = replace(design, formula=replace(design.formula, response=None))
        if not design.columns:
            return True
        try:
            reading, _ = replace(self, weights={}, clusters=())._read(design.formula, self.where)
            if reading.size != self.table.size:
                return False
            now = Table.open(design, reading.partitions, self.engine.in_process).take(scored.index)
        except (LookupError, DataError):  # a column has gone, or has another type
            return False
        return np.allclose(now.x, scored.x, rtol=1e-12, atol=1e-12 * np.abs(scored.x).max(axis=0))

    def with_terms(self, kept: Mask) -> Problem:
        return replace(self, formula=self.formula.with_terms(compress(self.formula.terms, kept)))

    def main_effects(self) -> Table:
        """The table without its interactions and powers, with the same levels."""
        design = self.table.design
        design = replace(design, formula=design.formula.main_effects())
        return Table.open(design, self.reading.partitions, self.table.engine, self.where)


def _require_distinct(names: list[str]) -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise FormulaError(
            f"More than one coefficient would be called {listing(repeated)}. "
            "Rename the column, or leave it out."
        )
