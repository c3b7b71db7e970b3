"""The result of `compare`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from keyrows.api.plots import measures
from keyrows.api.plots.canvas import FAINT, Ax, canvas, literal
from keyrows.api.plots.curves import Panel, draw_panel
from keyrows.api.plots.marks import Marks
from keyrows.api.runs import EXACT

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_HIGHER_IS_BETTER = ("coverage", "efficiency", "log_det")


def comparison(
    table: pd.DataFrame,
    measure: str,
    loss: str = "squared error",
    *,
    time: bool = False,
    ax: Ax = None,
) -> Figure:
    """A measure against k, or the methods in order if only one k was run; and perhaps time."""
    measures.require_measure(table, measure)
    label = f"excess {loss}" if measure == "excess_error" else ""
    several_k, count = table[table.method != EXACT].k.nunique() > 1, table.method.nunique()
    height = 4.2 if several_k or time else 1.3 + 0.26 * count
    width = 7.0 if not time else 5.4 if several_k else 6.4  # a ranking needs room for the names
    drawing, marks = canvas(ax, 1 + time, width, height), Marks(table.method)
    if several_k:
        draw_panel(drawing.panels[0], Panel(table, "k", measure, y_label=label), marks)
    else:
        _draw_ranking(drawing.panels[0], table, measure, label, marks)
    if time:
        draw_panel(drawing.panels[1], Panel(table, "seconds", measure, y_label=label), marks)
    # A ranking names the methods on its axis.
    if entries := marks.entries(methods=several_k or time):
        drawing.legend(entries, beside=several_k or time)
    return drawing.figure


def _draw_ranking(axes: Axes, table: pd.DataFrame, measure: str, label: str, marks: Marks) -> None:
    ranked = table.sort_values(measure, ascending=measure not in _HIGHER_IS_BETTER, kind="stable")
    placed = ranked.method.isin(measures.drawable(ranked, measure).method)
    ranked = ranked[placed | (ranked.method != EXACT)].reset_index(drop=True)
    shown = measures.drawable(ranked, measure)
    for name, own in shown.groupby("method", sort=False):
        marks.points(axes, name, own[measure], own.index, own)
        axes.hlines(own.index, own.bar_lower, own.bar_upper, color=marks.color(name), linewidth=1)
    for place, value in ranked[measure].drop(shown.index).items():
        words = "not measured" if np.isnan(value) else "infinite" if np.isinf(value) else "0"
        axes.text(0.01, place, words, va="center", transform=axes.get_yaxis_transform())
    if measure == "coverage":
        marks.nominal_line(axes.axvline, measures.NOMINAL_COVERAGE)
    measures.show_measure(axes, "x", ranked, measure, label)
    axes.set_yticks(ranked.index, [literal(name) for name in ranked.method])
    k = table.k[table.method != EXACT].iloc[0]
    axes.set(ylim=(len(ranked) - 0.5, -0.5), title=f"k = {k:,}", axisbelow=True)
    axes.grid(color=FAINT)
