"""The variance that drawing a sample adds, which is far smaller if the sample was spread."""

import numpy as np

from keyrows.arrays import Floats, Mask
from keyrows.inference.row_errors import row_middle, with_row_degrees_of_freedom
from keyrows.inference.scores import Sandwich, Scores
from keyrows.layout import INTERCEPT, SLOPES
from keyrows.models.quantile import Quantile
from keyrows.plane import shifted
from keyrows.reductions.panels import Panels
from keyrows.reductions.roles import Role
from keyrows.reductions.rows import Rows
from keyrows.reductions.strips import scaled_products
from keyrows.table.sample import Spreading
from keyrows.table.table import Table
from keyrows.triangular import unwhitened

_MOST_LEVERAGE = 0.5  # for a row that may not be in the fit, whose residual is then not shrunk


def spread_errors(table: Table, scores: Scores, spreading: Spreading) -> Sandwich:
    """HC3 on the pool, plus the variance of the draw from it.

    The degrees of freedom, and the directions of leverage 1, are those of the sample itself.
    """
    s, copies = _row_scores(spreading.rows, scores, spreading.chance >= 1)
    meat = _squares(s, spreading.stands_for / copies) + _duel_meat(s, spreading)
    if isinstance(scores.model, Quantile):
        # The fit must pass through as many rows as it has terms, and nothing cancels their pulls.
        meat = meat + row_middle(table, scores, jackknife=True).meat * scores.rank / table.size
    if spreading.whitener is not None:
        meat = _with_bread(meat, scores, spreading.whitener)
    return with_row_degrees_of_freedom(unwhitened(meat, scores.whitener), table, scores)


def draw_meat(table: Table, scores: Scores, spreading: Spreading | None) -> Floats:
    """Σ (1 - π) s sᵀ over rows that had the chance π, plus the variance of any draw from those."""
    rows = spreading.rows if spreading else table.take(np.arange(table.size)).usable()
    s, _ = _row_scores(rows, scores, spreading.chance >= 1 if spreading else np.True_)
    missed = np.maximum(1 - 1 / rows.values[Role.SELECTION], 0.0)
    if not spreading:
        return _squares(s, missed)
    return _squares(s, missed * spreading.stands_for) + _duel_meat(s, spreading)


def _with_bread(meat: Floats, scores: Scores, whitener: Floats) -> Floats:
    """The middle that gives a sandwich whose bread is this whitener's, in place of the sample's."""
    kept = scores.whitener.any(axis=1)
    whitener = shifted(whitener, scores.plane.center)
    if not np.array_equal(kept, whitener.any(axis=1)):
        return meat
    root = np.linalg.solve(scores.whitener[kept], whitener[kept])
    turn = root @ root.T
    return turn @ meat @ turn


def _duel_meat(s: Floats, spreading: Spreading) -> Floats:
    """Σ v (a - b)(a - b)ᵀ over the duels, where a and b are the two rows' s/π₂.

    A duel moves probability of mean 0 and variance v from one row to the other, whatever went
    before. The estimate's error is the sum of those moves, so this is unbiased for its variance.
    """
    expanded = s / spreading.chance[:, None]
    return _squares(expanded - expanded[spreading.rival], spreading.traded * spreading.stands_for)


def _squares(rows: Floats, weights: Floats) -> Floats:
    return scaled_products(rows[weights > 0].T, np.sqrt(weights[weights > 0]))


def _row_scores(rows: Rows, scores: Scores, fitted: Mask | np.bool_) -> tuple[Floats, Floats]:
    """Each row's whitened score s over 1 - its leverage, as in HC3, and its independent copies."""
    residual, curvature, _, copies = scores.of(rows.block())
    u = Panels(scores.whitener[SLOPES]).times(rows.x - scores.plane.center)
    u += scores.whitener[INTERCEPT]
    leverage = np.einsum("ij,ij->i", u, u) * curvature / copies
    leverage = np.where(fitted, leverage, np.minimum(leverage, _MOST_LEVERAGE))
    u *= (residual / np.where(leverage > scores.full_leverage, np.inf, 1 - leverage))[:, None]
    return u, copies
