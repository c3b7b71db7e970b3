"""What the rows measured so far say about the others: each one's mean, and its error's size."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from keyrows.arrays import Floats
from keyrows.measuring.long_model import LongModel
from keyrows.measuring.study import Study
from keyrows.methods.pool import Pool
from keyrows.models.glm import GLM
from keyrows.models.least_squares import LEAST_SQUARES
from keyrows.plane import Plane
from keyrows.reductions.roles import Role
from keyrows.reductions.rows import Rows

CANONICAL = ("gaussian", "binomial", "poisson")
_SPARE_ROWS = 10  # beyond the coefficients; with fewer, the residuals say nothing
_SD_RANGE = (0.5, 3.0)  # about the mean, since a straight line cannot be trusted far out


@dataclass(frozen=True)
class Pilot:
    long_model: LongModel
    sd_plane: Plane | None = None  # under least squares, the errors' size over its mean

    @classmethod
    def flat(cls, study: Study, pool: Pool) -> Pilot:
        """The pilot that knows no response: all rows have one variance, or counts have one rate."""
        plane = Plane(np.zeros(study.long.width), np.zeros(study.long.width + 1))
        if study.model.name != "poisson" or (offset := pool.rows.offset) is None:
            return cls(LongModel(LEAST_SQUARES, plane))
        shares = 1 / pool.probability
        level = -float(logsumexp(offset, b=shares / shares.sum()))  # so the mean variance is 1
        return cls(LongModel(study.model, plane.through(plane.center, level)))

    @classmethod
    def of(cls, study: Study) -> Pilot | None:
        """None unless enough rows are measured, and their responses differ."""
        rows, model = study.measured, study.model
        if rows is None or model.name not in CANONICAL or not np.ptp(rows.response):
            return None
        table = study.long.of(rows)
        if len(rows) < table.basis.rank + _SPARE_ROWS:
            return None
        if isinstance(model, GLM):
            # A row's worth of ridge for each coefficient. With less, the pilot is too sure that
            # some levels have no events, and the next round neglects them.
            return cls(LongModel(model, model.solve_shrunk(table, max(table.basis.rank, 1)).plane))
        long_model = LongModel(model, model.solve(table).plane)
        return cls(
            long_model, _sd_plane(study, rows, rows.response - long_model.mean(rows.block()))
        )

    def sd(self, rows: Rows) -> Floats:
        """Each response's standard deviation at a precision weight of 1, up to a common factor."""
        if self.sd_plane is None:
            return np.sqrt(self.long_model.curvature(rows.block()))
        return np.clip(self.sd_plane(rows.x), *_SD_RANGE)


def _sd_plane(study: Study, rows: Rows, residuals: Floats) -> Plane | None:
    """The regression of the residuals' sizes on the long design (Glejser's), shrunk.

    Its slopes are multiplied by 1 − 1/F, for its F statistic, so that they vanish unless the
    variances really differ.
    """
    sizes = np.abs(residuals) * np.sqrt(rows.values.get(Role.PRECISION, 1.0))
    # An exact fit leaves only rounding, which would differ from one source to another.
    if not study.long.intercept or sizes.mean() <= 1e-9 * rows.response.std():
        return None
    table = study.long.of(replace(rows, values={Role.RESPONSE: sizes / sizes.mean()}, groups={}))
    solution = LEAST_SQUARES.solve(table)
    explained = solution.null_deviance - solution.deviance
    by_chance = solution.dispersion * (solution.basis.rank - 1)
    if explained <= by_chance or not by_chance:
        return None
    slopes = solution.plane.slopes * (1 - by_chance / explained)
    return Plane(table.moments.mean, np.append(1.0, slopes))
