"""How a method, the exact fit and a reference line look, and their entries in the legend."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import pandas as pd

from keyrows.api.plots.canvas import literal, styles
from keyrows.api.runs import EXACT, REFUSALS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_REFUSED = "hollow: most samples were too poor to fit"
_EXACT_LINE: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 1}
_NOMINAL_LINE: dict[str, Any] = {"color": "black", "linestyle": ":", "linewidth": 1.2}


class Marks:
    """Draws the marks of one figure, and remembers which of them its legend must explain."""

    def __init__(self, labels: Iterable[str]) -> None:
        self._styles = styles([label for label in dict.fromkeys(labels) if label != EXACT])
        self._styles[EXACT] = {"color": "black", "marker": "*", "markersize": 9}
        self._methods: dict[str, dict[str, Any]] = {}
        self._others: dict[str, dict[str, Any]] = {}

    def color(self, label: str) -> str:
        return str(self._styles[label]["color"])

    def points(self, axes: Axes, label: str, x: Any, y: Any, rows: pd.DataFrame) -> None:
        """Joined points. One is hollow if `fit` refused most of the samples behind it."""
        style: dict[str, Any] = {"markersize": 5, "linewidth": 1.2, **self._styles[label]}
        axes.plot(x, y, **style)
        self._methods[label] = {"linestyle": "none"} | self._methods.get(label, {}) | style
        if len(rows) > 1 and self._methods[label]["linestyle"] == "none":
            self._methods[label]["linestyle"] = "-"
        if refused := list((rows.filter(REFUSALS).sum(axis=1) > 0.5).to_numpy().nonzero()[0]):
            hollow: dict[str, Any] = {
                "linestyle": "none",
                "markerfacecolor": "white",
                "markersize": 6,
            }
            axes.plot(x, y, markevery=refused, **style | hollow)
            self._others[_REFUSED] = hollow | {"color": "black", "marker": "o"}

    def exact_line(self, line: Any, place: float) -> None:
        """`line` is the axes' `axhline` or `axvline`."""
        line(place, **_EXACT_LINE)
        self._methods[EXACT] = self._methods.get(EXACT, {}) | _EXACT_LINE

    def nominal_line(self, line: Any, level: float) -> None:
        line(level, **_NOMINAL_LINE)
        self._others[f"nominal {level:.0%}"] = _NOMINAL_LINE

    def entries(self, methods: bool = True) -> dict[str, Line2D]:
        from matplotlib.lines import Line2D

        shown = [(literal(label), own) for label, own in self._methods.items() if methods]
        return {name: Line2D([], [], **style) for name, style in [*shown, *self._others.items()]}
