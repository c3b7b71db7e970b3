"""The generalised linear models: logistic, and Poisson and gamma with the log link."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from keyrows.arrays import Array, Floats
from keyrows.models.glm import GLM
from keyrows.models.glm_search import Minimum
from keyrows.reductions.glm_kernels import BINOMIAL, GAMMA, POISSON
from keyrows.reductions.responses import GammaShapes, ResponseSums, shape_term
from keyrows.reductions.roles import WEIGHTS, Role
from keyrows.table.table import Table


@dataclass(frozen=True)
class Binomial(GLM):
    """The loss is log(1 + exp η) - y η. The response may be a proportion."""

    name, code, allowed = "binomial", BINOMIAL, "from 0 to 1"
    dispersion_is_known = True

    def link(self, mean: float) -> float:
        return float(logit(min(mean, 1.0)))  # a weighted mean of ones can round to more

    def mean(self, eta: Floats) -> Floats:
        return expit(eta)


@dataclass(frozen=True)
class _LogLink(GLM):
    def link(self, mean: float) -> float:
        return float(np.log(mean)) if mean else -np.inf

    @np.errstate(over="ignore")
    def mean(self, eta: Floats) -> Floats:
        return np.exp(eta)


@dataclass(frozen=True)
class Poisson(_LogLink):
    """The loss is exp η - y η. The response need not be a whole number."""

    name, code, allowed = "poisson", POISSON, "zero or more"
    dispersion_is_known = True

    def _level_with_offset(
        self, table: Table, responses: ResponseSums, level: float
    ) -> tuple[float, float]:
        if not 1e-200 < responses.exposure < np.inf:  # exp(offset) is out of range
            return super()._level_with_offset(table, responses, level)
        level = self.link(responses.total) - self.link(responses.exposure)
        return level, responses.total * (1 - level) - responses.offset_total


@dataclass(frozen=True)
class Gamma(_LogLink):
    """The loss is y exp(-η) + η, and the dispersion is Pearson's Σ w (y/μ - 1)² / (n - rank)."""

    name, code, allowed = "gamma", GAMMA, "positive"

    def curvature(self, y: Array, eta: Floats) -> None:
        return None

    def _level_with_offset(
        self, table: Table, responses: ResponseSums, level: float
    ) -> tuple[float, float]:
        if not 1e-200 < responses.exposure < np.inf:  # exp(-offset) is out of range
            return super()._level_with_offset(table, responses, level)
        weight = table.moments.weight
        level = self.link(responses.exposure / weight)
        return level, weight * (1 + level) + responses.offset_total

    def _dispersion_and_likelihood(
        self, minimum: Minimum, responses: ResponseSums, deviance: float
    ) -> tuple[float, float]:
        table = minimum.objective.table
        df = table.moments.observations - minimum.basis.rank
        dispersion = minimum.squared_residuals / df if df > 0 else np.nan
        if not dispersion > 0:
            return dispersion, np.nan
        if table.roles & (WEIGHTS - {Role.FREQUENCY}):
            constant = table.scan(GammaShapes(dispersion))[0]
        else:  # the least loss is Σ w (1 + log y)
            shape = np.array(1 / dispersion)
            constant = table.moments.weight * (shape_term(shape) + 1) - responses.least_loss
        return dispersion, float(constant - deviance / dispersion / 2)
