"""`select`, and the rows that it chose."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from keyrows.api import plots
from keyrows.api.notes import Notes, lost_rank
from keyrows.api.options import DataOptions
from keyrows.api.problem import Problem
from keyrows.arguments import whole_number
from keyrows.arrays import Floats, Ints
from keyrows.engines.blas import serial_blas
from keyrows.errors import OptionError
from keyrows.methods import Method, resolve
from keyrows.methods.choosing import choose_sample
from keyrows.methods.optimal import efficiency
from keyrows.methods.rank import lost_terms
from keyrows.reductions.roles import REPRESENTING
from keyrows.reductions.rows import Rows
from keyrows.sources.text_format import TextFormat
from keyrows.sources.writing import write_tables
from keyrows.storage.worksheet import as_worksheet
from keyrows.table.counts import RowCounts
from keyrows.table.sample import Sample
from keyrows.table.table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """Chosen rows. It refers to the data, which must stay unchanged while it is in use."""

    sample: Sample
    k: int
    seed: int
    counts: RowCounts
    notes: list[str]
    problem: Problem
    """The data and the formula that the rows were chosen for."""
    design_rows: Rows
    """Each chosen row once, as the method saw it, with its weights."""

    @property
    def rows(self) -> Ints:
        """Positions in the data, from 0, ascending. A row that was drawn twice is there twice."""
        return self.sample.rows

    @property
    def weights(self) -> Floats | None:
        """Sampling weights, or None for a method that has none."""
        return self.sample.weights

    @property
    def method(self) -> str:
        return self.sample.method

    def __len__(self) -> int:
        return len(self.sample)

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
        with self.problem.unchanged(self.design_rows):
            return self.problem.source.frame(self.rows, self.problem.engine)

    def worksheet(self) -> pa.Table:
        """What `write` writes: each row once, with the columns from which `fit` takes weights."""
        rows = self.design_rows
        # A sample of a sample stands for the rows of the first table.
        sample = replace(self.sample, rows=rows.index, weights=rows.product_of(REPRESENTING))
        with self.problem.unchanged(self.design_rows):
            return as_worksheet(self.problem.source.pick(sample.rows, self.problem.engine), sample)

    def write(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the worksheet as CSV, TSV, Parquet or Arrow, whole or not at all."""
        write_tables(path, [self.worksheet()], self.problem.source.inputs, overwrite)

    @serial_blas()
    def efficiency(self) -> float:
        """A proven lower bound on D-efficiency: (det XₛᵀXₛ / that of the best k rows)^(1/q)."""
        with self.problem.unchanged(self.design_rows):
            return efficiency(self.problem.table, self.rows, self.k, self.seed)

    def plot(self, x: str | None = None, y: str | None = None) -> Figure:
        """The chosen rows over a random sample of the rest, in two design columns."""
        return plots.chosen_rows([self], x, y)


@dataclass(frozen=True)
class Choice:
    """How rows are to be chosen."""

    k: int
    method: Method
    seed: int
    main_effects: bool

    @classmethod
    def of(cls, k: Any, method: str | Method | None, seed: Any, main_effects: bool) -> Choice:
        seed = whole_number("seed", seed, None)
        return cls(whole_number("k", k), resolve(method), seed, main_effects)

    def make(self, problem: Problem, table: Table) -> Selection:
        """Choose from the problem's table."""
        k, q = self.k, table.width + table.intercept
        if k < q and k < table.size:
            raise OptionError(f"k = {k:,} is too small: the model has {q:,} coefficients.")
        chosen_on = problem.main_effects() if self.main_effects else table
        sample, counts = choose_sample(chosen_on, k, self.method, self.seed), chosen_on.counts
        every_row = f"k is at least the {counts.usable:,} usable rows, so every row is used."
        notes = [every_row] if k >= counts.usable else []
        return Selection(sample, k, self.seed, counts, notes, problem, table.rows_of(sample))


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
    frequency_weights: Any = None,
    text: TextFormat | None = None,
    threads: int | None = None,
    client: Any = None,
) -> Selection:
    """Find the k rows that say the most about a linear regression. No response is needed.

    A table with named columns needs a `formula`, such as "~ a + log(b)" or "y ~ ."; its left side
    is kept out of the choice, and need not exist. An array uses every column. The other arguments
    are those of `fit`.
    """
    choice = Choice.of(k, method, seed, main_effects)
    options = DataOptions(
        weights=weights,
        sampling_weights=sampling_weights,
        frequency_weights=frequency_weights,
        text=text,
        threads=threads,
        client=client,
    )
    needs_response = choice.method.uses_response
    if needs_response and not (isinstance(formula, str) and formula.partition("~")[0].strip()):
        name = choice.method.name
        raise OptionError(f'{name} looks at the response: give a formula like "y ~ .".')
    problem = Problem.open(data, formula, options, needs_response=needs_response)
    table = problem.table
    selection = choice.make(problem, table)
    notes = Notes(selection.notes)
    notes.on_rows(table)
    if len(selection) < table.counts.usable and (
        terms := lost_terms(table, table.of(selection.design_rows))
    ):
        notes.doubt(lost_rank(selection.sample, terms))
    return replace(selection, notes=list(notes))
