"""The outcome of `plan`."""

from __future__ import annotations

import os
import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from keyrows.api import plots
from keyrows.api.report import Report
from keyrows.errors import listing
from keyrows.plain import plain
from keyrows.sources.inputs import Inputs
from keyrows.storage.worksheet_guard import write_results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from keyrows.api.plots.canvas import Ax


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """The standard errors to expect. Every k counts new rows, beyond those already measured."""

    table: pd.DataFrame
    """A row for each coefficient and k: `term`, `k` and `std_error`. The error is infinite if k
    rows may fail to estimate the term, and NaN if no rows can."""
    needed: pd.DataFrame
    """A row for each coefficient with a wanted `precision`: the `k` that reaches it, which is
    missing if none does, and the `least_std_error`, which is that of measuring every row."""
    formula: str
    family: str
    method: str
    sd: float | None
    rows: int
    """The usable rows of the table."""
    measured: int
    focus: list[str]
    notes: list[str]
    inputs: Inputs
    """The files that were read, which no output may replace."""

    @property
    def k_needed(self) -> int | None:
        """The k that reaches every wanted precision. None if none is wanted, or no k does."""
        ks = self.needed.k
        return None if ks.empty or ks.isna().any() else int(ks.max())

    def summary(self) -> Report:
        source = "the measured responses" if self.sd is None else f"sd = {self.sd:g}"
        facts = {
            "Formula": textwrap.shorten(self.formula, 180, placeholder=" ..."),
            "Model": "" if self.family == "gaussian" else self.family,
            "Method": self.method + f", with a focus on {listing(self.focus)}" * bool(self.focus),
            "Rows": f"{self.rows:,}"
            + f", of which {self.measured:,} measured" * bool(self.measured),
            "Figures": f"the standard errors to expect with k new rows, from {source}",
        }
        header = ["", *(f"k = {k:,}" for k in self.table.k.unique())]
        header += ["wanted", "k needed"] * (not self.needed.empty)
        cells = [
            [str(term), *(f"{error:.3g}" for error in own.std_error), *self._goal(str(term))]
            for term, own in self.table.groupby("term", sort=False)
        ]
        facts = {name: text for name, text in facts.items() if text}
        return Report(facts, header, cells, [*self._advice(), *self.notes])

    def to_dict(self) -> dict[str, Any]:
        """The summary as plain data, with None where a figure is not finite."""
        names = (
            "formula",
            "family",
            "method",
            "sd",
            "rows",
            "measured",
            "focus",
            "k_needed",
            "notes",
        )
        tables = {
            "table": self.table.to_dict("records"),
            "needed": self.needed.reset_index().to_dict("records"),
        }
        return plain({name: getattr(self, name) for name in names} | tables)

    def write(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write `table`. The name ends in .csv, .tsv, .xlsx, .parquet or .arrow."""
        table = pa.Table.from_pandas(self.table, preserve_index=False)
        write_results(path, [table], self.inputs, overwrite)

    def plot(self, *, ax: Ax = None) -> Figure:
        """A panel for each coefficient: its standard error against k, and any wanted precision."""
        figure = plots.expected_errors(self.table, self.needed, self.focus, self.measured, ax)
        return plots.drawn_from(figure, self.inputs)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _goal(self, term: str) -> list[str]:
        if term not in self.needed.index:
            return ["", ""] * (not self.needed.empty)
        k = self.needed.k[term]
        return [f"{self.needed.precision[term]:.3g}", "none" if pd.isna(k) else f"{k:,}"]

    def _advice(self) -> list[str]:
        advice = []
        if self.k_needed is not None:
            more = " more" * bool(self.measured)
            enough = "The measured rows already have the wanted precision."
            measure = f"For the wanted precision, measure about {self.k_needed:,}{more} rows."
            advice.append(measure if self.k_needed else enough)
        for term, least in self.needed.least_std_error[self.needed.k.isna()].dropna().items():
            advice.append(
                f"Even with every row measured, {term} would have a standard error of {least:.3g}."
            )
        if terms := self.table.term[np.isinf(self.table.std_error)].unique().tolist():
            advice.append(f"An error of inf means too few rows to estimate {listing(terms)}.")
        return advice
