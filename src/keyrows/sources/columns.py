"""One column from pandas, Polars, Arrow or a list, as a NumPy or Arrow array."""

from __future__ import annotations

from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from keyrows.errors import DataError
from keyrows.sources.arrays import arrow_dtype
from keyrows.sources.arrow_types import EXACT_INTEGERS, is_standard, standard_table
from keyrows.sources.base import Column
from keyrows.sources.forks import require_polars_threads


def holds_plain_numbers(kind: Any) -> bool:
    return isinstance(kind, np.dtype) and kind.kind in "fiub"


def from_pandas(name: str, series: Any) -> Column:
    kind = series.dtype
    if holds_plain_numbers(kind):
        return series.values
    if isinstance(kind, pd.Float64Dtype | pd.Int64Dtype | pd.BooleanDtype) and not series.hasnans:
        return series.to_numpy(kind.numpy_dtype)  # a view, where Arrow would pack a mask
    if isinstance(kind, pd.SparseDtype):
        return from_pandas(name, series.sparse.to_dense())
    labels = kind.categories.dtype if isinstance(kind, pd.CategoricalDtype) else kind
    if isinstance(labels, pd.IntervalDtype | pd.PeriodDtype):  # as from pd.cut and to_period
        series = series.astype("category").cat.rename_categories(str)
    try:
        if isinstance(series.dtype, pd.CategoricalDtype):
            return _dictionary(series.array)
        column = pa.array(series, from_pandas=True)
    except UnicodeError as error:
        raise DataError(f"Column {name!r} holds text that is not valid Unicode.") from error
    except (pa.ArrowException, TypeError, OverflowError) as error:
        if labels != np.dtype(object):
            raise DataError(f"Column {name!r} holds {kind}, not real numbers or text.") from error
        column = _from_objects(series)
    return from_arrow(column)


def from_arrow(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not is_standard(pa.field("", column.type)):
        column = standard_table(pa.table({"": column})).column(0)
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _from_objects(series: pd.Series) -> pa.Array:
    """Python objects that Arrow finds no type for."""
    if pd.api.types.infer_dtype(series) == "integer" and series.dropna().abs().max() < 10**38:
        exact = series.map(lambda value: Decimal(int(value)), na_action="ignore")
        return pa.array(exact, pa.decimal128(38, 0), from_pandas=True)
    # Numbers among words, as spreadsheets give: the rules for text then name the strays.
    return pa.array(series.astype("string"))


def from_sequence(values: Any) -> Any:
    """A masked array or a list, in a form that NumPy and pandas will not round long IDs in."""
    if isinstance(values, np.ma.MaskedArray):
        if values.dtype.kind in "iu" and values.shape[1:] in ((), (1,)):
            whole = values.data.astype(arrow_dtype(values.dtype)).ravel()
            return pd.arrays.IntegerArray(whole, np.ma.getmaskarray(values).ravel())
        return np.ma.filled(values.astype(float if values.dtype.kind in "fiub" else object), np.nan)
    listed = values if isinstance(values, list | tuple) else ()
    if any(isinstance(value, int) and abs(value) > EXACT_INTEGERS for value in listed):
        return np.array(values, object)
    return values


def polars_table(frame: Any) -> pa.Table:
    """Polars needs its threads for this, unless the columns are numbers in one chunk."""
    if (
        not all(kind.is_numeric() for kind in frame.dtypes)
        or sum(frame.n_chunks("all")) > frame.width
    ):
        require_polars_threads()
    return frame.to_arrow()


def from_polars(data: Any) -> Any:
    """A Polars frame or query, with its 128-bit integers in a type that Arrow has."""
    import polars as pl

    for j, kind in enumerate(data.collect_schema().dtypes()):
        if kind in (pl.Int128, pl.UInt128):
            require_polars_threads()
            # Hashes and UUIDs can have 39 digits, and are only ever labels.
            fits = (
                pl.nth(j).cast(pl.Decimal(38, 0), strict=False).is_not_null() | pl.nth(j).is_null()
            )
            as_text = isinstance(data, pl.DataFrame) and not data.select(fits.all()).item()
            data = data.with_columns(pl.nth(j).cast(pl.String if as_text else pl.Decimal(38, 0)))
    return data


def _dictionary(values: pd.Categorical) -> pa.DictionaryArray:
    """Without the copy and the checks that pa.array would make of the codes."""
    codes = values.codes
    indices = pa.array(codes, mask=codes < 0 if codes.min(initial=0) < 0 else None)
    labels = pa.array(values.categories, from_pandas=True)
    labels = labels.combine_chunks() if isinstance(labels, pa.ChunkedArray) else labels
    return pa.DictionaryArray.from_arrays(indices, labels, ordered=values.ordered, safe=False)


def type_of(column: Column) -> pa.DataType:
    if isinstance(column, np.ndarray):
        return {"f": pa.float64(), "b": pa.bool_()}.get(column.dtype.kind) or pa.int64()
    return column.type


def as_column(name: str, values: Any) -> Column:
    """One value for each row, from any kind of vector or one-column table."""
    if type(values).__module__.startswith("polars."):
        frame = from_polars(values.to_frame() if hasattr(values, "to_frame") else values)
        values = (
            polars_table(frame).column(0) if getattr(frame, "shape", (0, 0))[1] == 1 else values
        )
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return from_arrow(values)
    values = from_sequence(values)
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, pd.api.extensions.ExtensionArray | pd.Index):
        values = pd.Series(values)
    if not isinstance(values, pd.Series):
        try:
            values = np.asarray(values)
        except (ValueError, TypeError) as error:
            raise DataError(f"{name} must hold one value for each row.") from error
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim != 1:
            raise DataError(f"{name} must hold one value for each row, not shape {values.shape}.")
        if values.dtype.kind in "fiub":
            return values
        values = pd.Series(values)
    return from_pandas(name, values)
