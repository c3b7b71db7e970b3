"""A comparison's table and simulation, as text."""

from typing import Any

import numpy as np
import pandas as pd

from keyrows.api.runs import EXACT
from keyrows.studies.simulation import Simulation


def cells(table: pd.DataFrame, *, with_separated: bool) -> tuple[list[str], list[list[str]]]:
    """The header, and a line for each method and k. The best come first, and the exact fit last."""
    ranked = table.assign(last=table.method == EXACT).sort_values(["last", "k", "excess_error"])
    refusals = {
        "lost_rank": True,
        "separated": with_separated,
        "one_cluster": any(table.one_cluster),
    }
    columns = {
        "": ranked.method,
        "k": ranked.k.map("{:,}".format),
        "rows used": ranked.rows.map("{:,.0f}".format),
        "ms": (1000 * ranked.seconds).map("{:,.1f}".format),
        "excess error": _with_errors(ranked, "excess_error", percent),
        "slope error": _with_errors(ranked, "slope_error", "{:.3g}".format),
        "coverage": _or_dash(ranked.coverage, "{:.0%}"),
        "D-eff.": _or_dash(ranked.efficiency, "{:.3f}"),
    }
    for name in (name for name, shown in refusals.items() if shown):
        columns[name.replace("_", " ")] = _or_dash(ranked[name].replace(0, np.nan), "{:.0%}")
    return list(columns), [list(line) for line in zip(*columns.values(), strict=True)]


def complications(simulation: Simulation) -> list[str]:
    """How a simulation departs from a linear model with normal errors of equal variance."""
    place = simulation.outliers_in or "response"
    in_use = {
        f"{simulation.error_distribution} errors": simulation.error_distribution != "normal",
        f"heteroscedasticity {simulation.heteroscedasticity:g}": simulation.heteroscedasticity,
        f"curvature {simulation.curvature:g}": simulation.curvature,
        f"{percent(simulation.outliers)} outliers in the {place}": simulation.outliers,
    }
    return [words for words, used in in_use.items() if used]


def percent(share: float) -> str:
    value = 100 * share
    return f"{value:,.0f}%" if 100 <= value < 1e7 else f"{value:.3g}%"


def _or_dash(values: pd.Series, form: str) -> list[str]:
    return ["-" if np.isnan(value) else form.format(value) for value in values]


def _with_errors(table: pd.DataFrame, name: str, show: Any) -> list[str]:
    def text(value: float, error: float) -> str:
        if np.isnan(value):
            return "-"
        rounded = float(f"{error:.1g}")
        return f"{show(value)} ± {show(rounded)}" if error > 1e-9 * value else str(show(value))

    return list(map(text, table[name], table[f"{name}_se"]))
