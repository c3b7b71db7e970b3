"""Checks of the arguments of a simulation."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from keyrows.errors import OptionError
from keyrows.studies.responses import GAUSSIAN, RESPONSES

_GAUSSIAN_NOISE = 3.0


def check_whole(name: str, value: Any, lowest: int, highest: float = math.inf) -> None:
    if not isinstance(value, Integral) or not lowest <= int(value) <= highest:
        span = f"of at least {lowest}" if highest == math.inf else f"from {lowest} to {highest}"
        raise OptionError(f"{name} must be a whole number {span}, not {value!r}.")


def check_finite(name: str, value: Any) -> None:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise OptionError(f"{name} must be a finite number, not {value!r}.")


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
