"""Checks of arguments that many functions take."""

from numbers import Integral
from typing import Any

from keyrows.errors import OptionError


def whole_number(name: str, value: Any, least: int | None = 1) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise OptionError(f"{name} must be a whole number, not {value!r}.")
    if least is not None and int(value) < least:
        raise OptionError(f"{name} must be at least {least}, not {value}.")
    return int(value)
