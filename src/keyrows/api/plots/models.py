"""A fit's coefficients and residuals, and the votes for variables."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from keyrows.api.plots.canvas import BLUE, GREEN, GREY, RED, literal, panels
from keyrows.api.plots.rows import background
from keyrows.arrays import Floats, Ints
from keyrows.errors import OptionError, suggestion

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from keyrows.api.fit_result import Fit
    from keyrows.api.screening import Screening

_MOST_NAMES = 50


def of_fit(fit: Fit, kind: str = "coefficients") -> Figure:
    """The "coefficients" with their 95% intervals, or the "residuals" against fitted values."""
    kinds = {"coefficients": _coefficients, "residuals": _residuals}
    if kind not in kinds:
        raise OptionError(f"There is no plot {kind!r}. {suggestion(str(kind), kinds)}")
    return kinds[kind](fit)


def _coefficients(fit: Fit) -> Figure:
    terms, title = fit.coefficients(), f"{fit.method} fit on {fit.nobs:,} rows"
    if fit.design.formula.intercept and len(terms) > 1:
        terms = terms.iloc[1:]  # it is on a scale of its own
    if len(terms) > _MOST_NAMES:
        title += f": the {_MOST_NAMES} largest |t| of {len(terms):,}"
        terms = terms.iloc[np.sort(np.argsort(-terms.t.abs().to_numpy())[:_MOST_NAMES])]
    figure, (axes,) = panels(1, 7, 1.3 + 0.22 * len(terms))
    places = np.arange(len(terms))
    axes.axvline(0, color=GREY, linewidth=1)
    axes.hlines(places, terms.lower, terms.upper, color=BLUE)
    axes.plot(terms.estimate, places, "o", color=BLUE, markersize=4)
    aliased = np.where(terms.estimate.isna(), " (aliased)", "")
    axes.set_yticks(places, [literal(n) + a for n, a in zip(terms.index, aliased, strict=True)])
    axes.set(ylim=(len(terms) - 0.5, -0.5), xlabel="estimate and 95% interval", title=title)
    return figure


def _residuals(fit: Fit) -> Figure:
    table, estimate = fit._table, fit.estimate
    if table is None:
        raise OptionError("A saved model holds no rows, so it has no residuals to draw.")

    def points(rows: Ints) -> tuple[Floats, Floats]:
        taken = table.take(rows)
        fitted = estimate.coefficients[0] + (taken.x - estimate.center) @ estimate.coefficients[1:]
        return fitted, taken.y - fitted

    figure, (axes,) = panels(1, 6.5, 4.2)
    sample, used = background(table), None if fit.method == "refine" else fit.selection
    label = f"{len(sample):,} random rows" if len(sample) < table.counts.usable else "all rows"
    dots: dict[str, Any] = {"linewidths": 0, "rasterized": True}
    axes.scatter(*points(sample), s=6, color=GREY if used else BLUE, label=label, **dots)
    if used:
        label = f"the {len(used):,} rows that {used.method} chose"
        axes.scatter(*points(used.rows), s=9, color=BLUE, label=label, **dots)
    axes.axhline(0, color="black", linewidth=0.8)
    response = fit.formula.partition(" ~ ")[0]
    axes.set(xlabel=f"fitted {literal(response)}", ylabel="residual")
    figure.legend(loc="outside upper center", ncols=2, frameon=False, markerscale=2)
    return figure


def votes(screening: Screening) -> Figure:
    """The terms in order of votes, with the cut and what the confirmation changed."""
    order = np.argsort(-screening.votes.to_numpy(), kind="stable")
    counts, voted, kept = (
        screening.votes.iloc[order],
        screening.by_votes[order],
        screening.kept[order],
    )
    outcomes = (
        ("selected", voted & kept, BLUE, "o"),
        ("left out", ~voted & ~kept, GREY, "o"),
        ("added by the confirmation", ~voted & kept, GREEN, "^"),
        ("dropped by the confirmation", voted & ~kept, RED, "v"),
    )
    figure, (axes,) = panels(1, 8, 4.4)
    ranks = np.arange(1, len(order) + 1)
    for label, which, color, marker in outcomes:
        if which.any():
            label = f"{label} ({which.sum():,})"
            axes.scatter(ranks[which], counts[which], 24, color=color, marker=marker, label=label)
    axes.axhline(screening.cut, color="black", linestyle="--", linewidth=0.8, label="the cut")
    if len(order) <= _MOST_NAMES:
        axes.set_xticks(ranks, list(map(literal, counts.index)), rotation=90)
    else:
        axes.set_xlabel("terms, in order of votes")
    axes.set(ylabel=f"votes of {screening.g:,}", ylim=(-0.04 * screening.g, 1.04 * screening.g))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure
