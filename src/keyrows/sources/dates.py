"""Dates that are stored as text in a form other than ISO's, such as 31.12.2024."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from keyrows.errors import DataError, OptionError
from keyrows.sources.arrow_types import is_text
from keyrows.sources.base import (
    Batch,
    ConvertedPartition,
    HeldPartition,
    Partition,
    Reading,
    Workers,
)
from keyrows.sources.categories import value_type
from keyrows.sources.cell_text import blanked
from keyrows.sources.forks import require_polars_threads
from keyrows.sources.text_format import option

_DAYS = (
    *(f"%d{mark}%m{mark}%Y" for mark in "./-"),
    *(f"%m{mark}%d{mark}%Y" for mark in "./-"),
    *("%B %d, %Y", "%B %d %Y", "%d %B %Y", "%d-%B-%Y"),
)
_TIMES = ("", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p")
_OFFSET_CODE = re.compile(r"%[:#]*z")


def read_dates(
    reading: Reading, needed: Collection[str], date_format: str | None, workers: Workers
) -> Reading:
    """Parse the columns that are needed as dates, and any others that are in the given format.

    One format must suit a whole column, since a few rows may not tell the day from the month.
    """
    if not (needed or date_format):
        return reading
    formats = {}
    for name, kind in reading.types.items():
        text = is_text(value_type(kind))
        if date_format:
            tried = text or (name in needed and pa.types.is_integer(kind))
        else:
            tried = text and name in needed
        if tried and (found := _format_of(name, reading, name in needed, date_format, workers)):
            formats[name] = found
    if not formats:
        return reading
    partitions: list[Partition] = [
        HeldPartition(each.start, _with_dates(each.batch, formats))
        if isinstance(each, HeldPartition)
        else ConvertedPartition(each, partial(_with_dates, formats=formats))
        for each in reading.partitions
    ]
    types = {name: _parse(pa.array([""]), form).type for name, form in formats.items()}
    return Reading(reading.types | types, partitions)


def _format_of(
    name: str, reading: Reading, needed: bool, given: str | None, workers: Workers
) -> str | None:
    """The format of a column, or None if it is to stay as it is."""
    firsts = (workers.map(partial(_first, name), [each])[0] for each in reading.partitions)
    if (first := next(filter(None, firsts), None)) is None:
        return None
    iso = re.match(r"\d{4}", first) is not None
    tried = [given] if given else [] if iso else [day + time for day in _DAYS for time in _TIMES]
    formats = [form for form in tried if _parse(pa.array([first]), form).null_count == 0]
    if not formats and (iso or not needed):
        return None
    misfits = dict.fromkeys(formats or tried[:1], None if formats else first)
    for found in (
        workers.map(partial(_misfits, name, formats), reading.partitions) if formats else ()
    ):
        misfits = {form: misfits[form] or found.get(form) for form in formats}
    suited = [form for form in formats if misfits[form] is None]
    if len(suited) > 1:
        raise DataError(
            f"The dates in column {name!r}, such as {first!r}, could have the day or the month "
            f"first. Give their format: {option('date_format', suited[0])}, or {suited[1]!r}."
        )
    if not suited and needed:
        examples = " and ".join(repr(str(cell)[:40]) for cell in dict.fromkeys(misfits.values()))
        like = f"in the format {given!r}" if given else "like 2024-12-31, or all in one format"
        raise DataError(
            f"Column {name!r} needs dates {like}, but it holds {examples}. Correct that, or give "
            f"the format, as in {option('date_format', '%d/%m/%y')}."
        )
    return suited[0] if suited else None


def _first(name: str, partition: Partition) -> str | None:
    for batch in partition.batches():
        for column in (batch.columns[name][:100], batch.columns[name]):  # the start usually has one
            if len(cells := _present(column)):
                return str(cells[0].as_py())
    return None


def _misfits(name: str, formats: Sequence[str], partition: Partition) -> dict[str, str]:
    """For each format, the first cell that is not in it."""
    misfits: dict[str, str] = {}
    for batch in partition.batches():
        cells = _present(batch.columns[name])
        for form in set(formats) - set(misfits):
            if len(failed := cells.filter(_parse(cells, form).is_null())):
                misfits[form] = failed[0].as_py()
    return misfits


def _present(column: Any) -> pa.Array:
    """The distinct cells that are not missing."""
    column = column if isinstance(column, pa.Array) else pa.array(column)
    return _cells(column.unique()).drop_null()


def _cells(column: pa.Array) -> pa.Array:
    return blanked(pc.utf8_trim_whitespace(column.cast(pa.string())), [""])


def _with_dates(batch: Batch, formats: Mapping[str, str]) -> Batch:
    columns = dict(batch.columns)
    for name in formats.keys() & columns.keys():
        column: Any = columns[name]
        encoded = (column if isinstance(column, pa.Array) else pa.array(column)).dictionary_encode()
        columns[name] = _parse(_cells(encoded.dictionary), formats[name]).take(encoded.indices)
    return Batch(columns, batch.size)


def _parse(cells: pa.Array, form: str) -> pa.Array:
    """The times, or null where a cell is not in the format.

    Times with offsets become ISO text, since a typed column cannot give each row its own.
    """
    import polars as pl

    require_polars_threads()
    text = pl.Series(cells).str
    try:
        times = text.to_datetime(form, time_unit="us", strict=False)
        # Polars reads 1/2/24 under %Y as the year 24.
        times = times.set(times.dt.year() < 100, None)
        if not _OFFSET_CODE.search(form):
            return times.to_arrow()
        local = text.to_datetime(
            _OFFSET_CODE.sub("", form).strip(), time_unit="us", strict=False, exact=False
        )
    except pl.exceptions.PolarsError as error:
        reason = str(error).splitlines()[0]
        raise OptionError(f"{form!r} cannot be used as a date format: {reason}") from error
    minutes = (local - times.dt.replace_time_zone(None)).dt.total_minutes()
    offsets = {
        m: f"{'-' if m < 0 else '+'}{abs(m) // 60:02}:{abs(m) % 60:02}"
        for m in minutes.drop_nulls().unique()
    }
    zones = minutes.replace_strict(offsets, default=None, return_dtype=pl.String)
    return (local.dt.to_string("%Y-%m-%d %H:%M:%S%.f") + zones).to_arrow()
