"""Chosen rows over a sample of the table."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Protocol

import numpy as np

from keyrows.api.plots.canvas import GREY, drawn_from, literal, panels, styles
from keyrows.api.problem import Problem
from keyrows.arrays import Floats, Ints
from keyrows.errors import OptionError, suggestion
from keyrows.methods import Uniform
from keyrows.table.sample import Sample
from keyrows.table.table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BACKGROUND_ROWS, _BACKGROUND_CELLS = 5000, 4_000_000
_ROW_NUMBER = "row number"


class Selected(Protocol):
    """What is drawn of a `keyrows.Selection`."""

    @property
    def sample(self) -> Sample: ...

    @property
    def problem(self) -> Problem: ...


def chosen_rows(
    selections: Sequence[Selected], x: str | None = None, y: str | None = None
) -> Figure:
    """A panel for each selection from one table, in the design columns `x` and `y`.

    The defaults are the first columns that are not dummies.
    """
    if not selections:
        raise OptionError("There is no selection to draw.")
    with ExitStack() as checks:
        for selection in selections:
            checks.enter_context(selection.problem.source.unchanged())
        figure = _draw(selections, x, y)
    for selection in selections:
        drawn_from(figure, selection.problem.source.inputs)
    return figure


def _draw(selections: Sequence[Selected], x: str | None, y: str | None) -> Figure:
    table = selections[0].problem.table
    if any(each.problem.table.design.names != table.design.names for each in selections):
        raise OptionError("Selections that are drawn together must have the same formula.")
    figure, grid = panels(len(selections), 3.2 if selections[1:] else 5.5, 3.4, 4, shared=True)
    sample = background(table)
    x, y = _axes(table, sample, x, y)
    behind = _points(table, sample, x, y)
    style = styles([selection.sample.method for selection in selections])
    for axes, selection in zip(grid, selections, strict=True):
        rows = np.unique(selection.sample.rows)
        points, color = (
            _points(selection.problem.table, rows, x, y),
            style[selection.sample.method][0],
        )
        axes.scatter(*behind, s=4, color=GREY, linewidths=0, rasterized=True)
        axes.scatter(*points, s=10, color=color, linewidths=0, rasterized=True)
        axes.set_title(f"{selection.sample.method}: {len(rows):,} rows")
        axes.set(xlabel=literal(x), ylabel=literal(y))
        axes.label_outer()
    return figure


def background(table: Table) -> Ints:
    """Random usable rows: enough to show the shape of the table."""
    size = min(_BACKGROUND_ROWS, _BACKGROUND_CELLS // (table.width + 1), table.size)
    return Uniform().choose(table, size, seed=-1).rows  # not the seed of a selection on show


def _axes(table: Table, sample: Ints, x: str | None, y: str | None) -> tuple[str, str]:
    names = table.design.names
    for name in (x, y):
        if name is not None and name not in names:
            raise OptionError(f"The design has no column {name!r}. {suggestion(str(name), names)}")
    values = table.take(sample).x
    two_valued = ((values == values.min(axis=0)) | (values == values.max(axis=0))).all(axis=0)
    ranked = [names[j] for j in np.argsort(two_valued, kind="stable")]
    spare = iter([*(name for name in ranked if name not in (x, y)), _ROW_NUMBER])
    return x or next(spare), y or next(spare)


def _points(table: Table, rows: Ints, *columns: str) -> tuple[Floats | Ints, Floats | Ints]:
    names, values = table.design.names, table.take(rows).x
    x, y = (values[:, names.index(name)] if name in names else rows for name in columns)
    return x, y
