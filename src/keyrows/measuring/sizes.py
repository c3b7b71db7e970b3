"""How much each row is worth measuring. Its chance of being drawn is in proportion to this size."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import orth

from keyrows.arrays import Floats
from keyrows.errors import OptionError
from keyrows.hashing import round_bits
from keyrows.layout import INTERCEPT, SLOPES
from keyrows.measuring.long_model import Projection
from keyrows.measuring.pilot import Pilot
from keyrows.measuring.study import Study
from keyrows.methods.pool import Pool
from keyrows.models.glm import GLM
from keyrows.plane import shifted
from keyrows.reductions.roles import Role
from keyrows.reductions.rows import Rows

_PROXY_SHARE = 0.3  # of the leverage that the proxy adds. At 1, a proxy of noise costs over 5%
_VARIANCE_FLOOR = 0.1  # of the mean variance, for the surprises that a pilot rules out
# What is not aimed at the focus keeps the other coefficients estimable. A GLM's aim is less sure,
# since the rows that matter depend on its unknown means.
_FOCUS_SHARE, _FOCUS_SHARE_OF_GLM = 0.8, 0.6


@dataclass(frozen=True)
class Sizes:
    """s = σ hᵖ, for the leverage h, spread's power p, and the pilot's standard deviation σ.

    For a GLM, s is multiplied by √(xᵀM⁻¹x / h), which is large where the curvature M is small.
    With a focus on cᵀβ, that is mixed with σ |cᵀM⁻¹x|. Those sizes alone would
    give cᵀβ its least variance (Neyman's allocation).
    """

    study: Study
    pool: Pool
    pilot: Pilot
    projection: Projection
    power: float

    def of(self, rows: Rows) -> Floats:
        """The sizes of these rows of the long table. The mean over the table is about 1."""
        usual, *focused = self._parts(rows.without(Role.SELECTION)) / self._mean_parts[:, None]
        share = _FOCUS_SHARE_OF_GLM if isinstance(self.study.model, GLM) else _FOCUS_SHARE
        return round_bits(share * focused[0] + (1 - share) * usual if focused else usual)

    def variances(self, rows: Rows) -> Floats:
        """σ²: the pilot's variances, drawn a little towards their mean over the table."""
        floor = _VARIANCE_FLOOR * self._mean_variance
        return (self.pilot.sd(rows) ** 2 + floor) / (1 + _VARIANCE_FLOOR)

    def _parts(self, rows: Rows) -> Floats:
        solution, pool = self.projection.solution, self.pool
        z = pool.z if rows.index is pool.rows.index else pool.whitened(rows)
        # The whitener is triangular, so its first columns are those of the model's own terms.
        rank = np.count_nonzero(pool.sample.basis.kept[: self.study.width + 1])
        own = (z[:, :rank] ** 2).sum(axis=1)
        leverage = own + _PROXY_SHARE * (z[:, rank:] ** 2).sum(axis=1)
        # The floor gives a chance to a row of zeros, which a model with no intercept can have.
        leverage += 1e-6 * pool.leverage.mean() + 1e-300
        sd = np.sqrt(self.variances(rows))
        usual, weights = sd * leverage**self.power, 1.0 if rows.weights is None else rows.weights
        if isinstance(solution.model, GLM):
            # A level with few events has a small σ, yet needs no fewer rows than the others.
            curved = weights * self._lengths(rows, solution.basis.whitener) ** 2
            usual *= np.sqrt(np.divide(curved, own, out=np.ones(len(own)), where=own * curved > 0))
        if not len(self.study.focus):
            return usual[None]
        sd = sd / np.sqrt(rows.values.get(Role.PRECISION, 1.0))
        return np.array([usual, sd * weights * self._lengths(rows, self._directions)])

    def _lengths(self, rows: Rows, directions: Floats) -> Floats:
        """The length of each row along these directions, without the proxy's columns."""
        x = rows.x[:, : self.study.width] - self.projection.solution.plane.center
        return np.linalg.norm(directions[INTERCEPT] + x @ directions[SLOPES], axis=1)

    @cached_property
    def _directions(self) -> Floats:
        """M⁻¹c for contrasts c that span the focus, are uncorrelated and have equal variances."""
        solution, focus = self.projection.solution, self.study.focus
        if not len(focus := focus[solution.basis.kept[focus]]):
            raise OptionError(
                "The focus has no estimate: it is constant, or a combination of earlier terms."
            )
        contrasts = shifted(solution.basis.whitener, -solution.plane.center)[focus]
        contrasts /= np.linalg.norm(contrasts, axis=1)[:, None]
        return solution.basis.whitener @ orth(contrasts.T)

    @cached_property
    def _mean_variance(self) -> float:
        return float(self._table_mean(self.pilot.sd(self.pool.rows) ** 2))

    @cached_property
    def _mean_parts(self) -> Floats:
        return self._table_mean(self._parts(self.pool.rows))

    def _table_mean(self, of_pool: Floats) -> Floats:
        return np.average(of_pool, axis=-1, weights=1 / self.pool.probability)
