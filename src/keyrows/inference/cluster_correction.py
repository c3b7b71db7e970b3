"""CR2: the correction of clustered errors for leverage, and their degrees of freedom."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from keyrows.arrays import Floats
from keyrows.engines.base import Engine
from keyrows.inference.cluster_sums import ClusterSums, ClusterTotals, Grouping
from keyrows.inference.scores import Middle, Scores
from keyrows.jit import fast_lean_kernel
from keyrows.models.absorbed import Absorbed, SpanningEffects
from keyrows.table.table import Table
from keyrows.triangular import whitened

# The exact correction takes a q × q matrix for each cluster, and its eigenvalues.
MOST_MATRICES, _MOST_CELLS, _MOST_WORK = 1000, 2e7, 3e9
_SMALL_NORM, _SERIES_ERROR = 0.3, 1e-12  # below that norm, a series needs at most 22 terms
_BATCH_CELLS = 1 << 15  # of the matrices that are corrected together, in the cache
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


def whitened_squares(sums: Floats, scores: Scores, engine: Engine) -> Floats:
    """The cross products of the whitened sums, without a second array of their size."""
    whitener = scores.whitener
    later = scores.well_conditioned and len(sums) > 2 * len(whitener)  # then it is less work

    def squares(span: tuple[int, int]) -> Floats:
        meat = np.zeros((len(whitener) if later else scores.rank,) * 2)
        for rows in _batches(span, 4096):
            own = sums[rows] if later else sums[rows] @ whitener
            meat += own.T @ own
        return meat

    meat = reduce(np.add, engine.split(squares, *sums.shape))
    return whitened(meat, whitener) if later else meat


def _batches(span: tuple[int, int], size: int) -> list[slice]:
    return [slice(first, min(first + size, span[1])) for first in range(*span, size)]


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
            return _exact(own, sums, effects, table.engine)
        meat, unseen, total, squares = _exact(own, sums, None, table.engine)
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
    influential = np.zeros(count, bool)
    influential[np.flatnonzero(leverages > _INFLUENTIAL) // len(contrasts)] = True
    if room:
        influential |= sizes > _INFLUENTIAL * sizes.sum()
    if 0 < np.count_nonzero(influential) <= sums.most_matrices:
        again = replace(
            sums, groupings=[grouping], only=np.sort(totals.numbering.labels[influential])
        )
        meat, unseen, total, squares = exact(table.scan(again)[0])
        leverages[influential] = totals.scores[influential] = 0.0
    largest = np.zeros(len(contrasts))
    _correct_by_means(leverages, _mean_weights(totals), totals.scores, (largest, total, squares))
    df = np.where(largest > _DOMINANT, 0.0, _satterthwaite(total, squares))
    return Middle(meat + factor * whitened_squares(totals.scores, scores, table.engine), unseen, df)


@fast_lean_kernel
def _correct_by_means(leverages: Floats, weights: Floats, scores: Floats, out: tuple) -> None:
    """Correct each score in place. For each contrast, find the top leverage, tr Ω and tr Ω²."""
    largest, total, squares = out
    for g in range(len(leverages)):
        mean = 0.0
        for j in range(len(total)):
            largest[j], h = max(largest[j], leverages[g, j]), min(leverages[g, j], _DOMINANT)
            mean += h / len(total)
            total[j] += weights[g] * h
            squares[j] += (weights[g] * h) ** 2 / (1 - h)
        factor = 1 / np.sqrt(1 - mean)
        for j in range(scores.shape[1]):
            scores[g, j] *= factor


def _exact(
    totals: ClusterTotals, sums: ClusterSums, effects: SpanningEffects | None, engine: Engine
) -> tuple[Floats, Floats, Floats, Floats]:
    """The meat, the unseen directions, and tr Ω and tr Ω² for each contrast c.

    A cluster with the curvature H has its score multiplied by A = (I - H)^(-1/2), on the directions
    whose leverage is below 1. Ω holds the covariances of the clusters' terms in c's variance:
    cᵀHc on its diagonal, and elsewhere minus the inner products of their vectors HAc.
    """
    scores, contrasts, count = sums.scores, sums.contrasts, totals.numbering.count
    uncorrected, rank = totals.scores @ scores.whitener, scores.rank
    if effects:  # further columns, which are orthogonal to the others
        parts = effects.in_clusters(totals.numbering.labels, scores.plane)
        uncorrected = np.hstack([uncorrected, parts.scores])
    side, weights = uncorrected.shape[1], _mean_weights(totals)[:, None]
    corrected, diagonal = np.empty((count, rank)), np.empty((count, len(contrasts)))
    vectors = np.empty((len(contrasts), count, side))

    def correct(own: slice) -> Floats:
        matrices = sums.matrices(totals.curvatures[own])
        if effects:
            mixed = parts.with_columns[own] @ scores.whitener
            matrices = np.block([[matrices, mixed.mT], [mixed, parts.curvatures[own]]])
        corrections, lone = _corrections(matrices, scores.full_leverage)
        corrected[own] = np.einsum("gij,gj->gi", corrections[:, :rank], uncorrected[own])
        along = contrasts @ matrices[:, :rank]
        diagonal[own] = np.einsum("gcj,cj->gc", along[..., :rank], contrasts) * weights[own]
        along *= np.sqrt(weights[own, None])
        np.matmul(along, corrections, out=vectors[:, own].transpose(1, 0, 2))
        return lone[:, :rank]

    def off_diagonal(own: Floats) -> float:
        products = own @ own.T if count < side else own.T @ own
        lengths = np.einsum("gi,gi->g", own, own)
        return max(float(np.vdot(products, products) - lengths @ lengths), 0.0)

    def shared(work: Callable[[Any], Any], items: Any) -> list[Any]:
        return (
            engine.in_process.map(work, items)
            if vectors.size > _BATCH_CELLS
            else list(map(work, items))
        )

    unseen = np.vstack(shared(correct, _batches((0, count), max(_BATCH_CELLS // side**2, 1))))
    squares = (diagonal**2).sum(axis=0) + shared(off_diagonal, vectors)
    return corrected.T @ corrected, unseen, diagonal.sum(axis=0), squares


def _corrections(curvatures: Floats, full_leverage: float) -> tuple[Floats, Floats]:
    """Each cluster's A, and the directions of leverage 1, which are taken out of its curvature."""
    squares = curvatures @ curvatures
    norms = np.einsum("gij,gij->g", squares, squares) ** 0.25  # no eigenvalue is larger
    if (small := norms < _SMALL_NORM).all():
        return _by_series(curvatures, squares, norms.max()), np.zeros((0, curvatures.shape[1]))
    corrections = np.empty_like(curvatures)
    corrections[small] = _by_series(curvatures[small], squares[small], norms[small].max(initial=0))
    leverages, vectors = np.linalg.eigh(curvatures[~small])
    seen, directions = leverages < full_leverage, vectors.mT
    roots = np.where(seen, 1 - leverages, np.inf) ** -0.5
    corrections[~small] = vectors * roots[:, None] @ directions
    curvatures[~small] = vectors * (leverages * seen)[:, None] @ directions
    return corrections, directions[~seen]


def _by_series(curvatures: Floats, squares: Floats, norm: float) -> Floats:
    """(I - H)^(-1/2) by the binomial series, which takes far less time than eigenvalues do.

    It is summed two terms at a time, by Horner's rule in H².
    """
    factors, every = [1.0, 0.5], np.arange(curvatures.shape[1])
    while len(factors) % 2 or factors[-1] * norm ** len(factors) > _SERIES_ERROR:
        factors.append(factors[-1] * (1 - 0.5 / len(factors)))
    total = None
    while factors:
        pair = factors.pop() * curvatures
        pair[:, every, every] += factors.pop()
        total = pair if total is None else np.add(total @ squares, pair, out=pair)
    return pair


def _mean_weights(totals: ClusterTotals) -> Floats:
    """How many rows each cluster's rows stand for, which scales its share of a variance."""
    curvature, weighted = totals.weights.T
    return np.divide(weighted, curvature, out=np.ones(len(curvature)), where=curvature > 0)


def _satterthwaite(total: Floats, squares: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.fmax(total**2 / squares, 1.0)
