"""The rows that were chosen."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from keyrows.api.problem import Problem
from keyrows.arrays import Floats, Ints
from keyrows.engines.blas import serial_blas
from keyrows.methods.optimal import efficiency
from keyrows.methods.reweighting import with_curvature
from keyrows.models.glm import GLM
from keyrows.reductions.roles import Role
from keyrows.reductions.rows import Rows
from keyrows.sources.arrow_types import standard_table
from keyrows.sources.cell_text import typed
from keyrows.sources.writing import check_output, write_tables
from keyrows.storage.worksheet_guard import protect_measurements
from keyrows.table.counts import RowCounts
from keyrows.table.sample import Sample

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from keyrows.api.chosen_lines import ChosenLines
    from keyrows.api.plots.canvas import Ax
    from keyrows.storage.measured import Measured


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """The rows that `select` chose. It refers to the data, which must not change meanwhile."""

    sample: Sample
    """As the method made it. Under `where`, it counts only the rows that pass, unlike `rows`."""
    k: int
    seed: int
    counts: RowCounts
    notes: list[str]
    problem: Problem
    """The data and the formula that the rows were chosen for."""
    design_rows: Rows
    """Each chosen row once, as the method saw it, with its weights."""
    earlier: Measured | None = None
    """In a later round, the rows that were given as `measured`.

    `sample` and `design_rows` then hold the rows of all rounds, with their combined weights. An
    earlier row that cannot be used stays on the worksheet with a weight of zero, so that remarks
    on it are kept and no round takes it again."""

    @property
    def rows(self) -> Ints:
        """Positions in the data, from 0, ascending. A row that was drawn twice is there twice."""
        return self.problem.in_source(self.sample.rows)

    @property
    def new_rows(self) -> Ints:
        """Those of `rows` that no earlier round holds."""
        return self.rows[~np.isin(self.rows, self.earlier.rows)] if self.earlier else self.rows

    @property
    def weights(self) -> Floats | None:
        """How many rows of the table each one stands for. None unless they were drawn at random."""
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
        dropped = [f"Dropped: {counts.passing.reasons}."] if counts.passing.dropped else []
        new = len(self.new_rows)
        beside = f", in addition to {len(self) - new:,} from earlier" if self.earlier else ""
        used = len(self.design_rows)
        repeats = f", of which {used:,} are distinct" if used < len(self) else ""
        head = f"{self.method} chose {new:,} of {counts.read:,} rows{repeats}{beside}."
        where = [str(self.problem.where)] if self.problem.where else []
        return " ".join([head, *where, *dropped, *self.notes])

    def to_dict(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "k": self.k,
            "seed": self.seed,
            "where": self.counts.where or None,
            "counts": {"read": self.counts.read, "dropped": self.counts.dropped, "used": len(self)},
            "notes": list(self.notes),
            "rows": self.rows.tolist(),
            "weights": None if self.weights is None else self.weights.tolist(),
        }

    def table(self) -> pd.DataFrame:
        """The chosen rows in the order of `rows`, with their original columns. `fit` takes it."""
        with self.problem.unchanged(self.design_rows):
            return self._lines.frame()

    def worksheet(self) -> pa.Table:
        """What `write` writes: each row once, in random order, with a column for the response."""
        with self.problem.unchanged(self.design_rows):
            return standard_table(typed(self._lines.worksheet(self.seed)))

    def write(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the worksheet. The name ends in .csv, .tsv, .xlsx, .parquet or .arrow.

        A sheet that someone has typed into is replaced only with `overwrite`.
        """
        inputs = self.problem.source.inputs
        inputs = inputs | self.earlier.inputs if self.earlier else inputs
        check_output(path, inputs, overwrite)
        with self.problem.unchanged(self.design_rows):
            sheet = self._lines.worksheet(self.seed)  # whose cells from text keep their spelling
        if not overwrite:
            protect_measurements(path, sheet)
        write_tables(path, [sheet], inputs, overwrite)

    @property
    def _lines(self) -> ChosenLines:
        from keyrows.api.chosen_lines import ChosenLines

        return ChosenLines(self.problem, self.sample, self.design_rows, self.earlier)

    @serial_blas()
    def efficiency(self) -> float:
        """How much these rows say about the coefficients, next to the best possible k rows.

        This is the D-efficiency, (det XᵀWX of these rows / that of the best k rows)^(1/q) for q
        coefficients. The best rows are not known, so the figure is a proven lower bound.

        If the responses of a GLM were read, W includes each row's curvature at the exact fit, and
        the figure is NaN if that fit is separated. Otherwise W holds only the table's own weights.
        """
        with self.problem.unchanged(self.design_rows):
            table, model = self.problem.table, self.problem.model
            if isinstance(model, GLM) and Role.RESPONSE in table.roles:
                exact = model.solve(table)
                if exact.unbounded is not None and exact.unbounded.any():
                    return math.nan
                table = table.map(partial(with_curvature, model, exact.plane))
            return efficiency(table, self.sample.rows, self.k, self.seed)

    def plot(self, x: str | None = None, y: str | None = None, *, ax: Ax = None) -> Figure:
        """Draw the chosen rows over a random sample of the rest, with two predictors as axes."""
        from keyrows.api import plots

        return plots.chosen_rows([self], x, y, ax=ax)
