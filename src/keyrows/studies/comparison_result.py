"""The outcome of `compare`."""

from __future__ import annotations

import math
import os
import textwrap
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from keyrows.api import plots
from keyrows.api.report import Report
from keyrows.methods import Method
from keyrows.models.base import Model
from keyrows.models.glm import GLM
from keyrows.models.least_squares import LEAST_SQUARES
from keyrows.models.quantile import Quantile
from keyrows.plain import plain
from keyrows.sources.inputs import NO_INPUTS, Inputs
from keyrows.storage.worksheet_guard import write_results
from keyrows.studies.advice import advise, percent
from keyrows.studies.simulation import Simulation
from keyrows.studies.trials import EXACT, REFUSALS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from keyrows.api.plots.canvas import Ax

_ERRORS = ["excess_error", "prediction_error", "slope_error", "intercept_error"]
_MEASURES = ["seconds", *_ERRORS, "coverage", "efficiency", "log_det"]
_COUNTS = ["rows", *REFUSALS, "failed_check"]
RUN_COLUMNS = ["method", "k", "seed", *_MEASURES, *_COUNTS]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Methods side by side. The exact fit is the method "exact", whose k is all usable rows."""

    runs: pd.DataFrame
    """A row for each method, k and seed."""
    formula: str
    methods: dict[str, Method]
    precision: float
    simulation: Simulation | None
    notes: list[str]
    inputs: Inputs = NO_INPUTS
    """The files that were read, which no output may replace."""
    model: Model = LEAST_SQUARES
    has_truth: bool = False
    """Whether errors are measured from a simulation's true model, and not from the exact fit."""

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each method and k. A column that ends in _se is a Monte Carlo error."""
        return averaged(self.runs, ["method", "k"])

    @property
    def advice(self) -> str:
        """The best method, the k that reaches the precision, and what the exact fit costs."""
        return "\n".join(advise(self.table, self.methods, self.precision))

    def summary(self) -> Report:
        table, simulation = self.table, self.simulation
        rows = f"{table.k.iloc[-1]:,}"
        facts = {
            "Formula": textwrap.shorten(self.formula, 180, placeholder=" ..."),
            "Rows": f"{rows}, {simulation.distribution}, new each repeat" if simulation else rows,
            "Errors": f"from the {'true model' if self.has_truth else 'exact fit'}; "
            f"means of {self.runs.seed.nunique():,} run(s) ± their standard errors",
        }
        if simulation and (complications := _complications(simulation)):
            facts["Simulation"] = ", ".join(complications)
        if self.model != LEAST_SQUARES:
            name = f"quantile {self._quantile:g}" if self._quantile else self.model.name
            facts["Model"] = f"{name}; the excess error is the excess {self._loss}"
        header = [
            "",
            "k",
            "rows used",
            "ms",
            "excess error",
            "slope error",
            "coverage",
            "D-eff.",
            "lost rank",
        ]
        ranked = table.assign(last=table.method == EXACT).sort_values(["last", "k", "excess_error"])
        cells = [_cells(row) for row in ranked.itertuples()]
        optional = {"separated": isinstance(self.model, GLM), "one_cluster": any(table.one_cluster)}
        for name in (name for name, shown in optional.items() if shown):
            header.append(name.replace("_", " "))
            for own, share in zip(cells, ranked[name], strict=True):
                own.append(_share(share))
        return Report(facts, header, cells, [*self.notes, *self.advice.splitlines()])

    def to_dict(self) -> dict[str, Any]:
        """The summary as plain data, with None where a figure is not finite."""
        result = {
            "formula": self.formula,
            "family": None if self._quantile else self.model.name,
            "quantile": self._quantile,
            "simulation": self.simulation and asdict(self.simulation),
            "errors_from": "true model" if self.has_truth else "exact fit",
            "repeats": self.runs.seed.nunique(),
            "precision": self.precision,
            "table": self.table.to_dict("records"),
            "advice": self.advice.splitlines(),
            "notes": self.notes,
        }
        return plain(result)

    def write(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the table as CSV, TSV, Parquet or Arrow, whole or not at all."""
        table = pa.Table.from_pandas(self.table, preserve_index=False)
        write_results(path, [table], self.inputs, overwrite)

    def plot(self, measure: str = "excess_error", *, time: bool = False, ax: Ax = None) -> Figure:
        """A column of the table for each method and k. `time` adds a panel of it against time."""
        table = self.table.copy()
        if not self.has_truth:  # they are only rounding, which would stretch a logarithmic axis
            table.loc[table.method == EXACT, _ERRORS] = 0.0
        figure = plots.comparison(table, measure, self._loss, time=bool(time), ax=ax)
        return plots.drawn_from(figure, self.inputs)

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


def averaged(runs: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Means with their standard errors. For time it is the median, which one stall cannot move."""
    groups = runs.replace({"log_det": {-np.inf: np.nan}}).groupby(list(by), sort=False)
    means, errors = groups[[*_MEASURES, *_COUNTS]].mean(), groups[_MEASURES].sem()
    means["seconds"] = groups.seconds.median()
    errors["seconds"] *= math.sqrt(math.pi / 2)  # a median's, if times were normal
    order = [name + ending for name in _MEASURES for ending in ("", "_se")]
    return means.join(errors.add_suffix("_se"))[[*order, *_COUNTS]].reset_index()


def _complications(simulation: Simulation) -> list[str]:
    """The ways in which it departs from a linear model with normal errors of one variance."""
    place = simulation.outliers_in or "response"
    in_use = {
        f"{simulation.error_distribution} errors": simulation.error_distribution != "normal",
        f"heteroscedasticity {simulation.heteroscedasticity:g}": simulation.heteroscedasticity,
        f"curvature {simulation.curvature:g}": simulation.curvature,
        f"{percent(simulation.outliers)} outliers in the {place}": simulation.outliers,
    }
    return [words for words, used in in_use.items() if used]


def _cells(row: Any) -> list[str]:
    def figure(name: str, show: Any) -> str:
        value, error = getattr(row, name), getattr(row, f"{name}_se", np.nan)
        if np.isnan(value):
            return "-"
        return (
            f"{show(value)} ± {show(float(f'{error:.1g}'))}"
            if error > 1e-9 * value
            else show(value)
        )

    return [
        row.method,
        f"{row.k:,}",
        f"{row.rows:,.0f}",
        f"{1000 * row.seconds:,.1f}",
        figure("excess_error", percent),
        figure("slope_error", "{:.3g}".format),
        "-" if np.isnan(row.coverage) else f"{row.coverage:.0%}",
        "-" if np.isnan(row.efficiency) else f"{row.efficiency:.3f}",
        _share(row.lost_rank),
    ]


def _share(of_runs: float) -> str:
    return f"{of_runs:.0%}" if of_runs else "-"
