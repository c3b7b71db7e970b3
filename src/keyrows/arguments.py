"""Checks of arguments that many functions take."""

from numbers import Integral
from typing import Any

import numpy as np

from keyrows.errors import OptionError


def whole_number(name: str, value: Any, least: int | None = 1) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise OptionError(f"{name} must be a whole number, not {value!r}.")
    if least is not None and int(value) < least:
        raise OptionError(f"{name} must be at least {least}, not {value}.")
    return int(value)


def require_switches(**switches: Any) -> None:
    """Each must be true, false or None. Text such as "no" would otherwise count as true."""
    for name, value in switches.items():
        if value is not None and not (isinstance(value, Integral | np.bool_) and value in (0, 1)):
            raise OptionError(f"{name} must be True or False, not {value!r}.")
