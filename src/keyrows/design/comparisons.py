"""What a condition needs to compare numbers, labels and dates of any type."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keyrows.arrays import Array, Mask
from keyrows.design import values
from keyrows.design.dates import is_dated
from keyrows.design.terms import quoted
from keyrows.sources.arrow_types import is_text


class Truth(NamedTuple):
    """Where a test holds, and where it fails. A row that lacks a value is in neither."""

    true: Mask
    false: Mask

    @classmethod
    def of(cls, result: Mask, *gaps: Mask | None) -> Truth:
        true, false = result, ~result
        for known in (~own for own in gaps if own is not None):
            true, false = true & known, false & known
        return cls(true, false)

    def negated(self) -> Truth:
        return Truth(self.false, self.true)


def blank(text: pa.Array) -> Mask:
    return np.asarray(pc.equal(pc.binary_length(text), 0).fill_null(True))


def compared(function: str, numbers: Array, given: list[Any], gaps: Mask | None) -> Truth:
    """A test of numbers against one constant, or for "in" against several."""
    # NumPy rounds a Python number to the column's type, so a float32 0.2 is equal to 0.2.
    test: Callable[..., Mask] = getattr(np, "equal" if function == "in" else function)
    if len(given) > 1 and numbers.dtype.kind in "iu":  # a list of mixed types would become floats
        bounds = np.iinfo(numbers.dtype)
        whole = [int(own) for own in given if bounds.min <= own <= bounds.max and own == int(own)]
        way: Any = "sort" if numbers.dtype == np.uint64 else None  # NumPy 2.0's table overflows
        return Truth.of(np.isin(numbers, np.array(whole, numbers.dtype), kind=way), gaps)
    with np.errstate(over="ignore"):
        if len(given) == 1:
            return Truth.of(test(numbers, given[0]), gaps)
        listed = np.array(given, numbers.dtype if numbers.dtype.kind in "fO" else None)
    return Truth.of(np.isin(numbers, listed), gaps)


def mismatch(name: str, kind: pa.DataType, given: Any) -> str:
    """The message for a column that is compared with a constant of another kind."""
    if is_dated(kind):
        return (
            f"Column {name!r} holds dates. Compare it with one in quotes, like '2024-12-31', or "
            f"test year({quoted(name)})."
        )
    if is_text(kind):
        return f"Column {name!r} holds text, so write {given!r} in quotes, or convert the column."
    if values.is_number(kind):
        return f"{name!r} gives numbers, so compare it with one, and not with the text {given!r}."
    return f"Column {name!r} holds {kind}, which a condition cannot test."
