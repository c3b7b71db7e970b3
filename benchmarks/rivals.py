"""The same jobs as one would write them without keyrows."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve


def gram_fit(X, y):
    """The fastest exact fit that NumPy offers. It has no intercept, checks or standard errors."""
    return cho_solve(cho_factor(X.T @ X), X.T @ y)


def numpy_ssda(X, y, k):
    distance = (((X - X.mean(axis=0)) / X.std(axis=0, ddof=1)) ** 2).sum(axis=1)
    return _fit_on(X, y, np.argpartition(distance, -k)[-k:])


def numpy_iboss(X, y, k):
    r, free = max(k // (2 * X.shape[1]), 1), np.ones(len(X), bool)
    for column in X.T:
        rows = np.flatnonzero(free)
        order = np.argpartition(column[rows], (r, -r))
        free[rows[order[:r]]] = free[rows[order[-r:]]] = False
    return _fit_on(X, y, np.flatnonzero(~free))


def _fit_on(X, y, rows):
    return np.linalg.lstsq(np.column_stack([np.ones(len(rows)), X[rows]]), y[rows])[0]
