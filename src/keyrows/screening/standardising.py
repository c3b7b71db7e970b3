"""A subsample's columns, centred and scaled for the lasso."""

import numpy as np

from keyrows.arrays import Floats
from keyrows.jit import kernel

_SMALLEST = np.finfo(np.float64).tiny  # the reciprocal of anything smaller may overflow


def standardised(
    x: Floats, y: Floats, weights: Floats | None, intercept: bool, out: Floats
) -> Floats:
    """√w·[x y], with each column orthogonal to the intercept, and of length 1 or else zero."""
    if out.shape != (len(y), x.shape[1] + 1) or len(x) != len(y):
        raise ValueError(f"An array of {out.shape} cannot hold {x.shape} and {y.shape}.")
    shares = np.ones(len(y)) if weights is None else np.asarray(weights / weights.max(), np.float64)
    roots = np.sqrt(shares)
    # Taking the first row from the others is exact for a constant column and for one far from zero.
    origin = np.append(x[0], y[0]) if intercept else np.zeros(out.shape[1])
    sums, largest, squares = np.zeros((3, out.shape[1]))
    x, y = np.ascontiguousarray(x, np.float64), np.array(y, np.float64)
    _shift(x, y, origin, shares, roots, out, sums, largest)
    # First divide by the largest value, so that the squares neither overflow nor vanish.
    _center(out, sums * (intercept / shares.sum()), _reciprocal(largest), roots, squares)
    out *= _reciprocal(np.sqrt(squares))
    return out


def _reciprocal(scales: Floats) -> Floats:
    return 1 / np.maximum(scales, _SMALLEST)


@kernel
def _shift(
    x: Floats,
    y: Floats,
    origin: Floats,
    shares: Floats,
    roots: Floats,
    z: Floats,
    sums: Floats,
    largest: Floats,
) -> None:
    """Write z = [x y] - origin, and find each column's weighted sum and largest weighted size."""
    for i in range(len(z)):
        source, row, share, root = x[i], z[i], shares[i], roots[i]
        for j in range(len(source)):
            row[j] = source[j] - origin[j]
        row[-1] = y[i] - origin[-1]
        for j in range(len(row)):
            size = root * abs(row[j])
            sums[j] += share * row[j]
            largest[j] = size if size > largest[j] else largest[j]


@kernel
def _center(z: Floats, means: Floats, scales: Floats, roots: Floats, squares: Floats) -> None:
    for i in range(len(z)):
        row, root = z[i], roots[i]
        for j in range(len(row)):
            row[j] = (row[j] - means[j]) * root * scales[j]
            squares[j] += row[j] * row[j]
