"""A measure against k, n or time, with a line for each method."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from keyrows.api.plots import measures
from keyrows.api.plots.canvas import FAINT, Ax, canvas, literal
from keyrows.api.plots.marks import Marks
from keyrows.api.runs import EXACT
from keyrows.errors import OptionError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Panel:
    """The column `y` of a table against its column `x`, with a line for each value of `lines`.

    If the table has the column `y`_se, each point gets a bar of one standard error each way.
    """

    table: pd.DataFrame
    x: str
    y: str
    title: str = ""
    lines: str = "method"
    y_label: str = ""  # in place of the usual one


def curves(
    wanted: Sequence[Panel], width: float = 4.4, height: float = 3.3, *, ax: Ax = None
) -> Figure:
    """The panels with one legend. Each is `width` by `height` inches, unless `ax` is given."""
    if not wanted:
        raise OptionError("There is no panel to draw.")
    for panel in wanted:
        measures.require_measure(panel.table, panel.x)
        measures.require_measure(panel.table, panel.y)
    drawing = canvas(ax, len(wanted), width, height, across=2 if len(wanted) == 4 else 3)
    marks = Marks(label for panel in wanted for label in panel.table[panel.lines])
    for axes, panel in zip(drawing.panels, wanted, strict=True):
        draw_panel(axes, panel, marks)
    drawing.legend(marks.entries(), beside=True)
    return drawing.figure


def draw_panel(axes: Axes, panel: Panel, marks: Marks) -> None:
    x, y, table = panel.x, panel.y, panel.table
    shown = measures.drawable(table, y)
    for label, own in shown.groupby(panel.lines, sort=False):
        if label == EXACT and x == "k":  # it does not depend on k
            for level in own[y]:
                marks.exact_line(axes.axhline, level)
            continue
        marks.points(axes, label, own[x], own[y], own)
        axes.vlines(own[x], own.bar_lower, own.bar_upper, color=marks.color(label), linewidth=0.8)
    is_exact = table[panel.lines] == EXACT
    if x == "seconds" and EXACT not in set(shown[panel.lines]):  # it has a time, but no error
        for seconds in table.seconds[is_exact]:
            marks.exact_line(axes.axvline, seconds)
    if y == "coverage":
        marks.nominal_line(axes.axhline, measures.NOMINAL_COVERAGE)

    measures.show_measure(axes, "y", table, y, panel.y_label)
    measures.show_measure(axes, "x", table, x)
    if x in ("k", "n", "p"):
        measures.tick_at(axes, table[x][~is_exact] if x == "k" else table[x])
    axes.set(title=literal(panel.title), axisbelow=True)
    axes.grid(color=FAINT)
