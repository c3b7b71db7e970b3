"""A subsample's columns, centred and scaled for the lasso."""

import math

import numpy as np

from keyrows.arrays import Floats
from keyrows.jit import fast_kernel
from keyrows.reductions import strip_kernels, strips
from keyrows.reductions.lanes import LANES
from keyrows.reductions.matrix import Matrix, require_length
from keyrows.scratch import Scratch

_SMALLEST = np.finfo(np.float64).tiny  # the reciprocal of anything smaller may overflow


def standardised(
    x: Floats, y: Floats, weights: Floats | None, intercept: bool, scratch: Scratch
) -> Floats:
    """The columns of √w·[x y], each orthogonal to the intercept, and of length 1 or else zero.

    Each is a row of the result, and ends in zeros that fill it to a whole number of vectors.
    """
    size, width = x.shape
    shares = np.ones(size) if weights is None else np.asarray(weights / weights.max(), np.float64)
    require_length(shares, size)
    columns = scratch.array("columns", width + 1, -(-size // LANES) * LANES)
    matrix = Matrix.of(np.ascontiguousarray(x, np.float64))
    strip_kernels.load(strips.layout(matrix), 0, size, columns[:width])
    columns[width, :size], columns[:, size:] = y, 0
    _standardise(columns, shares, intercept)
    return columns


@fast_kernel
def _standardise(columns: Floats, shares: Floats, intercept: bool) -> None:
    roots, total, size = np.sqrt(shares), shares.sum(), len(shares)
    for j in range(len(columns)):
        # Taking away the first value is exact for a constant column, and for one far from zero.
        column, origin = columns[j], columns[j, 0] if intercept else 0.0
        mean = extent = squares = 0.0
        for i in range(size):
            column[i] -= origin
            mean += shares[i] * column[i]
            extent += roots[i] * abs(column[i])
        # First divide by the extent, so that the squares neither overflow nor vanish.
        mean, scale = mean / total if intercept else 0.0, 1 / max(extent, _SMALLEST)
        for i in range(size):
            column[i] = (column[i] - mean) * roots[i] * scale
            squares += column[i] * column[i]
        scale = 1 / max(math.sqrt(squares), _SMALLEST)
        for i in range(size):
            column[i] *= scale
