"""Newton's method for a quantile regression on rows in memory, as a way to near the optimum."""

import numpy as np
from scipy.linalg import lapack

from keyrows.arrays import Floats
from keyrows.jit import fast_kernel
from keyrows.models.interior_point import Programme

_MOST_STEPS = 14
_WINDOW_PER_COEFFICIENT = 40  # rows from which the curvature is estimated
_FEW_CROSSINGS = 2  # for each coefficient: the loss is no smoother than that
_MOST_TRIALS = 8


def newton(programme: Programme) -> Floats | None:
    """Coefficients from which few rows are left to cross, or None if it does not get there.

    The curvature is that of the rows nearest the plane, and a line search supplies its scale.
    """
    z, weights, quantile = programme.z, programme.weights, programme.quantile
    (rank, size), residuals = z.shape, programme.y.copy()
    count, beta = max(_WINDOW_PER_COEFFICIENT * rank, size // 8), np.zeros(rank)
    if not rank or 2 * count > size:
        return None
    pulls, crossed = weights * np.where(residuals < 0, quantile - 1, quantile), size
    for _ in range(_MOST_STEPS):
        if crossed > count:  # the rows that gave the curvature are no longer the nearest
            sizes = np.abs(residuals)
            width = np.partition(sizes, count)[count]
            near = np.flatnonzero(sizes <= width)
            scaled = z.take(near, axis=1) * np.sqrt(weights[near])
            root, failed = lapack.dpotrf(scaled @ scaled.T)
            if failed or not width:
                return None
        gradient = z @ pulls + programme.pull
        direction = lapack.dpotrs(root, gradient)[0] * (2 * width)
        moves = direction @ z
        length = _line_search(residuals, moves, weights, float(direction @ gradient))
        if not np.isfinite(length):
            return None
        beta += length * direction
        crossed = _move(residuals, moves, length, weights, quantile, pulls)
        if crossed <= _FEW_CROSSINGS * rank:
            return beta
    return None


@fast_kernel
def _line_search(residuals: Floats, moves: Floats, weights: Floats, gain: float) -> float:
    """Roughly where the loss stops falling, by false position. Infinite if that is out of reach.

    It falls at the rate `gain` at first, and each row that the plane passes takes w |move| off.
    """
    low, high, low_cost, high_cost, length = 0.0, np.inf, 0.0, np.inf, 1.0
    for _ in range(_MOST_TRIALS):
        cost = 0.0
        for i in range(len(moves)):
            passed = (residuals[i] < length * moves[i]) != (residuals[i] < 0)
            cost += weights[i] * abs(moves[i]) if passed else 0.0
        if abs(cost - gain) <= 0.1 * gain:
            return length
        if cost < gain:
            low, low_cost = length, cost
        else:
            high, high_cost = length, cost
        if high == np.inf:
            length *= min(gain / cost, 8.0)
        else:
            length = low + (high - low) * (gain - low_cost) / (high_cost - low_cost)
    return length if high < np.inf else np.inf


@fast_kernel
def _move(
    residuals: Floats, moves: Floats, length: float, weights: Floats, quantile: float, pulls: Floats
) -> int:
    """Update the residuals and each w a. Returns how many rows changed side."""
    crossed = 0
    for i in range(len(moves)):
        r = residuals[i] - length * moves[i]
        crossed += (r < 0) != (residuals[i] < 0)
        residuals[i], pulls[i] = r, weights[i] * (quantile - 1 if r < 0 else quantile)
    return crossed
