"""`bs`, `cr` and `cc`, whose knots are learnt once for the whole table."""

from __future__ import annotations

from typing import Any

import numpy as np

from keyrows import limits
from keyrows.arrays import Floats, Ints, Mask
from keyrows.design.expressions import whole_option
from keyrows.errors import DataError, FormulaError
from keyrows.hashing import stream, uniforms
from keyrows.jit import kernel

_KNOT_ROWS = 100_000
_ROWS_TO_A_PIECE = 200  # with fewer, to find the pieces' polynomials costs more than it saves
_CHUNK = 1024


class Spline:
    """formulaic's splines. The bounds come from all rows, and the knots from a sample.

    The sample is the rows whose numbers have the smallest hashes, so it can be merged.
    """

    def __init__(self, kind: str, **options: Any) -> None:
        self.kind, self.options = kind, options
        whole_option("df", options.get("df") or 1, 1, limits.SPLINE_COLUMNS)
        knots = options.get("knots") or ()
        if not isinstance(knots, tuple) or not all(isinstance(k, int | float) for k in knots):
            raise FormulaError(f"The knots of {kind}() must be a list of numbers.")
        whole_option("The number of knots", len(knots), 0, limits.SPLINE_COLUMNS)
        whole_option("degree", options.get("degree", 3), 0, limits.POLYNOMIAL_DEGREE)

    def summarise(self, x: Floats, counts: Floats, rows: Ints) -> Any:
        """The bounds, and the rows' values, counts and hashes."""
        return x.min(), x.max(), np.array([x, counts, uniforms(stream(0, "knots"), rows)])

    def merge(self, a: Any, b: Any) -> Any:
        points, later = a[2], b[2]
        if points.shape[1] >= _KNOT_ROWS:  # only a smaller hash can still enter
            later = later.compress(later[2] < points[2].max(), axis=1)
        points = np.hstack([points, later])
        thinned = points if points.shape[1] < 2 * _KNOT_ROWS else _smallest_hashes(points)
        return min(a[0], b[0]), max(a[1], b[1]), thinned

    def state_from(self, summary: Any) -> dict[str, Any]:
        low, high, points = summary
        x, counts, _ = _smallest_hashes(points)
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
        """Between two knots each column is a polynomial, which is much quicker to evaluate."""
        knots, degree = np.unique(state["knots"]), self.options.get("degree", 3)
        if degree > 3 or len(knots) < 2 or len(x) < _ROWS_TO_A_PIECE * len(knots):
            return self._by_definition(x, state)
        polynomials = self._polynomials(knots, degree, state)
        columns, others = np.empty((len(polynomials), len(x))), np.empty(len(x), bool)
        _evaluate(np.array(x), knots, polynomials, columns, others)
        if others.any():
            columns[:, others] = self._by_definition(x[others], state)
        return columns

    def _polynomials(self, knots: Floats, degree: int, state: Any) -> Floats:
        """For each column and piece, four coefficients in the share of the way along the piece."""
        starts, widths = knots[:-1, None], np.diff(knots)[:, None]
        points = starts + widths * np.arange(degree + 1) / (degree + 1)
        points = np.minimum(points, np.nextafter(knots[1:, None], -np.inf))
        found = self._by_definition(points.ravel(), state).reshape(-1, *points.shape)
        powers = ((points - starts) / widths)[:, 1:, None] ** np.arange(1, degree + 1)
        # The constant is the value at the knot itself, so that a zero there stays exact.
        polynomials, rises = np.zeros((*found.shape[:2], 4)), found[..., 1:] - found[..., :1]
        polynomials[..., 0] = found[..., 0]
        polynomials[..., 1 : degree + 1] = np.einsum("pij,cpj->cpi", np.linalg.pinv(powers), rises)
        return polynomials

    def _by_definition(self, x: Floats, state: Any) -> Floats:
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


def _smallest_hashes(points: Floats) -> Floats:
    if points.shape[1] <= _KNOT_ROWS:
        return points
    return points.take(np.argpartition(points[2], _KNOT_ROWS)[:_KNOT_ROWS], axis=1)


@kernel
def _evaluate(x: Floats, knots: Floats, polynomials: Floats, columns: Floats, others: Mask) -> None:
    """`others` marks the rows that lie in no piece, whose columns are left to the caller."""
    pieces, shares = np.empty(_CHUNK, np.uint32), np.empty(_CHUNK)
    for first in range(0, len(x), _CHUNK):
        own = x[first : first + _CHUNK]
        pieces[:] = 0
        for knot in knots[1:-1]:
            for i in range(len(own)):
                pieces[i] += own[i] >= knot
        for i in range(len(own)):
            start = knots[pieces[i]]
            shares[i] = (own[i] - start) / (knots[pieces[i] + 1] - start)
            others[first + i] = not knots[0] <= own[i] < knots[-1]
        for j in range(len(columns)):
            c, target = polynomials[j], columns[j, first:]
            for i in range(len(own)):
                p, t = pieces[i], shares[i]
                target[i] = c[p, 0] + t * (c[p, 1] + t * (c[p, 2] + t * c[p, 3]))
