"""Whole columns of small tables, such as worksheets, whose types may differ from file to file."""

from collections.abc import Sequence

import pyarrow as pa

from keyrows.sources.arrow_types import standard_table
from keyrows.sources.base import Partition, Reading, Workers
from keyrows.sources.cell_text import unguard
from keyrows.sources.columns import from_arrow
from keyrows.sources.stored_values import as_cells


def whole_columns(reading: Reading, workers: Workers | None = None) -> dict[str, pa.Array]:
    """Every row of the columns that were read, in memory. NaN becomes null."""
    parts = reading.partitions
    pieces = workers.map(_tables, parts) if workers else map(_tables, parts)
    tables = [table for piece in pieces for table in piece]
    return {
        name: stacked([from_arrow(table[name]) for table in tables] or [pa.nulls(0)])
        for name in reading.types
    }


def columns_of_table(table: pa.Table) -> dict[str, pa.Array]:
    table = standard_table(table)
    return {name: stacked([from_arrow(table[name])]) for name in table.column_names}


def stacked(pieces: Sequence[pa.Array]) -> pa.Array:
    """The pieces as one column, of a type that holds them all: text, if no other does."""
    pieces = [_with_nulls(piece) for piece in pieces]
    if len({piece.type for piece in pieces}) == 1:
        return pieces[0] if len(pieces) == 1 else pa.chunked_array(pieces).combine_chunks()
    kinds = {piece.type for piece in pieces if piece.null_count < len(piece)}
    if len(kinds) <= 1:
        kind = kinds.pop() if kinds else pa.float64()
    elif all(pa.types.is_integer(own) or pa.types.is_boolean(own) for own in kinds):
        kind = pa.int64()
    else:
        kind = pa.float64() if all(map(_is_real, kinds)) else pa.string()
    return pa.chunked_array([_as_type(piece, kind) for piece in pieces]).combine_chunks()


def _tables(partition: Partition) -> list[pa.Table]:
    return [batch.to_arrow() for batch in partition.batches()]


def _with_nulls(column: pa.Array) -> pa.Array:
    if not pa.types.is_floating(column.type):
        return column
    return pa.array(column.to_numpy(zero_copy_only=False), from_pandas=True)


def _is_real(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)


def _as_type(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if column.null_count == len(column):
        return pa.nulls(len(column), kind)
    if kind == pa.string() != column.type:
        return unguard(as_cells("", column))
    return column.cast(kind, safe=False)
