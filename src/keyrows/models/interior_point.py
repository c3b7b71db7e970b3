"""The Frisch-Newton interior-point method for a quantile regression on rows in memory."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from keyrows.arrays import Floats
from keyrows.jit import fast_kernel
from keyrows.reductions.strips import scaled_products

_MOST_STEPS = 60
_TO_BOUNDARY = 0.9995  # the share of the longest feasible step that is taken
_LEAST_MU = 1e-12  # of the first residuals, whose rounding is not much less
_RIDGE = 1e-12  # keeps the normal equations solvable when the rows leave a direction free


@dataclass(frozen=True)
class Programme:
    """Minimise Σ w ρ(y - zᵀβ) - pullᵀβ, where ρ(r) = r (τ - [r < 0]).

    At the optimum Σ w a z + pull = 0, for duals a that are τ above the plane, τ - 1 below it, and
    between the two on it.
    """

    z: Floats  # a column for each row of the table, so that loops over those are contiguous
    y: Floats
    weights: Floats
    pull: Floats
    quantile: float

    def __post_init__(self) -> None:
        if not self.z.shape == (len(self.pull), len(self.y)) == (len(self.z), len(self.weights)):
            raise ValueError("The parts of a linear programme must agree in shape.")


def approach(programme: Programme, shrink: float) -> Floats:
    """Coefficients near the optimum, by Mehrotra's predictor and corrector from β = 0.

    With x = a + 1 - τ in (0, 1), and the residual split as u - v, the method follows the path
    u (1 - x) = v x = μ (Portnoy and Koenker 1997). It stops when μ is `shrink` times the median
    weighted residual.
    """
    z, y = np.multiply(programme.z, programme.weights, order="C"), programme.y * programme.weights
    (rank, size), beta = z.shape, np.zeros(len(z))
    # The median ignores outliers, but is all but zero if most rows lie on the plane already.
    margin = max(_rough_median(np.abs(y)), 1e-3 * float(np.abs(y).mean()))
    if not margin or not rank:
        return beta
    u, v = np.maximum(y / margin, 0) + 1, np.maximum(-y / margin, 0) + 1
    point = np.array([u / (u + v), v / (u + v), u, v])  # 1 - x is kept apart, to keep its digits
    target = (1 - programme.quantile) * z.sum(axis=1) - programme.pull
    step, aims = np.zeros((3, size)), np.zeros((2, size))
    stiffness, work = np.empty(size), np.empty(size)

    def direction(root: Floats) -> tuple[Floats, float, float]:
        _right_side(point, aims, stiffness, work)
        change = lapack.dpotrs(root, z @ work - target)[0]
        return change, *_step(point, aims, stiffness, work, change @ z, step)

    for _ in range(_MOST_STEPS):
        mu = _stiffness(point, stiffness, work, aims)
        if not mu > max(shrink * _rough_median(point[2] + point[3]), _LEAST_MU):
            break
        normal = scaled_products(z, work)
        normal.flat[:: rank + 1] += _RIDGE * normal.trace() / rank
        root, failed = lapack.dpotrf(normal)
        if failed:
            break
        _, dual_length, length = direction(root)
        _aim(point, step, dual_length, length, mu, aims)
        change, dual_length, length = direction(root)
        if not np.isfinite(change).all():
            break
        _advance(point, step, dual_length, length)
        beta += length * change
    return beta * margin


def _rough_median(values: Floats) -> float:
    some = np.sort(values[:: 1 + len(values) // 128])
    return float(some[len(some) // 2])


@fast_kernel
def _stiffness(point: Floats, stiffness: Floats, roots: Floats, aims: Floats) -> float:
    """Each row's weight in the normal equations, and its root. Clears the aims, and returns μ."""
    x, s, u, v, total = point[0], point[1], point[2], point[3], 0.0
    for i in range(len(x)):
        stiffness[i] = x[i] * s[i] / (u[i] * x[i] + v[i] * s[i])
        roots[i] = np.sqrt(stiffness[i])
        total += u[i] * s[i] + v[i] * x[i]
    aims.fill(0.0)
    return total / (2 * len(x))


@fast_kernel
def _right_side(point: Floats, aims: Floats, stiffness: Floats, out: Floats) -> None:
    """Where x would go if β stayed. The aims are the wanted u (1 - x) and v x, over 1 - x and x."""
    x, u, v, aim_u, aim_v = point[0], point[2], point[3], aims[0], aims[1]
    for i in range(len(x)):
        out[i] = x[i] + stiffness[i] * (u[i] - v[i] - aim_u[i] + aim_v[i])


@fast_kernel
def _step(
    point: Floats, aims: Floats, stiffness: Floats, unmoved: Floats, moves: Floats, step: Floats
) -> tuple[float, float]:
    """Fill in the changes of x, u and v. Returns how far x can follow, and how far u and v can."""
    x, s, u, v, aim_u, aim_v = point[0], point[1], point[2], point[3], aims[0], aims[1]
    dx, du, dv = step[0], step[1], step[2]
    for i in range(len(x)):
        dx[i] = unmoved[i] - x[i] - stiffness[i] * moves[i]
    for i in range(len(x)):
        du[i] = aim_u[i] - u[i] + u[i] * dx[i] / s[i]
    for i in range(len(x)):
        dv[i] = aim_v[i] - v[i] - v[i] * dx[i] / x[i]
    dual = primal = 1 / _TO_BOUNDARY
    for i in range(len(x)):
        if min(x[i] + dual * dx[i], s[i] - dual * dx[i]) < 0:
            dual = s[i] / dx[i] if dx[i] > 0 else -x[i] / dx[i]
        if u[i] + primal * du[i] < 0:
            primal = -u[i] / du[i]
        if v[i] + primal * dv[i] < 0:
            primal = -v[i] / dv[i]
    return dual * _TO_BOUNDARY, primal * _TO_BOUNDARY


@fast_kernel
def _aim(point: Floats, step: Floats, dual: float, primal: float, mu: float, aims: Floats) -> None:
    """Mehrotra's rule: the further the predictor got, the lower the corrector aims."""
    x, s, u, v, aim_u, aim_v = point[0], point[1], point[2], point[3], aims[0], aims[1]
    dx, du, dv, total = step[0], step[1], step[2], 0.0
    for i in range(len(x)):
        total += (u[i] + primal * du[i]) * (s[i] - dual * dx[i])
        total += (v[i] + primal * dv[i]) * (x[i] + dual * dx[i])
    wanted = mu * (total / (2 * len(x)) / mu) ** 3
    for i in range(len(x)):
        aim_u[i] = (wanted + dual * primal * du[i] * dx[i]) / s[i]
    for i in range(len(x)):
        aim_v[i] = (wanted - dual * primal * dv[i] * dx[i]) / x[i]


@fast_kernel
def _advance(point: Floats, step: Floats, dual: float, primal: float) -> None:
    for at, along, length in ((0, 0, dual), (1, 0, -dual), (2, 1, primal), (3, 2, primal)):
        values, change = point[at], step[along]
        for i in range(len(values)):
            values[i] += length * change[i]
