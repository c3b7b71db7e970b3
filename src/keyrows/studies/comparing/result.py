"""The outcome of `compare`."""

from __future__ import annotations

import os
import textwrap
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from keyrows.api import plots
from keyrows.api.report import Report
from keyrows.api.runs import ERRORS, EXACT, averaged
from keyrows.methods import Method
from keyrows.models.base import Model
from keyrows.models.glm import GLM
from keyrows.models.least_squares import LEAST_SQUARES
from keyrows.models.quantile import Quantile
from keyrows.plain import plain
from keyrows.sources.inputs import NO_INPUTS, Inputs
from keyrows.storage.worksheet_guard import write_results
from keyrows.studies.comparing.advice import advise
from keyrows.studies.comparing.summary import cells, complications
from keyrows.studies.simulation import Simulation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from keyrows.api.plots.canvas import Ax


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Methods side by side. The exact fit is the method "exact", whose k is all usable rows."""

    runs: pd.DataFrame
    """A row for each method, k and seed."""
    formula: str
    methods: dict[str, Method]
    """Each method by its label in the tables."""
    precision: float
    """The excess error for which the advice finds a k."""
    simulation: Simulation | None
    notes: list[str]
    inputs: Inputs = NO_INPUTS
    """The files that were read, which no output may replace."""
    model: Model = LEAST_SQUARES
    has_truth: bool = False
    """Whether errors are measured from a simulation's true model, and not from the exact fit."""
    weighted: frozenset[str] = frozenset()
    """The labels of the methods that returned weights, and so drew probability samples."""

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each method and k. A column that ends in _se is a standard error."""
        return averaged(self.runs, ["method", "k"])

    @property
    def advice(self) -> str:
        """The best method, the k that reaches the precision, and what the exact fit costs."""
        return "\n".join(advise(self.table, self.methods, self.weighted, self.precision))

    def summary(self) -> Report:
        table, simulation = self.table, self.simulation
        rows = f"{table.k.iloc[-1]:,}"
        if simulation:
            rows = f"{simulation.n:,}, {simulation.distribution}, new each repeat"
        facts = {
            "Formula": textwrap.shorten(self.formula, 180, placeholder=" ..."),
            "Rows": rows,
            "Errors": f"from the {self._target}; "
            f"means of {self.runs.seed.nunique():,} run(s) ± their standard errors",
        }
        if simulation and (departures := complications(simulation)):
            facts["Simulation"] = ", ".join(departures)
        if self.model != LEAST_SQUARES:
            facts["Model"] = f"quantile {self._quantile:g}" if self._quantile else self.model.name
        header, lines = cells(table, with_separated=isinstance(self.model, GLM))
        meaning = (
            f"Excess error is the share by which the {self._loss} exceeds the {self._target}'s."
        )
        return Report(facts, header, lines, [meaning, *self.notes, *self.advice.splitlines()])

    def to_dict(self) -> dict[str, Any]:
        """The summary as plain data, with None where a figure is not finite."""
        result = {
            "formula": self.formula,
            "family": None if self._quantile else self.model.name,
            "quantile": self._quantile,
            "simulation": self.simulation and asdict(self.simulation),
            "errors_from": self._target,
            "repeats": self.runs.seed.nunique(),
            "precision": self.precision,
            "table": self.table.to_dict("records"),
            "advice": self.advice.splitlines(),
            "notes": self.notes,
        }
        return plain(result)

    def write(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write `table` to a CSV, TSV, Excel, Parquet or Arrow file."""
        table = pa.Table.from_pandas(self.table, preserve_index=False)
        write_results(path, [table], self.inputs, overwrite)

    def plot(self, measure: str = "excess_error", *, time: bool = False, ax: Ax = None) -> Figure:
        """Draw a column of `table` for each method and k. `time` adds a panel against time."""
        table = self.table.copy()
        if not self.has_truth:  # then its errors are only rounding, and would stretch the axis
            table.loc[table.method == EXACT, ERRORS] = 0.0
        figure = plots.comparison(table, measure, self._loss, time=bool(time), ax=ax)
        return plots.drawn_from(figure, self.inputs)

    @property
    def _target(self) -> str:
        return "true model" if self.has_truth else "exact fit"

    @property
    def _quantile(self) -> float | None:
        return self.model.quantile if isinstance(self.model, Quantile) else None

    @property
    def _loss(self) -> str:
        if isinstance(self.model, GLM):
            return "deviance"
        return "quantile loss" if self._quantile else "squared error"

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
