"""Chosen rows over a sample of the table."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Protocol

import numpy as np

from keyrows.api.plots.canvas import BLUE, GREY, Ax, canvas, literal
from keyrows.api.plots.saving import drawn_from
from keyrows.api.plots.scatter import DOTS, Jitter, background, background_label, levels_of
from keyrows.api.problem import Problem
from keyrows.arrays import Floats, Ints
from keyrows.errors import OptionError, suggestion
from keyrows.table.sample import Sample
from keyrows.table.table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ROW_NUMBER = "row number"


class Selected(Protocol):
    """What is drawn of a `keyrows.Selection`."""

    @property
    def sample(self) -> Sample: ...

    @property
    def problem(self) -> Problem: ...


def chosen_rows(
    selections: Sequence[Selected], x: str | None = None, y: str | None = None, *, ax: Ax = None
) -> Figure:
    """A panel for each selection from one table, in the design columns `x` and `y`.

    The defaults are the first columns that are not discrete.
    """
    if not selections:
        raise OptionError("There is no selection to draw.")
    with ExitStack() as checks:
        for selection in selections:
            checks.enter_context(selection.problem.source.unchanged())
        figure = _draw(selections, x, y, ax)
    for selection in selections:
        drawn_from(figure, selection.problem.source.inputs)
    return figure


def _draw(selections: Sequence[Selected], x: str | None, y: str | None, ax: Ax) -> Figure:
    table = selections[0].problem.table
    if any(each.problem.table.design.names != table.design.names for each in selections):
        raise OptionError("Selections that are drawn together must have the same formula.")
    behind = background(table)
    columns = _columns(table, behind, x, y)
    chosen = [np.unique(selection.sample.rows) for selection in selections]
    layers = [_points(selections[0].problem, behind, columns)]
    for selection, rows in zip(selections, chosen, strict=True):
        layers.append(_points(selection.problem, rows, columns))
    across, up = map(Jitter, "xy", map(levels_of, np.hstack(layers)))

    width, height = (3.0, 3.4) if selections[1:] else (5.5, 4.2)
    drawing = canvas(ax, len(selections), width, height, across=4, shared=True)
    grey = across(layers[0][0], behind), up(layers[0][1], behind)
    for axes, own, rows, points in zip(drawing.panels, selections, chosen, layers[1:], strict=True):
        axes.scatter(*grey, s=7, color=GREY, label=background_label(table, behind), **DOTS)
        blue = across(points[0], rows), up(points[1], rows)
        axes.scatter(*blue, s=10, color=BLUE, label="chosen rows", **DOTS)
        axes.set_title(f"{literal(own.sample.method)}: {len(rows):,} rows")
        across.label(axes.xaxis, literal(columns[0]))
        up.label(axes.yaxis, literal(columns[1]))
        if drawing.is_new:
            axes.label_outer()
    drawing.legend(markerscale=2)
    return drawing.figure


def _columns(table: Table, rows: Ints, x: str | None, y: str | None) -> tuple[str, str]:
    names = table.design.names
    for name in (x, y):
        if name is not None and name not in names:
            raise OptionError(f"The design has no column {name!r}. {suggestion(str(name), names)}")
    levels = map(levels_of, table.take(rows).x.T)
    counts = np.array([np.inf if own is None else len(own) for own in levels])
    ranked = [names[j] for j in np.argsort(-counts, kind="stable")]
    spare = iter([*(name for name in ranked if name not in (x, y)), _ROW_NUMBER])
    return x or next(spare), y or next(spare)


def _points(problem: Problem, rows: Ints, columns: Sequence[str]) -> Floats:
    """A row of values for each of the columns."""
    named = dict(zip(problem.table.design.names, problem.table.take(rows).x.T, strict=True))
    return np.array([named.get(name, problem.in_source(rows)) for name in columns], float)
