"""Default coefficients for a simulated GLM, which slopes of 1 would separate or overflow."""

import numpy as np
from scipy.special import ndtri

from keyrows.arrays import Floats
from keyrows.studies.simulating.predictors import Predictors
from keyrows.studies.simulating.responses import Response

_PILOT_ROWS, _PILOT_CELLS = 4096, 1 << 22
_OVERFLOW_CHANCE = 1e-4  # the accepted chance that the mean of some row overflows
_FEWEST_ROWS = 10_000  # `compare` draws test rows too, however small the table is


def pilot_rows(predictors: Predictors) -> Floats:
    """Rows from which to set the defaults. They are fixed, so every seed has one true model."""
    height = max(64, min(_PILOT_ROWS, _PILOT_CELLS // predictors.width))
    x = np.empty((height, predictors.width))
    predictors.fill(x, np.random.default_rng(0))
    return x


def slope(
    response: Response, predictors: Predictors, term_sums: Floats, n: int, products: bool
) -> float:
    """One slope for all terms, which gives η the family's `spread`, or less under heavy tails."""
    lower, upper = np.quantile(term_sums, [0.25, 0.75])
    if lower == upper:
        return 1.0
    spread = response.spread
    if response.reach < np.inf:
        # A sum has tails no heavier than those of its terms.
        tail = predictors.tail(_OVERFLOW_CHANCE / max(n, _FEWEST_ROWS))
        spread = min(spread, response.reach / tail / (tail if products else 1))
    return float(f"{spread * 2 * ndtri(0.75) / (upper - lower):.2g}")


def intercept(response: Response, signal: Floats) -> float:
    """The intercept that puts the median of η at the family's `level`."""
    return round(response.level - float(np.median(signal)), 1) + 0.0  # never -0.0
