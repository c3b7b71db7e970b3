"""The distributions of simulated predictors."""

import math
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import erf, ndtri, stdtrit

from keyrows.arrays import Floats
from keyrows.engines.blas import serial_blas
from keyrows.errors import OptionError, suggestion
from keyrows.jit import kernel

COVARIANCES = ("independent", "equicorrelated", "autoregressive")
Matrix = tuple[tuple[float, ...], ...]
_NAMED_DISTRIBUTIONS = ("normal", "lognormal", "uniform", "mixture")

# Case 4 of Zheng (2017): each part's distribution and shift.
_MIXTURE = (("normal", 1.0), ("t2", 1.0), ("t3", 1.0), ("uniform", 1.0), ("lognormal", 0.0))

# With very few degrees of freedom a chi-square can underflow, which would make a row infinite.
_SMALLEST_CHI_SQUARE = 1e-100
_LARGEST_LOG_VARIANCE = 2500  # at 7 standard deviations, a value's square then nearly overflows


@dataclass(frozen=True)
class Predictors:
    """A distribution of rows of `width` values, all made from a correlated normal vector."""

    width: int
    distribution: str
    covariance: str | Matrix
    correlation: float

    def __post_init__(self) -> None:
        if self.distribution not in _NAMED_DISTRIBUTIONS and not self._freedom:
            raise OptionError(
                f"Unknown distribution {self.distribution!r}. There are: "
                f"{', '.join(_NAMED_DISTRIBUTIONS)}, and t with its positive degrees of freedom, "
                "as in t2 or t2.5."
            )
        if isinstance(self.covariance, str):
            self._check_named_covariance()
        elif self.distribution == "mixture":
            raise OptionError(
                "The parts of the mixture are independent, so it takes no covariance matrix. "
                "Give another distribution."
            )
        elif self.distribution == "uniform" and not np.allclose(self._variances, 1):
            raise OptionError(
                "Uniform predictors lie between -1 and 1, so their covariance matrix must have "
                "ones on its diagonal."
            )
        elif self.distribution == "lognormal" and self._variances.max() > _LARGEST_LOG_VARIANCE:
            raise OptionError(
                "The covariance matrix of lognormal predictors is that of their logarithms, and a "
                f"variance of {self._variances.max():g} there is too large. Give at most "
                f"{_LARGEST_LOG_VARIANCE}."
            )

    def _check_named_covariance(self) -> None:
        if self.covariance not in COVARIANCES:
            hint = suggestion(str(self.covariance), COVARIANCES)
            raise OptionError(f"Unknown covariance {self.covariance!r}. {hint}")
        lowest = -1 / max(1, self.width - 1) if self.covariance == "equicorrelated" else -1
        if not lowest < self.correlation < 1:
            raise OptionError(
                f"correlation must lie strictly between {lowest:.3g} and 1, not {self.correlation}."
            )

    def fill(self, out: Floats, rng: np.random.Generator) -> None:
        """Overwrite the C-ordered `out` with independent rows."""
        if self.distribution == "mixture":
            self._fill_mixture(out, rng)
            return
        self._fill_normal(out, rng)
        if self.distribution == "lognormal":
            np.exp(out, out=out)
        elif self.distribution == "uniform":
            out /= math.sqrt(2)
            erf(out, out=out)
        elif self._freedom:
            out *= t_factors(self._freedom, len(out), rng)[:, None]

    def tail(self, chance: float) -> float:
        """The distance from the median that a value exceeds with at most this probability.

        Its unit is the standard deviation of a normal variable with the same quartiles.
        """
        shares = np.array([chance, 0.25, 0.5, 0.75])
        freedom = 2.0 if self.distribution == "mixture" else self._freedom
        values = -(stdtrit(freedom, shares) if freedom else ndtri(shares))
        if self.distribution == "lognormal":
            values = np.exp(values * np.sqrt(self._variances.max()))
        far, upper, median, lower = values
        return float((far - median) / (upper - lower) * 2 * ndtri(0.75))

    @property
    def _freedom(self) -> float | None:
        return t_degrees_of_freedom(self.distribution)

    @property
    def _variances(self) -> Floats:
        return np.ones(1) if isinstance(self.covariance, str) else np.diag(self.covariance)

    @cached_property
    def _root(self) -> Floats:
        """A square root of the covariance matrix, which may be singular.

        It is found from the correlations, so that columns of unlike units keep their precision.
        """
        sds = np.sqrt(self._variances)
        values, vectors = np.linalg.eigh(np.divide(self.covariance, np.outer(sds, sds)))
        values[values < self.width * np.finfo(float).eps * values[-1]] = 0
        return (vectors * np.sqrt(values)) @ vectors.T * sds

    def _fill_normal(self, out: Floats, rng: np.random.Generator) -> None:
        rng.standard_normal(out=out)
        if not isinstance(self.covariance, str):
            with serial_blas():
                out[:] = out @ self._root
        elif self.covariance == "autoregressive":
            _chain_columns(out, float(self.correlation))
        elif self.covariance == "equicorrelated":
            # Σ has one eigenvalue along (1, …, 1) and another across it. Scale by their roots.
            along = math.sqrt(1 + (self.width - 1) * self.correlation)
            across = math.sqrt(1 - self.correlation)
            shared = (along - across) * out.mean(axis=1, keepdims=True)
            out *= across
            out += shared

    def _fill_mixture(self, out: Floats, rng: np.random.Generator) -> None:
        parts = np.array_split(out, len(_MIXTURE), axis=1)
        for part, (distribution, shift) in zip(parts, _MIXTURE, strict=True):
            if part.size:
                covariance = "independent" if distribution == "uniform" else self.covariance
                drawn = np.empty(part.shape)
                Predictors(part.shape[1], distribution, covariance, self.correlation).fill(
                    drawn, rng
                )
                np.add(drawn, shift, out=part)


def t_degrees_of_freedom(name: str) -> float | None:
    """2.5 for "t2.5", and None for any name that is not that of a t distribution."""
    match = re.fullmatch(r"t(\d*\.?\d+)", str(name))
    return float(match[1]) if match else None


def t_factors(freedom: float, count: int, rng: np.random.Generator) -> Floats:
    """Random factors √(df/χ²), each of which turns a standard normal into Student's t."""
    return np.sqrt(freedom / np.maximum(rng.chisquare(freedom, count), _SMALLEST_CHI_SQUARE))


@kernel
def _chain_columns(z: Floats, correlation: float) -> None:
    """Turn each row of independent normals into a stationary AR(1) series."""
    fresh = math.sqrt(1 - correlation * correlation)
    for i in range(z.shape[0]):
        for j in range(1, z.shape[1]):
            z[i, j] = correlation * z[i, j - 1] + fresh * z[i, j]
