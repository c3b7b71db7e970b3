"""The distributions of simulated predictors, each drawn in O(np)."""

import math
import re
from dataclasses import dataclass

import numpy as np
from scipy.special import erf, ndtri, stdtrit

from keyrows.arrays import Floats
from keyrows.errors import OptionError, suggestion
from keyrows.jit import kernel

COVARIANCES = ("independent", "equicorrelated", "autoregressive")
_NAMED_DISTRIBUTIONS = ("normal", "lognormal", "uniform", "mixture")

# The thesis's Case 4: each part's distribution and shift.
_MIXTURE = (("normal", 1.0), ("t2", 1.0), ("t3", 1.0), ("uniform", 1.0), ("lognormal", 0.0))

# With very few degrees of freedom a chi-square can underflow, which would make a row infinite.
_SMALLEST_CHI_SQUARE = 1e-100


@dataclass(frozen=True)
class Predictors:
    """A distribution of rows of `width` values, all made from a correlated standard normal."""

    width: int
    distribution: str
    covariance: str
    correlation: float

    def __post_init__(self) -> None:
        if self.distribution not in _NAMED_DISTRIBUTIONS and not self._degrees_of_freedom:
            raise OptionError(
                f"Unknown distribution {self.distribution!r}. There are: "
                f"{', '.join(_NAMED_DISTRIBUTIONS)}, and t with its positive degrees of freedom, "
                "as in t2 or t2.5."
            )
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
        elif freedom := self._degrees_of_freedom:
            chi_square = np.maximum(rng.chisquare(freedom, len(out)), _SMALLEST_CHI_SQUARE)
            out *= np.sqrt(freedom / chi_square)[:, None]

    def tail(self, chance: float) -> float:
        """How far from its median a value lies with this chance, at most.

        The unit is the standard deviation of a normal variable with the same quartiles.
        """
        shares = np.array([chance, 0.25, 0.5, 0.75])
        freedom = 2.0 if self.distribution == "mixture" else self._degrees_of_freedom
        values = -(stdtrit(freedom, shares) if freedom else ndtri(shares))
        far, upper, median, lower = np.exp(values) if self.distribution == "lognormal" else values
        return float((far - median) / (upper - lower) * 2 * ndtri(0.75))

    @property
    def _degrees_of_freedom(self) -> float | None:
        match = re.fullmatch(r"t(\d*\.?\d+)", str(self.distribution))
        return float(match[1]) if match else None

    def _fill_normal(self, out: Floats, rng: np.random.Generator) -> None:
        rng.standard_normal(out=out)
        if self.covariance == "autoregressive":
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


@kernel
def _chain_columns(z: Floats, correlation: float) -> None:
    """Turn each row of independent normals into a stationary AR(1) series."""
    fresh = math.sqrt(1 - correlation * correlation)
    for i in range(z.shape[0]):
        for j in range(1, z.shape[1]):
            z[i, j] = correlation * z[i, j - 1] + fresh * z[i, j]
