"""What the regressor and the classifier share: `keyrows.fit`, and its linear predictor."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from keyrows import models
from keyrows.api.fit_result import Fit
from keyrows.api.fitting import fit
from keyrows.api.options import DataOptions
from keyrows.api.prediction import Predictor, predict
from keyrows.arrays import Array, Floats
from keyrows.engines.blas import serial_blas
from keyrows.errors import DataError, RankError, warn
from keyrows.methods import MethodLike
from keyrows.models.glm import GLM
from keyrows.models.least_squares import LEAST_SQUARES
from keyrows.plane import Plane
from keyrows.sklearn.arguments import X_CHECKS, seed_of, threads_of
from keyrows.table.counts import ZERO_WEIGHT


class SubdataEstimator(BaseEstimator):
    """A model with a linear predictor, fitted on k rows."""

    k: int | None
    method: MethodLike | None
    fit_intercept: bool
    random_state: Any
    n_jobs: int | None

    def _fit(self, X: Array, y: Array, weights: Any, **options: Any) -> tuple[float, Floats]:
        """Set `rows_` and `result_`, and return the intercept and the slopes."""
        options |= {
            "seed": seed_of(self.random_state),
            "weights": weights,
            "intercept": self.fit_intercept,
            "threads": threads_of(self.n_jobs),
        }
        try:
            result = fit(X, y, self.k, method=None if self.k is None else self.method, **options)
        except RankError:
            if not isinstance(models.resolve(options["family"], None), GLM):
                raise
            # Chance separation is common, and must not stop one fold of a cross-validation.
            warn(
                f"The {self.k:,} chosen rows are separated or lack rank, though the whole table "
                "has an estimate, so all rows are used. A larger k may avoid that."
            )
            result = fit(X, y, **options)
        if missing := [reason for reason in result.counts.dropped if reason != ZERO_WEIGHT]:
            raise DataError(f"Input contains NaN ({missing[0]}). Impute it, or use keyrows.fit.")
        plane = _with_ridge(result) if result.estimate.unbounded.any() else result.estimate.plane
        self._plane = plane
        self.rows_ = result.selection.rows if result.selection else None
        self.result_ = replace(result, selection=None, problem=None)  # an estimator keeps no data
        return plane.about(np.zeros(X.shape[1])).level, plane.slopes.copy()

    def _linear_predictor(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **X_CHECKS)
        # Least squares predicts η itself.
        linear = replace(
            Predictor.of(self.result_, None, 0.05), model=LEAST_SQUARES, plane=self._plane
        )
        eta: Floats = predict(linear, X, DataOptions(threads=threads_of(self.n_jobs)))
        if np.isnan(eta).any():
            raise DataError("Input contains NaN. Impute it, or use keyrows.fit.")
        return eta


@serial_blas()
def _with_ridge(result: Fit) -> Plane:
    """Finite coefficients for separated rows, from a ridge penalty that weighs as much as one row.

    Without it the predicted probabilities are exactly 0 or 1, which new data seldom bears out.
    """
    assert result.problem is not None and isinstance(result.model, GLM)
    warn("The rows are separated, so coef_ and the predictions come from a fit with a small ridge.")
    table = result.problem.table
    if result.selection and result.method != "exact":
        return result.model.solve_shrunk(table.of(result.selection.design_rows), 1.0).plane
    # In scikit-learn, a row of weight 2 must count as two rows.
    rows_worth = min(1.0, table.moments.count / table.moments.weight)
    return result.model.solve_shrunk(table, rows_worth).plane
