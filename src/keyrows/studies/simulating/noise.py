"""The errors of a simulated linear model, which may have heavy tails and unequal variances."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, poch, stdtr, stdtrit

from keyrows.arrays import Floats
from keyrows.errors import OptionError
from keyrows.studies.simulating.predictors import t_degrees_of_freedom, t_factors


@dataclass(frozen=True)
class Noise:
    """A row's error is `scale` · (1 + `heteroscedasticity` · r) · ε.

    ε is standard normal or Student's t, and r is the root mean square of the row's predictors,
    measured from `center`.
    """

    scale: float
    distribution: str
    heteroscedasticity: float
    center: float

    def __post_init__(self) -> None:
        if self.distribution != "normal" and not t_degrees_of_freedom(self.distribution):
            raise OptionError(
                f"Unknown error_distribution {self.distribution!r}. Give normal, or t with its "
                "positive degrees of freedom, as in t3."
            )

    @property
    def degrees_of_freedom(self) -> float:
        """Those of Student's t, or infinity for the normal distribution."""
        return t_degrees_of_freedom(self.distribution) or np.inf

    def scales(self, x: Floats) -> Floats:
        """What multiplies ε in each of these rows of predictors."""
        if not self.heteroscedasticity:
            return np.full(len(x), float(self.scale))
        centered = x - self.center
        distance = np.sqrt(np.einsum("ij,ij->i", centered, centered) / x.shape[1])
        return self.scale * (1 + self.heteroscedasticity * distance)

    def draw(self, level: float, x: Floats, rng: np.random.Generator) -> Floats:
        """`level` plus an independent error, for each row."""
        scales = self.scales(x)
        if self.distribution != "normal":
            scales *= t_factors(self.degrees_of_freedom, len(x), rng)
        return rng.normal(level, scales)

    def mean_square(self, x: Floats) -> float:
        """The expected squared error, as a mean over the rows."""
        return float(np.mean(self.scales(x) ** 2) / (1 - 2 / self.degrees_of_freedom))

    def quantile(self, tau: float) -> float:
        """The τ quantile of the errors, if their variances are equal."""
        normal = self.distribution == "normal"
        return self.scale * float(ndtri(tau) if normal else stdtrit(self.degrees_of_freedom, tau))

    def quantile_loss(self, tau: float, x: Floats, heights: Floats) -> float:
        """The expected loss of predictions at these heights above the mean, over the rows.

        At the height σu it is σ (u (F(u) - τ) + E[ε; ε > u]), where F is ε's distribution function.
        """
        if not self.scale:
            return float(np.mean(heights * ((heights > 0) - tau)))
        scales, df = self.scales(x), self.degrees_of_freedom
        u = heights / scales
        if self.distribution == "normal":
            below, upper_mean = ndtr(u), np.exp(-(u**2) / 2) / np.sqrt(2 * np.pi)
        else:
            at_zero = poch(df / 2, 0.5) * np.sqrt(df / np.pi) / (df - 1)
            below, upper_mean = stdtr(df, u), at_zero * (1 + u**2 / df) ** ((1 - df) / 2)
        return float(np.mean(scales * (u * (below - tau) + upper_mean)))
