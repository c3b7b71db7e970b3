"""`poly`, `scale` and `center`, whose constants are learnt once for the whole table."""

from __future__ import annotations

from itertools import accumulate
from typing import Any

import numpy as np

from keyrows import limits
from keyrows.arrays import Floats, Ints
from keyrows.design.expressions import whole_option
from keyrows.errors import DataError, FormulaError
from keyrows.jit import fast_kernel


class Polynomial:
    """Orthonormal polynomials, as in R.

    The summary is a Gauss rule: degree + 1 weighted points with the same moments as the data up
    to twice the degree. Unlike power sums, it merges without losing digits.
    """

    def __init__(self, degree: Any = 1, raw: Any = False) -> None:
        self.degree, self.raw = (
            whole_option("degree", degree, 1, limits.POLYNOMIAL_DEGREE),
            bool(raw),
        )

    def summarise(self, x: Floats, counts: Floats, rows: Ints) -> tuple[float, Floats, Floats]:
        return self._rule(float(x[0]), x - x[0], counts)

    def merge(self, a: Any, b: Any) -> tuple[float, Floats, Floats]:
        points = np.concatenate([a[1], b[1] + (b[0] - a[0])])
        return self._rule(a[0], points, np.concatenate([a[2], b[2]]))

    def _rule(self, origin: float, points: Floats, weights: Floats) -> tuple[float, Floats, Floats]:
        centers, lengths = _recurrence(points, weights, self.degree)
        nodes, vectors = np.linalg.eigh(np.diag(centers) + np.diag(lengths[1:], -1))
        return origin, nodes, weights.sum() * vectors[0] ** 2

    def state_from(self, summary: Any) -> dict[str, Any]:
        origin, points, weights = summary
        centers, lengths = _recurrence(points, weights, self.degree)
        state = {"centers": (origin + centers).tolist(), "lengths": lengths.tolist()}
        if not self.can_use(state):
            raise DataError(f"it needs more than {self.degree} distinct value(s)")
        return state

    def can_use(self, state: Any) -> bool:
        return self.raw or len(state["centers"]) > self.degree

    def fields(self, state: Any) -> list[str] | None:
        return [str(j + (not self.raw)) for j in range(self.degree)]

    def apply(self, x: Floats, state: Any) -> Floats:
        if self.raw:
            return np.array(list(accumulate([x] * self.degree, np.multiply)))
        centers, lengths = state["centers"], state["lengths"]
        basis = [np.zeros(len(x)), np.full(len(x), 1 / lengths[0])]
        for j in range(self.degree):
            basis.append(((x - centers[j]) * basis[-1] - lengths[j] * basis[-2]) / lengths[j + 1])
        return np.array(basis[2:])


def _recurrence(points: Floats, weights: Floats, degree: int) -> tuple[Floats, Floats]:
    """Stieltjes's three-term recurrence, cut short where the distinct points run out."""
    centers, lengths = [], [np.sqrt(weights.sum())]
    last, current = np.zeros(len(points)), np.sqrt(weights) / lengths[0]
    for j in range(degree + 1):
        center, size = _moments(points, current)
        centers.append(center)
        if j == degree:
            break
        if (length := _step(points, center, lengths[-1], current, last)) <= 1e-12 * size:
            break
        lengths.append(length)
        last, current = current, np.multiply(last, 1 / length, out=last)
    return np.array(centers), np.array(lengths)


@fast_kernel
def _moments(points: Floats, current: Floats) -> tuple[float, float]:
    """The points' mean and root mean square, with the squares of a polynomial as weights."""
    mean, squares = 0.0, 0.0
    for i in range(len(points)):
        product = points[i] * current[i]
        mean, squares = mean + product * current[i], squares + product * product
    return mean, np.sqrt(squares)


@fast_kernel
def _step(points: Floats, center: float, length: float, current: Floats, last: Floats) -> float:
    """Replace the last polynomial by the next, and return its length."""
    squares = 0.0
    for i in range(len(points)):
        last[i] = (points[i] - center) * current[i] - length * last[i]
        squares += last[i] * last[i]
    return np.sqrt(squares)


class Scale(Polynomial):
    """`center` and `scale` are each True to learn it, False to skip it, or the number to use."""

    def __init__(self, center: Any = True, scale: Any = True, ddof: Any = 1) -> None:
        super().__init__()
        if not all(isinstance(option, int | float) for option in (center, scale, ddof)):
            raise FormulaError("The options of scale() are True, False or numbers.")
        self.center, self.scale, self.ddof = center, scale, ddof

    def state_from(self, summary: Any) -> dict[str, Any]:
        origin, points, weights = summary
        center = origin + weights @ points / weights.sum() if self.center is True else self.center
        squares = weights @ (points + (origin - center)) ** 2
        if self.scale is True and not (squares > 0 and weights.sum() > self.ddof):
            raise DataError("it is constant")
        scale = np.sqrt(squares / (weights.sum() - self.ddof)) if self.scale is True else self.scale
        return {"center": float(center), "scale": float(scale or 1)}

    def fields(self, state: Any) -> list[str] | None:
        return None

    def apply(self, x: Floats, state: Any) -> Floats:
        return (x - state["center"]) / state["scale"]
