"""Tables as Parquet or Arrow files, with types that read back as they were."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from keyrows.sources.arrow_types import is_text, standard_table
from keyrows.sources.categories import has_lost_order, noted
from keyrows.sources.cell_text import typed
from keyrows.sources.stored_values import iso_durations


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
            table = table.set_column(j, field.name, iso_durations(table.column(j)))
    return table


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
