"""CR2: the correction of clustered errors for leverage, and their degrees of freedom."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from keyrows.arrays import Floats
from keyrows.inference.cluster_sums import ClusterSums, ClusterTotals, Grouping
from keyrows.inference.scores import FULL_LEVERAGE, Middle
from keyrows.models.absorbed import Absorbed, SpanningEffects
from keyrows.table.table import Table

# The exact correction takes a q × q matrix for each cluster, and its eigenvalues.
MOST_MATRICES, _MOST_CELLS, _MOST_WORK = 1000, 2e7, 3e9
_SMALL_NORM, _SERIES_ERROR = 0.2, 1e-13  # below that norm, a series needs at most 18 terms
_BATCH_CELLS = 1 << 15  # of the matrices whose series are summed together, in the cache
_INFLUENTIAL = 0.05  # a lower leverage changes a cluster's score by under 3%
_FEW_CLUSTERS = 20  # so few that most are influential
_DOMINANT = 0.3  # a leverage that is too high to be left uncorrected


def most_matrices(side: int) -> int:
    return int(min(MOST_MATRICES, _MOST_CELLS / max(side, 1) ** 2, _MOST_WORK / max(side, 1) ** 3))


def _for_effects_across(df: int, clusters: int, free: float) -> float:
    """Makes up for absorbed effects that span clusters, where their leverage is not computed.

    Each takes a degree of freedom, and effects that all clusters share take one cluster's worth.
    """
    return max(free / (free - df), clusters / (clusters - 1)) if df else 1.0


def whitened_squares(sums: Floats, whitener: Floats) -> Floats:
    """The cross products of the whitened sums, without a second array of their size."""
    meat = np.zeros((whitener.shape[1],) * 2)
    for first in range(0, len(sums), 4096):
        whitened = sums[first : first + 4096] @ whitener
        meat += whitened.T @ whitened
    return meat


def corrected_middle(
    table: Table,
    sums: ClusterSums,
    grouping: Grouping,
    totals: ClusterTotals,
    absorbed: Absorbed | None,
) -> Middle:
    """CR2 and its degrees of freedom (Bell and McCaffrey 2002).

    Where the clusters are too many for each to have its matrix, a second pass makes those of the
    influential ones. The others are corrected by their mean leverage over the contrasts.
    """
    scores, contrasts, count = sums.scores, sums.contrasts, totals.numbering.count
    across = absorbed.across(*grouping.columns) if absorbed else 0
    factor = _for_effects_across(across, count, table.moments.observations - scores.rank - 1)
    effects = absorbed.effects[grouping.columns[0]] if absorbed and across else None
    side = scores.rank + (effects.width if effects else 0)
    room = most_matrices(side) if effects else 0  # for clusters whose matrices include the effects

    def exact(own: ClusterTotals) -> tuple[Floats, Floats, Floats, Floats]:
        if own.numbering.count <= room:
            return _exact(own, sums, effects)
        meat, unseen, total, squares = _exact(own, sums, None)
        return factor * meat, unseen, total, squares

    # With many effects the matrices are costly, and only the influential clusters need them.
    if room >= _FEW_CLUSTERS and count > max(most_matrices(3 * side), _FEW_CLUSTERS):
        sums.drop_matrices(totals)
    if totals.curvatures.shape[1]:
        meat, unseen, total, squares = exact(totals)
        return Middle(meat, unseen, _satterthwaite(total, squares))

    meat, unseen = np.zeros((scores.rank, scores.rank)), np.zeros((0, scores.rank))
    total, squares = np.zeros((2, len(contrasts)))
    leverages, sizes = totals.leverages, totals.weights[:, 0]
    influential = leverages.max(axis=1) > _INFLUENTIAL
    if room:
        influential |= sizes > _INFLUENTIAL * sizes.sum()
    if 0 < np.count_nonzero(influential) <= sums.most_matrices:
        again = replace(
            sums, groupings=[grouping], only=np.sort(totals.numbering.labels[influential])
        )
        meat, unseen, total, squares = exact(table.scan(again)[0])
        leverages[influential] = totals.scores[influential] = 0.0
    untrusted = leverages.max(axis=0) > _DOMINANT
    np.minimum(leverages, _DOMINANT, out=leverages)
    totals.scores /= np.sqrt(1 - leverages.mean(axis=1))[:, None]
    weights = _mean_weights(totals)
    total += weights @ leverages
    squares += np.einsum("g,gj,gj->j", weights**2, leverages, leverages / (1 - leverages))
    df = np.where(untrusted, 0.0, _satterthwaite(total, squares))
    return Middle(meat + factor * whitened_squares(totals.scores, scores.whitener), unseen, df)


def _exact(
    totals: ClusterTotals, sums: ClusterSums, effects: SpanningEffects | None
) -> tuple[Floats, Floats, Floats, Floats]:
    """The meat, the unseen directions, and tr Ω and tr Ω² for each contrast c.

    A cluster with the curvature H has its score multiplied by A = (I - H)^(-1/2), on the directions
    whose leverage is below 1. Ω holds the covariances of the clusters' terms in c's variance:
    cᵀHc on its diagonal, and elsewhere minus the inner products of their vectors HAc.
    """
    scores, contrasts = sums.scores, sums.contrasts
    matrices, whitened, rank = sums.matrices(totals), totals.scores @ scores.whitener, scores.rank
    if effects:  # further columns, which are orthogonal to the others
        parts = effects.in_clusters(totals.numbering.labels, scores.plane)
        mixed = parts.with_columns @ scores.whitener
        matrices = np.block([[matrices, mixed.transpose(0, 2, 1)], [mixed, parts.curvatures]])
        whitened = np.hstack([whitened, parts.scores])
    corrections, lone = _corrections(matrices)
    corrected = np.einsum("gij,gj->gi", corrections[:, :rank], whitened)

    weights, along = _mean_weights(totals)[:, None], contrasts @ matrices[:, :rank]
    diagonal = np.einsum("gcj,cj->gc", along[..., :rank], contrasts) * weights
    squares = (diagonal**2).sum(axis=0)
    for at, own in enumerate((along @ corrections).transpose(1, 0, 2)):
        own = own * np.sqrt(weights)
        products = own @ own.T if len(own) < own.shape[1] else own.T @ own
        lengths = np.einsum("gi,gi->g", own, own)
        squares[at] += max(np.vdot(products, products) - lengths @ lengths, 0.0)
    return corrected.T @ corrected, lone[:, :rank], diagonal.sum(axis=0), squares


def _corrections(curvatures: Floats) -> tuple[Floats, Floats]:
    """Each cluster's A, and the directions of leverage 1, which are taken out of its curvature."""
    norms = np.sqrt(np.einsum("gij,gij->g", curvatures, curvatures))
    small, corrections = norms < _SMALL_NORM, np.empty_like(curvatures)
    clusters, height = np.flatnonzero(small), max(_BATCH_CELLS // max(curvatures[0].size, 1), 1)
    for first in range(0, len(clusters), height):
        own = clusters[first : first + height]
        corrections[own] = _by_series(curvatures[own], norms[own].max())
    leverages, vectors = np.linalg.eigh(curvatures[~small])
    seen, directions = leverages < FULL_LEVERAGE, vectors.transpose(0, 2, 1)
    roots = np.where(seen, 1 - leverages, np.inf) ** -0.5
    corrections[~small] = vectors * roots[:, None] @ directions
    curvatures[~small] = vectors * (leverages * seen)[:, None] @ directions
    return corrections, directions[~seen]


def _by_series(curvatures: Floats, norm: float) -> Floats:
    """(I - H)^(-1/2) by the binomial series, which takes far less time than eigenvalues do."""
    total = np.zeros_like(curvatures)
    total[:] = np.eye(curvatures.shape[1])
    term, power = total, 0
    while norm ** (power := power + 1) > _SERIES_ERROR:
        term = term @ curvatures
        term *= 1 - 0.5 / power
        total += term
    return total


def _mean_weights(totals: ClusterTotals) -> Floats:
    """How many rows each cluster's rows stand for, which scales its share of a variance."""
    curvature, weighted = totals.weights.T
    return np.divide(weighted, curvature, out=np.ones(len(curvature)), where=curvature > 0)


def _satterthwaite(total: Floats, squares: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.fmax(total**2 / squares, 1.0)
