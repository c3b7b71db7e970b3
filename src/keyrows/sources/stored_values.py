"""How values are typed and spelt in an output file, so that they read back as they were."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from keyrows.errors import DataError
from keyrows.sources.cell_text import guard, typed


def write_parquet(file: BinaryIO, tables: Iterable[pa.Table], options: dict[str, Any]) -> None:
    _write_typed(pq.ParquetWriter, file, map(typed, tables), options)


def write_arrow(file: BinaryIO, tables: Iterable[pa.Table]) -> None:
    _write_typed(pa.ipc.new_file, file, map(_without_dictionaries, map(typed, tables)), {})


def _write_typed(
    new_writer: Any, file: BinaryIO, tables: Iterator[pa.Table], options: dict[str, Any]
) -> None:
    first = next(tables, pa.table({}))
    with new_writer(file, first.schema, **options) as writer:
        for table in chain([first], tables):
            writer.write_table(table if table.schema == first.schema else table.cast(first.schema))


def _without_dictionaries(table: pa.Table) -> pa.Table:
    """An IPC file allows a column one dictionary, but later tables may bring new levels."""
    plain = [
        f.with_type(f.type.value_type) if pa.types.is_dictionary(f.type) else f
        for f in table.schema
    ]
    return table.cast(pa.schema(plain))


def as_cells(name: str, column: pa.Array) -> pa.Array:
    """A column as text that reads back to the same values."""
    if pa.types.is_dictionary(column.type):
        return as_cells(name, column.dictionary).take(column.indices)
    if pa.types.is_floating(column.type):
        column = column.cast(pa.float64())  # the short form of a float32 is another float64
        return pc.if_else(pc.is_nan(column), None, column).cast(pa.string())
    try:
        text = column.cast(pa.string())
    except pa.ArrowException:
        raise DataError(
            f"Column {name!r} holds {column.type}, which CSV cannot. Write to .parquet instead."
        ) from None
    return text if pa.types.is_integer(column.type) else guard(text)
