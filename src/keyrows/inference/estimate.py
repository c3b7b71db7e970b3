"""Coefficients with their covariance."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from keyrows.arrays import Floats, Mask
from keyrows.errors import OptionError
from keyrows.layout import INTERCEPT
from keyrows.plane import Plane, shifted
from keyrows.reductions.census import Moments


@dataclass(frozen=True)
class Estimate:
    """The intercept always has its place. In a model without one, it is zero and not kept."""

    plane: Plane  # zero where not kept
    covariance: Floats  # of the plane's coefficients
    kept: Mask
    lacks_error: Mask  # rests on a row of leverage 1, whose error no residual can show
    scale: float  # the variance of an error of precision weight 1
    df: float
    rows: int
    rsquared: float
    cov_type: str

    @cached_property
    def params(self) -> Floats:
        """The usual coefficients, with the intercept at x = 0."""
        return np.where(self.kept, shifted(self.plane.coefficients, -self.plane.center), np.nan)

    @cached_property
    def params_covariance(self) -> Floats:
        shift = -self.plane.center
        covariance = shifted(shifted(self.covariance, shift).T, shift)
        unknown = ~self.kept | self.lacks_error
        covariance[unknown] = covariance[:, unknown] = np.nan
        return covariance

    def through_means(self, moments: Moments, sampled: bool) -> Estimate:
        """With the intercept ȳ - z̄ᵀβ from all rows (Zheng 2017, 1.6).

        At the means, the fit's error is the mean error, which the slopes do not share.
        """
        covariance = self.covariance.copy()
        covariance[INTERCEPT] = covariance[:, INTERCEPT] = 0.0
        spread = moments.squared_weight / moments.weight if sampled else 1.0
        covariance[INTERCEPT, INTERCEPT] = self.scale * spread / moments.weight
        plane = self.plane.through(moments.mean, moments.y_mean)
        return replace(self, plane=plane, covariance=covariance)


def critical_value(df: float, alpha: float) -> float:
    if not (isinstance(alpha, float | np.floating) and 0 < alpha < 1):
        raise OptionError(f"alpha must lie between 0 and 1, not {alpha!r}.")
    return float(stdtrit(df, 1 - alpha / 2))
