"""Tables drawn from a known linear or generalised linear model."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import KW_ONLY, dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from keyrows.arrays import Floats
from keyrows.errors import OptionError
from keyrows.studies.predictors import Predictors
from keyrows.studies.responses import GAUSSIAN, RESPONSES, family_name
from keyrows.studies.simulation_checks import (
    check_finite,
    check_whole,
    checked_noise,
    checked_pairs,
    checked_slopes,
)
from keyrows.studies.simulation_defaults import default_intercept, default_slope, pilot_rows

# Each block has its own random stream, so changing these changes every simulated table.
_BLOCK_CELLS = 1 << 22
_BLOCK_ROWS = 1 << 16

_FAMILY_DEFAULT: Any = None  # replaced with a number as soon as the family is known


@dataclass(frozen=True)
class Simulation:
    """n rows of a response whose linear predictor is η = intercept + Σⱼ βⱼxⱼ + γ Σ xᵢxⱼ.

    Each row of predictors is made from z ~ N(0, Σ), where Σ has ones on its diagonal.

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
        Σᵢⱼ is 0 for "independent", ρ for "equicorrelated" and ρ^|i − j| for "autoregressive".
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
    """

    n: int
    p: int
    distribution: str = "normal"
    seed: int = 0
    _: KW_ONLY
    covariance: str = "equicorrelated"
    correlation: float = 0.5
    mean: float = 0.0
    coefficients: float | Sequence[float] | Floats = _FAMILY_DEFAULT
    intercept: float = _FAMILY_DEFAULT
    noise: float | None = None
    false_variables: int = 0
    interactions: Sequence[tuple[int, int]] = ()
    interaction_coefficient: float | None = None
    family: str = GAUSSIAN

    def __post_init__(self) -> None:
        check_whole("n", self.n, 1)
        check_whole("p", self.p, 1)
        check_whole("seed", self.seed, 0)
        check_whole("false_variables", self.false_variables, 0, self.p)
        check_finite("correlation", self.correlation)
        check_finite("mean", self.mean)
        for name in ("intercept", "noise", "interaction_coefficient"):
            if (value := getattr(self, name)) is not None:
                check_finite(name, value)
        self._predictors()
        # Tuples, so that a simulation can be compared and hashed, and cannot change.
        self._set("interactions", checked_pairs(self.interactions, self.p))
        self._set("family", family_name(self.family))
        self._set("noise", checked_noise(self.noise, self.family))
        if self.interaction_coefficient is not None and not self.interactions:
            raise OptionError("interaction_coefficient needs interactions. Give both or neither.")
        self._settle_coefficients()

    @property
    def columns(self) -> list[str]:
        """The names of the predictors."""
        return [f"x{j}" for j in range(self.p)]

    @property
    def true_coefficients(self) -> dict[str, float]:
        """The coefficient of each term by its name in a fit, with zero for a false variable."""
        slopes = dict(zip(self.columns, self._slopes.tolist(), strict=True))
        names = [f"I(x{i} ** 2)" if i == j else f"x{i}:x{j}" for i, j in self.interactions]
        products = dict.fromkeys(names, self._product_slope)
        return {"Intercept": float(self.intercept), **slopes, **products}

    @property
    def true_terms(self) -> list[str]:
        """The terms, other than the intercept, on which the response depends."""
        coefficients = self.true_coefficients
        return [term for term in coefficients if coefficients[term] and term != "Intercept"]

    @property
    def formula(self) -> str:
        """The true model."""
        return f"y ~ {' + '.join(self.true_terms) or 1}"

    def linear_predictor(self, x: Floats) -> Floats:
        """The true η of these rows of predictors."""
        return self._signal(x, self._slopes, self._product_slope) + self.intercept

    def arrays(self) -> tuple[Floats, Floats]:
        """The whole table: the C-ordered n × p predictors, and the response."""
        x, y = np.empty((self.n, self.p)), np.empty(self.n)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(lambda rows: self._fill(x[rows], y[rows], rows.start), self._spans()))
        return x, y

    def blocks(self) -> Iterator[tuple[Floats, Floats]]:
        """The same values as `arrays`, at most 32 MB of predictors at a time."""
        for rows in self._spans():
            size = rows.stop - rows.start
            x, y = np.empty((size, self.p)), np.empty(size)
            self._fill(x, y, rows.start)
            yield x, y

    def write(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Stream the columns x0, x1, … and y to a file, which may be larger than memory."""
        # Loaded late, because arrays need neither.
        import pyarrow as pa

        from keyrows.sources.inputs import NO_INPUTS
        from keyrows.storage.worksheet_guard import write_results

        names = [*self.columns, "y"]
        tables = (pa.table([*np.ascontiguousarray(x.T), y], names) for x, y in self.blocks())
        write_results(Path(path), tables, NO_INPUTS, overwrite, use_dictionary=False)

    def _predictors(self) -> Predictors:
        return Predictors(self.p, self.distribution, self.covariance, self.correlation)

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _settle_coefficients(self) -> None:
        """Put the family's defaults in place of those that were not given."""
        response, predictors, slope = RESPONSES.get(self.family), self._predictors(), 1.0
        pilot = cache(lambda: pilot_rows(predictors) + self.mean)
        if response and self.coefficients is None:
            sums = self._signal(pilot(), self._placed(1.0), 1.0)
            slope = default_slope(response, predictors, sums, self.n, bool(self.interactions))
            if self.interactions and self.interaction_coefficient is None:
                self._set("interaction_coefficient", slope)
        slopes = slope if self.coefficients is None else self.coefficients
        self._set("coefficients", checked_slopes(slopes, self.p - self.false_variables))
        if response and self.intercept is None:
            signal = self._signal(pilot(), self._slopes, self._product_slope)
            self._set("intercept", default_intercept(response, signal))
        elif self.intercept is None:
            self._set("intercept", 1.0)

    @cached_property
    def _slopes(self) -> Floats:
        return self._placed(self.coefficients)

    @property
    def _product_slope(self) -> float:
        return 1.0 if self.interaction_coefficient is None else float(self.interaction_coefficient)

    def _placed(self, coefficients: Any) -> Floats:
        """A slope for each column, from those of the true variables."""
        count = self.p - self.false_variables
        last = self.p - 1 if self.covariance == "autoregressive" else count - 1
        slopes = np.zeros(self.p)
        slopes[np.linspace(0, last, count).round().astype(int)] = coefficients
        return slopes

    def _signal(self, x: Floats, slopes: Floats, product_slope: float) -> Floats:
        # Not BLAS, whose last bits depend on its number of threads.
        signal: Floats = np.einsum("ij,j->i", x, slopes)
        for i, j in self.interactions:
            signal += product_slope * x[:, i] * x[:, j]
        return signal

    def _spans(self) -> Iterator[slice]:
        step = max(1, min(_BLOCK_ROWS, _BLOCK_CELLS // self.p))
        return (slice(start, min(start + step, self.n)) for start in range(0, self.n, step))

    def _fill(self, x: Floats, y: Floats, first_row: int) -> None:
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=[first_row]))
        self._predictors().fill(x, rng)
        if self.mean:
            x += self.mean
        signal, noise = self._signal(x, self._slopes, self._product_slope), self.noise or 0.0
        if self.family == GAUSSIAN:
            np.add(signal, rng.normal(self.intercept, noise, len(y)), out=y)
        else:
            y[:] = RESPONSES[self.family].draw(signal + self.intercept, noise, rng)


def simulate(
    n: int, p: int, distribution: str = "normal", seed: int = 0, **options: Any
) -> tuple[Floats, Floats]:
    """Draw n × p predictors X and the response y = 1 + Σⱼ xⱼ + 3ε, where ε is standard normal.

    `distribution` is "normal", "lognormal", "uniform", "mixture", or a t such as "t2". The
    predictors have correlation 0.5. The options of `Simulation` change all of this: `family`
    draws a "binomial", "poisson" or "gamma" response.
    """
    return Simulation(n, p, distribution, seed, **options).arrays()
