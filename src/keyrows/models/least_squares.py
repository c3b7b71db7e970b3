"""Least squares. A sample is a small table, so its fit is the same as that of all rows."""

from dataclasses import dataclass

from keyrows.arrays import Array, Floats
from keyrows.layout import INTERCEPT, ONE_AND_X, Y
from keyrows.models.base import Model, Solution
from keyrows.plane import Plane
from keyrows.reductions.gram import Gradient
from keyrows.table.table import Table

# Past these, the normal equations may keep under ten digits, and residuals are worth a pass.
_MOST_INFLATION, _MOST_EXPLAINED = 1e4, 1e6


@dataclass(frozen=True)
class LeastSquares(Model):
    """Minimises Σ w (y - η)², from one pass of cross products."""

    def solve(self, table: Table, start: Plane | None = None) -> Solution:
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
        return Solution(plane, basis, rss, total)

    def residual(self, y: Array, eta: Floats) -> Floats:
        return y - eta

    def curvature(self, y: Array, eta: Floats) -> None:
        return None

    def mean(self, eta: Floats) -> Floats:
        return eta


def residual_products(table: Table, plane: Plane) -> tuple[Floats, float]:
    """Σ w e (1, x - center) and Σ w e² for the residuals e, at the cost of one read."""
    sums = table.scan(Gradient(plane))
    return sums[ONE_AND_X], float(sums[Y])
