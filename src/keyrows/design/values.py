"""A column of any type, as numbers or as labels."""

from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa

from keyrows.arrays import Array, Floats, Mask
from keyrows.errors import DataError
from keyrows.jit import kernel
from keyrows.sources.arrow_types import EXACT_INTEGERS, is_text
from keyrows.sources.base import Column
from keyrows.sources.categories import LostOrder, value_type
from keyrows.sources.printed import iso_text, printed_numbers

_types = pa.types
_TRIED_ROWS = 1 << 13


def is_number(kind: pa.DataType) -> bool:
    plain = _types.is_floating(kind) or _types.is_integer(kind) or _types.is_boolean(kind)
    return plain or _types.is_decimal(kind) or _types.is_null(kind)


def is_label(kind: pa.DataType) -> bool:
    return is_text(kind) or _types.is_dictionary(kind) or isinstance(kind, LostOrder)


def numbers(name: str, column: Column) -> Floats:
    """As float64, so that arithmetic cannot wrap around. NaN where missing."""
    if not isinstance(column, np.ndarray):
        if _types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if column.null_count == len(column):
            return np.full(len(column), np.nan)
        if not is_number(column.type):
            example = column.drop_null()[0].as_py()
            raise DataError(f"Column {name!r} must hold numbers here, but it holds {example!r}.")
        column = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.asarray(column, dtype=np.float64)


def is_float32(column: Column) -> bool:
    if isinstance(column, np.ndarray):
        return column.dtype.kind == "f" and column.dtype.itemsize == 4
    return value_type(column.type) == pa.float32()


def as_printed(name: str, column: Column) -> Floats:
    """Like `numbers`, but slower: a float32 or a decimal becomes the number that it prints as."""
    decimal = not isinstance(column, np.ndarray) and _types.is_decimal(value_type(column.type))
    if not (decimal or is_float32(column)):
        return numbers(name, column)
    column = pa.array(column.astype(np.float32)) if isinstance(column, np.ndarray) else column
    encoded = column.dictionary_encode() if repeats(column) else column
    if _types.is_dictionary(encoded.type):
        return numbers(name, printed_numbers(encoded.dictionary).take(encoded.indices))
    return numbers(name, printed_numbers(column))


def exact_numbers(name: str, column: Any) -> Array:
    """The numbers in a type that keeps every digit of an ID. Missing ones are arbitrary."""
    if isinstance(column, np.ndarray):
        return column
    if _types.is_decimal(column.type):
        codes, found = labels(column)
        whole = all(isinstance(label, int) for label in found)
        return np.array([*found, 0], object)[codes] if whole else as_printed(name, column)
    filled = column.fill_null(pa.scalar(0).cast(column.type)) if column.null_count else column
    return np.asarray(filled)


def may_be_long(kind: pa.DataType) -> bool:
    """Whether the type holds whole numbers with more digits than a float keeps."""
    return kind in (pa.int64(), pa.uint64()) or (_types.is_decimal(kind) and kind.scale == 0)


def repeats(column: pa.Array) -> bool:
    """Whether it pays to work on the distinct values, to judge by the first rows."""
    first = column[:_TRIED_ROWS]
    return len(first.unique()) < 0.9 * len(first)


def labels(column: Column) -> tuple[Array, list[Any]]:
    """A code for each row, -1 if it is missing, and each code's label. Some may not occur."""
    if isinstance(column, np.ndarray):
        codes, values = pd.factorize(column.astype(column.dtype.newbyteorder("="), copy=False))
        return codes, (as_printed("", values) if is_float32(values) else values).tolist()
    if _types.is_null(column.type):
        return np.full(len(column), -1), []
    if not _types.is_dictionary(column.type):
        stored = column.storage if isinstance(column, pa.ExtensionArray) else column  # as of UUIDs
        column = stored.dictionary_encode()
    codes, values = codes_of(column), _as_labels(column.dictionary)
    # An empty string is how a missing label comes back from most tools.
    void = [value is None or value != value or value == "" for value in values]
    if any(void):
        codes = np.where(np.array([*void, True])[codes], -1, codes.astype(np.int64))
    return codes, values


def codes_of(column: pa.DictionaryArray) -> Array:
    indices = column.indices
    return (indices.cast(pa.int64()).fill_null(-1) if indices.null_count else indices).to_numpy()


def _as_labels(distinct: pa.Array) -> list[Any]:
    """Numbers and text that are the same for a value, whichever type stores it."""
    if _types.is_temporal(distinct.type):
        return iso_text(distinct).to_pylist()
    if distinct.type == pa.float32():
        return printed_numbers(distinct).to_pylist()
    if _types.is_string(distinct.type) or _types.is_large_string(distinct.type):
        return distinct.to_numpy(zero_copy_only=False).tolist()  # several times quicker
    values = distinct.to_pylist()
    if _types.is_decimal(distinct.type):
        return [
            None if value is None else _decimal_label(value, distinct.type.scale)
            for value in values
        ]
    if _types.is_binary(distinct.type) or _types.is_large_binary(distinct.type):
        return [
            None if value is None else value.decode(errors="backslashreplace") for value in values
        ]
    if _types.is_fixed_size_binary(distinct.type):
        return [own and (str(UUID(bytes=own)) if len(own) == 16 else own.hex()) for own in values]
    return values


def _decimal_label(value: Decimal, scale: int) -> int | float | str:
    """A decimal as a float if that prints the same, and else as an integer or as text."""
    if scale > 0 and abs(value) < EXACT_INTEGERS and Decimal(repr(float(value))) == value:
        return float(value)
    return int(value) if value == int(value) else f"{value:f}".rstrip("0")


def occurring(codes: Array, count: int) -> Mask:
    """Which of the codes from 0 to count - 1 are there."""
    found = np.zeros(count + 1, bool)  # the first takes the missing
    _mark(codes, found)
    return found[1:]


@kernel
def _mark(codes: Array, found: Mask) -> None:
    for i in range(len(codes)):
        found[np.uint64(np.int64(codes[i]) + 1)] = True


def gaps(column: Column) -> Mask | None:
    """Where a column that is used as numbers or dates is missing, or None if it never is."""
    if not isinstance(column, np.ndarray) and not column.null_count:
        column = column.to_numpy() if _types.is_floating(column.type) else np.empty(0)
    if isinstance(column, np.ndarray):
        mask = np.isnan(column) if column.dtype.kind == "f" else None
    else:
        mask = column.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
    return mask if mask is not None and mask.any() else None
