"""Dates and times, typed or written as ISO text, as numbers."""

import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from keyrows.arrays import Floats
from keyrows.design import values
from keyrows.errors import DataError
from keyrows.sources.arrow_types import is_text
from keyrows.sources.base import Column

_OFFSET = r"([T ][\d:.,]+)\s*(?:Z|[-+]\d\d?(?::?\d\d)?)\s*$"


def is_dated(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind)


def has_offset(time: str) -> bool:
    """Whether ISO text says how far its clock is from UTC."""
    return re.search(_OFFSET, time) is not None


def date_part(part: str, name: str, column: Column) -> Floats:
    """The days since 1970 in UTC, or the local year, month or weekday."""
    if part == "days":
        return as_days(name, column, local=False)
    function = "day_of_week" if part == "weekday" else part
    times = _times(f"{part}({name})", name, column, local=True)
    return _by_row(name, times, lambda own: pc.call_function(function, [own]))


def as_days(name: str, column: Column, local: bool) -> Floats:
    """The days since 1970: by the clock of the time's own zone if `local`, and else in UTC."""

    def microseconds(times: pa.Array) -> pa.Array:
        if local and getattr(times.type, "tz", None):
            times = pc.local_timestamp(times)
        return times.cast(pa.timestamp("us"), safe=False).cast(pa.int64())

    return _by_row(name, _times(f"days({name})", name, column, local), microseconds) / 86_400e6


def _by_row(name: str, times: pa.Array, compute: Callable[[pa.Array], pa.Array]) -> Floats:
    """A figure for each row. That of a time which repeats is computed once."""
    if not isinstance(times, pa.DictionaryArray):
        return values.numbers(name, compute(times))
    distinct = values.numbers(name, compute(times.dictionary))
    return np.append(distinct, np.nan)[values.codes_of(times)]


def _times(use: str, name: str, column: Column, local: bool) -> pa.Array:
    """The column in a type for dates, or as a dictionary of one. `use` is for messages."""
    times = pa.array(column) if isinstance(column, np.ndarray) else column
    if is_dated(times.type):
        return times
    if not (values.is_label(times.type) or pa.types.is_null(times.type)):
        raise DataError(f"{use} needs dates, and column {name!r} holds {times.type}.")
    if is_text(times.type) and not values.repeats(times):
        return _parsed(use, times.cast(pa.large_string()), local)
    codes, labels = values.labels(times)
    distinct = _parsed(use, pa.array(labels).cast(pa.large_string()), local)
    return pa.DictionaryArray.from_arrays(codes, distinct, mask=codes < 0, safe=False)


def _parsed(use: str, text: pa.Array, local: bool) -> pa.Array:
    # Arrow is ten times as quick as pandas, but reads only the usual forms, and not a mixture.
    zoned = has_offset(next(iter(text.drop_null()[:1].to_pylist()), ""))
    with suppress(pa.ArrowInvalid):
        if zoned and not local:
            return text.cast(pa.timestamp("us", "UTC"))
        return (_without_offsets(text) if zoned else text).cast(pa.timestamp("us"))
    cells = _without_offsets(text) if local else text
    # Apart, since pandas 2 gives a time that has no offset that of the one before it.
    has_one = pc.match_substring_regex(cells, _OFFSET)
    kinds = (pc.if_else(has_one, cells, None), pc.if_else(has_one, None, cells))
    parsed = pc.coalesce(*map(_by_pandas, kinds))
    for failed in filter(None, text.filter(parsed.is_null()).to_pylist()):
        raise DataError(f"{use} needs dates like 2024-12-31, not {failed!r}.")
    return parsed


def _by_pandas(text: pa.Array) -> pa.Array:
    cells = text.to_numpy(zero_copy_only=False)
    parsed = pa.array(pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce"))
    return parsed.cast(pa.timestamp("us", "UTC"), safe=False)


def _without_offsets(times: pa.Array) -> pa.Array:
    """ISO text as the local clock shows it."""
    return pc.replace_substring_regex(times, _OFFSET, r"\1")
