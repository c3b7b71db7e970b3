"""From what the user passed to a table that methods can scan. All of it is validated here."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from numbers import Integral
from pathlib import Path
from typing import Any

from keyrows import limits
from keyrows.design import values
from keyrows.design.coding import too_wide
from keyrows.design.design import Design
from keyrows.design.expressions import Call, is_text_test, walk
from keyrows.design.learning import learn, typed
from keyrows.design.parsing import parse, require_column
from keyrows.design.table import Table
from keyrows.design.terms import Formula, quoted
from keyrows.engines.base import Engine
from keyrows.engines.threads import Threads
from keyrows.errors import DataError, FormulaError, OptionError, listing
from keyrows.sources.base import Expect, HeldPartition, Reading, Source
from keyrows.sources.opening import attach, is_dask, open_source
from keyrows.sources.text_format import TextFormat

ROW, METHOD, WEIGHT = "_row", "_method", "_weight"  # the columns that `select` writes


def whole_number(name: str, value: Any, least: int | None = 1) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise OptionError(f"{name} must be a whole number, not {value!r}.")
    if least is not None and int(value) < least:
        raise OptionError(f"{name} must be at least {least}, not {value}.")
    return int(value)


def engine_for(data: Any, threads: int | None, client: Any) -> Engine:
    nearby = Threads(None if threads is None else whole_number("threads", threads))
    if client is None and not is_dask(data):
        return nearby
    from keyrows.engines.cluster import Cluster

    return Cluster(client, nearby)


@dataclass(frozen=True)
class Problem:
    source: Source
    engine: Engine
    formula: Formula
    precision: str | None  # the columns of weights and of clusters
    sampling: str | None
    clusters: str | None

    @classmethod
    def open(
        cls,
        data: Any,
        model: Any,
        *,
        needs_response: bool,
        intercept: bool = True,
        weights: Any = None,
        sampling_weights: Any = None,
        clusters: Any = None,
        text: TextFormat | None = None,
        threads: int | None = None,
        client: Any = None,
    ) -> Problem:
        """`model` is a formula, the response's values, or None for every column of an array."""
        _check_model(data, model, needs_response)
        engine = engine_for(data, threads, client)
        parsed = parse(model) if isinstance(model, str) else None
        sides = {"weights": weights, "sampling_weights": sampling_weights, "clusters": clusters}
        named = [name for name in sides.values() if isinstance(name, str)]
        reserved = {ROW, *named}  # what `.` leaves out
        if parsed:
            named += parsed.predictors + (parsed.response_columns if needs_response else [])
        source = open_source(data, text, named)
        known = set(source.names)
        for name in named:
            require_column(name, known, source.names)
        if model is None and source.named:
            raise FormulaError(
                "A table with named columns needs a formula, so that rows are not chosen on the "
                'response by accident. "y ~ ." uses all columns but y, and "~ ." uses all.'
            )
        if METHOD in known or {ROW, WEIGHT} <= known:
            reserved |= {METHOD, WEIGHT}
            if WEIGHT in known and sampling_weights is None:
                sides["sampling_weights"] = WEIGHT

        extras: dict[str, Any] = {}

        def column(given: Any, name: str) -> str | None:
            """The column that holds what was given, which is attached if it is values."""
            if given is None or isinstance(given, str):
                return given
            while name in known or name in extras:
                name += "_"
            extras[name] = given
            return name

        if parsed:
            formula = parsed.expand(source.names, reserved)
            formula = replace(formula, intercept=formula.intercept and intercept)
            formula = formula if needs_response else replace(formula, response=None)
        else:
            free = tuple(name for name in source.names if name not in reserved)
            formula = _every_column(free, column(model, _response_name(model, source)), intercept)
        if not formula.terms and not (needs_response and formula.intercept):
            raise FormulaError("The model has no terms.")
        precision, sampling, clusters = (column(given, role) for role, given in sides.items())
        return cls(attach(source, extras), engine, formula, precision, sampling, clusters)

    @property
    def weights(self) -> tuple[str, ...]:
        return tuple(name for name in (self.precision, self.sampling) if name)

    @cached_property
    def reading(self) -> Reading:
        columns = [*self.formula.columns, *self.weights, *filter(None, [self.clusters])]
        expect = expectations(self.formula) | dict.fromkeys(self.weights, Expect.NUMBER)
        if self.clusters:
            expect.setdefault(self.clusters, Expect.LABEL)
        return self.source.read(list(dict.fromkeys(columns)), self.engine, expect)

    @cached_property
    def table(self) -> Table:
        reading = self.reading
        if not reading.size:
            raise DataError("The table has no rows.")
        held = all(isinstance(partition, HeldPartition) for partition in reading.partitions)
        engine = self.engine.nearby if held else self.engine
        formula = typed(self.formula, reading)
        states = learn(formula, self.weights, reading, engine)
        design = Design(formula, states, self.weights, self.clusters)
        _require_distinct(["Intercept"] * formula.intercept + design.names)
        return Table(design, reading.partitions, engine)

    def table_with(self, **changes: Any) -> Table:
        """The same rows and levels under a design that differs in these fields."""
        return Table(
            replace(self.table.design, **changes), self.reading.partitions, self.table.engine
        )

    def earlier_method(self) -> str | None:
        """The method that chose these rows, if the table is one that `select` wrote."""
        if METHOD not in self.source.names:
            return None
        reading = self.source.read([METHOD], self.engine, {METHOD: Expect.TEXT})
        for batch in self.engine.map(_first_batch, reading.partitions[:1]):
            if found := [label for label in values.labels(batch.columns[METHOD])[1] if label]:
                return str(found[0])
        return None


def _check_model(data: Any, model: Any, needs_response: bool) -> None:
    is_formula = isinstance(model, str) and "~" in model
    could_be_table = isinstance(model, str | Path | dict) or hasattr(type(model), "columns")
    swapped = isinstance(data, str) and "~" in data[1:] and could_be_table and not is_formula
    if swapped:
        raise OptionError('The data comes first and the formula second: kr.fit(data, "y ~ x").')
    if needs_response and (model is None or (isinstance(model, str) and not parse(model).response)):
        raise FormulaError('Give a formula with a response, like "y ~ .", or the response itself.')
    if not needs_response and not isinstance(model, str | None):
        raise FormulaError(f'A formula must be text, like "~ a + b", not {type(model).__name__}.')


def _response_name(values: Any, source: Source) -> str:
    columns = values.columns if hasattr(type(values), "columns") else []
    name = columns[0] if len(columns) == 1 else getattr(values, "name", None)
    if not (isinstance(name, str) and name):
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


def _first_batch(partition: Any) -> Any:
    return next(partition.batches()).slice(0, 100)


def expectations(formula: Formula) -> dict[str, Expect]:
    """What the formula implies of its columns' types, for a source that stores none."""
    expect = {}
    if formula.response and isinstance(formula.response.node, str):
        expect[formula.response.node] = Expect.NUMBER
    for node in formula.nodes:
        for part in walk(node) if isinstance(node, Call) else ():
            if isinstance(part, Call) and isinstance(column := part.arguments[0], str):
                if part.function == "C":
                    expect[column] = Expect.LABEL
                elif is_text_test(part):
                    expect[column] = Expect.TEXT
    return expect


@lru_cache(maxsize=16)
def _every_column(names: tuple[str, ...], response: str | None, intercept: bool) -> Formula:
    if len(names) > limits.DESIGN_COLUMNS:
        raise too_wide()
    return Formula.of_columns(names, response, intercept)
