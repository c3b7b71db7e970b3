"""Logistic regression as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from keyrows.arrays import Array, Floats, Mask
from keyrows.errors import DataError
from keyrows.methods import MethodLike
from keyrows.sklearn.arguments import validated
from keyrows.sklearn.linear import SubdataEstimator


class SubdataClassifier(ClassifierMixin, SubdataEstimator):
    """Logistic regression for two classes, on the k most informative rows.

    With k=None, or no more than k rows, the fit is exact. It has no penalty, unless the rows are
    separated: a small ridge then keeps the coefficients finite. NaN is an error.

    Attributes:
        classes_: The two labels, in order. The model is of the log odds of the second.
        coef_, intercept_: Of shapes (1, features) and (1,). An aliased feature has 0.
        rows_: The positions of the rows that were chosen, or None if the fit is exact.
        result_: The `keyrows.Fit`, with standard errors and a summary. Its terms are x0, x1, ...
    """

    def __init__(
        self,
        k: int | None = 1000,
        *,
        method: MethodLike | None = None,
        fit_intercept: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.k = k
        self.method = method
        self.fit_intercept = fit_intercept
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y, weights = validated(self, X, y, sample_weight, y_numeric=False)
        classes, events = _two_classes(y)
        intercept, slopes = self._fit(X, events.astype(np.float64), weights, family="binomial")
        self.classes_, self.intercept_, self.coef_ = classes, np.array([intercept]), slopes[None]
        return self

    def decision_function(self, X: Any) -> Floats:
        """The log odds of `classes_[1]`."""
        return self._linear_predictor(X)

    def predict(self, X: Any) -> Array:
        positions = (self.decision_function(X) > 0).astype(np.intp)
        return self.classes_[positions]

    def predict_proba(self, X: Any) -> Floats:
        return expit(self._log_odds_of_each(X))

    def predict_log_proba(self, X: Any) -> Floats:
        return log_expit(self._log_odds_of_each(X))

    def _log_odds_of_each(self, X: Any) -> Floats:
        eta = self.decision_function(X)
        return np.column_stack([-eta, eta])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _two_classes(y: Array) -> tuple[Array, Mask]:
    """The labels in order, and which rows have the second. This saves sorting y."""
    like_first = y == y[0]
    other = like_first.argmin()
    if not (like_first | (y == y[other])).all():
        check_classification_targets(y)
        raise DataError(
            f"Only binary classification is supported. The target has {len(np.unique(y)):,} "
            "classes: wrap the estimator in sklearn.multiclass.OneVsRestClassifier."
        )
    check_classification_targets(labels := y[[0, other]])
    if not other:
        raise DataError(f"The target has one class, {y[0]}, and a classifier needs two.")
    classes = np.sort(labels)
    return classes, like_first if classes[1] == y[0] else ~like_first
