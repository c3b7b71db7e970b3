"""The covariance of a solution, for any model."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from keyrows.arrays import Floats, Mask
from keyrows.errors import OptionError, suggestion
from keyrows.inference.cluster_errors import cluster_middle
from keyrows.inference.draw_errors import draw_meat, spread_middle
from keyrows.inference.estimate import Estimate
from keyrows.inference.row_errors import adjusted_row_middle, row_middle
from keyrows.inference.scores import Middle, Scores
from keyrows.layout import INTERCEPT
from keyrows.models.base import Model, Solution
from keyrows.models.least_squares import LEAST_SQUARES
from keyrows.plane import shifted
from keyrows.reductions.block import Block
from keyrows.reductions.roles import Role
from keyrows.table.sample import Sample, Spreading
from keyrows.table.table import Table
from keyrows.triangular import outer_square, unwhitened

ROBUST = "robust"  # HC3, or CR2 with clusters, and each coefficient's own degrees of freedom
_COV_TYPES = (ROBUST, "classical", "HC1", "HC3", "cluster", "CR2")
_SPELLINGS = {name.lower(): name for name in _COV_TYPES} | {"nonrobust": "classical"}
_NEGLIGIBLE = 1e-9  # of a coefficient's classical variance
_ROUNDING = 2e-15


def checked_cov_type(cov_type: str | None, clustered: bool, model: Model) -> str:
    """The usual spelling of what the user asked for."""
    if (kind := _SPELLINGS.get(str(cov_type or ROBUST).lower())) is None:
        known = suggestion(str(cov_type), _COV_TYPES)
        raise OptionError(f"There is no cov_type {cov_type!r}. {known}")
    if kind != ROBUST and (kind in ("cluster", "CR2")) != clustered:
        raise OptionError("Clustered errors need clusters, and no other kind of error takes them.")
    if kind == "classical" and model.name == "quantile":
        raise OptionError("A quantile regression has no classical errors. Leave cov_type out.")
    return ROBUST if kind == "CR2" else kind


def with_errors(
    table: Table, solution: Solution, cov_type: str | None = None, sample: Sample | None = None
) -> Estimate:
    """The solution with its covariance, about the means, where the intercept is free of slopes."""
    with table.engine.algebra(table.width):
        return _estimate(table, solution, cov_type or ROBUST, sample)


def _estimate(table: Table, solution: Solution, cov_type: str, sample: Sample | None) -> Estimate:
    moments = table.moments
    basis, plane = solution.basis, solution.plane
    absorbed = solution.absorbed.rank if solution.absorbed else 0
    whitener, df = basis.whitener, moments.observations - basis.rank - absorbed
    robust = "CR2" if table.design.clusters else ROBUST if absorbed else "HC3"
    if table.intercept:
        whitener, plane = shifted(whitener, moments.mean - plane.center), plane.about(moments.mean)
    known = cov_type != ROBUST and solution.model.dispersion_is_known
    estimate = Estimate(
        plane=plane,
        covariance=np.broadcast_to(np.nan, (len(whitener),) * 2),
        kept=basis.kept,
        unbounded=np.zeros(len(whitener), bool)
        if solution.unbounded is None
        else solution.unbounded,
        lacks_error=np.zeros(len(whitener), bool),
        df=np.full(len(whitener), math.inf if known else df),
        df_resid=df,
        cov_type=robust if cov_type == ROBUST else cov_type,
        clusters={},
    )
    spreading = sample.spreading if sample else None
    if cov_type == "classical":
        covariance = outer_square(whitener)
        covariance *= solution.dispersion
        estimate = replace(estimate, covariance=covariance)
        # The textbook formula for least squares scales itself to a sample, by its dispersion.
        if spreading or (Role.SELECTION in table.roles and solution.model != LEAST_SQUARES):
            scores = Scores(solution.model, plane, whitener)
            return _classical_and_drawn(estimate, table, scores, spreading)
        return estimate
    if df <= 0 or not basis.rank:
        return estimate
    if solution.rests_on is not None:
        table = solution.rests_on.map(_as_frequencies)
        estimate = replace(estimate, cov_type="approximate")
    scores = Scores(solution.model, plane, whitener, well_conditioned=basis.inflation > 0)
    return _sandwiched(estimate, table, scores, cov_type, solution, spreading)


def _classical_and_drawn(
    estimate: Estimate, table: Table, scores: Scores, spreading: Spreading | None
) -> Estimate:
    """The classical covariance of a fit to all rows, plus the variance of drawing a sample."""
    covariance = estimate.covariance
    if not scores.model.dispersion_is_known:  # its squares were summed as if over all rows
        covariance = covariance * estimate.df_resid / (table.moments.represented - scores.rank)
    drawn = scores.whitener @ draw_meat(table, scores, spreading) @ scores.whitener.T
    return replace(estimate, covariance=covariance + drawn)


def _sandwiched(
    estimate: Estimate,
    table: Table,
    scores: Scores,
    cov_type: str,
    solution: Solution,
    spreading: Spreading | None,
) -> Estimate:
    whitener, kept, df_resid = scores.whitener, estimate.kept, estimate.df_resid
    dispersion = solution.dispersion
    # Each coefficient as a direction in the whitened coordinates.
    contrasts = shifted(whitener, -scores.plane.center)[slice(None) if kept.all() else kept]
    lengths = np.sqrt(np.einsum("ij,ij->i", contrasts, contrasts))
    contrasts /= lengths[:, None]
    clusters: dict[str, int] = {}
    one_way: list[Floats] = []
    if table.design.clusters:
        wanted = contrasts if cov_type == ROBUST else None
        middle, one_way, clusters = cluster_middle(table, scores, wanted, solution.absorbed)
        df_resid = min(clusters.values()) - 1
    elif cov_type == ROBUST and spreading:
        middle = spread_middle(table, scores, contrasts, spreading)
        estimate = replace(estimate, cov_type="two-phase")
    elif cov_type == ROBUST:
        middle = adjusted_row_middle(table, scores, contrasts)
    else:
        middle = row_middle(table, scores, jackknife=cov_type == "HC3")
    meat, df = middle.meat, np.full(len(kept), float(df_resid)) if clusters else estimate.df.copy()
    if cov_type == "HC1":
        meat = meat * table.moments.observations / df_resid
    if one_way and cov_type == ROBUST:
        meat = _positive_part(meat)
    if middle.df is not None:
        df[kept] = np.minimum(middle.df, df_resid)

    lacks_error = np.zeros(len(kept), bool)
    covariance = unwhitened(meat, whitener)
    variances = np.diag(covariance)[kept] / lengths**2
    if kept[INTERCEPT]:  # the usual intercept is not the plane's level
        variances[INTERCEPT] = contrasts[INTERCEPT] @ meat @ contrasts[INTERCEPT]
    # Sums by level are whitened only after they are taken, so their rounding grows with the rows.
    rounding = table.coded * _ROUNDING * table.counts.usable * np.diag(meat).mean()
    lacks_error[kept] = _lacking(middle, variances - abs(rounding), contrasts, dispersion)
    if len(middle.unseen):
        # Predictions still need a variance along those directions, and the classical one stands in.
        unseen = whitener @ middle.unseen.T
        covariance += dispersion * unseen @ unseen.T
    if one_way and cov_type == ROBUST:  # two ways never give a smaller error than one
        least = np.maximum(*(_along(own, contrasts) for own in one_way))
        shortfall = np.zeros(len(kept))
        shortfall[kept] = np.maximum(least - variances, 0) * lengths**2
        covariance += np.diag(shortfall)
    return replace(
        estimate,
        covariance=covariance,
        lacks_error=lacks_error,
        df=np.where(lacks_error, df_resid, df),
        df_resid=df_resid,
        clusters=clusters,
    )


def _lacking(middle: Middle, variances: Floats, contrasts: Floats, dispersion: float) -> Mask:
    """The contrasts whose error the residuals cannot show."""
    # The plain cluster sum is zero but for rounding along such a direction, and a two-way sum can
    # be negative.
    lacking = variances < _NEGLIGIBLE**2 * dispersion
    lacking |= np.square(contrasts @ middle.unseen.T).sum(axis=1) > _NEGLIGIBLE
    return lacking if middle.df is None else lacking | (middle.df == 0)


def _along(matrix: Floats, contrasts: Floats) -> Floats:
    return np.einsum("ij,ij->i", contrasts @ matrix, contrasts)


def _positive_part(matrix: Floats) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return matrix if values.min(initial=0) >= 0 else vectors * np.maximum(values, 0) @ vectors.T


def _as_frequencies(block: Block) -> Block:
    """A sample's rows as stand-ins for as many independent rows as their weights say."""
    counting = block.product_of(frozenset({Role.SELECTION, Role.FREQUENCY}))
    assert counting is not None
    return block.with_values({Role.FREQUENCY: counting, Role.SELECTION: np.ones(block.size)})
