"""Rules that choose a point on the lasso path."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from keyrows.arrays import Floats, Mask
from keyrows.screening.lars import NEGLIGIBLE, lasso_path

# The end of the path is its dearest part, so a rule stops once its score has long failed to
# improve: BIC after 20 knots, and cross-validation after the penalty has halved.
_BIC_PATIENCE = 20
_GRID_PATIENCE = 7
_GRID_RATIO = 0.9
_FOLDS = 5
# A Gram matrix cannot tell a smaller share of the response's squared length from zero.
SMALLEST_RSS = 1e-13


class Solution(NamedTuple):
    """The lasso's coefficients at one penalty."""

    penalty: float
    coefficients: Floats
    converged: bool = True

    def support(self, gram: Floats) -> Mask:
        """The columns whose correlation with the residual reaches the penalty.

        These are the columns with a coefficient, and their copies. Which of two copies holds the
        coefficient depends on their order, but this set does not (Tibshirani 2013).
        """
        correlation = gram[-1, :-1] - self.coefficients @ gram[:-1, :-1]
        return (self.coefficients != 0) | (np.abs(correlation) >= self.penalty - NEGLIGIBLE / 10)


def by_bic(gram: Floats, rows: int) -> Solution:
    """Minimise n·log(RSS) + k·log(n), where RSS is from least squares on the k active columns.

    The lasso's own RSS would charge a set of columns for their shrinkage. That favours the empty
    model early on the path, and false columns later.
    """
    columns = len(gram) - 1
    # With enough columns to fit every row, the criterion falls without bound near the end.
    largest = columns if columns < rows - 1 else rows // 2
    path = lasso_path(gram)
    start = next(path)
    best, waited = Solution(start.penalty + 1, start.coefficients), 0
    lowest = rows * math.log(max(start.refit_rss, SMALLEST_RSS))
    for end in path:
        if waited == _BIC_PATIENCE or end.size > largest:
            return best
        # Tied columns enter one at a time, through sets that no penalty would choose.
        if start.penalty - end.penalty > NEGLIGIBLE:
            waited += 1
            bic = rows * math.log(max(end.refit_rss, SMALLEST_RSS)) + end.size * math.log(rows)
            if bic < lowest:
                middle = (start.penalty + end.penalty) / 2
                best = Solution(middle, (start.coefficients + end.coefficients) / 2)
                lowest, waited = bic, 0
        start = end
    return best._replace(converged=start.penalty == 0)


def by_cross_validation(z: Floats, gram: Floats) -> Solution:
    """The largest penalty whose five-fold error is within one standard error of the least.

    `z` is [X y], and `gram` is its Gram matrix. Row i is in fold i mod 5.
    """
    first = float(np.abs(gram[-1, :-1]).max(initial=0)) + NEGLIGIBLE
    folds = [np.ascontiguousarray(z[fold::_FOLDS]) for fold in range(_FOLDS)]
    # A fold is fitted on fewer rows, so its share of each penalty is smaller.
    paths = [_on_grid(gram - fold.T @ fold, first * (1 - len(fold) / len(z))) for fold in folds]
    solutions, errors, lowest = [], [], 0
    for whole, *parts in zip(_on_grid(gram, first), *paths, strict=False):
        if not all(solution.converged for solution in (whole, *parts)):
            return whole._replace(converged=False)
        residuals = [
            fold @ np.append(part.coefficients, -1) for fold, part in zip(folds, parts, strict=True)
        ]
        solutions.append(whole)
        errors.append(np.array([residual @ residual for residual in residuals]))
        if errors[-1].mean() < errors[lowest].mean():
            lowest = len(errors) - 1
        if len(errors) > lowest + _GRID_PATIENCE or whole.penalty < 100 * NEGLIGIBLE:
            break
    enough = errors[lowest].mean() + errors[lowest].std(ddof=1) / math.sqrt(_FOLDS)
    chosen = next(i for i, error in enumerate(errors) if error.mean() <= enough)
    return solutions[chosen]


def _on_grid(gram: Floats, penalty: float) -> Iterator[Solution]:
    """Solutions on a geometric grid that falls from `penalty`, for as far as the path goes."""
    path = lasso_path(gram)
    start = next(path)
    while penalty >= start.penalty:
        yield Solution(penalty, start.coefficients)
        penalty *= _GRID_RATIO
    for end in path:
        while penalty >= end.penalty:
            share = (start.penalty - penalty) / (start.penalty - end.penalty)
            yield Solution(penalty, (1 - share) * start.coefficients + share * end.coefficients)
            penalty *= _GRID_RATIO
        start = end
    yield Solution(start.penalty, start.coefficients, converged=start.penalty == 0)
