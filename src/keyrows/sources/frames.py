"""pandas, Polars and Arrow tables in memory. Columns of floats are never copied."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from keyrows.arrays import Ints
from keyrows.errors import DataError, listing
from keyrows.sources.arrays import arrow_dtype
from keyrows.sources.arrow_types import EXACT_INTEGERS, is_standard, standard_table
from keyrows.sources.base import Batch, Column, Expect, HeldPartition, Reading, Source, Workers
from keyrows.sources.categories import reported_type
from keyrows.sources.forks import require_polars_threads

_SMALL_CHUNK = 8192  # rows; below it, the Python spent on each chunk outweighs a copy
_JOINED_CELLS = 1 << 21


def distinct_names(labels: Sequence[Any]) -> list[str]:
    names = [str(label) for label in labels]
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise DataError(f"More than one column is called {listing(repeated)}. Rename them.")
    return names


def _is_real(kind: Any) -> bool:
    return isinstance(kind, np.dtype) and kind.kind in "fiub"


def from_pandas(name: str, series: Any) -> Column:
    kind = series.dtype
    if _is_real(kind):
        return series.values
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


def pandas_batch(frame: pd.DataFrame, columns: Sequence[str]) -> Batch:
    labels = dict(zip(distinct_names(frame.columns.tolist()), frame.columns, strict=True))
    if 2 * len(columns) > len(labels):
        series = {str(label): values for label, values in frame.items()}  # faster than look-ups
    else:
        series = {name: frame[labels[name]] for name in columns}
    return Batch({name: from_pandas(name, series[name]) for name in columns}, len(frame))


def type_of(column: Column) -> pa.DataType:
    if isinstance(column, np.ndarray):
        return {"f": pa.float64(), "b": pa.bool_()}.get(column.dtype.kind) or pa.int64()
    return column.type


class PandasSource(Source):
    changes_in_place = True

    def __init__(self, data: pd.DataFrame) -> None:
        self.data, self.names = data, distinct_names(data.columns.tolist())

    def read(
        self, columns: Sequence[str], workers: Workers, expect: Mapping[str, Expect] | None = None
    ) -> Reading:
        batch = pandas_batch(self.data, columns)
        types = {name: type_of(column) for name, column in batch.columns.items()}
        return Reading(types, [HeldPartition(0, batch)])

    def pick(self, rows: Ints, workers: Workers) -> pa.Table:
        return pandas_table(self._take(rows))

    def frame(self, rows: Ints, picked: pa.Table) -> pd.DataFrame:
        return self._take(rows)

    def _take(self, rows: Ints) -> pd.DataFrame:
        # pandas cannot take rows from big-endian columns either.
        kinds = {label: kind for label, kind in self.data.dtypes.items() if _is_real(kind)}
        odd = {label: arrow_dtype(k) for label, k in kinds.items() if k != arrow_dtype(k)}
        return (self.data.astype(odd) if odd else self.data).iloc[rows]


def pandas_table(frame: pd.DataFrame) -> pa.Table:
    """Every column, after any named index, which is often the rows' ID."""
    if all(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    columns = {}
    for label, series in frame.items():
        try:
            columns[str(label)] = from_pandas(str(label), series)
        except DataError:
            columns[str(label)] = pa.array(series.astype("string"))
    return pa.table(columns)


@dataclass(frozen=True)
class _Joined:
    """Many small chunks, joined as they are read."""

    start: int
    table: pa.Table

    @property
    def size(self) -> int:
        return self.table.num_rows

    def slice(self, start: int, stop: int) -> _Joined:
        return _Joined(self.start + start, self.table.slice(start, stop - start))

    def batches(self) -> Iterator[Batch]:
        height = max(_SMALL_CHUNK, _JOINED_CELLS // self.table.num_columns)
        for start in range(0, self.size, height):
            for batch in self.table.slice(start, height).combine_chunks().to_batches():
                yield Batch.from_arrow(batch)


class ArrowSource(Source):
    def __init__(self, data: Any) -> None:
        self.data, self.names = data, distinct_names(data.schema.names)

    def _select(self, columns: Sequence[str]) -> pa.Table:
        return self.data.select(list(columns))

    def read(
        self, columns: Sequence[str], workers: Workers, expect: Mapping[str, Expect] | None = None
    ) -> Reading:
        table = standard_table(self._select(columns))
        types = {field.name: reported_type(field) for field in table.schema}
        batches = table.to_batches()
        if len(batches) > 2 + table.num_rows / _SMALL_CHUNK:
            return Reading(types, [_Joined(0, table)])
        starts = np.cumsum([0, *map(len, batches)]).tolist()
        placed = zip(starts, map(Batch.from_arrow, batches), strict=False)
        return Reading(
            types, [HeldPartition(start, batch) for start, batch in placed if batch.size]
        )


class PolarsSource(ArrowSource):
    changes_in_place = True

    def __init__(self, data: Any) -> None:
        self.data, self.names = data, data.columns

    def _select(self, columns: Sequence[str]) -> pa.Table:
        # By position, since Polars would take some names for patterns.
        positions = {name: at for at, name in enumerate(self.names)}
        whole = len(columns) == len(self.names)
        return polars_table(self.data if whole else self.data[:, [positions[n] for n in columns]])

    def pick(self, rows: Ints, workers: Workers) -> pa.Table:
        require_polars_threads()
        return self.data[rows].to_arrow()
