"""After a method that takes extremes, the intercept is better found from the means of all rows."""

from dataclasses import replace

import numpy as np

from keyrows.inference.estimate import Estimate
from keyrows.inference.scores import independent_copies
from keyrows.layout import INTERCEPT, SLOPES
from keyrows.plane import Plane
from keyrows.reductions.census import Moments
from keyrows.reductions.rows import Rows
from keyrows.reductions.rules import Rule


def through_means(estimate: Estimate, moments: Moments, variance: float) -> Estimate:
    """With the intercept ȳ - z̄ᵀβ (Zheng 2017, 1.6), given the variance of the mean error.

    At the means, the fit's error is the mean of all rows' errors, whatever the slopes are.
    """
    covariance = estimate.covariance.copy()
    covariance[INTERCEPT] = covariance[:, INTERCEPT] = 0.0
    covariance[INTERCEPT, INTERCEPT] = variance
    plane = estimate.plane.through(moments.mean, moments.y_mean)
    adjusted = replace(estimate, plane=plane, covariance=covariance)
    at_zero, df = np.append(1.0, -moments.mean), estimate.df.copy()
    lacks_error = estimate.lacks_error.copy()
    lacks_error[INTERCEPT] = (lacks_error[SLOPES] & (moments.mean != 0)).any()
    if not estimate.has_common_df:
        df[INTERCEPT] = estimate.df_resid
        df[INTERCEPT] = 1 / replace(adjusted, df=df).inverse_df(at_zero[None], centered=True)[0]
    return replace(adjusted, df=df, lacks_error=lacks_error)


def mean_error_variance(plane: Plane, moments: Moments, chosen: Rows, others: Rows | None) -> float:
    """Σ w²e² / (Σ w)² over all rows, from the chosen ones and a random sample of the others."""
    plane = plane.through(moments.mean, moments.y_mean)

    def squares(rows: Rows) -> float:
        weights, copies = rows.weights, independent_copies(rows)
        fitted = rows.block().scores(Rule.linear(plane)) + plane.level
        scores = (rows.response - fitted) * (1.0 if weights is None else weights)
        return float(scores @ (scores if copies is None else scores / copies))

    if not others:
        return squares(chosen) * moments.count / len(chosen) / moments.weight**2
    rest = squares(others) * (moments.count - len(chosen)) / len(others)
    return (squares(chosen) + rest) / moments.weight**2
