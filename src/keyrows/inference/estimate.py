"""Coefficients with their covariance and degrees of freedom."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import stdtrit

from keyrows.arrays import Floats, Mask
from keyrows.errors import OptionError
from keyrows.layout import INTERCEPT
from keyrows.plane import Plane, shifted


@dataclass(frozen=True)
class Estimate:
    """The intercept always has its place. In a model without one, it is zero and not kept.

    The masks and `df` are of the usual coefficients, whose intercept is at x = 0.
    """

    plane: Plane  # zero where not kept
    covariance: Floats  # of the plane's coefficients
    kept: Mask
    unbounded: Mask  # the likelihood goes on rising as these go to infinity
    lacks_error: Mask  # these rest on a single row or cluster, whose error no residual can show
    df: Floats  # of each coefficient's t distribution
    df_resid: float  # the observations less the coefficients, or the clusters less one
    cov_type: str
    clusters: dict[str, int]  # how many each column of clusters has

    @cached_property
    def params(self) -> Floats:
        params = shifted(self.plane.coefficients, -self.plane.center)
        return np.where(self.kept & ~self.unbounded, params, np.nan)

    @cached_property
    def params_covariance(self) -> Floats:
        shift = -self.plane.center
        covariance = shifted(shifted(self.covariance, shift).T, shift)
        unknown = ~self.kept | self.unbounded | self.lacks_error
        covariance[unknown] = covariance[:, unknown] = np.nan
        return covariance

    @cached_property
    def has_common_df(self) -> bool:
        return len(set(self.df[self.kept].tolist())) <= 1

    def inverse_df(self, combinations: Floats, centered: bool = False) -> Floats:
        """One over the degrees of freedom of each row's linear combination of the coefficients.

        It is the mean of the coefficients' own, weighted by what each adds to the variance. That
        is exact for one coefficient, and errs on the safe side for several. If `centered`, the
        combinations are of the plane's coefficients, whose level rests on all rows.
        """
        squares = combinations**2
        return self.mean_inverse_df(lambda vector: squares @ vector, centered)

    @np.errstate(divide="ignore", invalid="ignore")
    def mean_inverse_df(self, squares_times: Callable[[Floats], Floats], centered: bool) -> Floats:
        """The same, given a function that multiplies the squared combinations by a vector."""
        inverse = 1 / self.df
        if centered and self.plane.center.any():
            inverse[INTERCEPT] = inverse[self.kept].min()
        variances = np.nan_to_num(np.diag(self.covariance if centered else self.params_covariance))
        total = squares_times(variances)
        return np.where(total > 0, squares_times(variances * inverse) / total, inverse.min())


def critical_value(df: Any, alpha: float) -> Any:
    """The t distribution's, for one or many degrees of freedom."""
    require_alpha(alpha)
    return stdtrit(df, 1 - alpha / 2)


def require_alpha(alpha: float) -> None:
    if not (isinstance(alpha, float | np.floating) and 0 < alpha < 1):
        raise OptionError(f"alpha must lie between 0 and 1, not {alpha!r}.")
