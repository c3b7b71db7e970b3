"""A fitted model's figures, under the names that statsmodels uses."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from keyrows.arrays import Floats
from keyrows.design.terms import term_name
from keyrows.errors import OptionError
from keyrows.inference.estimate import critical_value
from keyrows.inference.fitted import FittedModel
from keyrows.inference.restrictions import all_slopes, restrictions_of
from keyrows.inference.wald import WaldTest, wald_test


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(FittedModel):
    """Every figure is NaN for a term that is collinear with earlier ones, or is separated."""

    @property
    def formula(self) -> str:
        """The formula, with `.` and products written out."""
        return str(self.design.formula)

    @property
    def params(self) -> pd.Series:
        """The estimated coefficients, with the intercept first."""
        return self._named(self.estimate.params)

    @property
    def bse(self) -> pd.Series:
        """The standard errors of the coefficients."""
        return self._named(np.sqrt(np.maximum(np.diag(self.estimate.params_covariance), 0)))

    @property
    def df(self) -> pd.Series:
        """The degrees of freedom of each coefficient's test and interval."""
        return self._named(self.estimate.df).where(self.bse.notna())

    @property
    def tvalues(self) -> pd.Series:
        """Each coefficient over its standard error."""
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series:
        """The two-sided p-value of each coefficient."""
        return 2 * stdtr(self.df, -self.tvalues.abs())

    def cov_params(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients."""
        shown, names = self._shown, self.params.index
        return pd.DataFrame(self.estimate.params_covariance[shown, shown].copy(), names, names)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Confidence limits, in the columns 0 and 1. An alpha of 0.05 gives 95% intervals."""
        margin = critical_value(self.df, alpha) * self.bse
        return pd.DataFrame({0: self.params - margin, 1: self.params + margin})

    def coefficients(self, alpha: float = 0.05) -> pd.DataFrame:
        """A row for each coefficient, with its error, test, interval and degrees of freedom."""
        limits = self.conf_int(alpha)
        return pd.DataFrame(
            {
                "estimate": self.params,
                "std_error": self.bse,
                "t": self.tvalues,
                "p_value": self.pvalues,
                "lower": limits[0],
                "upper": limits[1],
                "df": self.df,
            }
        )

    @property
    def cov_type(self) -> str:
        """The kind of standard errors that was used, such as "HC3" or "CR2"."""
        return self.estimate.cov_type

    @property
    def clusters(self) -> dict[str, int]:
        """For each column that was given as `clusters`, the number of clusters in the fit."""
        return dict(self.estimate.clusters)

    def wald_test(self, hypothesis: Any) -> WaldTest:
        """Test a term, such as "cut", or linear restrictions, such as "a = b, c = 0".

        A list of these is tested jointly. A matrix R, or a pair (R, r), tests R @ params = r.
        """
        test = wald_test(self.estimate, *restrictions_of(hypothesis, self.design, self.estimate))
        if math.isnan(test.pvalue):
            few = "clusters" if self.clusters else "rows, or the fit is too nearly perfect,"
            raise OptionError(f"There are too few {few} to test {test.df_num} restriction(s).")
        return test

    @cached_property
    def overall_test(self) -> WaldTest:
        """The Wald test that no term matters, with the fit's own covariance."""
        restrictions = all_slopes(self.estimate, self.goodness.constant)
        return wald_test(self.estimate, restrictions, np.zeros(len(restrictions)))

    @property
    def fvalue(self) -> float:
        return self.overall_test.statistic

    @property
    def f_pvalue(self) -> float:
        return self.overall_test.pvalue

    @property
    def nobs(self) -> int:
        """The rows in the fit, each as often as its frequency weight says."""
        return self.goodness.observations

    @property
    def df_model(self) -> int:
        """The coefficients and absorbed effects, less one if together they span a constant."""
        return self._rank - self._has_constant

    @property
    def df_resid(self) -> int:
        """The observations less the coefficients; for clustered errors, the clusters less one."""
        return int(self.estimate.df_resid)

    @property
    def scale(self) -> float:
        """The residual variance, or a GLM's dispersion."""
        return self.goodness.scale

    @property
    def rsquared(self) -> float:
        """R² on the rows in the fit, with their weights. It is centred if the model has a constant.

        For other models than least squares, it is the share of the null deviance that is explained.
        """
        return self.goodness.rsquared

    @property
    def rsquared_within(self) -> float:
        """R² after the absorbed effects are taken out. It is NaN if there are none."""
        return self.goodness.rsquared_within

    @property
    def effects(self) -> dict[str, pd.Series]:
        """For each absorbed factor, the effect of each level. It is NaN for a dropped singleton."""
        return {term_name(own.term): own.series() for own in self.absorbed}

    @property
    def rsquared_adj(self) -> float:
        free, total = self.nobs - self._rank, self.nobs - self._has_constant
        return 1 - (1 - self.rsquared) * total / free if free > 0 else math.nan

    @property
    def deviance(self) -> float:
        """For least squares, the weighted sum of squared residuals; for a quantile, the loss."""
        return self.goodness.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance of the model with no predictors."""
        return self.goodness.null_deviance

    @property
    def llf(self) -> float:
        """The log-likelihood. It is NaN for a quantile, and wherever sampling weights enter."""
        return self.goodness.log_likelihood

    @property
    def aic(self) -> float:
        return 2 * self._rank - 2 * self.llf

    @property
    def bic(self) -> float:
        return math.log(self.nobs) * self._rank - 2 * self.llf

    @property
    def _rank(self) -> int:
        return int(self.estimate.kept.sum()) + self.goodness.absorbed_rank

    @property
    def _has_constant(self) -> bool:
        intercept = self.design.formula.intercept or bool(self.absorbed)
        return intercept or self.goodness.constant is not None

    @property
    def _shown(self) -> slice:
        return slice(0 if self.design.formula.intercept else 1, None)

    def _named(self, figures: Floats) -> pd.Series:
        names = ["Intercept", *self.design.names]
        return pd.Series(figures[self._shown].astype(float), names[self._shown])
