"""Checks of the arguments of a simulation."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from keyrows.errors import OptionError
from keyrows.studies.predictors import Matrix
from keyrows.studies.responses import GAUSSIAN, RESPONSES

_GAUSSIAN_NOISE = 3.0
_ROUNDING = 1e-8


def check_whole(name: str, value: Any, lowest: int, highest: float = math.inf) -> None:
    if not isinstance(value, Integral) or not lowest <= int(value) <= highest:
        span = f"of at least {lowest}" if highest == math.inf else f"from {lowest} to {highest}"
        raise OptionError(f"{name} must be a whole number {span}, not {value!r}.")


def check_finite(name: str, value: Any, *, signed: bool = True) -> None:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise OptionError(f"{name} must be a finite number, not {value!r}.")
    if not signed and value < 0:
        raise OptionError(f"{name} cannot be negative, and it is {value}.")


def checked_noise(noise: float | None, family: str) -> float | None:
    """The noise as given, or else the family's default."""
    default = _GAUSSIAN_NOISE if family == GAUSSIAN else RESPONSES[family].noise
    if noise is None:
        return default
    if default is None:
        raise OptionError(f"The mean of a {family} response fixes its variance. Leave noise out.")
    if noise < 0:
        raise OptionError(f"noise is a standard deviation, so it cannot be {noise}.")
    return noise


def checked_slopes(slopes: Any, count: int) -> float | tuple[float, ...]:
    if not np.iterable(slopes):
        check_finite("coefficients", slopes)
        return float(slopes)
    values: list[Any] = list(slopes)
    for value in values:
        check_finite("Each coefficient", value)
    if len(values) != count:
        raise OptionError(f"There are {count} true variables but {len(values)} coefficients.")
    return tuple(map(float, values))


def checked_pairs(pairs: Any, p: int) -> tuple[tuple[int, int], ...]:
    """Each pair once, with its lower column first."""
    try:
        listed = [(i, j) for i, j in pairs]
    except (TypeError, ValueError):
        raise OptionError(f"interactions must be pairs of column numbers, not {pairs!r}.") from None
    for pair in listed:
        for column in pair:
            check_whole("A column in interactions", column, 0, p - 1)
    return tuple(dict.fromkeys((int(min(pair)), int(max(pair))) for pair in listed))


def checked_matrix(covariance: Any, p: int) -> Matrix:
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


def check_error_options(given: list[str], family: str, noise: float | None) -> None:
    """Refuse options that shape additive errors, where the response has no such errors."""
    if given and family != GAUSSIAN:
        other = ', or give outliers_in="predictors"' * (given[0] == "outliers")
        raise OptionError(
            f"{given[0]} needs errors that are added to the mean, and a {family} response has "
            f"none. Leave it out{other}."
        )
    if given and not noise:
        raise OptionError(f"{given[0]} has no effect with noise=0. Leave out one of the two.")
