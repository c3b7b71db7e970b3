"""From the middle of a sandwich to each coefficient's error and degrees of freedom."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from keyrows.arrays import Floats, Mask
from keyrows.inference.cluster_errors import cluster_middle
from keyrows.inference.draw_errors import spread_middle
from keyrows.inference.estimate import Estimate
from keyrows.inference.row_errors import adjusted_row_middle, row_middle
from keyrows.inference.scores import Middle, Scores, positive_part
from keyrows.layout import INTERCEPT
from keyrows.models.base import Solution
from keyrows.plane import shifted
from keyrows.table.sample import Spreading
from keyrows.table.table import Table
from keyrows.triangular import unwhitened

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
    whitener, kept, robust = scores.whitener, estimate.kept, cov_type == ROBUST
    # Each coefficient as a direction in the whitened coordinates.
    contrasts = shifted(whitener, -scores.plane.center)[slice(None) if kept.all() else kept]
    lengths = np.sqrt(np.einsum("ij,ij->i", contrasts, contrasts))
    contrasts /= lengths[:, None]
    each_way: list[Floats] = []  # with two columns of clusters, the meat of each alone
    if table.design.clusters:
        wanted = contrasts if robust else None
        middle, each_way, clusters = cluster_middle(table, scores, wanted, solution.absorbed)
        df_resid = min(clusters.values()) - 1
        df = np.full(len(kept), float(df_resid))
        estimate = replace(estimate, clusters=clusters, df_resid=df_resid, df=df)
    elif robust and spreading:
        middle = spread_middle(table, scores, contrasts, spreading)
        estimate = replace(estimate, cov_type="two-phase")
    elif robust:
        middle = adjusted_row_middle(table, scores, contrasts, solution.absorbed)
    else:
        middle = row_middle(table, scores, jackknife=cov_type == "HC3")
    meat, two_way = middle.meat, robust and each_way
    if cov_type == "HC1":
        meat = meat * table.moments.observations / estimate.df_resid
    if two_way:
        meat = positive_part(meat)

    covariance = unwhitened(meat, whitener)
    variances = np.diag(covariance)[kept] / lengths**2
    if kept[INTERCEPT]:  # the usual intercept is not the plane's level
        variances[INTERCEPT] = contrasts[INTERCEPT] @ meat @ contrasts[INTERCEPT]
    if len(middle.unseen):
        # Predictions still need a variance along those directions, and the classical one stands in.
        unseen = whitener @ middle.unseen.T
        covariance += solution.dispersion * unseen @ unseen.T
    if two_way:  # two ways never give a smaller error than one
        least, own = np.maximum(*(_along(way, contrasts) for way in each_way)), np.flatnonzero(kept)
        covariance[own, own] += np.maximum(least - variances, 0) * lengths**2
        variances = np.maximum(variances, least)

    # Sums by level are whitened only after they are taken, so their rounding grows with the rows.
    rounding = table.coded * _ROUNDING * table.counts.usable * abs(np.diag(meat).mean())
    lacks_error, df = np.zeros(len(kept), bool), estimate.df.copy()
    lacks_error[kept] = _lacking(middle, variances - rounding, contrasts, solution.dispersion)
    if middle.df is not None:
        df[kept] = np.minimum(middle.df, estimate.df_resid)
    df[lacks_error] = estimate.df_resid
    return replace(estimate, covariance=covariance, lacks_error=lacks_error, df=df)


def _lacking(middle: Middle, variances: Floats, contrasts: Floats, dispersion: float) -> Mask:
    """The contrasts whose error the residuals cannot show."""
    # The plain cluster sum is zero but for rounding along such a direction, and a two-way sum can
    # be negative.
    lacking = variances < _NEGLIGIBLE**2 * dispersion
    lacking |= np.square(contrasts @ middle.unseen.T).sum(axis=1) > _NEGLIGIBLE
    return lacking if middle.df is None else lacking | (middle.df == 0)


def _along(matrix: Floats, contrasts: Floats) -> Floats:
    return np.einsum("ij,ij->i", contrasts @ matrix, contrasts)
