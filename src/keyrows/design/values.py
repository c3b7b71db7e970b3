"""A column of any type, as numbers or as labels."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from keyrows.arrays import Array, Floats, Mask
from keyrows.errors import DataError
from keyrows.jit import kernel
from keyrows.sources.base import Column

_types = pa.types


def is_number(kind: pa.DataType) -> bool:
    tests = (_types.is_floating, _types.is_integer, _types.is_boolean, _types.is_decimal)
    return any(test(kind) for test in tests) or _types.is_null(kind)


def is_label(kind: pa.DataType) -> bool:
    tests = (_types.is_string, _types.is_large_string, _types.is_string_view, _types.is_dictionary)
    return any(test(kind) for test in tests)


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


def labels(column: Column) -> tuple[Array, list[Any]]:
    """Codes, -1 where missing, and the value of each code. Some values may not occur."""
    if isinstance(column, np.ndarray):
        codes, values = pd.factorize(column.astype(column.dtype.newbyteorder("="), copy=False))
        return codes, values.tolist()
    if _types.is_null(column.type):
        return np.full(len(column), -1), []
    if not _types.is_dictionary(column.type):
        column = column.dictionary_encode()
    indices, dictionary = column.indices, column.dictionary
    if indices.null_count:
        indices = indices.cast(pa.int64()).fill_null(-1)
    if _types.is_temporal(dictionary.type):
        # Without the zeros that depend on the unit, so that a day reads alike in every container.
        dictionary = pc.replace_substring_regex(
            dictionary.cast(pa.string()), r"\.0+$|(\.\d*?)0+$", r"\1"
        )
        dictionary = pc.replace_substring_regex(dictionary, " 00:00:00$", "")
    elif _types.is_decimal(dictionary.type):
        dictionary = dictionary.cast(pa.float64())
    codes, values = indices.to_numpy(), dictionary.to_pylist()
    # An empty string is how a missing label comes back from most tools.
    void = [value is None or value != value or value == "" for value in values]
    if any(void):
        codes = np.where(np.array([*void, True])[codes], -1, codes.astype(np.int64))
    return codes, values


def occurring(codes: Array, count: int) -> Mask:
    """Which of the codes from 0 to count - 1 are there."""
    found = np.zeros(count + 1, bool)  # the last takes the missing
    _mark(codes.astype(np.int32), found)
    return found[:-1]


@kernel
def _mark(codes: Array, found: Mask) -> None:
    for i in range(len(codes)):
        found[codes[i]] = True


def gaps(column: Column) -> Mask | None:
    """Where a column that is used as numbers or dates is missing, or None if it never is."""
    if not isinstance(column, np.ndarray) and not column.null_count:
        column = column.to_numpy() if _types.is_floating(column.type) else np.empty(0)
    if isinstance(column, np.ndarray):
        mask = np.isnan(column) if column.dtype.kind == "f" else None
    else:
        mask = column.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
    return mask if mask is not None and mask.any() else None


def identities(column: Column) -> Floats:
    """A number for each row that is the same for the same label in every batch."""
    codes, values = labels(column)
    # Whole numbers may come as floats from one file and as integers from the next.
    texts = [str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in values]
    hashes = pd.util.hash_array(np.array(texts, dtype=object), categorize=False) >> np.uint64(11)
    return np.append(hashes.astype(np.float64), np.nan)[codes]


def date_part(part: str, name: str, column: Column) -> Floats:
    """The days since 1970, or the year, month or weekday, of dates or ISO text."""
    column = pa.array(column) if isinstance(column, np.ndarray) else column
    if is_label(column.type) or _types.is_null(column.type):
        codes, values = labels(column)
        parsed = pd.to_datetime(values, format="ISO8601", utc=True, errors="coerce")
        for value, failed in zip(values, parsed.isna(), strict=True):
            if failed and value:
                raise DataError(f"{part}({name}) needs dates like 2024-12-31, not {value!r}.")
        return np.append(date_part(part, name, pa.array(parsed)), np.nan)[codes]
    if not (_types.is_timestamp(column.type) or _types.is_date(column.type)):
        raise DataError(f"{part}({name}) needs dates, and column {name!r} holds {column.type}.")
    if part == "days":
        microseconds = column.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
        return numbers(name, microseconds) / 86_400e6
    return numbers(name, pc.call_function("day_of_week" if part == "weekday" else part, [column]))
