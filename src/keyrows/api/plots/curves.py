"""A measure against time, k or n, with a line for each method."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from keyrows.api.plots.canvas import literal, panels, styles
from keyrows.errors import OptionError, suggestion

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_EXACT = "exact"
_LABELS = {
    "excess_error": "excess squared error",
    "prediction_error": "mean squared prediction error",
    "slope_error": "squared error of the slopes",
    "intercept_error": "squared error of the intercept",
    "coverage": "coverage of 95% intervals",
    "efficiency": "D-efficiency, at least",
    "log_det": "log det XᵀX",
    "log_det_ratio": "log of determinant over bound",
    "lost_rank": "share of runs that lost rank",
    "separated": "share of runs that were separated",
    "rows": "distinct rows",
}
_SHARES = ("coverage", "efficiency", "lost_rank", "separated", "failed_check")
_LINEAR = (*_SHARES, "log_det", "log_det_ratio")


@dataclass(frozen=True)
class Panel:
    """The column `y` of a tidy table against `x`, with a bar for `y`_se if it is there."""

    table: pd.DataFrame
    x: str
    y: str
    title: str = ""
    lines: str = "method"
    y_label: str = ""  # in place of the usual one


def race(table: pd.DataFrame, measure: str, loss: str = "squared error") -> Figure:
    """A measure of a comparison against time and, if several were tried, against k."""
    across = ["seconds", "k"] if table[table.method != _EXACT].k.nunique() > 1 else ["seconds"]
    label = f"excess {loss}" if measure == "excess_error" else ""
    return curves(
        [Panel(table, x, measure, y_label=label) for x in across],
        width=8.5 / len(across) ** 0.8,
        height=4.4,
    )


def curves(wanted: Sequence[Panel], width: float = 4.4, height: float = 3.3) -> Figure:
    """The panels under one legend."""
    for panel in wanted:
        known = list(panel.table.select_dtypes("number"))
        for name in (panel.x, panel.y):
            if name not in known:
                raise OptionError(f"There is no measure {name!r}. {suggestion(str(name), known)}")
    figure, grid = panels(len(wanted), width, height)
    labels = list(dict.fromkeys(name for panel in wanted for name in panel.table[panel.lines]))
    style = styles([label for label in labels if label != _EXACT]) | {_EXACT: ("black", "*")}
    for axes, panel in zip(grid, wanted, strict=True):
        _draw(axes, panel, style)
    entries = {line.get_gid(): line for axes in grid for line in axes.lines if line.get_gid()}
    names = [literal(name) for name in entries]
    figure.legend(entries.values(), names, loc="outside right upper", frameon=False)
    return figure


def _draw(axes: Axes, panel: Panel, style: dict[str, tuple[str, str]]) -> None:
    x, y, table = panel.x, panel.y, panel.table.replace(np.inf, np.nan)
    logarithmic = y not in _LINEAR and (table[y] > 0).any()
    for label, own in table.groupby(panel.lines, sort=False):
        color, marker = style[label]
        shown = own[own[y] > 0] if logarithmic else own.dropna(subset=y)
        if label == _EXACT and x == "seconds" and shown.empty:  # no error to place it by
            axes.axvline(own.seconds.iloc[0], color=color, linestyle="--", linewidth=1, gid=label)
        elif label == _EXACT and x == "k":
            for level in shown[y]:
                axes.axhline(level, color=color, linestyle="--", linewidth=1, gid=label)
        elif len(shown):
            axes.plot(shown[x], shown[y], color=color, marker=marker, linewidth=1.2, gid=label)
            error = shown.get(f"{y}_se", 0.0)
            # A bar that reached zero would stretch a logarithmic axis without end.
            lower = np.maximum(shown[y] - error, shown[y] / 4 if logarithmic else -np.inf)
            axes.vlines(shown[x], lower, shown[y] + error, color=color, linewidth=0.8)
    axes.set(xscale="log", yscale="log" if logarithmic else "linear", title=literal(panel.title))
    axes.set(xlabel=_LABELS.get(x, x), ylabel=panel.y_label or _LABELS.get(y, y))
    if y in _SHARES:
        axes.set_ylim(-0.03, 1.03)
    axes.grid(color="#ececec")
    _plain_ticks(axes, panel)


def _plain_ticks(axes: Axes, panel: Panel) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter

    for axis, name in ((axes.xaxis, panel.x), (axes.yaxis, panel.y)):
        if axis.get_scale() == "log":
            low, high = axis.get_view_interval()
            steps = range(1, 10) if high < 4 * low else (1, 2, 5) if high < 60 * low else (1,)
            if high > 1.5 * low:
                axis.set_major_locator(LogLocator(subs=list(steps), numticks=8))
            else:
                axis.set_ticks(np.linspace(low, high, 5)[1:-1])
            axis.set_major_formatter(_percent if name == "excess_error" else _number)
            axis.set_minor_formatter(NullFormatter())


def _percent(share: float, position: float) -> str:
    return f"{_number(100 * share, position)}%"


def _number(value: float, position: float) -> str:
    for unit, letter in ((1e6, "M"), (1e3, "k")):
        if unit <= value < 1000 * unit:
            return f"{value / unit:.3g}{letter}"
    return f"{value:.3g}"
