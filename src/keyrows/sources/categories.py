"""Categorical columns, whose type and order some formats store and others lose."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from keyrows.errors import DataError

# A field's note that it is categorical: whether it is ordered, and then its levels if known.
_NOTE = b"keyrows.categories"


class LostOrder(pa.ExtensionType):
    """The type that a source reports for an ordered categorical whose order it does not know."""

    def __init__(self) -> None:
        super().__init__(pa.null(), "keyrows.lost_order")

    def __arrow_ext_serialize__(self) -> bytes:
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage: pa.DataType, serialized: bytes) -> LostOrder:
        return cls()

    def __hash__(self) -> int:
        return hash(self.extension_name)

    def __str__(self) -> str:
        return "ordered categories"


def is_ordered(kind: pa.DataType) -> bool:
    return pa.types.is_dictionary(kind) and kind.ordered


def value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def noted(field: pa.Field, ordered: bool, levels: pa.Array | None = None) -> pa.Field:
    """The field with a note that it is categorical. If it is ordered, no levels means lost ones."""
    order = levels.cast(pa.string()).to_pylist() if ordered and levels is not None else None
    return field.with_metadata({_NOTE: json.dumps([ordered, order])})


def has_note(field: pa.Field) -> bool:
    return _NOTE in (field.metadata or {})


def has_lost_order(field: pa.Field) -> bool:
    return _note(field) == [True, None]


def reported_type(field: pa.Field) -> pa.DataType:
    return LostOrder() if has_lost_order(field) else field.type


def with_noted_type(field: pa.Field) -> pa.Field:
    """The field as the categorical that its note says it was."""
    if (note := _note(field)) is None:
        return field
    return field.with_type(pa.dictionary(pa.int32(), value_type(field.type), note[1] is not None))


def as_noted(column: pa.Array, field: pa.Field) -> pa.Array:
    """The column as the categorical that its field's note says it was."""
    if (note := _note(field)) is None:
        return column
    values = column.cast(value_type(field.type))
    if note[1] is None:
        return values.dictionary_encode()
    ordered = _in_order(values, pa.array(note[1], pa.string()).cast(values.type))
    if ordered.null_count > values.null_count:
        raise DataError(
            f"Column {field.name!r} holds values that are not among its ordered levels."
        )
    return ordered


def merged_order(orders: Iterable[Sequence[Any]]) -> list[Any] | None:
    """The one order that agrees with all of these, or None if there is none or more than one."""
    sorter: TopologicalSorter[Any] = TopologicalSorter()
    for order in orders:
        for level in order[:1]:
            sorter.add(level)
        for earlier, later in pairwise(order):
            sorter.add(later, earlier)
    try:
        sorter.prepare()
    except CycleError:
        return None
    merged = []
    while len(ready := sorter.get_ready()) == 1:
        merged.append(ready[0])
        sorter.done(ready[0])
    return None if ready else merged


def with_one_order(table: pa.Table) -> pa.Table:
    """Give all chunks of an ordered column one list of levels. Arrow would just append them."""
    for j, field in enumerate(table.schema):
        chunks = table.column(j).chunks if is_ordered(field.type) else []
        if all(chunk.dictionary.equals(chunks[0].dictionary) for chunk in chunks):
            continue
        values = table.column(j).cast(field.type.value_type).combine_chunks()
        order = merged_order({tuple(chunk.dictionary.to_pylist()) for chunk in chunks})
        if order is None:
            column, field = values.dictionary_encode(), noted(field, ordered=True)
        else:
            column = _in_order(values, pa.array(order, values.type))
        table = table.set_column(j, field.with_type(column.type), column)
    return table


def _in_order(values: pa.Array, levels: pa.Array) -> pa.DictionaryArray:
    return pa.DictionaryArray.from_arrays(pc.index_in(values, levels), levels, ordered=True)


def _note(field: pa.Field) -> list[Any] | None:
    return json.loads(field.metadata[_NOTE]) if has_note(field) else None
