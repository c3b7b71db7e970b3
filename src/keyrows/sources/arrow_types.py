"""Arrow's many encodings of a column, brought to those that its own functions all accept."""

from __future__ import annotations

from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from keyrows.sources import categories

EXACT_INTEGERS = 2**53  # a float64 holds every whole number up to this size

_types = pa.types
_TEXT = (pa.string, pa.large_string, pa.string_view, pa.binary, pa.large_binary, pa.binary_view)
_TEXT_IDS = {kind().id for kind in _TEXT}
_PANDAS_LABELS = ("pandas.period", "pandas.interval")


def is_text(kind: pa.DataType) -> bool:
    """Some programs store text as plain bytes."""
    return kind.id in _TEXT_IDS


def standard_field(field: pa.Field) -> pa.Field:
    """What `standard_column` makes of a column that is stored as this field."""
    return categories.with_noted_type(field.with_type(_standard_type(field.type)))


def standard_column(column: pa.Array, field: pa.Field | None = None) -> pa.Array:
    """The same values with no string views, unsigned codes, null levels or types of pandas."""
    kind = _standard_type(column.type)
    if _types.is_dictionary(column.type):
        column = _standard_dictionary(column, kind)
    elif _holds_pandas_labels(column.type):
        labels = pd.Categorical(column.type.to_pandas_dtype().__from_arrow__(column))
        column = pa.array(labels.rename_categories(str)).cast(kind)
    elif column.type != kind:
        column = column.cast(kind)
    return column if field is None else categories.as_noted(column, field)


def standard_table(table: pa.Table) -> pa.Table:
    for j, field in enumerate(table.schema):
        if is_standard(field):
            continue
        field = standard_field(field)
        chunks = [standard_column(chunk, field) for chunk in table.column(j).chunks]
        table = table.set_column(j, field, pa.chunked_array(chunks, field.type))
    return categories.with_one_order(table)


def is_standard(field: pa.Field) -> bool:
    """Whether a column of this field needs no conversion, whatever it holds."""
    kind = field.type
    return not (_types.is_dictionary(kind) or categories.has_note(field)) and (
        _types.is_primitive(kind) or kind == _standard_type(kind)
    )


def to_frame(table: pa.Table) -> pd.DataFrame:
    """As a data frame. Long IDs with gaps stay whole, where pandas would make floats of them."""
    table = standard_table(table)
    frame = table.to_pandas(ignore_metadata=True)
    for j, column in enumerate(table.columns):
        if _types.is_integer(column.type) and 0 < column.null_count < len(column):
            extremes = pc.min_max(column).as_py().values()
            if max(map(abs, extremes)) > EXACT_INTEGERS:
                whole, gaps = np.array(column.fill_null(0)), np.array(column.is_null())
                frame.isetitem(j, pd.arrays.IntegerArray(whole, gaps))
    return frame


@cache
def register_pandas_types() -> None:
    """Until pandas has converted a period, Arrow reads those in a file as plain integers."""
    pa.array(pd.array([], "period[D]"))


def _standard_dictionary(column: pa.DictionaryArray, kind: pa.DictionaryType) -> pa.Array:
    codes, levels = column.indices, standard_column(column.dictionary).cast(kind.value_type)
    if levels.null_count:
        encoded = levels.dictionary_encode()
        codes, levels = encoded.indices.take(codes), encoded.dictionary
    codes = codes.view(pa.int32()) if codes.type == pa.uint32() else codes.cast(kind.index_type)
    return pa.DictionaryArray.from_arrays(codes, levels, ordered=kind.ordered, safe=False)


def _holds_pandas_labels(kind: pa.DataType) -> bool:
    return getattr(kind, "extension_name", None) in _PANDAS_LABELS


def _standard_type(kind: pa.DataType) -> pa.DataType:
    if _types.is_dictionary(kind):
        codes = kind.index_type if _types.is_signed_integer(kind.index_type) else pa.int32()
        return pa.dictionary(
            codes, categories.value_type(_standard_type(kind.value_type)), kind.ordered
        )
    if _holds_pandas_labels(kind):
        return pa.dictionary(pa.int32(), pa.string())
    if _types.is_struct(kind):
        return pa.struct([field.with_type(_standard_type(field.type)) for field in kind])
    if _types.is_list(kind) or _types.is_large_list(kind) or _types.is_fixed_size_list(kind):
        items = _standard_type(kind.value_type)
        return kind if items == kind.value_type else pa.large_list(items)
    if _types.is_string_view(kind):
        return pa.large_string()
    return pa.large_binary() if _types.is_binary_view(kind) else kind
