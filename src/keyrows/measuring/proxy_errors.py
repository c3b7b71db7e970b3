"""The covariance of a fit that rests on a long model's predictions."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from keyrows.arrays import Floats, Ints, contains
from keyrows.inference.covariance import with_errors
from keyrows.inference.estimate import Estimate
from keyrows.inference.scores import Scores
from keyrows.measuring.long_model import Projection
from keyrows.models.base import Solution
from keyrows.plane import shifted
from keyrows.reductions.array_states import Summed
from keyrows.reductions.block import Block
from keyrows.reductions.roles import Role
from keyrows.reductions.rows import Rows
from keyrows.table.table import Table


def with_proxy_errors(
    projection: Projection, rows: Rows, long: Table, solution: Solution, cov_type: str
) -> Estimate:
    """J V Jᵀ + S + C + Cᵀ, with Satterthwaite's degrees of freedom for each coefficient.

    V is the sandwich of `solution`, the long model on the table `long` of the measured `rows`, and
    J is the derivative of the projection. S is the sandwich of the projection, which treats the
    predictions as responses: the table is itself a sample. C is the covariance of the two parts.
    """
    measured = with_errors(long, solution, cov_type)
    table = with_errors(projection.predicted, projection.solution, cov_type)
    center, count = table.plane.center, len(table.kept)
    derivative = projection.derivative(center, measured.plane.center)
    through = derivative @ measured.covariance @ derivative.T
    covariance = through + table.covariance
    if np.isfinite(covariance).all():
        turn = derivative @ shifted(np.eye(long.width + 1), measured.plane.center - long.origin.x)
        cross = _cross(projection, rows, long, solution, turn, center)
        covariance = _no_less_than_half(covariance, cross + cross.T)

    # The degrees of freedom are those of the usual coefficients, whose intercept is at x = 0.
    usual = shifted(np.eye(count), -center)
    first, second = (np.diag(usual @ own @ usual.T) for own in (through, table.covariance))
    combinations = usual @ derivative @ shifted(np.eye(long.width + 1), measured.plane.center)
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.where(first + second > 0, first / (first + second), 1.0)
        df = 1 / (share**2 * measured.inverse_df(combinations) + (1 - share) ** 2 / table.df)
    return replace(
        table,
        covariance=covariance,
        unbounded=table.unbounded | measured.unbounded[:count],
        lacks_error=measured.lacks_error[:count],
        df=np.where(np.isinf(df), df, np.fmin(df, max(measured.df_resid, 0))),
        df_resid=measured.df_resid,
        clusters=measured.clusters,
    )


def _cross(
    projection: Projection,
    rows: Rows,
    long: Table,
    solution: Solution,
    derivative: Floats,
    center: Floats,
) -> Floats:
    """Σ a bᵀ over the measured rows, or their clusters, for the influences a and b in each part.

    It is small for independent rows. But when the proxy shares in a cluster's effect, the
    prediction and the residual each carry some of it, and to leave this out could halve a variance.
    """
    own, width = projection.solution, projection.predicted.width
    first, second = (Scores(s.model, s.plane, s.basis.whitener) for s in (solution, own))
    if clusters := long.design.clusters:
        codes = np.unique(rows.groups[clusters[0]])
        a = long.scan(_ScoreTotals(first, clusters[0], codes))
        b = projection.predicted.scan(_ScoreTotals(second, clusters[0], codes))
    else:
        block = projection.long_model.predicted(width, rows.without(Role.SELECTION).block())
        a = long.scan(_ScoreTotals(first, None, np.arange(len(rows))))
        totals = _ScoreTotals(second, None, np.arange(len(rows)))
        b = totals.add(totals.start(), block)
        b /= np.reshape(rows.values.get(Role.FREQUENCY, 1.0), (-1, 1))
    turn = shifted(second.whitener, center - own.plane.center)
    return derivative @ first.whitener @ a.T @ b @ turn.T


@dataclass(frozen=True)
class _ScoreTotals(Summed):
    """The whitened scores, summed within each of some clusters, or else for each row."""

    scores: Scores
    clusters: str | None
    codes: Ints  # ascending

    label = "Standard errors"

    def start(self) -> Floats:
        return np.zeros((len(self.codes), self.scores.rank))

    def add(self, state: Floats, block: Block) -> Floats:
        for tile, scored in self.scores.tiles(block):
            positions = tile.positions
            own = (
                block.groups[self.clusters][positions] if self.clusters else positions + block.start
            )
            wanted = contains(self.codes, own)
            scores = tile.take(np.flatnonzero(wanted)).times(self.scores.metric.transform)
            scores *= scored.residual[wanted, None]
            np.add.at(state, np.searchsorted(self.codes, own[wanted]), scores)
        return state


def _no_less_than_half(covariance: Floats, change: Floats) -> Floats:
    """covariance + change, but at least half of `covariance` in every direction.

    The change is noisy, and the sum must be a covariance.
    """
    scale = np.sqrt(np.maximum(np.diag(covariance), np.finfo(float).tiny))
    values, vectors = np.linalg.eigh(covariance / scale / scale[:, None])
    real = values > 1e-13 * values.max(initial=0)
    root, inverse = vectors[:, real] * values[real] ** 0.5, vectors[:, real] * values[real] ** -0.5
    ratios, turn = np.linalg.eigh(inverse.T @ (change / scale / scale[:, None]) @ inverse)
    root = scale[:, None] * root @ turn
    return covariance + root * np.maximum(ratios, -0.5) @ root.T
