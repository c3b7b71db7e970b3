"""From the middle of a sandwich to each coefficient's error and degrees of freedom."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from keyrows.arrays import Floats
from keyrows.inference.draw_errors import spread_errors
from keyrows.inference.estimate import Estimate
from keyrows.inference.row_errors import adjusted_row_errors, row_middle
from keyrows.inference.scores import Scores, positive_part
from keyrows.layout import INTERCEPT
from keyrows.linalg import ROUNDING
from keyrows.models.base import Solution
from keyrows.plane import shifted
from keyrows.table.sample import Spreading
from keyrows.table.table import Table

ROBUST = "robust"  # HC3, or CR2 with clusters, and each coefficient's own degrees of freedom
_NEGLIGIBLE = 1e-9  # of a coefficient's classical variance
_ROUNDING = 2e-15  # of a sum by level, for each row in it


def with_sandwich(
    estimate: Estimate,
    table: Table,
    scores: Scores,
    cov_type: str,
    solution: Solution,
    spreading: Spreading | None,
) -> Estimate:
    """The estimate with a covariance of this type, which is any but the classical one."""
    kept, robust = estimate.kept, cov_type == ROBUST
    least = None  # with two columns of clusters, the larger variance of either alone
    if table.design.clusters:
        contrasts = scores.contrasts() if robust else None
        from keyrows.inference.cluster_errors import cluster_middle

        middle, each_way, clusters = cluster_middle(table, scores, contrasts, solution.absorbed)
        df_resid = min(clusters.values()) - 1
        df = np.full(len(kept), float(df_resid))
        estimate = replace(estimate, clusters=clusters, df_resid=df_resid, df=df)
        if each_way and contrasts is not None:
            middle = middle._replace(meat=positive_part(middle.meat))
            least = np.maximum(*(_along(way, contrasts) for way in each_way))
        sandwich = scores.sandwich(middle)
    elif robust and spreading:
        sandwich = spread_errors(table, scores, spreading)
        estimate = replace(estimate, cov_type="two-phase")
    elif robust:
        sandwich = adjusted_row_errors(table, scores, solution.absorbed)
    else:
        sandwich = scores.sandwich(row_middle(table, scores, jackknife=cov_type == "HC3"))
    covariance, unseen = sandwich.covariance, sandwich.unseen
    if cov_type == "HC1":
        covariance *= table.moments.observations / estimate.df_resid

    variances, scales = _relative_variances(covariance, scores), scores.inverse_lengths[kept]
    level = covariance[INTERCEPT, INTERCEPT] / (np.square(scores.whitener[INTERCEPT]).sum() or 1)
    usual = max(abs(variances.mean()), level)  # every slope may rest on one rare reference level
    if unseen.size:
        # Predictions still need a variance along those directions, and the classical one stands in.
        covariance += (solution.dispersion * unseen) @ unseen.T
    if least is not None:  # two ways never give a smaller error than one
        own = np.flatnonzero(kept)
        covariance[own, own] += np.maximum(least - variances, 0) / scales**2
        variances = np.maximum(variances, least)

    # Sums by level are whitened only after they are taken, so their rounding grows with the rows.
    variances -= table.coded * _ROUNDING * table.counts.usable * usual
    # The plain cluster sum is zero but for rounding along an unseen direction, and a two-way sum
    # can be negative.
    lacking = variances < _NEGLIGIBLE**2 * solution.dispersion
    along_unseen = shifted(unseen, -scores.plane.center)[kept] * scales[:, None]
    lacking |= np.square(along_unseen).sum(axis=1) > max(_NEGLIGIBLE, scores.error**2)
    lacks_error, df = np.zeros(len(kept), bool), estimate.df.copy()
    if sandwich.df is not None:
        lacking |= sandwich.df == 0
        df[kept] = np.minimum(sandwich.df, estimate.df_resid)
    lacks_error[kept] = lacking
    df[lacks_error] = estimate.df_resid
    return replace(estimate, covariance=covariance, lacks_error=lacks_error, df=df)


def _relative_variances(covariance: Floats, scores: Scores) -> Floats:
    """Of the coefficients that are kept, over their variances in the inverse of the curvature."""
    variances, at_zero = np.diag(covariance).copy(), scores.at_zero
    # The usual intercept is not the plane's level, and its variance may be rounding alone.
    rounding = ROUNDING * (np.abs(at_zero) @ np.sqrt(np.abs(variances))) ** 2
    intercept = at_zero @ covariance @ at_zero
    variances[INTERCEPT] = intercept if abs(intercept) > rounding else 0.0
    return (variances * scores.inverse_lengths * scores.inverse_lengths)[scores.kept]


def _along(matrix: Floats, contrasts: Floats) -> Floats:
    return np.einsum("ij,ij->i", contrasts @ matrix, contrasts)
