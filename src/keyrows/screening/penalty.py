"""Rules that choose a point on the lasso path."""

import math
from typing import NamedTuple

import numpy as np

from keyrows.arrays import Floats, Mask
from keyrows.jit import lean_kernel
from keyrows.screening.lars import ENDED, MOVED, NEGLIGIBLE, LassoPath, State, step
from keyrows.screening.lazy_gram import LazyGram

# The end of the path is its dearest part, so a rule stops once its score has long failed to
# improve: BIC after 20 knots, and cross-validation after the penalty has halved.
_BIC_PATIENCE = 20
_GRID_PATIENCE = 7
_GRID_RATIO = 0.9
_FOLDS = 5
# A Gram matrix cannot tell a smaller share of the response's squared length from zero.
SMALLEST_RSS = 1e-13


class LassoFit(NamedTuple):
    """The lasso's coefficients at one penalty."""

    penalty: float
    coefficients: Floats
    converged: bool = True

    def support(self, gram: LazyGram) -> Mask:
        """The columns whose correlation with the residual reaches the penalty.

        These are the columns with a coefficient, and their copies. Which of two copies holds the
        coefficient depends on their order, but this set does not (Tibshirani 2013).
        """
        active = np.flatnonzero(self.coefficients)
        rows = gram.rows(np.append(active, -1))[:, :-1]
        correlation = rows[-1] - self.coefficients[active] @ rows[:-1]
        return (self.coefficients != 0) | (np.abs(correlation) >= self.penalty - NEGLIGIBLE / 10)


def by_bic(gram: LazyGram, rows: int) -> LassoFit:
    """Minimise n·log(RSS) + k·log(n), where RSS is from least squares on the k active columns.

    The lasso's own RSS would charge a set of columns for their shrinkage. That favours the empty
    model early on the path, and false columns later.
    """
    columns = len(gram.known) - 1
    # With enough columns to fit every row, the criterion falls without bound near the end.
    largest = columns if columns < rows - 1 else rows // 2
    path = LassoPath(gram)
    empty = rows * math.log(max(path.state.outside[-1], SMALLEST_RSS))
    best, coefficients = np.array([empty, path.state.penalty[0], 0.0]), np.zeros((2, columns))
    path.follow(_lower_bic, rows, largest, best, *coefficients)
    return LassoFit(float(best[1]), coefficients[0], path.converged)


@lean_kernel
def _lower_bic(
    state: State, rows: int, largest: int, best: Floats, best_coefficients: Floats, before: Floats
) -> int:
    """Walk the path, and keep the middle of its best straight piece.

    `best` holds that piece's BIC, its penalty, and how many pieces have come since.
    """
    while best[2] < _BIC_PATIENCE and state.size[0] <= largest:
        start, size, rss = state.penalty[0], state.size[0], state.outside[-1]
        for j in range(len(before)):
            before[j] = state.coefficients[j]
        outcome = step(state, 0.0)
        if outcome != MOVED:
            return outcome
        # Tied columns enter one at a time, through sets that no penalty would choose.
        if size and start - state.penalty[0] > NEGLIGIBLE:
            bic = rows * math.log(max(rss, SMALLEST_RSS)) + size * math.log(rows)
            best[2] += 1
            if bic < best[0]:
                best[0], best[1], best[2] = bic, (start + state.penalty[0]) / 2, 0
                for j in range(len(before)):
                    best_coefficients[j] = (before[j] + state.coefficients[j]) / 2
    return ENDED


def by_cross_validation(z: Floats, gram: Floats) -> LassoFit:
    """The largest penalty whose five-fold error is within one standard error of the least.

    `z` is [X y], and `gram` is its Gram matrix. Row i is in fold i mod 5. The penalties that are
    tried fall geometrically from the one at which the first column enters.
    """
    penalty = float(np.abs(gram[-1, :-1]).max(initial=0)) + NEGLIGIBLE
    folds = [np.ascontiguousarray(z[fold::_FOLDS]) for fold in range(_FOLDS)]
    whole = LassoPath(LazyGram.of_matrix(gram))
    paths = [LassoPath(LazyGram.of_matrix(gram - fold.T @ fold)) for fold in folds]
    solutions: list[LassoFit] = []
    errors: list[Floats] = []
    lowest = 0
    while len(errors) <= lowest + _GRID_PATIENCE:
        solutions.append(LassoFit(penalty, whole.coefficients_at(penalty)))
        # A fold is fitted on fewer rows, so its share of each penalty is smaller.
        residuals = [
            fold @ np.append(path.coefficients_at(penalty * (1 - len(fold) / len(z))), -1)
            for fold, path in zip(folds, paths, strict=True)
        ]
        if not all(path.converged for path in (whole, *paths)):
            return solutions[-1]._replace(converged=False)
        errors.append(np.array([residual @ residual for residual in residuals]))
        if errors[-1].mean() < errors[lowest].mean():
            lowest = len(errors) - 1
        if penalty < 100 * NEGLIGIBLE:
            break
        penalty *= _GRID_RATIO
    enough = errors[lowest].mean() + errors[lowest].std(ddof=1) / math.sqrt(_FOLDS)
    return solutions[next(i for i, error in enumerate(errors) if error.mean() <= enough)]
