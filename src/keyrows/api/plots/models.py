"""A fit's coefficients and residuals, and the votes for variables."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from keyrows.absorbing.effects import total_effect
from keyrows.api.plots.canvas import BLUE, GREEN, GREY, RED, Ax, canvas, literal
from keyrows.api.plots.scatter import DOTS, Jitter, background, background_label, levels_of
from keyrows.arrays import Floats, Ints, Mask
from keyrows.inference.fitted import FittedModel
from keyrows.table.sample import Sample
from keyrows.table.table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_NAMES = 50


def coefficients(terms: pd.DataFrame, intercept: bool, alpha: float, title: str, ax: Ax) -> Figure:
    """The table of `Fit.coefficients`, as points with their intervals."""
    if intercept and len(terms) > 1:
        terms = terms.iloc[1:]  # it is on a scale of its own
    if len(terms) > _MOST_NAMES:
        title += f": the {_MOST_NAMES} largest |t| of {len(terms):,}"
        terms = terms.iloc[np.sort(np.argsort(-terms.t.abs().to_numpy())[:_MOST_NAMES])]
    drawing = canvas(ax, 1, 7, 1.3 + 0.22 * len(terms))
    (axes,) = drawing.panels
    places = np.arange(len(terms))
    axes.axvline(0, color=GREY, linewidth=1)
    axes.hlines(places, terms.lower, terms.upper, color=BLUE)
    axes.plot(terms.estimate, places, "o", color=BLUE, markersize=4)
    aliased = np.where(terms.estimate.isna(), " (aliased)", "")
    axes.set_yticks(places, [literal(n) + a for n, a in zip(terms.index, aliased, strict=True)])
    axes.set(
        ylim=(len(terms) - 0.5, -0.5),
        xlabel=f"estimate and {100 - 100 * alpha:g}% interval",
        title=title.replace("$", r"\$"),
    )
    return drawing.figure


def residuals(
    fitted: FittedModel, table: Table, used: Sample | None, ax: Ax, noun: str = "rows"
) -> Figure:
    """Residuals against fitted values, for random rows and for those that a method chose."""

    def points(rows: Ints) -> tuple[Floats, Floats]:
        taken = table.take(rows)
        offset = 0.0 if taken.offset is None else taken.offset
        if groups := [taken.groups[name] for name in table.design.absorbed]:
            offset = offset + total_effect(fitted.absorbed, groups)
        mean = fitted.model.mean(fitted.estimate.plane(taken.x) + offset)
        return mean, taken.response - mean

    drawing = canvas(ax, 1, 6.5, 4.2)
    (axes,) = drawing.panels
    behind = background(table)
    layers = [(behind, GREY if used else BLUE, background_label(table, behind, noun))]
    if used:
        chosen = np.unique(used.rows)
        layers.append((chosen, BLUE, f"the {len(chosen):,} rows that {literal(used.method)} chose"))
    means, errors = zip(*(points(rows) for rows, _, _ in layers), strict=True)
    jitter = Jitter("x", levels_of(np.concatenate(means)))
    for (rows, color, label), mean, error in zip(layers, means, errors, strict=True):
        axes.scatter(jitter(mean, rows), error, s=9, color=color, label=label, **DOTS)
    axes.axhline(0, color="black", linewidth=0.8)
    response = str(fitted.design.formula).partition(" ~ ")[0]
    jitter.label(axes.xaxis, f"fitted {literal(response)}")
    axes.set_ylabel("residual")
    drawing.legend(markerscale=2)
    return drawing.figure


def votes(counts: pd.Series, g: int, cut: float, voted: Mask, kept: Mask, ax: Ax) -> Figure:
    """The terms in order of their votes out of g, with what the confirmation changed."""
    order = np.argsort(-counts.to_numpy(), kind="stable")
    counts, voted, kept = counts.iloc[order], voted[order], kept[order]
    outcomes = (
        ("selected", voted & kept, BLUE, "o"),
        ("left out", ~voted & ~kept, GREY, "o"),
        ("added by the confirmation", ~voted & kept, GREEN, "^"),
        ("dropped by the confirmation", voted & ~kept, RED, "v"),
    )
    drawing = canvas(ax, 1, 8, 4.4)
    (axes,) = drawing.panels
    ranks = np.arange(1, len(order) + 1)
    for label, which, color, marker in outcomes:
        if which.any():
            label = f"{label} ({which.sum():,})"
            axes.scatter(ranks[which], counts[which], 24, color=color, marker=marker, label=label)
    axes.axhline(cut, color="black", linestyle="--", linewidth=0.8, label="votes needed")
    if len(order) <= _MOST_NAMES:
        axes.set_xticks(ranks, list(map(literal, counts.index)), rotation=90)
    else:
        axes.set_xlabel("terms, in order of votes")
    axes.set(ylabel=f"votes, out of {g:,}", ylim=(-0.04 * g, 1.04 * g))
    drawing.legend()
    return drawing.figure
