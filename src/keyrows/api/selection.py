"""`select`, and the rows that it chose."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from keyrows.api.notes import Notes
from keyrows.api.problem import METHOD, ROW, WEIGHT, Problem, whole_number
from keyrows.arrays import Array, Floats, Ints
from keyrows.design.accounts import RowCounts
from keyrows.design.table import Table
from keyrows.engines.blas import serial_blas
from keyrows.errors import DataError, OptionError, listing
from keyrows.methods import Method, Uniform, resolve
from keyrows.methods.optimal import efficiency
from keyrows.methods.rank import lost_terms
from keyrows.sources.text_format import TextFormat
from keyrows.sources.writing import write_tables

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """Chosen rows. It refers to the data, which must stay unchanged while it is in use."""

    rows: Ints
    """Positions in the data, from 0, ascending. A row that was drawn twice is there twice."""
    weights: Floats | None
    """Sampling weights, or None for a method that has none."""
    method: str
    k: int
    seed: int
    counts: RowCounts
    notes: list[str]
    _problem: Problem = field(repr=False)
    _table: Table = field(repr=False)

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<Selection: {self.summary()}>"

    def summary(self) -> str:
        counts = self.counts
        dropped = [f"Dropped: {counts.reasons}."] if counts.dropped else []
        head = f"{self.method} chose {len(self):,} of {counts.read:,} rows."
        return " ".join([head, *dropped, *self.notes])

    def to_dict(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "k": self.k,
            "seed": self.seed,
            "counts": {"read": self.counts.read, "dropped": self.counts.dropped, "used": len(self)},
            "notes": list(self.notes),
            "rows": self.rows.tolist(),
            "weights": None if self.weights is None else self.weights.tolist(),
        }

    def table(self) -> pd.DataFrame:
        """The rows with all their original columns."""
        return self._problem.source.frame(self.rows, self._problem.engine)

    def worksheet(self) -> pa.Table:
        """What `write` writes: each row once, with the columns from which `fit` takes weights."""
        rows, weights = self._merged()
        sheet = self._problem.source.pick(rows, self._problem.engine)
        added = {ROW: pa.array(rows), METHOD: pa.repeat(self.method, len(rows))}
        if (earlier := self._problem.sampling) is not None:  # a sample of a sample
            own = self._problem.table_with(weights=(earlier,)).take(rows).weights
            weights = own if weights is None or own is None else own * weights
        if weights is not None:
            added[WEIGHT] = pa.array(weights)
        sheet = sheet.drop_columns([name for name in added if name in sheet.column_names])
        for name, column in added.items():
            sheet = sheet.append_column(name, column)
        return sheet

    def _merged(self) -> tuple[Ints, Array | None]:
        """Each row once, with its weights summed: however often it is drawn, it has one error."""
        rows, position = np.unique(self.rows, return_inverse=True)
        return rows, None if self.weights is None else np.bincount(position, self.weights)

    def _sample(self, table: Table) -> Table:
        """These rows of a table, with their weights."""
        rows, weights = self._merged()
        return table.of(table.take(rows).weighted(weights))

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the worksheet as CSV, TSV, Parquet or Arrow, whole or not at all."""
        write_tables(path, [self.worksheet()], self._problem.source.paths)

    @serial_blas()
    def efficiency(self) -> float:
        """A proven lower bound on D-efficiency: (det XₛᵀXₛ / that of the best k rows)^(1/q)."""
        return efficiency(self._table, self.rows, self.k, self.seed)

    def plot(self, x: str | None = None, y: str | None = None) -> Figure:
        """The chosen rows over a random sample of the rest, in two design columns."""
        from keyrows.api import plots

        return plots.chosen_rows([self], x, y)


@serial_blas()
def select(
    data: Any,
    k: int,
    *,
    formula: str | None = None,
    method: str | Method = "spread",
    seed: int = 0,
    main_effects: bool = False,
    weights: Any = None,
    sampling_weights: Any = None,
    text: TextFormat | None = None,
    threads: int | None = None,
    client: Any = None,
) -> Selection:
    """Find the k rows that say the most about a linear regression. No response is needed.

    A table with named columns needs a `formula`, such as "~ a + log(b)" or "y ~ ."; its left side
    is kept out of the choice, and need not exist. An array uses every column. The other arguments
    are those of `fit`.
    """
    k, chooser = whole_number("k", k), resolve(method)
    if chooser.uses_response and not (
        isinstance(formula, str) and formula.partition("~")[0].strip()
    ):
        raise OptionError(f'{chooser.name} looks at the response: give a formula like "y ~ .".')
    problem = Problem.open(
        data,
        formula,
        needs_response=chooser.uses_response,
        weights=weights,
        sampling_weights=sampling_weights,
        text=text,
        threads=threads,
        client=client,
    )
    selection = choose(problem, k, chooser, seed, main_effects)
    notes, table = Notes(), problem.table
    notes.on_rows(table)
    if len(selection) < table.counts.usable and (
        terms := lost_terms(table, selection._sample(table))
    ):
        notes.doubt(lost_rank(selection, terms))
    selection.notes.extend(notes)
    return selection


def choose(problem: Problem, k: int, method: Method, seed: int, main_effects: bool) -> Selection:
    table, seed = problem.table, whole_number("seed", seed, None)
    q = table.width + table.intercept
    if k < q and k < table.size:
        raise OptionError(f"k = {k:,} is too small: the model has {q:,} coefficients.")
    chosen_on = table
    if main_effects:
        chosen_on = problem.table_with(formula=table.design.formula.main_effects())
    if not table.intercept and not table.center.x.any():
        moments = table.moments
        if not (moments.mean.any() or moments.variance.any()):
            raise DataError(
                "Every predictor is zero and there is no intercept: no row says anything."
            )

    any_rows = partial(Uniform().choose, table, min(k, table.size), seed)
    indifferent = k >= table.size or not table.width  # no row is better than another
    chosen = any_rows() if indifferent else method.choose(chosen_on, k, seed)
    notes, counts = [], chosen_on.counts
    if k >= counts.usable:
        chosen = chosen if indifferent else any_rows()
        notes.append(f"k is at least the {counts.usable:,} usable rows, so every row is used.")
    if not len(chosen.rows):
        raise DataError(f"{method.name} found no row to take: every predictor is zero.")
    weights = chosen.weights if method.random else None
    return Selection(chosen.rows, weights, method.name, k, seed, counts, notes, problem, table)


def lost_rank(selection: Selection, terms: list[str]) -> str:
    remedy = (
        "a larger k"
        if selection.method == "spread"
        else "the default method (spread) or a larger k"
    )
    return (
        f"The {len(selection):,} rows that {selection.method} chose cannot estimate "
        f"{listing(terms)}, though the whole table can. Use {remedy}."
    )
