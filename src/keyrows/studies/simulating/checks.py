"""Checks the arguments of a simulation, and puts each in its standard form."""

import math
from numbers import Real
from typing import Any

import numpy as np

from keyrows.arguments import whole_number
from keyrows.errors import OptionError
from keyrows.studies.simulating.population import Population
from keyrows.studies.simulating.predictors import Matrix
from keyrows.studies.simulating.responses import GAUSSIAN, RESPONSES

_GAUSSIAN_NOISE = 3.0
_ROUNDING = 1e-8


def up_to(name: str, value: Any, most: int) -> int:
    if not 0 <= (number := whole_number(name, value, None)) <= most:
        raise OptionError(f"{name} must be a whole number from 0 to {most}, not {value!r}.")
    return number


def require_finite(name: str, value: Any, *, signed: bool = True) -> None:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise OptionError(f"{name} must be a finite number, not {value!r}.")
    if not signed and value < 0:
        raise OptionError(f"{name} cannot be negative, and it is {value}.")


def noise(given: float | None, family: str) -> float | None:
    """The noise as given, or else the family's default."""
    default = _GAUSSIAN_NOISE if family == GAUSSIAN else RESPONSES[family].noise
    if given is None:
        return default
    if default is None:
        raise OptionError(f"The mean of a {family} response fixes its variance. Leave noise out.")
    if given < 0:
        raise OptionError(f"noise is a standard deviation, so it cannot be {given}.")
    return given


def slopes(given: Any, count: int) -> float | tuple[float, ...]:
    if not np.iterable(given):
        require_finite("coefficients", given)
        return float(given)
    values: list[Any] = list(given)
    for value in values:
        require_finite("Each coefficient", value)
    if len(values) != count:
        raise OptionError(f"There are {count} true variables but {len(values)} coefficients.")
    return tuple(map(float, values))


def pairs(given: Any, p: int) -> tuple[tuple[int, int], ...]:
    """Each pair once, with its lower column first."""
    try:
        listed = [(i, j) for i, j in given]
    except (TypeError, ValueError):
        raise OptionError(f"interactions must be pairs of column numbers, not {given!r}.") from None
    columns = ([up_to("A column in interactions", j, p - 1) for j in pair] for pair in listed)
    return tuple(dict.fromkeys((min(pair), max(pair)) for pair in columns))


def covariance_matrix(covariance: Any, p: int) -> Matrix:
    """A symmetric, positive semidefinite p × p matrix, with positive variances."""
    try:
        matrix = np.asarray(covariance, float)
    except (TypeError, ValueError):
        raise OptionError("covariance must be a name, or a matrix of numbers.") from None
    if matrix.shape != (p, p):
        raise OptionError(
            f"covariance must be a name or a {p} × {p} matrix, but its shape is {matrix.shape}."
        )
    if not np.isfinite(matrix).all() or (matrix.diagonal() <= 0).any():
        raise OptionError("The covariance matrix must be finite, with a positive diagonal.")
    sds = np.sqrt(matrix.diagonal())
    correlations = matrix / np.outer(sds, sds)
    if np.abs(correlations - correlations.T).max() > _ROUNDING:
        raise OptionError("The covariance matrix must be symmetric.")
    if (least := np.linalg.eigvalsh(correlations)[0]) < -_ROUNDING:
        raise OptionError(
            "The covariance matrix must be positive semidefinite, but its correlations have the "
            f"eigenvalue {least:.3g}."
        )
    return tuple(map(tuple, matrix.tolist()))


def require_additive_errors(population: Population) -> None:
    """Refuse options that shape the errors, if no errors are added to the response."""
    errors, outliers = population.noise, population.outliers
    if errors.distribution != "normal":
        name, remedy = "error_distribution", ""
    elif errors.heteroscedasticity:
        name, remedy = "heteroscedasticity", ""
    elif outliers and outliers.place == "response":
        name, remedy = "outliers", ', or give outliers_in="predictors"'
    else:
        return
    if population.family != GAUSSIAN:
        raise OptionError(
            f"{name} needs errors that are added to the mean, and a {population.family} response "
            f"has none. Leave it out{remedy}."
        )
    if not errors.scale:
        raise OptionError(f"{name} has no effect with noise=0. Leave out one of the two.")
