"""Each row's share in a coefficient's variance, and the degrees of freedom that follow."""

import numpy as np

from keyrows.arrays import Floats
from keyrows.inference.scores import Scores
from keyrows.jit import kernel
from keyrows.layout import INTERCEPT
from keyrows.reductions.lanes import LANES, load, repeated
from keyrows.reductions.matrix import require_length
from keyrows.reductions.strip_kernels import add_to

_ROWS_AT_ONCE = 32  # whose shares are summed in registers


def degrees_of_freedom(scores: Scores, shares: Floats, low_totals: Floats) -> Floats:
    """Bell and McCaffrey's figure (2002), with the correlation of the residuals approximated.

    If row i has the leverage hᵢ and carries the share aᵢ of a coefficient's variance, then
    1/df = Σ a² + Σ aᵢhᵢ aⱼ²/(1 - hⱼ) / (1 - Σ a²), where the second sum is over pairs of different
    rows. That is exact for the mean of a group.
    """
    counted, total, squares, with_leverage, inflated, both = shares[:, scores.kept]
    leverage, represented, represented_squares = low_totals
    if leverage:
        # Rows of low leverage are taken to point in random directions.
        rest = np.maximum(1 - counted, 0) / leverage
        kurtosis = 3 * scores.rank / (scores.rank + 2)
        total, squares = (
            total + rest * represented,
            squares + kurtosis * rest**2 * represented_squares,
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        pairs = np.maximum(with_leverage * inflated - both, 0) / total**3
        df = 1 / (squares / total**2 + pairs / (1 - squares / total**2))
    return np.fmax(df, 1.0)


def add_shares(scores: Scores, influences: Floats, figures: tuple, sums: Floats) -> None:
    """For each coefficient, sum its share of the curvature, a, a², ah, a²/(1 - h), a³h/(1 - h).

    `figures` is the rows' curvatures, weights in a sample, copies and leverages.
    """
    if not influences.flags.c_contiguous or sums.shape != (6, influences.shape[1]):
        raise ValueError(f"These influences do not suit sums of shape {sums.shape}.")
    for own in figures:
        require_length(own, len(influences))
    # The influences are on the plane's level, but the shares are in the usual intercept.
    levels = influences[:, INTERCEPT].copy()
    influences[:, INTERCEPT] = influences @ scores.at_zero
    _add_shares(influences, scores.inverse_lengths, figures, scores.full_leverage, sums)
    influences[:, INTERCEPT] = levels


@kernel
def _add_shares(
    influences: Floats, scales: Floats, figures: tuple, full: float, sums: Floats
) -> None:
    (curvature, represented, copies, leverage), (size, side) = figures, influences.shape
    top, each = np.int64(influences.ctypes.data), 1 / copies
    inflation = np.empty(size)
    for i in range(size):
        inflation[i] = 0.0 if leverage[i] > full else each[i] / (1 - leverage[i])
    for first in range(0, size, _ROWS_AT_ONCE):
        for j in range(0, side, LANES):
            scale = load(np.int64(scales.ctypes.data) + 8 * j, scales, side - j)
            counted = total = squares = with_leverage = inflated = both = repeated(0.0)
            for i in range(np.uint64(first), np.uint64(min(first + _ROWS_AT_ONCE, size))):
                along = load(top + 8 * (np.int64(i) * side + j), scales, side - j) * scale
                own = repeated(curvature[i]) * along * along
                share, by_copy = own * repeated(represented[i]), repeated(each[i])
                square, levered = share * share, share * repeated(leverage[i])
                raised = square * repeated(inflation[i])
                counted, total, squares = counted + own, total + share, squares + square * by_copy
                with_leverage, inflated = with_leverage + levered, inflated + raised
                both = both + raised * levered * by_copy
            for at, lanes in enumerate((counted, total, squares, with_leverage, inflated, both)):
                add_to(np.int64(sums.ctypes.data) + 8 * (at * side + j), sums, side - j, lanes)
