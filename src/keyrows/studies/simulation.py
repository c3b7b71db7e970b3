"""Tables drawn from a known linear or generalised linear model."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np

from keyrows.arguments import whole_number
from keyrows.arrays import Floats
from keyrows.errors import OptionError
from keyrows.studies.simulating import checks, defaults
from keyrows.studies.simulating.noise import Noise
from keyrows.studies.simulating.outliers import Outliers
from keyrows.studies.simulating.population import Population
from keyrows.studies.simulating.predictors import Matrix, Predictors
from keyrows.studies.simulating.responses import GAUSSIAN, RESPONSES, family_name
from keyrows.studies.simulating.true_terms import TrueTerms

_FAMILY_DEFAULT: Any = None  # replaced with a number as soon as the family is known


@dataclass(frozen=True)
class Simulation:
    """n rows of a response whose linear predictor is η = intercept + Σⱼ βⱼxⱼ + γ Σ xᵢxⱼ.

    Each row of predictors is made from z ~ N(0, Σ).

    Parameters
    ----------
    distribution
        "normal" is z, and "lognormal" is exp(z). "t2", "t2.5" and so on are the multivariate t:
        z / √(χ²/df), with one χ² for the whole row. "uniform" is 2Φ(z) − 1, on (−1, 1); a
        correlation ρ in z becomes (6/π)·asin(ρ/2), which is 0.48 for 0.5. "mixture" splits the
        columns into five independent parts: N(1, Σ), t₂(1, Σ), t₃(1, Σ), independent U(0, 2),
        and lognormal (Zheng 2017, section 2.4.1).
    family
        "gaussian" is y = η + noise · ε, where ε is standard normal. "binomial" is 0 or 1 with the
        log odds η. "poisson" and "gamma" have the mean exp(η).
    noise
        The standard deviation under "gaussian", 3 by default, and the coefficient of variation
        under "gamma", 0.5 by default. The other families take none.
    covariance, correlation
        Σ itself, as a p × p matrix, or the name of a Σ with ones on its diagonal. Its other
        entries are 0 for "independent", ρ for "equicorrelated" and ρ^|i − j| for
        "autoregressive". The correlation ρ is 0.5 by default.
    mean
        A shift that is added to every predictor after it is drawn.
    coefficients, intercept
        The slope of all the true variables, or a sequence with one for each of them. Both are 1
        by default under "gaussian". Under the other families, the defaults keep η moderate.
    false_variables
        How many of the p columns have slope zero. The true ones come first, or are equally
        spaced under "autoregressive".
    interactions, interaction_coefficient
        Pairs of column numbers, and the slope γ of their products. The pair (j, j) is a square.
        γ is 1 by default, or the other terms' slope if `coefficients` is left to its default.
    error_distribution
        ε is "normal", or Student's t such as "t3", of which `noise` is then the scale.
    heteroscedasticity
        h multiplies each row's error by 1 + h·r, where r is the root mean square of its predictors
        before `mean` is added. So rows far from the centre are noisier.
    curvature
        c replaces each βⱼxⱼ in η with βⱼ·arcsinh(c·xⱼ)/c. That is almost straight while |xⱼ| is
        below 1/c, and grows like a logarithm beyond.
    outliers, outliers_in, outlier_size
        The share of rows that are recorded wrongly. In the "response", the default, y moves up or
        down by `outlier_size` × `noise`. In the "predictors", one of them is multiplied by
        `outlier_size`, and y stays as it was. The size is 10 by default.
    """

    n: int
    p: int
    distribution: str = "normal"
    seed: int = 0
    _: KW_ONLY
    covariance: str | Sequence[Sequence[float]] | Floats = "equicorrelated"
    correlation: float | None = None
    mean: float = 0.0
    coefficients: float | Sequence[float] | Floats = _FAMILY_DEFAULT
    intercept: float = _FAMILY_DEFAULT
    noise: float | None = None
    false_variables: int = 0
    interactions: Sequence[tuple[int, int]] = ()
    interaction_coefficient: float | None = None
    family: str = GAUSSIAN
    error_distribution: str = "normal"
    heteroscedasticity: float = 0.0
    curvature: float = 0.0
    outliers: float = 0.0
    outliers_in: str | None = None
    outlier_size: float | None = None

    def __post_init__(self) -> None:
        """Check the arguments and fill in their defaults.

        Sequences become tuples, so that a simulation can be compared and hashed.
        """
        self._settle_numbers()
        self._set("interactions", checks.pairs(self.interactions, self.p))
        self._set("family", family_name(self.family))
        self._set("noise", checks.noise(self.noise, self.family))
        if self.interaction_coefficient is not None and not self.interactions:
            raise OptionError("interaction_coefficient needs interactions. Give both or neither.")
        self._settle_covariance()
        self._settle_coefficients()
        checks.require_additive_errors(self.population)

    @property
    def columns(self) -> list[str]:
        """The names of the predictors."""
        return [f"x{j}" for j in range(self.p)]

    @property
    def true_coefficients(self) -> dict[str, float]:
        """The coefficient of each term by its name in a fit, with zero for a false variable."""
        return {"Intercept": float(self.intercept), **self.population.terms.coefficients}

    @property
    def true_terms(self) -> list[str]:
        """The terms, other than the intercept, on which the response depends."""
        coefficients = self.true_coefficients
        return [term for term in coefficients if coefficients[term] and term != "Intercept"]

    @property
    def formula(self) -> str:
        """The true model, as a formula for `fit`."""
        return f"y ~ {' + '.join(self.true_terms) or 1}"

    @cached_property
    def population(self) -> Population:
        """The distribution from which the rows are drawn."""
        noise = Noise(
            self.noise or 0.0, self.error_distribution, self.heteroscedasticity, self.mean
        )
        outliers = Outliers.of(self.outliers, noise.scale, self.outlier_size, self.outliers_in)
        terms = self._terms_with(self.coefficients, self.interaction_coefficient)
        return Population(
            self._predictors, self.mean, terms, self.intercept, self.family, noise, outliers
        )

    def arrays(self) -> tuple[Floats, Floats]:
        """The whole table: the C-ordered n × p predictors, and the response."""
        return self.population.arrays(self.n, self.seed)

    def blocks(self) -> Iterator[tuple[Floats, Floats]]:
        """The same values as `arrays`, at most 32 MB of predictors at a time."""
        return self.population.blocks(self.n, self.seed)

    def write(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Stream the columns x0, x1, … and y to a file, which may be larger than memory."""
        # Loaded late, because arrays need neither.
        import pyarrow as pa

        from keyrows.sources.inputs import NO_INPUTS
        from keyrows.storage.worksheet_guard import write_results

        names = [*self.columns, "y"]
        tables = (pa.table([*np.ascontiguousarray(x.T), y], names) for x, y in self.blocks())
        write_results(Path(path), tables, NO_INPUTS, overwrite, use_dictionary=False)

    @cached_property
    def _predictors(self) -> Predictors:
        covariance = cast("str | Matrix", self.covariance)
        return Predictors(self.p, self.distribution, covariance, self.correlation or 0.0)

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _settle_numbers(self) -> None:
        for name, least in (("n", 1), ("p", 1), ("seed", 0)):
            self._set(name, whole_number(name, getattr(self, name), least))
        self._set("false_variables", checks.up_to("false_variables", self.false_variables, self.p))
        checks.require_finite("mean", self.mean)
        for name in ("heteroscedasticity", "curvature", "outliers"):
            checks.require_finite(name, getattr(self, name), signed=False)
        optional = ("correlation", "intercept", "noise", "interaction_coefficient", "outlier_size")
        for name in optional:
            if (value := getattr(self, name)) is not None:
                checks.require_finite(name, value)

    def _settle_covariance(self) -> None:
        if isinstance(self.covariance, str):
            self._set("correlation", 0.5 if self.correlation is None else self.correlation)
        elif self.correlation is None:
            self._set("covariance", checks.covariance_matrix(self.covariance, self.p))
        else:
            raise OptionError("A covariance matrix fixes the correlations. Leave correlation out.")

    def _settle_coefficients(self) -> None:
        """Put the family's defaults in place of those that were not given."""
        response, predictors, slope = RESPONSES.get(self.family), self._predictors, 1.0
        pilot = cache(lambda: defaults.pilot_rows(predictors) + self.mean)
        if response and self.coefficients is None:
            sums = self._terms_with(1.0, 1.0)(pilot())
            slope = defaults.slope(response, predictors, sums, self.n, bool(self.interactions))
            if self.interactions and self.interaction_coefficient is None:
                self._set("interaction_coefficient", slope)
        slopes = slope if self.coefficients is None else self.coefficients
        self._set("coefficients", checks.slopes(slopes, self.p - self.false_variables))
        if self.intercept is None:
            terms = self._terms_with(self.coefficients, self.interaction_coefficient)
            self._set(
                "intercept", defaults.intercept(response, terms(pilot())) if response else 1.0
            )

    def _terms_with(self, coefficients: Any, product_slope: float | None) -> TrueTerms:
        """`coefficients` are those of the true variables alone."""
        count = self.p - self.false_variables
        last = self.p - 1 if self._predictors.covariance == "autoregressive" else count - 1
        slopes = np.zeros(self.p)
        slopes[np.linspace(0, last, count).round().astype(int)] = coefficients
        product_slope = 1.0 if product_slope is None else float(product_slope)
        return TrueTerms(slopes, self.interactions, product_slope, self.curvature)


def simulate(
    n: int, p: int, distribution: str = "normal", seed: int = 0, **options: Any
) -> tuple[Floats, Floats]:
    """Draw n × p predictors X and the response y = 1 + Σⱼ xⱼ + 3ε, where ε is standard normal.

    `distribution` is "normal", "lognormal", "uniform", "mixture", or a t such as "t2". The
    predictors have correlation 0.5. The options of `Simulation` change all of this. They can
    draw a "binomial", "poisson" or "gamma" response, take a covariance matrix, and add unequal
    variances, heavy-tailed errors, outliers and curvature.
    """
    return Simulation(n, p, distribution, seed, **options).arrays()
