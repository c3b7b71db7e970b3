"""A source with further columns that were given apart: the response, weights or clusters."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

from keyrows.arrays import Ints
from keyrows.errors import DataError
from keyrows.sources.base import (
    Batch,
    Expect,
    HeldPartition,
    Partition,
    Reading,
    Source,
    Workers,
    narrowed,
)
from keyrows.sources.columns import as_column, type_of
from keyrows.sources.row_set import RowSet


class JoinedBatch(Batch):
    def __init__(self, main: Batch, extra: Batch) -> None:
        super().__init__(ChainMap(extra.columns, main.columns), main.size)  # type: ignore[arg-type]
        self.main, self.extra, self.matrix = main, extra, main.matrix

    def slice(self, start: int, stop: int) -> Batch:
        return JoinedBatch(self.main.slice(start, stop), self.extra.slice(start, stop))

    def take(self, positions: Ints) -> Batch:
        return JoinedBatch(self.main.take(positions), self.extra.take(positions))


@dataclass(frozen=True)
class _Beside:
    main: Partition
    extra: Batch

    @property
    def start(self) -> int:
        return self.main.start

    @property
    def size(self) -> int:
        return self.main.size

    def batches(self) -> Iterator[Batch]:
        done = 0
        for batch in self.main.batches():
            yield JoinedBatch(batch, self.extra.slice(done, done + batch.size))
            done += batch.size

    def only(self, columns: Sequence[str]) -> _Beside:
        own = [name for name in columns if name not in self.extra.columns]
        return _Beside(narrowed(self.main, own), self.extra) if own else self


class AttachedSource(Source):
    """Rows that are picked from it hold the original columns alone."""

    def __init__(self, source: Source, extras: Mapping[str, Any]) -> None:
        self.source, self.changes_in_place = source, source.changes_in_place
        self.extras = {name: as_column(name, values) for name, values in extras.items()}
        self.names, self.named = [*source.names, *extras], source.named

    def read(
        self, columns: Sequence[str], workers: Workers, expect: Mapping[str, Expect] | None = None
    ) -> Reading:
        own = [name for name in columns if name not in self.extras]
        if not (own or self.source.parsed):  # only text can count its rows without a column
            own = self.source.names[:1]
        reading = self.source.read(own, workers, expect)
        for name, column in self.extras.items():
            check_length(name, len(column), reading.size)
        extra = Batch(self.extras, reading.size)
        partitions: list[Partition] = []
        for main in reading.partitions:
            beside = extra.slice(main.start, main.start + main.size)
            if isinstance(main, HeldPartition):
                partitions.append(HeldPartition(main.start, JoinedBatch(main.batch, beside)))
            else:
                partitions.append(_Beside(main, beside))
        types = {name: type_of(column) for name, column in self.extras.items()}
        return Reading(reading.types | types, partitions)

    def mixed_columns(
        self, columns: Sequence[str], workers: Workers, expect: Mapping[str, Expect]
    ) -> set[str]:
        own = [name for name in columns if name not in self.extras]
        return self.source.mixed_columns(own, workers, expect) if own else set()

    def reading_only(self, rows: RowSet, columns: Collection[str]) -> Source:
        return AttachedSource(self.source.reading_only(rows, columns), self.extras)

    def pick(self, rows: Ints, workers: Workers) -> pa.Table:
        return self.source.pick(rows, workers)

    def frame(self, rows: Ints, picked: pa.Table) -> pd.DataFrame:
        return self.source.frame(rows, picked)


def check_length(name: str, length: int, rows: int) -> None:
    if length != rows:
        raise DataError(f"Lengths differ: the data has {rows:,} rows, and {name} has {length:,}.")
