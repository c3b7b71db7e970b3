"""How well a model fits the rows that it was fitted to."""

from __future__ import annotations

import math
from dataclasses import dataclass

from keyrows.arrays import Floats
from keyrows.models.base import Solution
from keyrows.reductions.roles import REPRESENTING
from keyrows.table.table import Table


@dataclass(frozen=True)
class Goodness:
    """A figure that has no meaning, or that an old model file lacks, is NaN."""

    rows: int
    observations: int  # the rows, each as often as its frequency weight says
    scale: float  # the dispersion of an observation of precision weight 1
    rsquared: float  # the share of the null deviance that the model explains
    deviance: float
    null_deviance: float
    log_likelihood: float
    constant: Floats | None  # with no intercept: the coefficients that give 1 in every row, if any
    absorbed_rank: int = 0
    rsquared_within: float = math.nan  # the share that the slopes explain of what the effects leave

    @classmethod
    def of(cls, table: Table, solution: Solution, within_squares: float = 0.0) -> Goodness:
        moments, total = table.moments, solution.null_deviance
        per_row = moments.observations / moments.represented
        # Under sampling weights, the sum of the rows' log-likelihoods is no likelihood.
        sampled = bool(table.roles & REPRESENTING)
        return cls(
            rows=moments.count,
            observations=round(moments.observations),
            scale=solution.dispersion * (1.0 if solution.model.dispersion_is_known else per_row),
            rsquared=1 - solution.deviance / total if total > 0 else math.nan,
            deviance=solution.deviance,
            null_deviance=total,
            log_likelihood=math.nan if sampled else solution.log_likelihood,
            constant=solution.constant,
            absorbed_rank=solution.absorbed.rank if solution.absorbed else 0,
            rsquared_within=1 - solution.deviance / within_squares if within_squares else math.nan,
        )
