"""The exact lasso path, by least angle regression on a Gram matrix (Efron et al. 2004)."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from keyrows.arrays import Floats, Ints, Mask
from keyrows.jit import fast_lean_kernel
from keyrows.screening.lazy_gram import LazyGram

# The tolerances assume that no column, nor the response, is longer than 1.
COLLINEAR = 1e-10  # of a column's squared length outside the span of the active ones
NEGLIGIBLE = 1e-11  # of a penalty, or of a difference between two

# Paths take one to three steps a column. Far more means that tied columns are going in circles.
_MOST_STEPS_PER_COLUMN = 16
_ROWS_AT_ONCE = 32  # of the Gram matrix: each product reads all the data, however few it makes

# What `step` returns when it does not return a column.
MOVED, ENDED = -1, -2


class State(NamedTuple):
    """With A the active columns and LLᵀ their Gram matrix. The response is the last column.

    The first three hold one number each, so that a kernel can change them.
    """

    penalty: Floats
    size: Ints  # how many columns are active
    steps_left: Ints
    gram: Floats
    known: Mask  # which rows of the Gram matrix have been computed
    active: Ints
    factor: Floats  # L⁻¹Aᵀ[X y]: every column in an orthonormal basis of A
    triangle: Floats  # L, which is the active columns of `factor`, each laid out in a row
    outside: Floats  # every column's squared length outside the span of A
    heading: Floats  # L⁻¹·signs: how the fit moves in that basis as the penalty falls
    velocity: Floats  # and how the active coefficients move
    correlation: Floats  # Xᵀ·residual
    decline: Floats  # how fast each correlation falls with the penalty
    coefficients: Floats


class LassoPath:
    """The minimiser of ½‖y − Xβ‖² + λ‖β‖₁ as λ falls, given the Gram matrix of [X y].

    It starts at a λ so large that β is zero. β is linear in λ between knots, at each of which a
    column enters or leaves. A column that the active ones span does not enter.
    """

    def __init__(self, gram: LazyGram) -> None:
        p = len(gram.known) - 1
        correlation = gram.rows(np.array([p]))[0, :p]
        self._gram = gram
        self.state = State(
            penalty=np.array([1 + np.abs(correlation).max(initial=0)]),
            size=np.array([0]),
            steps_left=np.array([_MOST_STEPS_PER_COLUMN * (p + 1)]),
            gram=gram.cells,
            known=gram.known,
            active=np.empty(p, np.int64),
            factor=np.empty((p, p + 1)),
            triangle=np.empty((p, p)),
            outside=gram.diagonal(),
            heading=np.empty(p),
            velocity=np.empty(p),
            correlation=correlation,
            decline=np.zeros(p),
            coefficients=np.zeros(p),
        )

    @property
    def converged(self) -> bool:
        return bool(self.state.steps_left[0] > 0)

    def coefficients_at(self, penalty: float) -> Floats:
        """Go on down to this penalty."""
        self.follow(_descend, penalty)
        return self.state.coefficients.copy()

    def follow(self, walk: Callable[..., int], *arguments: Any) -> None:
        """Run a kernel that takes steps, and run it again whenever it returns a column."""
        while (column := walk(self.state, *arguments)) >= 0:
            self._gram.compute(np.union1d(self._next_to_enter(), column))

    def _next_to_enter(self) -> Ints:
        """The columns with no row yet that would enter first if the path went straight on."""
        state = self.state
        unknown, penalty = np.flatnonzero(~state.known[:-1]), state.penalty[0]
        correlation, decline = state.correlation[unknown], state.decline[unknown]
        sign = np.sign(correlation - penalty * decline)
        lengths = (penalty - sign * correlation) / np.maximum(1 - sign * decline, NEGLIGIBLE)
        return unknown[np.argsort(lengths)[: max(_ROWS_AT_ONCE, state.size[0] // 4)]]


@fast_lean_kernel
def _descend(state: State, floor: float) -> int:
    outcome = MOVED
    while outcome == MOVED:
        outcome = step(state, floor)
    return outcome


@fast_lean_kernel
def step(state: State, floor: float) -> int:
    """Move to the next knot, or to a penalty of `floor` if that comes first.

    If the column that enters there has no row in the Gram matrix yet, stay and return its number.
    """
    penalty, size, active, velocity = state.penalty[0], state.size[0], state.active, state.velocity
    correlation, decline, coefficients = state.correlation, state.decline, state.coefficients
    if penalty <= floor or state.steps_left[0] <= 0:
        return ENDED

    # Go as far as the first coefficient to reach zero, or correlation to reach the penalty.
    length, leaving, entering = penalty - floor, -1, -1
    for i in range(size):
        velocity[i] = state.heading[i]
    for i in range(size - 1, -1, -1):
        row, j = state.triangle[i], active[i]
        speed = velocity[i] = velocity[i] / row[i]
        for earlier in range(i):
            velocity[earlier] -= speed * row[earlier]
        if speed * correlation[j] < 0 and abs(coefficients[j] / speed) < length:
            length, leaving = abs(coefficients[j] / speed), i
    for j in range(len(correlation)):
        # The bound that a correlation meets is on the side where it would end up at λ = 0.
        sign = math.copysign(1.0, correlation[j] - penalty * decline[j])
        gap, closing = penalty - sign * correlation[j], 1 - sign * decline[j]
        if (state.outside[j] > COLLINEAR) & (closing > NEGLIGIBLE) & (gap < length * closing):
            length, leaving, entering = gap / closing if gap > 0 else 0.0, -1, j
    if entering >= 0 and not state.known[entering]:
        return entering

    for i in range(size):
        coefficients[active[i]] += length * velocity[i]
    for j in range(len(correlation)):
        correlation[j] -= length * decline[j]
    if leaving >= 0:
        coefficients[active[leaving]] = 0.0
    if max(leaving, entering) < 0 or penalty - length <= NEGLIGIBLE:
        state.penalty[0] = floor
        return MOVED
    state.penalty[0] = penalty - length
    state.steps_left[0] -= 1
    if leaving >= 0:
        _leave(state, leaving)
    else:
        _enter(state, entering)
    return MOVED


@fast_lean_kernel
def _enter(state: State, column: int) -> None:
    """Extend the basis by one step of Cholesky's method."""
    size, factor, outside, decline = state.size[0], state.factor, state.outside, state.decline
    row, overlaps, whole_fours = factor[size], state.triangle[size], size - size % 4
    for j in range(len(row)):
        row[j] = state.gram[column, j]
    for i in range(size):
        overlaps[i] = factor[i, column]
    for i in range(0, whole_fours, 4):  # four at a time, so that `row` is stored less often
        a, b, c, d = factor[i], factor[i + 1], factor[i + 2], factor[i + 3]
        of_a, of_b, of_c, of_d = overlaps[i], overlaps[i + 1], overlaps[i + 2], overlaps[i + 3]
        for j in range(len(row)):
            row[j] -= of_a * a[j] + of_b * b[j] + of_c * c[j] + of_d * d[j]
    for i in range(whole_fours, size):
        earlier, overlap = factor[i], overlaps[i]
        for j in range(len(row)):
            row[j] -= overlap * earlier[j]
    scale = 1 / math.sqrt(outside[column])
    for j in range(len(row)):
        row[j] *= scale
        outside[j] -= row[j] * row[j]
    speed = (math.copysign(1.0, state.correlation[column]) - decline[column]) * scale
    state.active[size], state.heading[size], overlaps[size] = column, speed, row[column]
    state.size[0] += 1
    for j in range(len(decline)):
        decline[j] += speed * row[j]


@fast_lean_kernel
def _leave(state: State, position: int) -> None:
    """Rotate the basis until its last vector serves the leaving column alone, and drop that."""
    size, active, factor, heading = state.size[0], state.active, state.factor, state.heading
    triangle, outside, decline = state.triangle, state.outside, state.decline
    state.size[0] -= 1
    for i in range(position, size - 1):
        column = active[i] = active[i + 1]
        upper, lower = factor[i], factor[i + 1]
        length = math.sqrt(upper[column] * upper[column] + lower[column] * lower[column])
        cos, sin = upper[column] / length, lower[column] / length
        for j in range(len(upper)):
            upper[j], lower[j] = cos * upper[j] + sin * lower[j], cos * lower[j] - sin * upper[j]
        first, second = heading[i], heading[i + 1]
        heading[i], heading[i + 1] = cos * first + sin * second, cos * second - sin * first
        for earlier in range(i + 1):
            triangle[i, earlier] = factor[earlier, column]
    row, speed = factor[size - 1], heading[size - 1]
    for j in range(len(row)):
        outside[j] += row[j] * row[j]
    for j in range(len(decline)):
        decline[j] -= speed * row[j]
