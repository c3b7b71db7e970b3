"""Least squares on a table. A sample is a small table, so this is the only fit there is."""

import numpy as np

from keyrows.arrays import Floats
from keyrows.design.table import Table
from keyrows.linalg import Basis
from keyrows.reductions.gram import Gradient
from keyrows.reductions.sweep import Center
from keyrows.regression.estimate import Estimate
from keyrows.regression.sandwich import sandwich

# Past these, the normal equations may keep under ten digits, and residuals are worth a pass.
_MOST_INFLATION, _MOST_EXPLAINED = 1e4, 1e6


def least_squares(table: Table, cov_type: str) -> Estimate:
    """Minimise Σ w (y - xᵀβ)²."""
    basis, origin = table.basis, table.origin
    coefficients, rss = basis.whitener @ basis.effects, basis.rss
    coefficients[0] += origin.y
    explained = basis.effects[table.intercept :]
    total = rss + float(explained @ explained)
    if basis.inflation > _MOST_INFLATION or (basis.inflation and total > _MOST_EXPLAINED * rss):
        gradient, rss = residual_products(table, origin.x, coefficients)
        correction = gradient @ basis.whitener
        coefficients += basis.whitener @ correction
        rss = max(rss - float(correction @ correction), 0.0)
    return conclude(table, basis, origin.x, coefficients, rss, total, cov_type)


def residual_products(table: Table, center: Floats, coefficients: Floats) -> tuple[Floats, float]:
    """Σ w e (1, x - center) and Σ w e², at the cost of one read."""
    sums = table.scan(Gradient(Center(center, float(coefficients[0])), coefficients[1:]))
    return sums[:-1], float(sums[-1])


def conclude(
    table: Table,
    basis: Basis,
    center: Floats,
    coefficients: Floats,
    rss: float,
    total: float,
    cov_type: str,
) -> Estimate:
    """Add the covariance, and move to the means, where the intercept is free of the slopes."""
    rows = table.counts.usable
    df: float = rows - basis.rank
    scale = rss / df if df > 0 else np.nan
    whitener, unsure = basis.whitener, np.zeros(len(basis.kept), bool)
    middle = None
    if cov_type != "classical":
        middle, unsure, df = sandwich(table, basis, center, coefficients, scale, cov_type)
    if table.intercept:
        shift, center = table.moments.mean - center, table.moments.mean
        whitener, coefficients = whitener.copy(), coefficients.copy()
        whitener[0] += shift @ whitener[1:]
        coefficients[0] += shift @ coefficients[1:]
    covariance = whitener @ whitener.T * scale if middle is None else whitener @ middle @ whitener.T
    rsquared = 1 - rss / total if total > 0 else np.nan
    return Estimate(
        center, coefficients, covariance, basis.kept, unsure, scale, df, rows, rsquared, cov_type
    )
