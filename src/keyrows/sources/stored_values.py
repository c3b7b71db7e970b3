"""How values are typed and spelt in an output file, so that they read back as they were."""

from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from itertools import chain, islice
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from keyrows.errors import DataError
from keyrows.sources.arrow_types import is_text, standard_column, standard_table
from keyrows.sources.categories import has_lost_order, noted
from keyrows.sources.cell_text import guard, typed
from keyrows.sources.printed import MIDNIGHT, iso_text, printed_numbers

_TYPED_DIGITS = 6  # any decimal with this many significant digits survives as a float32


def write_parquet(file: BinaryIO, tables: Iterable[pa.Table], options: dict[str, Any]) -> None:
    stored = (_with_notes(table, _parquet_restores) for table in map(_as_stored, tables))
    _write_typed(pq.ParquetWriter, file, map(_without_intervals, stored), options)


def write_arrow(file: BinaryIO, tables: Iterable[pa.Table]) -> None:
    stored: Iterator[pa.Table] = map(_as_stored, tables)
    first = list(islice(stored, 2))
    stored = chain(first, stored)
    if len(first) > 1:  # the file allows a column one dictionary, but later tables may bring others
        stored = (_with_notes(table, lambda kind: False) for table in stored)
    _write_typed(pa.ipc.new_file, file, stored, {})


def _as_stored(table: pa.Table) -> pa.Table:
    return standard_table(typed(table)).unify_dictionaries()


def _without_intervals(table: pa.Table) -> pa.Table:
    """Arrow cannot write SQL's intervals to Parquet, so they become text."""
    for j, field in enumerate(table.schema):
        if pa.types.is_interval(field.type):
            table = table.set_column(j, field.name, _iso_durations(table.column(j)))
    return table


def _iso_durations(intervals: pa.Array) -> pa.Array:
    text = [
        own and f"P{own.months}M{own.days}DT{Decimal(own.nanoseconds) / 10**9:f}S"
        for own in intervals.to_pylist()
    ]
    return pa.array(text, pa.string())


def _parquet_restores(kind: pa.DictionaryType) -> bool:
    return is_text(kind.value_type)


def _with_notes(table: pa.Table, is_kept: Callable[[pa.DictionaryType], bool]) -> pa.Table:
    """Store the other categoricals as plain values, with a note of what that would lose."""
    for j, field in enumerate(table.schema):
        kind, column = field.type, table.column(j)
        if not pa.types.is_dictionary(kind) or is_kept(kind):
            continue
        field = field.with_type(kind.value_type)
        if kind.ordered and column.num_chunks:
            field = noted(field, ordered=True, levels=column.chunk(0).dictionary)
        elif not (is_text(kind.value_type) or has_lost_order(field)):
            field = noted(field, ordered=False)
        table = table.set_column(j, field, column.cast(kind.value_type))
    return table


def _write_typed(
    new_writer: Any, file: BinaryIO, tables: Iterator[pa.Table], options: dict[str, Any]
) -> None:
    first = next(tables, pa.table({}))
    with new_writer(file, first.schema, **options) as writer:
        for table in chain([first], tables):
            writer.write_table(table if table.schema == first.schema else table.cast(first.schema))


def as_cells(name: str, column: pa.Array) -> pa.Array:
    """A column as text that reads back to the same values."""
    column = standard_column(column)
    if pa.types.is_dictionary(column.type):
        return as_cells(name, column.dictionary).take(column.indices)
    if pa.types.is_floating(column.type):
        # A float32 dose of 0.1 is written so. Longer ones keep every digit, and so their fit.
        column = printed_numbers(column) if _is_short_float32(column) else column.cast(pa.float64())
        return pc.if_else(pc.is_nan(column), None, column).cast(pa.string())
    if pa.types.is_timestamp(column.type):
        text = iso_text(column, keep_midnight=True)
        return iso_text(text) if pc.all(pc.ends_with(text, MIDNIGHT)).as_py() else text
    if pa.types.is_interval(column.type):
        return _iso_durations(column)
    try:
        text = column.cast(pa.string())
    except pa.ArrowException:
        raise DataError(
            f"Column {name!r} holds {column.type}, which CSV cannot, nor Excel. Write to .parquet "
            "instead."
        ) from None
    return text if pa.types.is_integer(column.type) else guard(text)


def _is_short_float32(column: pa.Array) -> bool:
    if column.type != pa.float32():
        return False
    digits = pc.replace_substring_regex(column.cast(pa.string()), r"e.*|[-.]", "")
    longest = pc.max(pc.binary_length(pc.ascii_trim(digits, "0"))).as_py()
    return (longest or 0) <= _TYPED_DIGITS
