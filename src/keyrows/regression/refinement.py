"""The coefficients of all rows at O(np) a pass, by preconditioned conjugate gradients."""

from dataclasses import replace

import numpy as np

from keyrows.design.table import Table
from keyrows.methods.pool import Pool
from keyrows.regression.estimate import Estimate
from keyrows.regression.least_squares import conclude, residual_products

ROWS_PER_COLUMN = 20
# A pass costs about one read and the exact fit about p/16, so some eight passes pay from here on.
FEWEST_COLUMNS = 150
_CLOSE_ENOUGH = 0.05  # standard errors
_MOST_STEPS = 25


def pays(table: Table) -> bool:
    """Whether refinement beats the exact fit. From a file, every pass would be a decode."""
    return table.store.held and table.width >= FEWEST_COLUMNS


def refine(table: Table, pool: Pool) -> Estimate | None:
    """Iterate until √(gᵀH⁻¹g) < 0.05σ, where H is the pool's estimate of XᵀWX and g the gradient.

    The covariance is σ²H⁻¹, and so approximate. None if the iteration does not converge.
    """
    basis, center, moments = pool.sample.basis, pool.center, table.moments
    whitener, df = basis.whitener, max(moments.count - basis.rank, 1)
    sample = table.of(pool.rows.weighted(1 / pool.probability))
    coefficients = whitener @ (
        residual_products(sample, center, np.zeros(len(whitener)))[0] @ whitener
    )

    gradient, rss = residual_products(table, center, coefficients)
    gradient = gradient @ whitener  # from here on in whitened coordinates, where H is the identity
    direction = gradient
    for _ in range(_MOST_STEPS):
        size = float(gradient @ gradient)
        if size <= _CLOSE_ENOUGH**2 * rss / df:
            total = moments.y_squares(about_mean=table.intercept)
            estimate = conclude(table, basis, center, coefficients, rss, total, "classical")
            return replace(estimate, cov_type="approximate")
        # The gradient is linear, so its change over a trial step is the curvature along it.
        trial, trial_rss = residual_products(table, center, coefficients + whitener @ direction)
        curvature = gradient - trial @ whitener
        if not (bend := float(direction @ curvature)) > 0:
            return None
        step = size / bend
        coefficients = coefficients + step * (whitener @ direction)
        rss = trial_rss - bend * (1 - step) ** 2
        gradient = gradient - step * curvature
        direction = gradient + (gradient @ gradient) / size * direction
    return None
