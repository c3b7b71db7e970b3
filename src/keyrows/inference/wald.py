"""The Wald test of linear restrictions on the coefficients."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.special import chdtrc, fdtrc

from keyrows.arrays import Floats
from keyrows.inference.estimate import Estimate
from keyrows.layout import INTERCEPT, SLOPES
from keyrows.plane import shifted

_SINGULAR = (
    1e-12  # about the least eigenvalue of the restrictions' correlations that is not rounding
)


@dataclass(frozen=True)
class WaldTest:
    """`statistic` is F: the Wald statistic over the number of restrictions, `df_num`."""

    statistic: float
    pvalue: float
    df_num: int
    df_denom: float

    def __str__(self) -> str:
        denominator = f"{self.df_denom:,.{int(self.df_denom % 1 > 0 and self.df_denom < 100)}f}"
        return f"F({self.df_num:,}, {denominator}) = {self.statistic:.4g}, p = {self.pvalue:.3g}"


def wald_test(estimate: Estimate, restrictions: Floats, values: Floats) -> WaldTest:
    """Test restrictions @ β = values, which must be independent. NaN if the errors do not allow it.

    The restrictions are on the usual coefficients, with a place for the intercept in any case.
    """
    count, plane = len(restrictions), estimate.plane
    unknown = ~estimate.kept | estimate.unbounded | estimate.lacks_error
    untestable = WaldTest(math.nan, math.nan, count, estimate.df_resid)
    if not count or restrictions[:, unknown].any():
        return untestable
    covariance = _covariance_of(restrictions, estimate)
    if not (np.diag(covariance) > 0).all():
        return untestable
    deviations = np.sqrt(np.diag(covariance))
    root, failed = lapack.dpotrf((covariance / deviations / deviations[:, None]).T)
    if failed or lapack.dpocon(root, 1.0)[0] < _SINGULAR:
        return untestable
    params = shifted(plane.coefficients, -plane.center)
    gaps = (restrictions @ params - values) / deviations
    statistic = float(gaps @ lapack.dpotrs(root, gaps)[0]) / count
    df = float(estimate.df[estimate.kept][0])
    if not estimate.has_common_df:
        df = 1 / float(estimate.inverse_df(restrictions).mean())
    clusters = estimate.df_resid + 1 if estimate.cov_type == "CR2" else None
    pvalue, df = f_pvalue(statistic, count, df, clusters)
    return WaldTest(statistic, pvalue, count, df) if df > 0 else untestable


def _covariance_of(restrictions: Floats, estimate: Estimate) -> Floats:
    centered = restrictions.copy()
    centered[:, SLOPES] -= np.outer(restrictions[:, INTERCEPT], estimate.plane.center)
    rows, columns = np.nonzero(centered)
    if not np.array_equal(rows, np.arange(len(centered))):
        return centered @ estimate.covariance @ centered.T
    own = centered[rows, columns]  # each is of one coefficient, as in the test of a whole term
    return estimate.covariance[np.ix_(columns, columns)] * own * own[:, None]


def f_pvalue(
    statistic: float, count: int, df: float, clusters: float | None
) -> tuple[float, float]:
    """The p-value of F for `count` restrictions, and its denominator's degrees of freedom.

    A covariance from G clusters is noisy in every direction at once, so with `clusters` the
    statistic is referred to Hotelling's T² (Tipton and Pustejovsky 2015). Its degrees of freedom
    match the noise: 2/df for a variance, and about 1/√(df (G - 1)) for a covariance.
    """
    if clusters is not None:
        hotelling = (count + 1) / (2 / df + (count - 1) / math.sqrt(df * (clusters - 1)))
        statistic, df = statistic * (hotelling - count + 1) / hotelling, hotelling - count + 1
    if math.isinf(df):
        return float(chdtrc(count, statistic * count)), df
    return float(fdtrc(count, df, statistic)), df
