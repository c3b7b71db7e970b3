"""Opens the data, and finds or attaches a column for each term, weight and cluster."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from keyrows import limits
from keyrows.api.options import DataOptions
from keyrows.design.coding import too_wide
from keyrows.design.condition import Condition, parse_condition, require_columns
from keyrows.design.parsing import parse, require_column
from keyrows.design.terms import Formula, quoted
from keyrows.engines.base import Engine
from keyrows.errors import FormulaError, OptionError
from keyrows.reductions.roles import Role
from keyrows.sources.base import Source
from keyrows.sources.opening import attach, open_source
from keyrows.storage.worksheet_factors import restored
from keyrows.storage.worksheet_fitting import Worksheet
from keyrows.storage.worksheet_marks import ROW
from keyrows.storage.worksheet_weights import merging_repeats, with_weight

_WEIGHT_ARGUMENTS = {
    Role.PRECISION: "weights",
    Role.SAMPLING: "sampling_weights",
    Role.FREQUENCY: "frequency_weights",
}


@dataclass(frozen=True)
class Named:
    """A source that has a column for everything, also for values that were given apart."""

    source: Source
    formula: Formula
    weights: Mapping[Role, str]
    clusters: tuple[str, ...]
    response_columns: tuple[str, ...]
    sheet: Worksheet | None
    condition: Condition | None


def name_columns(
    data: Any,
    terms: Any,
    options: DataOptions,
    engine: Engine,
    needs_response: bool,
    intercept: bool,
) -> Named:
    parsed = parse(terms) if isinstance(terms, str) else None
    given = {role: getattr(options, name) for role, name in _WEIGHT_ARGUMENTS.items()}
    given_clusters = options.cluster_columns
    named = [own for own in (*given.values(), *given_clusters) if isinstance(own, str)]
    reserved = {ROW, *named}  # what `.` leaves out
    if parsed:
        named += parsed.predictors + (parsed.response_columns if needs_response else [])
    condition = parse_condition(options.where) if isinstance(options.where, str) else None
    source = open_source(data, options.text, named + (condition.columns if condition else []))
    known = set(source.names)
    for name in named:
        require_column(name, known, source.names)
    if condition:
        require_columns(condition, source.names)
    if terms is None and source.named:
        raise FormulaError(
            "A table with named columns needs a formula, so that rows are not chosen on the "
            'response by accident. "y ~ ." uses all columns but y, and "~ ." uses all.'
        )
    if sheet := Worksheet.find(source, engine, named):
        reserved |= set(sheet.marks.values())
        source = restored(source, sheet.lines) if sheet.lines else source

    extras: dict[str, Any] = {}

    def column(own: Any, name: str) -> str:
        """The column that holds what was given, which is attached if it is values."""
        if isinstance(own, str):
            return own
        name = unused_name(name, known | extras.keys())
        extras[name] = own
        return name

    if parsed:
        formula = parsed.expand(source.names, reserved)
        formula = replace(formula, intercept=formula.intercept and intercept)
        formula = formula if needs_response else replace(formula, response=None)
        response_columns = tuple(parsed.response_columns)
    else:
        free = tuple(name for name in source.names if name not in reserved)
        response = None if terms is None else column(terms, _response_name(terms, source))
        formula = _every_column(free, response, intercept)
        response_columns = () if response is None else (response,)
    if not formula.terms and not (needs_response and (formula.intercept or formula.absorbed)):
        raise FormulaError("The model has no terms.")
    weights: Mapping[Role, str] = {
        role: column(own, _WEIGHT_ARGUMENTS[role]) for role, own in given.items() if own is not None
    }
    clusters = tuple(column(own, _own_name(own) or "clusters") for own in given_clusters)
    if options.where is not None and condition is None:
        condition = Condition.of_column(column(_flags(options.where), "where"))
    source = attach(source, extras)
    if sheet:
        sheet = sheet.checked(source, formula, clusters, engine)
        weights = with_weight(sheet, source, weights, engine)
        measured = response_columns if needs_response else ()
        sheet, source, weights = merging_repeats(sheet, source, weights, measured, engine)
    return Named(source, formula, weights, clusters, response_columns, sheet, condition)


def unused_name(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name


def check_terms(data: Any, terms: Any, needs_response: bool) -> None:
    is_formula = isinstance(terms, str) and "~" in terms
    could_be_table = isinstance(terms, str | Path | dict) or hasattr(type(terms), "columns")
    swapped = isinstance(data, str) and "~" in data[1:] and could_be_table and not is_formula
    if swapped:
        raise OptionError('The data comes first and the formula second: kr.fit(data, "y ~ x").')
    if needs_response and (terms is None or (isinstance(terms, str) and not parse(terms).response)):
        raise FormulaError(
            'Give a formula with a response before the ~, like "y ~ a + b", or "y ~ ." for all '
            "other columns. In Python, the response's values will also do."
        )
    if not needs_response and not isinstance(terms, str | None):
        raise FormulaError(f'A formula must be text, like "~ a + b", not {type(terms).__name__}.')


def _flags(where: Any) -> Any:
    texts = isinstance(where, list | tuple) and any(isinstance(own, str) for own in where[:1])
    if texts or not hasattr(type(where), "__len__"):
        raise OptionError(
            'where must be one condition as text, such as "year >= 2020 and x > 0", or a true or '
            f"false value for each row, not {type(where).__name__}."
        )
    return where


def _own_name(values: Any) -> str | None:
    """The name of a series, or of a table's only column."""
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


@lru_cache(maxsize=16)
def _every_column(names: tuple[str, ...], response: str | None, intercept: bool) -> Formula:
    if len(names) > limits.DESIGN_COLUMNS:
        raise too_wide()
    return Formula.of_columns(names, response, intercept)
