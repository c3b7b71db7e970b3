"""pandas, Polars and Arrow tables in memory. Columns of floats are never copied."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from keyrows.arrays import Ints
from keyrows.errors import DataError, listing
from keyrows.sources.arrays import arrow_dtype
from keyrows.sources.arrow_types import standard_table
from keyrows.sources.base import Batch, Expect, HeldPartition, Reading, Source, Workers
from keyrows.sources.categories import reported_type
from keyrows.sources.columns import (
    from_pandas,
    holds_plain_numbers,
    polars_table,
    type_of,
)
from keyrows.sources.forks import require_polars_threads

_SMALL_CHUNK = 8192  # rows; below it, the Python spent on each chunk outweighs a copy
_JOINED_CELLS = 1 << 21


def distinct_names(labels: Sequence[Any]) -> list[str]:
    names = [str(label) for label in labels]
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise DataError(f"More than one column is called {listing(repeated)}. Rename them.")
    return names


def pandas_batch(frame: pd.DataFrame, columns: Sequence[str]) -> Batch:
    labels = dict(zip(distinct_names(frame.columns.tolist()), frame.columns, strict=True))
    if 2 * len(columns) > len(labels):
        series = {str(label): values for label, values in frame.items()}  # faster than look-ups
    else:
        series = {name: frame[labels[name]] for name in columns}
    return Batch({name: from_pandas(name, series[name]) for name in columns}, len(frame))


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
        kinds = {
            label: kind for label, kind in self.data.dtypes.items() if holds_plain_numbers(kind)
        }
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
