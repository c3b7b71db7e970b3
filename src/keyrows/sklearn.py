"""scikit-learn estimators. They need the extra `sklearn`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from keyrows.api.fitting import fit
from keyrows.api.screening import screen
from keyrows.arrays import Array, Floats, Mask
from keyrows.errors import DataError
from keyrows.extras import require
from keyrows.layout import INTERCEPT, SLOPES
from keyrows.methods import Method
from keyrows.table.counts import ZERO_WEIGHT

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, RegressorMixin  # noqa: E402
from sklearn.feature_selection import SelectorMixin  # noqa: E402
from sklearn.utils import check_random_state  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["SubdataRegressor", "VoteSelector"]

_FLOATS = [np.float64, np.float32]


def _seed(random_state: Any) -> int:
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))


def _validated(estimator: Any, X: Any, y: Any, weights: Any) -> tuple[Array, Array, Any]:
    """Values of X are left to keyrows, whose check is part of a pass that it makes anyway."""
    X, y = validate_data(estimator, X, y, dtype=_FLOATS, y_numeric=True, ensure_all_finite=False)
    if weights is not None and np.ndim(weights := np.asarray(weights, np.float64)) == 0:
        weights = np.full(len(X), weights)
    return X, y, weights


class SubdataRegressor(RegressorMixin, BaseEstimator):
    """Linear regression on the k most informative rows: `keyrows.fit` as an estimator.

    With k=None, or no more than k rows, it is ordinary least squares. `sample_weight` gives
    precision weights. As in scikit-learn's own regressors, NaN is an error.

    Attributes:
        coef_, intercept_: An aliased feature has the coefficient 0.
        rows_: The positions of the rows that were chosen, or None if the fit is exact.
        result_: The `keyrows.Fit`, with standard errors and a summary. Its terms are x0, x1, ...
    """

    def __init__(
        self,
        k: int | None = 1000,
        *,
        method: str | Method = "spread",
        refine: bool = False,
        fit_intercept: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.k = k
        self.method = method
        self.refine = refine
        self.fit_intercept = fit_intercept
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> SubdataRegressor:
        X, y, weights = _validated(self, X, y, sample_weight)
        result = fit(
            X,
            y,
            self.k,
            method=None if self.k is None else self.method,
            seed=_seed(self.random_state),
            refine=self.refine,
            weights=weights,
            intercept=self.fit_intercept,
            threads=_threads(self.n_jobs),
        )
        if missing := [reason for reason in result.counts.dropped if reason != ZERO_WEIGHT]:
            raise DataError(f"Input contains NaN ({missing[0]}). Impute it, or use keyrows.fit.")
        params = np.nan_to_num(result.estimate.params)
        self.intercept_, self.coef_ = float(params[INTERCEPT]), params[SLOPES]
        self.rows_ = result.selection.rows if result.selection else None
        self.result_ = replace(result, selection=None, problem=None)  # an estimator keeps no data
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=_FLOATS, reset=False, ensure_all_finite=False)
        predictions = self.result_.predict(X, threads=_threads(self.n_jobs))
        if np.isnan(predictions).any():
            raise DataError("Input contains NaN. Impute it, or use keyrows.fit.")
        return predictions


class VoteSelector(SelectorMixin, BaseEstimator):
    """Keeps the features that lasso votes choose: `keyrows.screen` as a transformer.

    Rows with NaN are left out of the vote, and `transform` passes NaN through.

    Attributes:
        support_: Which features are kept.
        votes_: How many of the g lassos chose each.
        result_: The `keyrows.Screening`.
    """

    def __init__(
        self,
        g: int | str = 50,
        *,
        subsample_size: int | None = None,
        penalty: str = "bic",
        confirm: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.g = g
        self.subsample_size = subsample_size
        self.penalty = penalty
        self.confirm = confirm
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> VoteSelector:
        X, y, weights = _validated(self, X, y, sample_weight)
        self.result_ = screen(
            X,
            y,
            g=self.g,
            subsample_size=self.subsample_size,
            penalty=self.penalty,
            confirm=self.confirm,
            seed=_seed(self.random_state),
            weights=weights,
            threads=_threads(self.n_jobs),
        )
        self.support_, self.votes_ = self.result_.kept, self.result_.votes.to_numpy()
        return self

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _threads(n_jobs: int | None) -> int | None:
    return None if n_jobs is None or n_jobs < 0 else n_jobs
