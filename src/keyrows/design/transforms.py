"""scale, poly and splines: numeric transforms whose state is fixed once for the whole table.

Each learns through a small mergeable summary, and ends with a state that is plain JSON.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from keyrows import limits
from keyrows.arrays import Floats, Ints
from keyrows.design.expressions import Call
from keyrows.errors import DataError, FormulaError, LimitError
from keyrows.hashing import stream, uniforms

_KNOT_ROWS = 100_000


class Polynomial:
    """Orthonormal polynomials, as in R.

    The summary is a Gauss rule: degree + 1 weighted points with the same moments as the data up
    to twice the degree. Unlike power sums, it merges without losing digits.
    """

    def __init__(self, degree: Any = 1, raw: Any = False) -> None:
        self.degree, self.raw = _whole("degree", degree, 1, limits.POLYNOMIAL_DEGREE), bool(raw)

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
            return x ** np.arange(1.0, self.degree + 1)[:, None]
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
        centers.append(current @ (points * current))
        following = (points - centers[-1]) * current - lengths[-1] * last
        length = np.linalg.norm(following)
        if j == degree or length <= 1e-12 * np.linalg.norm(points * current):
            break
        lengths.append(length)
        last, current = current, following / length
    return np.array(centers), np.array(lengths)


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


class Spline:
    """formulaic's splines, with knots from the rows of smallest hash and bounds from all."""

    def __init__(self, kind: str, **options: Any) -> None:
        self.kind, self.options = kind, options
        _whole("df", options.get("df") or 1, 1, limits.SPLINE_COLUMNS)
        knots = options.get("knots") or ()
        if not isinstance(knots, tuple) or not all(isinstance(k, int | float) for k in knots):
            raise FormulaError(f"The knots of {kind}() must be a list of numbers.")
        _whole("The number of knots", len(knots), 0, limits.SPLINE_COLUMNS)
        _whole("degree", options.get("degree", 3), 0, limits.POLYNOMIAL_DEGREE)

    def summarise(self, x: Floats, counts: Floats, rows: Ints) -> Any:
        return self._thin(
            x.min(), x.max(), np.array([x, counts, uniforms(stream(0, "knots"), rows)])
        )

    def merge(self, a: Any, b: Any) -> Any:
        return self._thin(min(a[0], b[0]), max(a[1], b[1]), np.hstack([a[2], b[2]]))

    def _thin(self, low: float, high: float, points: Floats) -> Any:
        _, _, hashes = points
        if len(hashes) <= _KNOT_ROWS:
            return low, high, points
        return low, high, points[:, np.argpartition(hashes, _KNOT_ROWS)[:_KNOT_ROWS]]

    def state_from(self, summary: Any) -> dict[str, Any]:
        low, high, (x, counts, _) = summary
        # Each value as often as its count says, or in that proportion if they would be too many.
        order = np.argsort(x)
        reach = np.cumsum(counts[order])
        size = int(np.clip(round(reach[-1]), len(x), _KNOT_ROWS))
        x = x[order][np.searchsorted(reach, (np.arange(size) + 0.5) * reach[-1] / size)]
        state: dict[str, Any] = {}
        self._basis(x, state, {"lower_bound": float(low), "upper_bound": float(high)})
        return {key: np.asarray(value).tolist() for key, value in state.items()}

    def fields(self, state: Any) -> list[str] | None:
        return [str(field) for field in self._basis(np.array([state["lower_bound"]]), state, {})]

    def apply(self, x: Floats, state: Any) -> Floats:
        finite = np.isfinite(x)
        basis = self._basis(np.where(finite, x, state["lower_bound"]), state, {})
        return np.where(finite, np.array(list(basis.values())), np.nan)

    def _basis(self, x: Floats, state: Any, bounds: dict[str, float]) -> dict[int, Floats]:
        from formulaic.transforms import TRANSFORMS

        if state.get("constraints") is not None:
            state = state | {"constraints": np.array(state["constraints"])}
        # Beyond the data a spline carries on, as in R, so every row gets a prediction.
        options = {"extrapolation": "extend"} | bounds | self.options
        try:
            return dict(TRANSFORMS[self.kind](x, **options, _state=state))
        except (ValueError, TypeError, IndexError) as error:
            raise DataError(f"{self.kind}() failed: {error}") from error


def transform_of(call: Call) -> Polynomial | Spline:
    options = dict(call.options)
    if call.function in ("center", "scale"):
        return Scale(**({"scale": False} if call.function == "center" else options))
    return Polynomial(**options) if call.function == "poly" else Spline(call.function, **options)


def _whole(name: str, value: Any, least: int, most: int) -> int:
    if not isinstance(value, int) or value < least:
        raise FormulaError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if value > most:
        raise LimitError(f"{name} may be at most {most:,}, not {value:,}.")
    return value
