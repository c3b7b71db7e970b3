"""Writes a figure to a file, but never over the data that it shows."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from keyrows.errors import FileError
from keyrows.extras import require
from keyrows.sources.destinations import destination, replacing
from keyrows.sources.inputs import NO_INPUTS, Inputs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_INPUTS: WeakKeyDictionary[Figure, Inputs] = WeakKeyDictionary()
_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")
_DOTS_PER_INCH = 200


def drawn_from(figure: Figure, inputs: Inputs) -> Figure:
    """Record which files the data of a figure came from, so that `save` will not replace them."""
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
        figure.savefig(file, format=ending, dpi=_DOTS_PER_INCH)
