"""The fit check: whether a fit to extreme rows also suits ordinary ones."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import fdtrc

from keyrows.arrays import Floats, Ints, contains, distinct
from keyrows.hashing import draw_rows, stream
from keyrows.inference.estimate import Estimate
from keyrows.layout import ONE_AND_X, Y
from keyrows.linalg import Basis, cross_products, decompose
from keyrows.models.base import Model
from keyrows.plane import Plane
from keyrows.reductions.likelihood import linear_predictor
from keyrows.reductions.roles import Role
from keyrows.reductions.rows import Rows
from keyrows.reductions.sweep import Center
from keyrows.table.table import Table

_ROWS = 4000
_CELLS = 120_000  # or a 500th of the table: the check must cost little beside the selection
_COLUMNS = 64
_LEVEL, _MATTERS = 0.01, 0.05
_CURVATURE_FLOOR = 0.1  # of the mean
_FARTHEST = 100.0  # an η within this keeps the squares of exp(η) finite


@dataclass(frozen=True)
class Check:
    """`excess` estimates the squared error beyond that of the fit to all rows, as a share of it."""

    excess: float
    pvalue: float

    @property
    def failed(self) -> bool:
        return self.pvalue < _LEVEL and self.excess > _MATTERS


def check_rows(table: Table, seed: int) -> Ints:
    """The numbers of the random rows on which a fit is to be checked."""
    count = min(_ROWS, max(_CELLS // (table.width + 1), table.size // 500, 8 * _COLUMNS))
    return distinct(draw_rows(stream(seed, "check"), count, table.size))


def other_rows(table: Table, candidates: Ints, used: Ints) -> Rows | None:
    """The usable ones among the candidates that are not in use already."""
    others = candidates[~contains(used, candidates)]
    if not len(others):
        return None
    return table.take(others).usable() if table.counts.passing.dropped else table.take(others)


def check_fit(table: Table, estimate: Estimate, used: Rows, others: Rows | None) -> Check | None:
    """Regress the residuals of other, random rows on the design: a true model leaves only noise.

    That noise has two independent parts, the new rows' errors and the error of the estimate. A
    wide design is checked on its first columns and on the fitted values. None if rows are too few.
    """
    if not others or not np.isfinite(estimate.covariance).all():
        return None
    z, fitted = _with_residuals(others, estimate.plane)
    probes = _probes(z, fitted)
    if len(z) < 3 * probes.shape[1]:
        return None
    products = probes.T @ z
    basis = _regress(probes, products if probes is z else None, table.intercept)
    df = len(z) - basis.rank
    noise, explained = basis.rss / df, basis.effects @ basis.effects
    # An exact relation leaves only rounding, which is no evidence of anything.
    if explained <= 1e-20 * (fitted @ fitted):
        return Check(0.0, 1.0)

    reach = basis.whitener.T @ products[ONE_AND_X, ONE_AND_X]
    covariance = reach @ estimate.covariance @ reach.T + noise * np.eye(basis.rank)
    statistic = basis.effects @ np.linalg.solve(covariance, basis.effects) / basis.rank
    pvalue = float(fdtrc(basis.rank, min(df, estimate.df_resid), statistic))

    weight = 1.0
    if pvalue < _LEVEL:  # the figure will be reported, so let it speak for the chosen rows too
        weight = (table.counts.usable - len(used)) / len(z)
        chosen = _probes(*_with_residuals(used, estimate.plane))
        basis = _regress(np.vstack([probes * np.sqrt(weight), chosen]), None, table.intercept)
    by_chance = basis.rank * noise * weight
    excess = (basis.effects @ basis.effects - by_chance) / max(basis.rss + by_chance, 1e-300)
    return Check(max(float(excess), 0.0), pvalue)


def check_glm(
    table: Table, model: Model, estimate: Estimate, used: Rows, others: Rows | None
) -> Check | None:
    """`check_fit` on the working response η + e/v, for the residual e and the curvature v.

    With the weights v, that is the score test of the estimate on the other rows.
    """
    if not others:
        return None
    plane = estimate.plane

    def terms(rows: Rows) -> tuple[Floats, Floats]:
        eta = np.clip(linear_predictor(rows.block(), plane), -_FARTHEST, _FARTHEST)
        curvature = model.curvature(rows.response, eta)
        residual = model.residual(rows.response, eta)
        return residual, np.ones(len(rows)) if curvature is None else curvature

    # Without a floor, one row that the fit is wrongly sure of would pass for all the noise.
    floor = _CURVATURE_FLOOR * terms(others)[1].mean()

    def working(rows: Rows) -> Rows:
        residual, curvature = terms(rows)
        weights = np.maximum(curvature, floor)
        values = {Role.RESPONSE: plane(rows.x) + residual / weights, Role.WORKING: weights}
        return replace(rows, values={**rows.values, **values})

    return check_fit(table, estimate, working(used), working(others))


def _with_residuals(rows: Rows, plane: Plane) -> tuple[Floats, Floats]:
    """√w (1, x - center, residual) for usable rows, and √w times their fitted values."""
    tile = rows.block().known_usable().tile(Center(plane.center, 0.0))
    fitted = tile.z @ plane.coefficients
    np.subtract(tile.y, fitted, out=tile.y)
    return tile.cells, fitted


def _probes(z: Floats, fitted: Floats) -> Floats:
    """The columns that the residuals are regressed on, and then the residuals."""
    if z.shape[1] <= 2 * _COLUMNS:
        return z
    return np.column_stack([z[:, :_COLUMNS], fitted, z[:, Y]])


def _regress(probes: Floats, products: Floats | None, intercept: bool) -> Basis:
    def gram(turn: Floats | None) -> Floats:
        return cross_products(probes, turn) if products is None or turn is not None else products

    return decompose(gram, np.zeros(probes.shape[1] - 2), intercept)
