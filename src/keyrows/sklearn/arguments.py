"""scikit-learn's arguments, as keyrows takes them."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from keyrows.arrays import Array

# Values of X are left to keyrows, whose check is part of a pass that it makes anyway.
X_CHECKS = {"dtype": [np.float64, np.float32], "ensure_all_finite": False}


def validated(
    estimator: Any, X: Any, y: Any, weights: Any, y_numeric: bool = True
) -> tuple[Array, Array, Any]:
    X, y = validate_data(estimator, X, y, y_numeric=y_numeric, **X_CHECKS)
    if weights is not None and np.ndim(weights := np.asarray(weights, np.float64)) == 0:
        weights = np.full(len(X), weights)
    return X, y, weights


def seed_of(random_state: Any) -> int:
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))


def threads_of(n_jobs: int | None) -> int | None:
    return None if n_jobs is None or n_jobs < 0 else n_jobs
