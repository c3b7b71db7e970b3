"""What all figures share: their panels, legend, colours and literal text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from keyrows.api.report import printable
from keyrows.errors import OptionError
from keyrows.extras import require
from keyrows.methods import METHODS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The argument `ax` of every plot: the user's own axes, or None for a new figure.
Ax: TypeAlias = "Axes | Sequence[Axes] | np.ndarray[Any, Any] | None"

BLUE, RED, GREEN, GREY, FAINT = "#0072b2", "#d55e00", "#009e73", "#b8b8b8", "#ececec"
_COLORS = (
    *(BLUE, RED, GREEN, "#8c564b", "#cc79a7", "#777777", "#e69f00"),
    *("#56b4e9", "#7b52ab", "#a3a322", "#c2185b", "#1a237e", "#17becf", "#2e5d1e"),
)
# So that a method can be recognised without its colour. The last two are stars.
_MARKERS = (*"os^vDXP<>hdp", (4, 1, 0), (6, 1, 0))
_LONGEST_NAME = 48
_MOST_INSIDE = 5  # a legend of more entries would hide the data


@dataclass(frozen=True)
class Canvas:
    figure: Figure
    panels: list[Axes]
    is_new: bool  # if not, the figure is the user's, and only the panels may be drawn on

    def legend(
        self, entries: Mapping[str, Any] | None = None, *, beside: bool = False, **style: Any
    ) -> None:
        """One legend for all panels, by default of everything in them that has a label."""
        if entries is None:
            entries = {}
            for axes in self.panels:
                handles, names = axes.get_legend_handles_labels()
                entries |= dict(zip(names, handles, strict=True))
        handles, names = list(entries.values()), list(entries)
        if self.is_new:
            style["loc"] = "outside right upper" if beside else "outside lower center"
            columns = 1 if beside else 2 if len(names) > 3 else 3
            self.figure.legend(handles, names, ncols=columns, frameon=False, **style)
            return
        if len(names) > _MOST_INSIDE:
            style |= {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        self.panels[-1].legend(handles, names, fontsize="small", **style)


def canvas(
    ax: Ax, count: int, width: float, height: float, across: int = 3, shared: bool = False
) -> Canvas:
    """The user's axes, or else a new figure of `count` panels, each of this size in inches."""
    require("matplotlib.figure", "plot")
    if ax is not None:
        panels = given_axes(ax)
        if len(panels) != count:
            raise OptionError(
                f"This plot has {count} panel(s), but ax holds {len(panels)}. Give one for each."
            )
        figure = panels[0].get_figure(root=True)
        assert figure is not None
        return Canvas(figure, panels, is_new=False)
    from keyrows.api.plots.figure import NotebookFigure

    rows = -(-count // across)
    columns = -(-count // rows)
    figure = NotebookFigure((width * columns, height * rows), dpi=110, layout="constrained")
    grid = list(figure.subplots(rows, columns, squeeze=False, sharex=shared, sharey=shared).flat)
    for axes in grid[count:]:
        axes.remove()
    for axes in grid:
        axes.spines[["top", "right"]].set_visible(False)
    return Canvas(figure, grid[:count], is_new=True)


def given_axes(ax: Ax) -> list[Axes]:
    """One Axes, or a list or grid of them, as a flat list."""
    kind = require("matplotlib.axes", "plot").Axes
    flat = list(np.asarray(ax, dtype=object).flat)
    if not flat or not all(isinstance(own, kind) for own in flat):
        raise OptionError("ax must be a Matplotlib Axes, or a list with one for each panel.")
    return flat


def literal(name: object) -> str:
    """A name that Matplotlib will show as it is, not as mathematics. A long one is cut short."""
    text = printable(str(name))
    text = text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 1]}…"
    return text.replace("$", r"\$")


def styles(labels: Sequence[str]) -> dict[str, dict[str, Any]]:
    """A colour and a marker for each label. A method has the same ones in every figure."""
    places = {name: at for at, name in enumerate(METHODS) if name in labels}
    others = [name for name in labels if name not in places]
    free = [at for at in range(len(_COLORS)) if at not in places.values()]
    # Another label takes one free colour and the next free marker, so it passes for no method.
    colors = places | dict(zip(others, cycle([*free, *places.values()])))
    markers = places | dict(zip(others, cycle([*free[1:], *free[:1], *places.values()])))
    return {
        name: {"color": _COLORS[colors[name]], "marker": _MARKERS[markers[name]]} for name in labels
    }
