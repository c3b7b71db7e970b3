"""Turns the data and the arguments `measured`, `proxy` and `focus` into a `Study`."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keyrows.api.naming import unused_name
from keyrows.api.options import DataOptions
from keyrows.api.population import require_population
from keyrows.api.problem import Problem
from keyrows.api.proxy import WithProxy, open_with_proxy
from keyrows.arrays import Ints
from keyrows.design.design import Design
from keyrows.design.expressions import Call
from keyrows.design.parsing import parse
from keyrows.errors import DataError, KeyrowsError, OptionError, suggestion
from keyrows.inference.restrictions import named_columns
from keyrows.measuring.pilot import CANONICAL
from keyrows.measuring.study import Earlier, Study
from keyrows.methods import Method, Optimal, Spread
from keyrows.models.base import Model
from keyrows.reductions.roles import Role
from keyrows.sources.base import Batch
from keyrows.sources.inputs import Inputs
from keyrows.sources.opening import attach
from keyrows.storage.measured import Measured, read_measured
from keyrows.table.table import Table


@dataclass(frozen=True, eq=False)
class StudyOptions:
    """As the user gave them. `select` says what each means."""

    measured: Any = None
    proxy: Any = None
    focus: Any = None

    @property
    def given(self) -> list[str]:
        return [own.name for own in fields(self) if getattr(self, own.name) is not None]

    def require_method(self, method: Method) -> None:
        for name in self.given:
            suited = (Spread, Optimal) if name == "measured" else (Spread,)
            if not isinstance(method, suited):
                names = " and ".join(own().name for own in suited)
                raise OptionError(
                    f"{name} works with {names}, and not with {method.name}. Leave method out."
                )

    def require_model(self, model: Model) -> None:
        for name in self.given if model.name not in CANONICAL else ():
            if name != "measured":
                raise OptionError(
                    f"{name} works for least squares, logistic and Poisson regression, and not for "
                    f"a {model.name} model. Leave it out."
                )


@dataclass(frozen=True)
class OpenStudy:
    """A `Study`, with the data and the sheets that it was read from."""

    study: Study
    problem: Problem  # of the model's own terms, with no response
    earlier: Measured | None
    passing: Measured | None  # those of them that meet the condition, numbered as the table's rows

    @classmethod
    def of(
        cls,
        data: Any,
        formula: Any,
        asked: StudyOptions,
        options: DataOptions,
        model: Model,
        *,
        intercept: bool = True,
        main_effects: bool = False,
    ) -> OpenStudy:
        """Call `require_same_table` before any result is given out."""
        asked.require_model(model)
        problem = open_with_proxy(data, formula, asked.proxy, options, model, intercept)
        if Role.SELECTION in problem.weights:
            raise OptionError(
                "The data is a worksheet. Give the whole table as the data, and the worksheet as "
                "measured."
            )
        table = problem.main_effects() if main_effects else problem.table
        design, partitions = table.design, problem.reading.partitions
        if isinstance(problem, WithProxy):
            table = problem.beside(table)
        sheets, passing, earlier = None, None, Earlier()
        if asked.measured is not None:
            sheets = _read(asked.measured, problem)
            passing = sheets.within(problem.where.rows) if problem.where else sheets
            design, earlier = _with_responses(design, table, passing, formula, model)
            table = table.expecting(earlier.rows)
        focus = places_of(design, asked.focus, "focus")
        return cls(
            Study(design, table, partitions, model, focus, earlier), problem, sheets, passing
        )

    def require_same_table(self) -> None:
        """Raise if the measurements are of another table's rows.

        After a scan, the earlier rows are at hand, and a sheet that agrees with them costs no pass.
        """
        if self.earlier and not (self.passing and _gives_the_rows(self.passing, self.study)):
            self.earlier.compare_with_table()

    @property
    def responses_in_table(self) -> list[str]:
        """The response's columns that the table itself has, with values in its first rows."""
        source, engine = self.problem.source, self.problem.engine
        own = [name for name in self.problem.response_columns if name in source.names]
        return [name for name in own if not _all_blank(source.head(name, engine))]

    @property
    def inputs(self) -> Inputs:
        inputs = self.problem.source.inputs
        return inputs | self.earlier.inputs if self.earlier else inputs


def _all_blank(column: pa.Array) -> bool:
    return not pc.any(pc.invert(column.is_null(nan_is_null=True))).as_py()


def places_of(design: Design, terms: Any, argument: str) -> Ints:
    """The places among the coefficients of a term or a coefficient, or of a list of them."""
    if terms is None:
        return np.empty(0, np.int64)
    names = list(terms) if isinstance(terms, list | tuple) else [terms]
    if not names or not all(isinstance(name, str) for name in names):
        raise OptionError(f'{argument} must name a term, such as "dose", or a list of terms.')
    known = {
        name.replace("`", "").replace(" ", ""): own for name, own in named_columns(design).items()
    }
    known |= (exact := named_columns(design))
    places = []
    for name in names:
        own = known.get(name, known.get(name.replace("`", "").replace(" ", "")))
        if own is None:
            raise OptionError(
                f"{argument} names {name!r}, which is no term or coefficient of the model. "
                f"{suggestion(name, exact)}"
            )
        places.append(own)
    return np.unique(np.concatenate(places))


def _read(measured: Any, problem: Problem) -> Measured:
    problem.source.require_fixed_order(
        "the rows in measured cannot be found again", "Write the table to a file, and give that"
    )
    sheets = read_measured(
        measured,
        problem.response_columns,
        problem.source,
        problem.source_size,
        problem.engine,
        predictors=problem.formula.columns,
        text=problem.text and replace(problem.text, sheet=None),  # that tab is the data's
    )
    whole, own = sheets.weights, sheets.selection_weights
    sampled = whole is not None and own is not None and not np.allclose(whole, own, equal_nan=True)
    if sampled and Role.SAMPLING not in problem.weights:
        raise OptionError(
            "The rows in measured were chosen with sampling_weights. Give the same ones here."
        )
    require_population(sheets, problem)
    return sheets


def _with_responses(
    design: Design, whole: Table, sheets: Measured, formula: Any, model: Model
) -> tuple[Design, Earlier]:
    """The design with its response, which is computed from the measurements alone."""
    response = parse(formula).response if isinstance(formula, str) else None
    values = np.full(len(sheets), np.nan)
    if response and sheets.answered.any():
        alone = Problem.open(
            sheets.responses, f"{response.code} ~ 1", DataOptions(threads=1), model
        )
        if isinstance(response.node, Call):
            alone = _standing_for(whole, alone, sheets)
        try:
            table = alone.table
            model.solve(table)  # which checks that the responses suit the family
        except DataError as error:
            raise DataError(f"In measured, with its lines sorted by _row: {error}") from error
        values = table.take(np.arange(table.size)).response
        formula = replace(design.formula, response=table.design.formula.response)
        design = replace(design, formula=formula, states={**table.design.states, **design.states})
    # A sheet that does not give the table's length is too old to keep two kinds of weight apart.
    return design, Earlier(sheets.rows, values, sheets.selection_weights, sheets.table_size is None)


def _standing_for(whole: Table, alone: Problem, sheets: Measured) -> Problem:
    """The responses with their weights, so that `scale(y)` learns the spread of the whole table."""
    drawn = sheets.selection_weights
    weights = np.ones(len(sheets)) if drawn is None else drawn
    if Role.FREQUENCY in whole.roles:
        weights = (
            np.where(weights > 0, weights, 1.0) * whole.take(sheets.rows).values[Role.FREQUENCY]
        )
    name = unused_name("weight", alone.source.names)
    source = attach(alone.source, {name: np.where(weights > 0, weights, 1.0)})
    return replace(alone, source=source, weights={Role.SELECTION: name})


def _gives_the_rows(sheets: Measured, study: Study) -> bool:
    """Whether the sheets' own predictors make the design of the rows that they name."""
    design, rows = study.design, study.chosen
    design = Design(replace(design.formula, response=None), design.states)
    if not (rows and design.columns) or set(design.columns) - set(sheets.beside):
        return False
    try:
        block = design.block(Batch({n: sheets.beside[n] for n in design.columns}, len(sheets)), 0)
    except KeyrowsError:
        return False
    given, x = block.x.take(np.searchsorted(sheets.rows, rows.index)), rows.x[:, : study.width]
    # A row that the table cannot use must be unusable on the sheet too.
    same_count = len(block.usable()) == len(rows)
    return same_count and np.allclose(given, x, rtol=1e-9, atol=1e-9 * np.ptp(x, axis=0))
