"""Coefficients for a simulated GLM, where slopes of 1 would separate it or make it overflow."""

import numpy as np
from scipy.special import ndtri

from keyrows.arrays import Floats
from keyrows.studies.predictors import Predictors
from keyrows.studies.responses import Response

_PILOT_ROWS, _PILOT_CELLS = 4096, 1 << 22
_OVERFLOW_CHANCE = 1e-4  # that any row of a table is out of the family's reach
_FEWEST_ROWS = 10_000  # `compare` draws test rows too, however small the table is


def pilot_rows(predictors: Predictors) -> Floats:
    """The same rows for every seed, so that the true model does not depend on the seed."""
    height = max(64, min(_PILOT_ROWS, _PILOT_CELLS // predictors.width))
    x = np.empty((height, predictors.width))
    predictors.fill(x, np.random.default_rng(0))
    return x


def default_slope(
    response: Response, predictors: Predictors, term_sums: Floats, n: int, products: bool
) -> float:
    """One slope for all terms, which gives η the family's spread unless heavy tails forbid it."""
    lower, upper = np.quantile(term_sums, [0.25, 0.75])
    if lower == upper:
        return 1.0
    spread = response.spread
    if response.reach < np.inf:
        # A sum has tails no heavier than those of its terms.
        tail = predictors.tail(_OVERFLOW_CHANCE / max(n, _FEWEST_ROWS))
        spread = min(spread, response.reach / tail / (tail if products else 1))
    return float(f"{spread * 2 * ndtri(0.75) / (upper - lower):.2g}")


def default_intercept(response: Response, signal: Floats) -> float:
    """Puts the median of η at the family's level."""
    return round(response.level - float(np.median(signal)), 1) + 0.0  # never -0.0
