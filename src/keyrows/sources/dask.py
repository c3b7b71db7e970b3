"""Dask arrays and data frames. Each partition is computed anew on every pass."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from keyrows.errors import DataError
from keyrows.extras import require
from keyrows.sources.arrays import MatrixBatch, as_matrix, column_names
from keyrows.sources.attached import JoinedBatch, as_column, check_length
from keyrows.sources.base import Batch, Expect, HeldPartition, Reading, Source, Workers
from keyrows.sources.frames import distinct_names, pandas_batch, type_of

dask = require("dask", "dask")


@dataclass(frozen=True)
class DaskPartition:
    start: int
    size: int
    task: Any  # computes a HeldPartition

    def batches(self) -> Iterator[Batch]:
        return self.task.compute().batches()


class DaskSource(Source):
    def __init__(self, data: Any, extras: Mapping[str, Any] | None = None) -> None:
        self.named = hasattr(data, "dtypes") or hasattr(data, "to_frame")
        if data.ndim == 1:
            data = data.to_frame() if self.named else data[:, None]
        if data.ndim != 2:
            raise DataError(f"Data must have rows and columns, not {data.ndim} dimensions.")
        self.data, self.extras = data, dict(extras or {})
        own = distinct_names(list(data.columns)) if self.named else column_names(data.shape[1])
        self._own = list(own)
        self.names = [*own, *self.extras]

    def attach(self, extras: Mapping[str, Any]) -> DaskSource:
        return DaskSource(self.data, extras)

    def read(
        self, columns: Sequence[str], workers: Workers, expect: Mapping[str, Expect] | None = None
    ) -> Reading:
        own = [name for name in columns if name not in self.extras] or self._own[:1]
        pieces = self._pieces(own)
        sizes, types = self._survey(pieces, own, workers)
        extras = {
            name: _aligned(name, self.extras[name], sizes)
            for name in columns
            if name in self.extras
        }
        types |= {name: kind for name, (kind, _) in extras.items()}
        partitions, start = [], 0
        for at, (piece, size) in enumerate(zip(pieces, sizes, strict=True)):
            if size:
                hold = dask.delayed(partial(_hold, start, size, own, list(extras)))
                task = hold(piece, *(shares[at] for _, shares in extras.values()))
                partitions.append(DaskPartition(start, size, task))
            start += size
        return Reading(types, partitions)

    def pick(self, rows: Any, workers: Workers) -> pa.Table:
        return Source.pick(DaskSource(self.data), rows, workers)

    def _pieces(self, columns: Sequence[str]) -> list[Any]:
        if not self.named:
            whole_rows = self.data.rechunk({1: -1}) if self.data.numblocks[1] > 1 else self.data
            return list(whole_rows.to_delayed().ravel())
        labels = dict(zip(self._own, self.data.columns, strict=True))
        return self.data[[labels[name] for name in columns]].to_delayed()

    def _survey(
        self, pieces: list[Any], columns: Sequence[str], workers: Workers
    ) -> tuple[list[int], dict[str, pa.DataType]]:
        """Each piece's rows, which a frame does not know, and the columns' true types."""
        if not self.named and not np.isnan(self.data.shape[0]):
            return list(self.data.chunks[0]), dict.fromkeys(columns, pa.float64())
        found = workers.map(partial(_describe, columns), [DaskPartition(0, 0, p) for p in pieces])
        types = dict.fromkeys(columns, pa.null())
        for _, own in found:
            types |= {name: kind for name, kind in own.items() if not pa.types.is_null(kind)}
        return [size for size, _ in found], types


def _batch(piece: Any, columns: Sequence[str]) -> Batch:
    if isinstance(piece, pd.DataFrame):
        return pandas_batch(piece, columns)
    return MatrixBatch(as_matrix(piece))


def _describe(columns: Sequence[str], piece: Any) -> tuple[int, dict[str, pa.DataType]]:
    batch = _batch(piece, columns)
    return batch.size, {name: type_of(batch.columns[name]) for name in columns}


def _hold(
    start: int,
    size: int,
    columns: Sequence[str],
    extra_names: Sequence[str],
    piece: Any,
    *extras: Any,
) -> HeldPartition:
    batch = _batch(piece, columns)
    if batch.size != size:
        raise DataError("A Dask partition changed from one pass to the next. Call persist() first.")
    if extras:
        beside = {name: as_column(name, own) for name, own in zip(extra_names, extras, strict=True)}
        batch = JoinedBatch(batch, Batch(beside, size))
    return HeldPartition(start, batch)


def _aligned(name: str, values: Any, sizes: list[int]) -> tuple[pa.DataType, list[Any]]:
    """The type of a separate column, and its share for each partition."""
    if not dask.is_dask_collection(values):
        column, stops = as_column(name, values), np.cumsum(sizes)
        check_length(name, len(column), sum(sizes))
        shares = [column[stop - size : stop] for size, stop in zip(sizes, stops, strict=True)]
        return type_of(column), [dask.delayed(share, traverse=False) for share in shares]
    if hasattr(values, "to_dask_array"):
        values = values.to_dask_array(lengths=True)
    elif np.isnan(values.shape[0]):
        values = values.copy().compute_chunk_sizes()
    check_length(name, values.shape[0], sum(sizes))
    chunks = (tuple(sizes), *values.shape[1:])
    kind = pa.float64() if values.dtype.kind in "fiub" else pa.string()
    return kind, list(values.rechunk(chunks).to_delayed().ravel())
