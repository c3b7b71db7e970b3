"""The standard errors that a plan expects, against the number of rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from keyrows.api.plots.canvas import BLUE, FAINT, RED, Ax, canvas, given_axes, literal
from keyrows.api.plots.measures import tick_at

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_PANELS = 12


def expected_errors(
    table: pd.DataFrame, needed: pd.DataFrame, focus: Sequence[str], measured: int, ax: Ax
) -> Figure:
    """A panel for each coefficient, since their units differ. Those asked about come first."""
    terms = list(dict.fromkeys([*focus, *needed.index, *table.term]))
    if "Intercept" in terms[:-1] and "Intercept" not in [*focus, *needed.index]:
        terms.remove("Intercept")
    shown = terms[: _MOST_PANELS if ax is None else len(given_axes(ax))]
    alone = len(shown) == 1
    drawing = canvas(ax, len(shown), 6 if alone else 3.1, 3.8 if alone else 2.6, across=4)
    across = f"rows to measure{f' beyond the {measured:,} so far' * bool(measured)}, k"
    for axes, term in zip(drawing.panels, shown, strict=True):
        own = table[table.term == term]
        points = dict(zip(own.k, own.std_error, strict=True))
        if term in needed.index:
            points = _mark_goal(axes, needed.precision[term], needed.k[term]) | points
        _draw_curve(axes, points, set(own.k), measured)
        axes.set_title(literal(term), fontsize="medium")
        axes.set(xlabel=across, ylabel="standard error")
        tick_at(axes, own.k)
    if drawing.is_new and len(shown) < len(terms):
        drawing.figure.suptitle(f"{len(shown)} of {table.term.nunique():,} coefficients")
    drawing.legend()
    return drawing.figure


def _mark_goal(axes: Axes, precision: float, k: int) -> dict[int, float]:
    """Draw the wanted precision. Returns the point at which the curve crosses it, if it does."""
    axes.axhline(precision, color=RED, linestyle="--", linewidth=1, label="wanted")
    reached = not pd.isna(k)
    text = f"needs k = {k:,}" if reached else "out of reach"
    axes.text(0.98, 0.97, text, color=RED, ha="right", va="top", transform=axes.transAxes)
    if not (reached and k):
        return {}
    axes.plot(k, precision, "D", color=RED, markersize=5, zorder=3, label="k needed")
    return {k: precision}


def _draw_curve(axes: Axes, points: dict[int, float], marked: set[int], measured: int) -> None:
    known = sorted((k, error) for k, error in points.items() if np.isfinite(error))
    if known:
        ks, errors = np.array(known).T
        between = np.linspace(ks[0], ks[-1], 200)
        # Between the points, a variance is about linear in one over all rows measured.
        variances = np.interp(-1 / (measured + between), -1 / (measured + ks), errors**2)
        axes.plot(between, np.sqrt(variances), color=BLUE, linewidth=1.2)
        own = np.isin(ks, list(marked))
        axes.plot(ks[own], errors[own], "o", color=BLUE, markersize=4, label="expected")
    axes.set(xlim=(0, None), ylim=(0, 1.2 * axes.get_ylim()[1]))
    axes.locator_params(nbins=4)
    axes.xaxis.set_major_formatter("{x:,.10g}")
    axes.grid(color=FAINT)
