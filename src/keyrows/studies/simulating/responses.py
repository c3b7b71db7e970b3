"""The distributions of a simulated response, given its linear predictor η."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from scipy.special import digamma, entr, expit, gammaln, xlogy

from keyrows.arrays import Floats
from keyrows.errors import OptionError, suggestion

_LARGEST_LOG_MEAN = 43.0  # NumPy draws no Poisson count with a mean of over 2⁶³
_SERIES_MEAN, _SUMMED_COUNTS = 30.0, 100


class Response(ABC):
    """How a GLM's response is drawn, and the defaults of a simulation that suit it."""

    noise: ClassVar[float | None] = None  # None if the mean fixes the variance
    # Under the default coefficients, η has the quartiles of a normal with this mean and sd.
    level: ClassVar[float] = 1.0
    spread: ClassVar[float] = 0.5
    reach: ClassVar[float] = np.inf  # how far η can be from `level` before the mean overflows

    @abstractmethod
    def draw(self, eta: Floats, noise: float, rng: np.random.Generator) -> Floats:
        """An independent response for each row."""

    @abstractmethod
    def deviance(self, eta: Floats, noise: float) -> float:
        """The expected deviance of the true model, as a mean over the rows."""


class _Binomial(Response):
    level, spread = 0.0, 1.0

    def draw(self, eta: Floats, noise: float, rng: np.random.Generator) -> Floats:
        return (rng.random(len(eta)) < expit(eta)).astype(float)

    def deviance(self, eta: Floats, noise: float) -> float:
        return 2 * float(np.mean(entr(expit(eta)) + entr(expit(-eta))))


class _Poisson(Response):
    reach = 40.0

    def draw(self, eta: Floats, noise: float, rng: np.random.Generator) -> Floats:
        if not eta.max() <= _LARGEST_LOG_MEAN:
            raise _out_of_range(eta)
        return rng.poisson(np.exp(eta)).astype(float)

    def deviance(self, eta: Floats, noise: float) -> float:
        """2 E[y log(y/μ)]: a sum over the counts for a small mean, and a series for a large one."""
        mean, counts = np.exp(eta), np.arange(_SUMMED_COUNTS)[:, None]
        small, large = mean[mean < _SERIES_MEAN], mean[mean >= _SERIES_MEAN]
        chances = np.exp(xlogy(counts, small) - small - gammaln(counts + 1))
        summed = 2 * ((chances * xlogy(counts, counts)).sum() - xlogy(small, small).sum())
        return float(summed + np.sum(1 + (1 + 1 / large) / (6 * large))) / len(eta)


class _Gamma(Response):
    noise, reach = 0.5, 40.0

    @np.errstate(over="ignore", invalid="ignore")
    def draw(self, eta: Floats, noise: float, rng: np.random.Generator) -> Floats:
        errors = rng.gamma(noise**-2, noise**2, len(eta)) if noise else np.ones(len(eta))
        if not errors.all():
            raise OptionError(f"With noise={noise}, some responses round to zero. Give less noise.")
        y: Floats = np.exp(eta) * errors
        if not (y.all() and np.isfinite(y).all()):
            raise _out_of_range(eta)
        return y

    def deviance(self, eta: Floats, noise: float) -> float:
        return 2 * float(np.log(noise**-2) - digamma(noise**-2)) if noise else 0.0


GAUSSIAN = "gaussian"
RESPONSES: dict[str, Response] = {
    "binomial": _Binomial(),
    "poisson": _Poisson(),
    "gamma": _Gamma(),
}


def family_name(family: object) -> str:
    known = [GAUSSIAN, *RESPONSES]
    if (name := str(family).lower()) not in known:
        raise OptionError(f"There is no family {family!r} to simulate. {suggestion(name, known)}")
    return name


def _out_of_range(eta: Floats) -> OptionError:
    return OptionError(
        f"The logarithm of the mean runs from {eta.min():.3g} to {eta.max():.3g}, which is too far "
        "out to draw a response. Give smaller coefficients, or predictors with lighter tails."
    )
