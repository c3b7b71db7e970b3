"""Least squares on all rows at O(np) a pass, by preconditioned conjugate gradients."""

from dataclasses import dataclass, replace

import numpy as np

from keyrows.linalg import Basis
from keyrows.models.base import Solution
from keyrows.models.least_squares import LeastSquares, residual_products, without_offset
from keyrows.plane import Plane
from keyrows.table.table import Table

ROWS_PER_COLUMN = 20
# A pass costs about one read and the exact fit about p/16, so some eight passes pay from here on.
FEWEST_COLUMNS = 150
_CLOSE_ENOUGH = 0.05  # standard errors
_MOST_STEPS = 25


def is_faster_than_exact(table: Table) -> bool:
    """Only for a wide table in memory. From a file, every pass would be a decode."""
    return table.resident and table.width >= FEWEST_COLUMNS


@dataclass(frozen=True)
class Refinement:
    """Iterates until √(gᵀH⁻¹g) < 0.05σ, for the gradient g and a sample's estimate H of XᵀWX.

    If that does not happen, it gives the exact fit.
    """

    sample: Table
    basis: Basis  # the sample's, which whoever drew it has at hand

    def solve(self, table: Table, start: Plane | None = None) -> Solution:
        table = without_offset(table)
        whitener, moments = self.basis.whitener, table.moments
        plane, df = start or self._sample_fit(), max(moments.observations - self.basis.rank, 1)
        gradient, rss = residual_products(table, plane)
        direction = gradient = gradient @ whitener  # in these coordinates, H is the identity
        for _ in range(_MOST_STEPS):
            size = float(gradient @ gradient)
            if size <= _CLOSE_ENOUGH**2 * rss / df:
                total = moments.y_squares(about_mean=table.intercept)
                solution = LeastSquares().solution(table, plane, self.basis, rss, total)
                return replace(solution, rests_on=self.sample)
            # The gradient is linear, so its change over a trial step is the curvature along it.
            trial, trial_rss = residual_products(table, plane + whitener @ direction)
            curvature = gradient - trial @ whitener
            if not (bend := float(direction @ curvature)) > 0:
                break
            step = size / bend
            plane += step * (whitener @ direction)
            rss = trial_rss - bend * (1 - step) ** 2
            gradient = gradient - step * curvature
            direction = gradient + (gradient @ gradient) / size * direction
        return LeastSquares().solve(table)

    def _sample_fit(self) -> Plane:
        whitener = self.basis.whitener
        zero = Plane(self.sample.origin.x, np.zeros(len(whitener)))
        return zero + whitener @ (
            residual_products(without_offset(self.sample), zero)[0] @ whitener
        )
