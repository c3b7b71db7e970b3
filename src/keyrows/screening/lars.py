"""The exact lasso path, by least angle regression on a Gram matrix (Efron et al. 2004)."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from keyrows.arrays import Floats, Ints
from keyrows.jit import fast_kernel

# The tolerances assume that no column, nor the response, is longer than 1.
COLLINEAR = 1e-10  # of a column's squared length outside the span of the active ones
NEGLIGIBLE = 1e-11  # of a penalty, or of a difference between two

# Enough to make Python's share of the time small, and few enough to waste little on stopping.
_STEPS_PER_CALL = 16
# Paths take one to three steps a column. Far more means that tied columns are going in circles.
_MOST_STEPS_PER_COLUMN = 16


class Knot(NamedTuple):
    """The end of a straight piece of the path, and the columns that were active along it."""

    penalty: float
    coefficients: Floats
    size: int
    refit_rss: float  # of least squares on those columns


class _State(NamedTuple):
    """With A the active columns and LLᵀ their Gram matrix. The response is the last column."""

    active: Ints
    factor: Floats  # L⁻¹Aᵀ[X y]: every column in an orthonormal basis of A
    outside: Floats  # every column's squared length outside the span of A
    heading: Floats  # L⁻¹·signs: how the fit moves in that basis as the penalty falls
    correlation: Floats  # Xᵀ·residual
    decline: Floats  # how fast each correlation falls with the penalty
    coefficients: Floats


def lasso_path(gram: Floats) -> Iterator[Knot]:
    """The minimisers of ½‖y − Xβ‖² + λ‖β‖₁ as λ falls, given the Gram matrix of [X y].

    β is zero at the first knot and linear between knots, which are computed as they are asked
    for. A column that the active ones span does not enter. The last knot has λ = 0, unless the
    path failed to converge.
    """
    p = len(gram) - 1
    state = _State(
        active=np.empty(p, np.int64),
        factor=np.empty((p, p + 1)),
        outside=gram.diagonal().copy(),
        heading=np.empty(p),
        correlation=gram[p, :p].copy(),
        decline=np.zeros(p),
        coefficients=np.zeros(p),
    )
    size, penalty = 0, 1 + float(np.abs(state.correlation).max(initial=0))
    for _ in range(1 + _MOST_STEPS_PER_COLUMN * p // _STEPS_PER_CALL):
        summaries, coefficients = np.empty((_STEPS_PER_CALL, 3)), np.empty((_STEPS_PER_CALL, p))
        size = _advance(gram, state, size, penalty, summaries, coefficients)
        for (penalty, count, rss), beta in zip(summaries.tolist(), coefficients, strict=True):
            yield Knot(penalty, beta, int(count), rss)
            if penalty == 0:
                return


@fast_kernel
def _advance(
    gram: Floats, state: _State, size: int, penalty: float, summaries: Floats, path: Floats
) -> int:
    """Record a knot in each row of `summaries` and `path`. Return how many columns are active."""
    active, factor, outside, heading, correlation, decline, coefficients = state
    p = len(coefficients)
    velocity = np.empty(p)
    for knot in range(len(path)):
        # Go as far as the first coefficient to reach zero, or correlation to reach the penalty.
        step, leaving, entering = penalty, -1, -1
        for i in range(size - 1, -1, -1):
            rest = heading[i]
            for later in range(i + 1, size):
                rest -= factor[i, active[later]] * velocity[later]
            j = active[i]
            velocity[i] = rest / factor[i, j]
            if velocity[i] * correlation[j] < 0 and abs(coefficients[j] / velocity[i]) < step:
                step, leaving = abs(coefficients[j] / velocity[i]), i
        for j in range(p):
            # The bound that a correlation meets is on the side where it would end up at λ = 0.
            sign = math.copysign(1.0, correlation[j] - penalty * decline[j])
            gap, closing = penalty - sign * correlation[j], 1 - sign * decline[j]
            if gap < step * closing and closing > NEGLIGIBLE and outside[j] > COLLINEAR:
                step, leaving, entering = gap / closing if gap > 0 else 0.0, -1, j

        penalty = penalty - step if penalty - step > NEGLIGIBLE else 0.0
        for i in range(size):
            coefficients[active[i]] += step * velocity[i]
        if leaving >= 0:
            coefficients[active[leaving]] = 0.0
        for j in range(p):
            correlation[j] -= step * decline[j]
            path[knot, j] = coefficients[j]
        summaries[knot, 0], summaries[knot, 1], summaries[knot, 2] = penalty, size, outside[p]

        if penalty == 0:
            break
        if leaving >= 0:
            _leave(state, size, leaving)
            size -= 1
        else:
            _enter(gram, state, size, entering)
            size += 1
    return size


@fast_kernel
def _enter(gram: Floats, state: _State, size: int, column: int) -> None:
    """Extend the basis by one step of Cholesky's method."""
    active, factor, outside, heading, correlation, decline, _ = state
    row = factor[size]
    for j in range(len(row)):
        row[j] = gram[column, j]
    for i in range(size):
        earlier, overlap = factor[i], factor[i, column]
        for j in range(len(row)):
            row[j] -= overlap * earlier[j]
    scale = 1 / math.sqrt(outside[column])
    for j in range(len(row)):
        row[j] *= scale
        outside[j] -= row[j] * row[j]
    active[size] = column
    speed = heading[size] = (math.copysign(1.0, correlation[column]) - decline[column]) * scale
    for j in range(len(decline)):
        decline[j] += speed * row[j]


@fast_kernel
def _leave(state: _State, size: int, position: int) -> None:
    """Rotate the basis until its last vector serves the leaving column alone, and drop that."""
    active, factor, outside, heading, _, decline, _ = state
    for i in range(position, size - 1):
        column = active[i] = active[i + 1]
        upper, lower = factor[i], factor[i + 1]
        length = math.sqrt(upper[column] * upper[column] + lower[column] * lower[column])
        cos, sin = upper[column] / length, lower[column] / length
        for j in range(len(upper)):
            upper[j], lower[j] = cos * upper[j] + sin * lower[j], cos * lower[j] - sin * upper[j]
        first, second = heading[i], heading[i + 1]
        heading[i], heading[i + 1] = cos * first + sin * second, cos * second - sin * first
    row, speed = factor[size - 1], heading[size - 1]
    for j in range(len(row)):
        outside[j] += row[j] * row[j]
    for j in range(len(decline)):
        decline[j] -= speed * row[j]
