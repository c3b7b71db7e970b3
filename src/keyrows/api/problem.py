"""From what the user passed to a table that methods can scan. All of it is validated here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from keyrows import limits
from keyrows.api.options import DataOptions
from keyrows.arrays import Mask
from keyrows.design.coding import too_wide
from keyrows.design.design import Design
from keyrows.design.expectations import expectations, with_dates
from keyrows.design.learning import learn, typed
from keyrows.design.parsing import parse, require_column
from keyrows.design.response import response_labels, with_event
from keyrows.design.terms import Formula, quoted
from keyrows.engines.base import Engine
from keyrows.errors import DataError, FormulaError, OptionError, listing
from keyrows.models.base import Model
from keyrows.models.least_squares import LEAST_SQUARES
from keyrows.reductions.roles import Role
from keyrows.reductions.rows import Rows
from keyrows.sources.base import Expect, HeldPartition, Reading, Source
from keyrows.sources.opening import attach, open_source
from keyrows.sources.text_format import TextFormat
from keyrows.storage.worksheet import METHOD, ROW, WEIGHT, is_worksheet
from keyrows.table.table import Table

_WEIGHT_ARGUMENTS = {
    Role.PRECISION: "weights",
    Role.SAMPLING: "sampling_weights",
    Role.FREQUENCY: "frequency_weights",
}


@dataclass(frozen=True)
class Problem:
    """The data and a formula. Nothing is read until the table is asked for."""

    source: Source
    engine: Engine
    formula: Formula
    weights: Mapping[Role, str]  # the column of each kind
    clusters: tuple[str, ...]
    text: TextFormat | None
    model: Model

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
    ) -> Problem:
        """`terms` is a formula, the response's values, or None for every column of an array."""
        _check_terms(data, terms, needs_response)
        engine = options.engine_for(data)
        parsed = parse(terms) if isinstance(terms, str) else None
        given = {role: getattr(options, name) for role, name in _WEIGHT_ARGUMENTS.items()}
        given_clusters = options.cluster_columns
        named = [own for own in (*given.values(), *given_clusters) if isinstance(own, str)]
        reserved = {ROW, *named}  # what `.` leaves out
        if parsed:
            named += parsed.predictors + (parsed.response_columns if needs_response else [])
        source = open_source(data, options.text, named)
        known = set(source.names)
        for name in named:
            require_column(name, known, source.names)
        if terms is None and source.named:
            raise FormulaError(
                "A table with named columns needs a formula, so that rows are not chosen on the "
                'response by accident. "y ~ ." uses all columns but y, and "~ ." uses all.'
            )
        if is_worksheet(known):
            reserved |= {METHOD, WEIGHT}

        extras: dict[str, Any] = {}

        def column(own: Any, name: str) -> str:
            """The column that holds what was given, which is attached if it is values."""
            if isinstance(own, str):
                return own
            while name in known or name in extras:
                name += "_"
            extras[name] = own
            return name

        if parsed:
            formula = parsed.expand(source.names, reserved)
            formula = replace(formula, intercept=formula.intercept and intercept)
            formula = formula if needs_response else replace(formula, response=None)
        else:
            free = tuple(name for name in source.names if name not in reserved)
            response = None if terms is None else column(terms, _response_name(terms, source))
            formula = _every_column(free, response, intercept)
        if not formula.terms and not (needs_response and formula.intercept):
            raise FormulaError("The model has no terms.")
        weights = {
            role: column(own, _WEIGHT_ARGUMENTS[role])
            for role, own in given.items()
            if own is not None
        }
        if is_worksheet(known) and WEIGHT in known and Role.SAMPLING not in weights:
            weights[Role.SELECTION] = WEIGHT
        clusters = tuple(column(own, _own_name(own) or "clusters") for own in given_clusters)
        return cls(attach(source, extras), engine, formula, weights, clusters, options.text, model)

    @cached_property
    def table(self) -> Table:
        reading = self.reading
        if not reading.size:
            raise DataError("The table has no rows.")
        engine = self.engine.in_process if self.in_memory else self.engine
        formula = typed(self._with_numeric_response(engine), reading)
        design = learn(Design(formula, {}, self.weights, self.clusters), reading, engine)
        _require_distinct(["Intercept"] * formula.intercept + design.names)
        return Table.open(design, reading.partitions, engine)

    @cached_property
    def reading(self) -> Reading:
        columns = Design(self.formula, {}, self.weights, self.clusters).columns
        expect = expectations(self.formula, self.clusters)
        expect |= dict.fromkeys(self.weights.values(), Expect.NUMBER)
        reading = self.source.read(columns, self.engine, expect)
        return with_dates(reading, self.formula, self.text, self.engine)

    def _with_numeric_response(self, engine: Engine) -> Formula:
        formula = self.formula
        if (
            formula.response is None
            or (labels := response_labels(formula, self.reading, engine)) is None
        ):
            return formula
        name, binomial = formula.response.label, self.model.name == "binomial"
        if len(labels) == 2 and binomial:
            return with_event(formula, labels[1])
        if len(labels) == 2:
            raise DataError(
                f"The response {name!r} holds the two labels {labels[0]!r} and {labels[1]!r}, not "
                'numbers. For a logistic regression, give family="binomial" (--family binomial).'
            )
        if binomial and labels:
            raise DataError(
                f"A binomial response must hold two labels, but {name!r} holds {listing(labels)}. "
                f"To choose the event, write I({formula.response.code} == {labels[-1]!r}) for it."
            )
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
        """Wraps a later return to some rows, and raises unless they are those that were scored."""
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
            reading = replace(self, formula=design.formula, weights={}, clusters=()).reading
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
        return Table.open(design, self.reading.partitions, self.table.engine)


def _check_terms(data: Any, terms: Any, needs_response: bool) -> None:
    is_formula = isinstance(terms, str) and "~" in terms
    could_be_table = isinstance(terms, str | Path | dict) or hasattr(type(terms), "columns")
    swapped = isinstance(data, str) and "~" in data[1:] and could_be_table and not is_formula
    if swapped:
        raise OptionError('The data comes first and the formula second: kr.fit(data, "y ~ x").')
    if needs_response and (terms is None or (isinstance(terms, str) and not parse(terms).response)):
        raise FormulaError('Give a formula with a response, like "y ~ .", or the response itself.')
    if not needs_response and not isinstance(terms, str | None):
        raise FormulaError(f'A formula must be text, like "~ a + b", not {type(terms).__name__}.')


def _own_name(values: Any) -> str | None:
    """That of a series, or of a table's only column."""
    columns = values.columns if hasattr(type(values), "columns") else []
    name = columns[0] if len(columns) == 1 else getattr(values, "name", None)
    return name if isinstance(name, str) and name else None


def _response_name(values: Any, source: Source) -> str:
    if (name := _own_name(values)) is None:
        return "y"
    if source.named and name in source.names:
        raise FormulaError(
            f"The response is called {name!r}, and so is a column of the data, which would then "
            f'predict itself. Drop that column, or give the formula "{quoted(name)} ~ .". If the '
            "two are unrelated, rename one."
        )
    return name


def _require_distinct(names: list[str]) -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise FormulaError(
            f"More than one coefficient would be called {listing(repeated)}. "
            "Rename the column, or leave it out."
        )


@lru_cache(maxsize=16)
def _every_column(names: tuple[str, ...], response: str | None, intercept: bool) -> Formula:
    if len(names) > limits.DESIGN_COLUMNS:
        raise too_wide()
    return Formula.of_columns(names, response, intercept)
