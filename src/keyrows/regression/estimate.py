"""A fitted linear model, as numbers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from keyrows.arrays import Floats, Mask
from keyrows.reductions.census import Moments


@dataclass(frozen=True)
class Estimate:
    """ŷ = coefficients · (1, x - center). About a center, an offset in x costs no digits.

    Position 0 is always there; it is zero and not kept in a model with no intercept.
    """

    center: Floats
    coefficients: Floats  # zero where not kept
    covariance: Floats
    kept: Mask
    unsure: Mask  # rests on a row of leverage 1, whose error no residual can show
    scale: float  # the variance of an error of weight 1
    df: float
    rows: int
    rsquared: float
    cov_type: str

    @cached_property
    def params(self) -> Floats:
        params = self.coefficients.copy()
        params[0] -= self.center @ params[1:]
        return np.where(self.kept, params, np.nan)

    @cached_property
    def params_covariance(self) -> Floats:
        covariance = self.covariance.copy()
        covariance[0] -= self.center @ covariance[1:]
        covariance[:, 0] -= covariance[:, 1:] @ self.center
        unknown = ~self.kept | self.unsure
        covariance[unknown] = covariance[:, unknown] = np.nan
        return covariance

    def through_means(self, moments: Moments, sampled: bool) -> Estimate:
        """With the intercept ȳ - z̄ᵀβ from all rows (Zheng 2017, 1.6).

        At the means, the fit's error is the mean error, which the slopes do not share.
        """
        coefficients, covariance = self.coefficients.copy(), self.covariance.copy()
        coefficients[0] = moments.y_mean
        covariance[0] = covariance[:, 0] = 0.0
        spread = moments.squared_weight / moments.weight if sampled else 1.0
        covariance[0, 0] = self.scale * spread / moments.weight
        return replace(self, center=moments.mean, coefficients=coefficients, covariance=covariance)
