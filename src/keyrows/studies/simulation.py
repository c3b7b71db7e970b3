"""Tables drawn from a known linear model."""

import math
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from keyrows.arrays import Floats
from keyrows.errors import OptionError
from keyrows.studies.predictors import Predictors

# Each block has its own random stream, so changing these changes every simulated table.
_BLOCK_CELLS = 1 << 22
_BLOCK_ROWS = 1 << 16


@dataclass(frozen=True)
class Simulation:
    """n rows of y = intercept + Σⱼ βⱼxⱼ + Σ xᵢxⱼ + noise · ε, where ε is standard normal.

    Each row of predictors is made from z ~ N(0, Σ), where Σ has ones on its diagonal.

    Parameters
    ----------
    distribution
        "normal" is z, and "lognormal" is exp(z). "t2", "t2.5" and so on are the multivariate t:
        z / √(χ²/df), with one χ² for the whole row. "uniform" is 2Φ(z) − 1, on (−1, 1); a
        correlation ρ in z becomes (6/π)·asin(ρ/2), which is 0.48 for 0.5. "mixture" splits the
        columns into five independent parts: N(1, Σ), t₂(1, Σ), t₃(1, Σ), independent U(0, 2),
        and lognormal (Zheng 2017, section 2.4.1).
    covariance, correlation
        Σᵢⱼ is 0 for "independent", ρ for "equicorrelated" and ρ^|i − j| for "autoregressive".
    mean
        A shift that is added to every predictor after it is drawn.
    coefficients
        The slope of all the true variables, or a sequence with one for each of them.
    false_variables
        How many of the p columns have slope zero. The true ones come first, or are equally
        spaced under "autoregressive".
    interactions
        Pairs of column numbers whose products have slope 1. The pair (j, j) is a square.
    """

    n: int
    p: int
    distribution: str = "normal"
    seed: int = 0
    _: KW_ONLY
    covariance: str = "equicorrelated"
    correlation: float = 0.5
    mean: float = 0.0
    coefficients: float | Sequence[float] | Floats = 1.0
    intercept: float = 1.0
    noise: float = 3.0
    false_variables: int = 0
    interactions: Sequence[tuple[int, int]] = ()

    def __post_init__(self) -> None:
        _check_whole("n", self.n, 1)
        _check_whole("p", self.p, 1)
        _check_whole("seed", self.seed, 0)
        _check_whole("false_variables", self.false_variables, 0, self.p)
        for name in ("correlation", "mean", "intercept", "noise"):
            _check_finite(name, getattr(self, name))
        if self.noise < 0:
            raise OptionError(f"noise is a standard deviation, so it cannot be {self.noise}.")
        self._predictors()
        # Tuples, so that a simulation can be compared and hashed, and cannot change.
        slopes = _checked_slopes(self.coefficients, self.p - self.false_variables)
        object.__setattr__(self, "coefficients", slopes)
        object.__setattr__(self, "interactions", _checked_pairs(self.interactions, self.p))

    @property
    def columns(self) -> list[str]:
        """The names of the predictors."""
        return [f"x{j}" for j in range(self.p)]

    @property
    def true_coefficients(self) -> dict[str, float]:
        """The coefficient of each term by its name in a fit, with zero for a false variable."""
        slopes = dict(zip(self.columns, self._slopes.tolist(), strict=True))
        products = {f"I(x{i} ** 2)" if i == j else f"x{i}:x{j}": 1.0 for i, j in self.interactions}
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

    def write(self, path: str | os.PathLike[str]) -> None:
        """Stream the columns x0, x1, … and y to a file, which may be larger than memory."""
        # Loaded late, because arrays need neither.
        import pyarrow as pa

        from keyrows.sources.writing import write_tables

        names = [*self.columns, "y"]
        tables = (pa.table([*np.ascontiguousarray(x.T), y], names) for x, y in self.blocks())
        write_tables(Path(path), tables, use_dictionary=False)

    def _predictors(self) -> Predictors:
        return Predictors(self.p, self.distribution, self.covariance, self.correlation)

    @cached_property
    def _slopes(self) -> Floats:
        count = self.p - self.false_variables
        last = self.p - 1 if self.covariance == "autoregressive" else count - 1
        slopes = np.zeros(self.p)
        slopes[np.linspace(0, last, count).round().astype(int)] = self.coefficients
        return slopes

    def _spans(self) -> Iterator[slice]:
        step = max(1, min(_BLOCK_ROWS, _BLOCK_CELLS // self.p))
        return (slice(start, min(start + step, self.n)) for start in range(0, self.n, step))

    def _fill(self, x: Floats, y: Floats, first_row: int) -> None:
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=[first_row]))
        self._predictors().fill(x, rng)
        if self.mean:
            x += self.mean
        # Not BLAS, whose last bits depend on its number of threads.
        np.einsum("ij,j->i", x, self._slopes, out=y)
        for i, j in self.interactions:
            y += x[:, i] * x[:, j]
        y += rng.normal(self.intercept, self.noise, len(y))


def simulate(
    n: int, p: int, distribution: str = "normal", seed: int = 0, **options: Any
) -> tuple[Floats, Floats]:
    """Draw n × p predictors X and the response y = 1 + Σⱼ xⱼ + 3ε, where ε is standard normal.

    `distribution` is "normal", "lognormal", "uniform", "mixture", or a t such as "t2". The
    predictors have correlation 0.5. The options of `Simulation` change all of this.
    """
    return Simulation(n, p, distribution, seed, **options).arrays()


def _check_whole(name: str, value: Any, lowest: int, highest: float = math.inf) -> None:
    if not isinstance(value, Integral) or not lowest <= int(value) <= highest:
        span = f"of at least {lowest}" if highest == math.inf else f"from {lowest} to {highest}"
        raise OptionError(f"{name} must be a whole number {span}, not {value!r}.")


def _check_finite(name: str, value: Any) -> None:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise OptionError(f"{name} must be a finite number, not {value!r}.")


def _checked_slopes(slopes: Any, count: int) -> float | tuple[float, ...]:
    if not np.iterable(slopes):
        _check_finite("coefficients", slopes)
        return float(slopes)
    values: list[Any] = list(slopes)
    for value in values:
        _check_finite("Each coefficient", value)
    if len(values) != count:
        raise OptionError(f"There are {count} true variables but {len(values)} coefficients.")
    return tuple(map(float, values))


def _checked_pairs(pairs: Any, p: int) -> tuple[tuple[int, int], ...]:
    """Each pair once, with its lower column first."""
    try:
        listed = [(i, j) for i, j in pairs]
    except (TypeError, ValueError):
        raise OptionError(f"interactions must be pairs of column numbers, not {pairs!r}.") from None
    for pair in listed:
        for column in pair:
            _check_whole("A column in interactions", column, 0, p - 1)
    return tuple(dict.fromkeys((int(min(pair)), int(max(pair))) for pair in listed))
