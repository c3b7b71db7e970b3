"""Least squares. A sample is a small table, so its fit is the same as that of all rows."""

from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Array, Floats
from keyrows.layout import INTERCEPT, ONE_AND_X, Y
from keyrows.linalg import Basis
from keyrows.models.base import Model, Solution
from keyrows.plane import Plane
from keyrows.reductions.block import Block
from keyrows.reductions.gram import Gradient
from keyrows.reductions.roles import Role
from keyrows.table.table import Table

# Past these, the normal equations may keep under ten digits, and residuals are worth a pass.
_MOST_INFLATION, _MOST_EXPLAINED = 1e4, 1e6


@dataclass(frozen=True)
class LeastSquares(Model):
    """Minimises Σ w (y - η)², from one pass of cross products."""

    name = "gaussian"

    def solve(self, table: Table, start: Plane | None = None) -> Solution:
        table = without_offset(table)
        basis, origin = table.basis, table.origin
        coefficients, rss = basis.whitener @ basis.effects, basis.rss
        coefficients[INTERCEPT] += origin.y
        plane = Plane(origin.x, coefficients)
        explained = basis.effects[table.intercept :]
        total = rss + float(explained @ explained)
        if basis.inflation > _MOST_INFLATION or (basis.inflation and total > _MOST_EXPLAINED * rss):
            gradient, rss = residual_products(table, plane)
            correction = gradient @ basis.whitener
            plane += basis.whitener @ correction
            rss = max(rss - float(correction @ correction), 0.0)
        return self.solution(table, plane, basis, rss, total)

    def solution(
        self, table: Table, plane: Plane, basis: Basis, rss: float, total: float
    ) -> Solution:
        """With the variance and the normal likelihood that follow from the residuals' squares."""
        moments = table.moments
        n, df = moments.observations, moments.observations - basis.rank
        with np.errstate(divide="ignore"):
            log_likelihood = (moments.log_precision - n * (1 + np.log(2 * np.pi * rss / n))) / 2
        variance = rss / df if df > 0 else np.nan
        if (constant := _constant(table, basis)) is not None:
            total = moments.y_squares(about_mean=True)
        return Solution(self, plane, basis, rss, total, variance, float(log_likelihood), constant)

    def residual(self, y: Array, eta: Floats) -> Floats:
        return y - eta

    def curvature(self, y: Array, eta: Floats) -> None:
        return None

    def mean(self, eta: Floats) -> Floats:
        return eta


LEAST_SQUARES = LeastSquares()


def _constant(table: Table, basis: Basis) -> Floats | None:
    """With no intercept, the coefficients that give 1 in every row, as a factor's dummies do."""
    if table.intercept:
        return None
    moments = table.moments
    effects = moments.weight * np.append(1.0, moments.mean) @ basis.whitener
    rounding = 1e-13 * max(basis.inflation, 100)
    return (
        basis.whitener @ effects if abs(effects @ effects / moments.weight - 1) < rounding else None
    )


def without_offset(table: Table) -> Table:
    """The table with any offset taken from its response, for a loss that depends on y - η alone."""
    return table.map(_less_offset) if Role.OFFSET in table.roles else table


def _less_offset(block: Block) -> Block:
    offset = block.values[Role.OFFSET]
    with np.errstate(invalid="ignore"):
        return block.with_values({Role.RESPONSE: block.response - offset, Role.OFFSET: 0 * offset})


def residual_products(table: Table, plane: Plane) -> tuple[Floats, float]:
    """Σ w e (1, x - center) and Σ w e² for the residuals e, at the cost of one read."""
    sums = table.scan(Gradient(plane))
    return sums[ONE_AND_X], float(sums[Y])
