"""What all figures share: panels, colours, literal text, and saving."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from keyrows.api.report import printable
from keyrows.errors import FileError
from keyrows.extras import require
from keyrows.methods import METHODS
from keyrows.sources.inputs import NO_INPUTS, Inputs
from keyrows.sources.writing import destination, replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

BLUE, RED, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#b8b8b8"
_COLORS = (
    BLUE,
    RED,
    GREEN,
    "#8c564b",
    "#cc79a7",
    "#444444",
    "#e69f00",
    "#56b4e9",
    "#7b52ab",
    "#a3a322",
)
_MARKERS = "os^vDXP<>h"  # so that a method can be told without its colour
_INPUTS: WeakKeyDictionary[Figure, Inputs] = WeakKeyDictionary()
_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")
_LONGEST_NAME = 48


def panels(
    count: int, width: float = 4.2, height: float = 3.4, across: int = 3, shared: bool = False
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, each of this size in inches, in rows as equal as can be."""
    require("matplotlib.figure", "plot")
    from keyrows.api.plots.figure import NotebookFigure

    rows = -(-count // across)
    columns = -(-count // rows)
    figure = NotebookFigure((width * columns, height * rows), dpi=110, layout="constrained")
    grid = list(figure.subplots(rows, columns, squeeze=False, sharex=shared, sharey=shared).flat)
    for axes in grid[count:]:
        axes.remove()
    for axes in grid:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid[:count]


def literal(name: object) -> str:
    """A name as Matplotlib must get it to show $x$ as it is, cut short if it is long."""
    text = printable(str(name))
    text = text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 1]}…"
    return text.replace("$", r"\$")


def styles(labels: Sequence[str]) -> dict[str, tuple[str, str]]:
    """A colour and a marker for each label. A method has the same ones in every figure."""
    places = {name: at for at, name in enumerate(METHODS) if name in labels}
    free = [at for at in range(len(METHODS) + len(labels)) if at not in places.values()]
    places |= dict(zip((name for name in labels if name not in places), free, strict=False))
    count = len(_COLORS)
    return {
        name: (_COLORS[at % count], _MARKERS[(at + at // count) % count])
        for name, at in places.items()
    }


def drawn_from(figure: Figure, inputs: Inputs) -> Figure:
    """Note the inputs of the data that a figure shows, so that `save` spares them."""
    _INPUTS[figure] = _INPUTS.get(figure, NO_INPUTS) | inputs
    return figure


def check_output(path: str | os.PathLike[str], inputs: Inputs, overwrite: bool) -> str:
    """The format that `save` would write. Raises now what it would raise after the work."""
    require("matplotlib.figure", "plot")
    ending = Path(path).suffix[1:].lower()
    if ending not in _FORMATS:
        raise FileError(
            f"Cannot tell which kind of picture to write from the name {os.fspath(path)!r}. "
            f"End it in one of .{', .'.join(_FORMATS)}."
        )
    destination(path, inputs, overwrite)
    return ending


def save(figure: Figure, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write the figure in the format of its name, whole or not at all, and never over an input."""
    inputs = _INPUTS.get(figure, NO_INPUTS)
    ending = check_output(path, inputs, overwrite)
    with replacing(path, inputs, overwrite) as file:
        figure.savefig(file, format=ending)
