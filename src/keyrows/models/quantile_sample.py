"""A quantile regression on drawn rows that stand for the whole table."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from keyrows.arrays import Array, Floats, Ints, Mask
from keyrows.hashing import stream, uniforms
from keyrows.layout import INTERCEPT, SLOPES
from keyrows.models.interior_point import Programme, approach
from keyrows.models.quantile_newton import newton
from keyrows.models.simplex import UNPINNED, Vertex, descend
from keyrows.plane import Plane
from keyrows.reductions.band import Drawn
from keyrows.reductions.sides import jitter

# A pull of this share of one row's, in a fixed direction, chooses among equal optima. It is well
# above the rounding of a sum over the rows, and moves the loss by far less than its own rounding.
_TILT = 1e-6
_SHRINK = 3e-3  # from here the simplex method is quicker than the interior point
_ROUNDING = 32 * np.finfo(float).eps  # of a residual, as a share of the terms that make it


@dataclass(frozen=True)
class Setting:
    """What stays the same while one table is solved. Planes are of the response less `level`."""

    quantile: float
    level: float
    center: Floats
    whitener: Floats  # makes (1, x - center) about as large as 1 in every direction that is kept
    mean_weight: float

    def whitened(self, centered: Floats, out: Floats | None = None) -> Floats:
        z = np.matmul(self.whitener[SLOPES].T, centered.T, out=out)
        z += self.whitener[INTERCEPT, :, None]
        return z

    def loss(self, residuals: Floats) -> Floats:
        return residuals * (self.quantile - (residuals < 0))

    @cached_property
    def tilt(self) -> Floats:
        direction = uniforms(stream(0, "tilt"), np.arange(self.whitener.shape[1])) + 0.5
        return _TILT * min(1.0, 1000 * self.quantile, 1000 * (1 - self.quantile)) * direction


class SampleFit:
    """Minimises the sample's loss, with each row weighted by one over its chance.

    Given the gradient and loss of all rows at `start`, a linear term makes the sample's gradient
    there the same. So only the rows that change side can make the fit differ from the table's.
    """

    def __init__(
        self, setting: Setting, drawn: Drawn, start: Plane, noise: float, sums: Floats | None = None
    ) -> None:
        self.setting, self.drawn, self.noise, self.rows = setting, drawn, noise, drawn.rows
        self.counts = 1 / np.minimum(drawn.chances, 1.0)
        self.own_weights = self.rows.weights_or_ones
        self.weights = self.counts * self.own_weights
        self.centered = self.rows.x - setting.center
        self.y = np.asarray(self.rows.response, np.float64) - setting.level
        space = np.empty((setting.whitener.shape[1], len(self.y) + 1))
        self.z = setting.whitened(self.centered, space[:, :-1])
        y = self._from(start) + jitter(self.rows.index, noise)
        self.vertex = _solve(self._programme(y, sums, space))
        self.plane = start + setting.whitener @ self.vertex.beta
        self.residuals = y - self.vertex.beta @ self.z
        self.duals = self.vertex.duals[: len(y)]
        self.changed: Mask = self.duals != setting.quantile - drawn.below
        self.pinned = self.vertex.pinned[
            (self.vertex.pinned != UNPINNED) & (self.vertex.pinned < len(y))
        ]

    def _from(self, plane: Plane, which: Ints | slice = slice(None)) -> Floats:
        return self.y[which] - plane.level - self.centered[which] @ plane.slopes

    def _programme(self, y: Floats, sums: Floats | None, space: Floats) -> Programme:
        """`space` is z with a column to spare."""
        setting, z = self.setting, self.z
        quantile, weights = setting.quantile, self.weights / setting.mean_weight
        if sums is None:
            return Programme(z, y, weights, setting.tilt, quantile)
        gradient = sums[:-1] @ setting.whitener / setting.mean_weight
        pull = setting.tilt + gradient - z @ (weights * (quantile - self.drawn.below))
        if not (length := float(np.linalg.norm(gradient))):
            return Programme(z, y, weights, pull, quantile)
        # One more row keeps the programme bounded. It adds 2 max(0, gradientᵀβ - loss), which is
        # zero wherever the table's loss is lower, since that is convex and never negative.
        reach = (sums[-1] / setting.mean_weight + self.noise * weights.sum()) / length
        space[:, -1], z, y = gradient / length, space, np.append(y, reach)
        return Programme(
            z, y, np.append(weights, 2 * length), pull - 2 * quantile * gradient, quantile
        )

    @property
    def settled(self) -> bool:
        """Whether the duals are feasible for the whole table: only certain rows changed theirs."""
        vertex = self.vertex
        bounded = (vertex.duals[len(self.duals) :] == self.setting.quantile).all()
        whole = len(self.pinned) == len(self.z)
        return bool(vertex.optimal and bounded and whole and (self.counts[self.changed] == 1).all())

    @property
    def displacement(self) -> float:
        """About how many rows lie between this plane and the optimum, from the sampling error."""
        counts = self.counts[self.changed]
        return float(np.sqrt(len(self.z) * (counts @ (counts - 1))))

    @cached_property
    def exact_plane(self) -> Plane:
        """Through the pinned rows without their jitter. A second step mends the rounding."""
        plane = self.plane
        moves = (
            self.setting.whitener @ self.vertex.inverse[:, np.isin(self.vertex.pinned, self.pinned)]
        )
        for _ in range(2):
            plane += moves @ self._from(plane, self.pinned)
        return plane

    @cached_property
    def exact_residuals(self) -> Floats:
        return self._from(self.exact_plane)

    @cached_property
    def rounding(self) -> float:
        """What rounding leaves of the residual of a row that is on the plane."""
        plane = self.exact_plane
        terms = np.abs(self.centered[self.pinned]) @ np.abs(plane.slopes) + abs(plane.level)
        return _ROUNDING * float(terms.max(initial=0.0))

    @property
    def gap(self) -> float:
        """The drawn rows' part of the duality gap, Σ w (ρ(r) - a r), at the exact plane."""
        r = self.exact_residuals
        return float(self.own_weights @ (self.setting.loss(r) - self.duals * r))


def _solve(programme: Programme) -> Vertex:
    """Newton's method is the quicker way to the simplex method, but needs a smooth density."""
    if (beta := newton(programme)) is not None:
        vertex = descend(programme, beta, attempts=2)
        if vertex.optimal:
            return vertex
    shrink = _SHRINK * 4 * programme.quantile * (1 - programme.quantile)
    return descend(programme, approach(programme, shrink))


def weighted_quantiles(values: Floats, weights: Floats, shares: Array | float) -> Floats:
    order = np.argsort(values)
    cumulative = np.cumsum(weights[order])
    # The margin keeps the order of summation from deciding a tie.
    at = np.searchsorted(cumulative, np.multiply(shares, cumulative[-1] * (1 - 1e-12)))
    return values[order[np.minimum(at, len(order) - 1)]]
