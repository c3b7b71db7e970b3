"""How far a fit is from what it aims at: the fit to all rows, or a simulation's true model."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np
from scipy.linalg import solve_triangular

from keyrows.api.fit_result import Fit
from keyrows.arrays import Floats
from keyrows.layout import INTERCEPT, SLOPES
from keyrows.models.least_squares import LEAST_SQUARES, without_offset
from keyrows.plane import Plane
from keyrows.studies.comparing.losses import Gaps
from keyrows.table.table import Table

# A fit is perfect, but for rounding, if it leaves at most this share of:
_NO_RESIDUAL = 1e-14  # the sum of squares
_NO_LOSS = 1e-10  # the null deviance


class Target(ABC):
    """The coefficients that a fit should find, and their loss.

    The loss is the squared error, a GLM's deviance, or the check loss of a quantile.
    """

    params: Floats  # NaN for a term that has no finite estimate
    loss: float  # the target's own loss, as a mean over the rows

    def __init__(self, table: Table) -> None:
        self.table = table

    @abstractmethod
    def gaps(self, plane: Plane) -> tuple[float, float]:
        """The mean loss beyond the target's, and the mean squared difference of the predictions."""

    def errors(self, plane: Plane) -> dict[str, float]:
        slopes = (plane.slopes - self.params[SLOPES])[~self.table.basis.aliased]
        slopes = slopes[~np.isnan(slopes)]
        intercept = plane(np.zeros(self.table.width)) - self.params[INTERCEPT]
        excess, squared_gap = self.gaps(plane)
        return {
            "excess_error": excess / self.loss if self.loss else np.nan,
            "prediction_error": squared_gap,
            "slope_error": slopes @ slopes if len(slopes) or not self.table.width else np.nan,
            "intercept_error": intercept**2,
        }

    def coverage(self, fit: Fit) -> float:
        """The share of the slopes' 95% intervals that hold the target's slope."""
        lower, upper = fit.conf_int().to_numpy()[self.table.intercept :].T
        slopes = self.params[SLOPES]
        holds = ((lower <= slopes) & (slopes <= upper))[~np.isnan(lower + slopes)]
        return holds.mean() if len(holds) else np.nan


def exact_target(table: Table, exact: Fit) -> Target:
    if exact.model == LEAST_SQUARES:
        return _ExactLeastSquares(without_offset(table), exact)
    return _ExactFit(table, exact)


class _ExactFit(Target):
    """Errors are averaged over all rows, which takes a pass."""

    def __init__(self, table: Table, exact: Fit) -> None:
        super().__init__(table)
        self.params, self._own = exact.estimate.params, exact.estimate.plane
        self._model = exact.model
        perfect = exact.deviance <= _NO_LOSS * exact.null_deviance or not exact.null_deviance
        self.loss = 0.0 if perfect else exact.deviance / table.moments.weight

    def gaps(self, plane: Plane) -> tuple[float, float]:
        sums = self.table.scan(Gaps(self._model, self._own, plane)) / self.table.moments.weight
        return max(sums[0], 0.0), sums[1]  # the exact fit's loss is the least, but for rounding


class _ExactLeastSquares(Target):
    """Errors are averaged over all rows, through their cross products and with no further pass."""

    def __init__(self, table: Table, exact: Fit) -> None:
        super().__init__(table)
        basis = table.basis
        self.params, self._own = exact.estimate.params, exact.estimate.plane.about(table.origin.x)
        perfect = basis.rss <= _NO_RESIDUAL * (basis.effects @ basis.effects)
        self.loss = 0.0 if perfect else basis.rss / table.moments.weight

    def gaps(self, plane: Plane) -> tuple[float, float]:
        basis = self.table.basis
        difference = plane.about(self._own.center).coefficients - self._own.coefficients
        gap = solve_triangular(basis.whitener[basis.kept], difference[basis.kept])
        error = gap @ gap / self.table.moments.weight
        return error, error
