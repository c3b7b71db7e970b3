"""Least squares, GLMs and quantiles as a scikit-learn regressor."""

from typing import Any, Self

from sklearn.base import RegressorMixin

from keyrows.arrays import Floats
from keyrows.methods import MethodLike
from keyrows.sklearn.arguments import validated
from keyrows.sklearn.linear import SubdataEstimator


class SubdataRegressor(RegressorMixin, SubdataEstimator):
    """Regression on the k most informative rows: `keyrows.fit` as an estimator.

    With k=None, or no more than k rows, the fit is exact. `family`, `quantile` and the default
    `method` are as for `fit`, and predictions are on the scale of the response. `sample_weight`
    gives precision weights. As in scikit-learn's own regressors, NaN is an error.

    Attributes:
        coef_, intercept_: Those of the linear predictor. An aliased feature has the coefficient 0.
        rows_: The positions of the rows that were chosen, or None if the fit is exact.
        result_: The `keyrows.Fit`, with standard errors and a summary. Its terms are x0, x1, ...
    """

    def __init__(
        self,
        k: int | None = 1000,
        *,
        family: str = "gaussian",
        quantile: float | None = None,
        method: MethodLike | None = None,
        refine: bool = False,
        fit_intercept: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.k = k
        self.family = family
        self.quantile = quantile
        self.method = method
        self.refine = refine
        self.fit_intercept = fit_intercept
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y, weights = validated(self, X, y, sample_weight)
        self.intercept_, self.coef_ = self._fit(
            X, y, weights, family=self.family, quantile=self.quantile, refine=self.refine
        )
        return self

    def predict(self, X: Any) -> Floats:
        eta = self._linear_predictor(X)
        return self.result_.model.mean(eta)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = str(self.family).lower() != "gaussian"
        return tags
