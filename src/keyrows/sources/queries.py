"""Data that another library gives a batch at a time. It is run once and kept for later passes."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from typing import Any

import pyarrow as pa

from keyrows.arrays import Ints
from keyrows.errors import DataError, OptionError
from keyrows.progress import task
from keyrows.sources.arrow_types import standard_field, standard_table
from keyrows.sources.base import (
    Expect,
    HeldPartition,
    Reading,
    Source,
    Workers,
    pick_rows,
    within,
)
from keyrows.sources.categories import reported_type
from keyrows.sources.columnar import BATCH_BYTES
from keyrows.sources.frames import distinct_names
from keyrows.sources.identity import same_rows, spaced_rows
from keyrows.sources.locations import changed
from keyrows.sources.pipeline import pipelined
from keyrows.sources.spill import Spill

_COMPARED_ROWS = 4096


class QuerySource(Source):
    """A query that may not give the same rows again is run once, with all its columns.

    Any other is run for the columns in use, and again for the rows that are picked. Those are
    then compared with the first run.
    """

    knows_all_files = False
    subject: str  # what messages call it

    def __init__(self, schema: pa.Schema, runs_once: bool) -> None:
        self._schema, self._runs_once = schema, runs_once
        self.names = distinct_names(schema.names)
        self._readings: list[Reading] = []

    @abstractmethod
    def _chunks(self, columns: Sequence[str], height: int) -> Generator[Any]:
        """Run it for these columns, and give about so many rows at a time."""

    def _to_arrow(self, chunk: Any, positions: Ints | None = None) -> pa.Table:
        """A chunk, or these rows of it."""
        table = standard_table(chunk)
        return table if positions is None else table.take(positions)

    def read(
        self, columns: Sequence[str], workers: Workers, expect: Mapping[str, Expect] | None = None
    ) -> Reading:
        if self._runs_once:
            reading = self._only_run.only(columns)
        elif earlier := [each for each in self._readings if each.types.keys() >= set(columns)]:
            reading = earlier[0].only(columns)
        else:
            self._readings.append(reading := self._run(columns))
        if not (workers.local or all(isinstance(p, HeldPartition) for p in reading.partitions)):
            raise OptionError(
                f"The {self.subject} is read in this process, where a client's workers cannot "
                "reach it. Leave client out, or write the rows to Parquet and give the path."
            )
        return reading

    def pick(self, rows: Ints, workers: Workers) -> pa.Table:
        if self._runs_once:
            return pick_rows(self._only_run.partitions, rows).combine_chunks()
        picked, size = self._run_again(rows)
        if not all(_agrees(reading, rows, picked, size) for reading in self._readings):
            raise changed(f"The {self.subject} gave other rows when it was run again")
        return picked

    def _repeats(self) -> bool:
        """Whether a second run has the rows of the only one in the same places."""
        rows = spaced_rows(self._only_run.size, _COMPARED_ROWS)
        return _agrees(self._only_run, rows, *self._run_again(rows))

    @cached_property
    def _only_run(self) -> Reading:
        return self._run(self._schema.names)

    def _run(self, columns: Sequence[str]) -> Reading:
        spill = Spill()

        def keep(chunk: Any) -> None:
            for batch in self._to_arrow(chunk).combine_chunks().to_batches():
                spill.append(pa.table(batch.select(columns)), len(batch))

        with closing(self._stream(columns or self.names[:1])) as chunks:
            list(pipelined(keep, chunks, threads=1))
        return Reading(self._types(columns), spill.partitions)

    def _types(self, columns: Sequence[str]) -> dict[str, pa.DataType]:
        return {name: reported_type(standard_field(self._schema.field(name))) for name in columns}

    def _run_again(self, rows: Ints) -> tuple[pa.Table, int]:
        """Every column of these rows, and the number of rows in all."""
        tables, start = [], 0
        for chunk in self._stream(self._schema.names):
            if len(share := within(rows, start, len(chunk))):
                tables.append(self._to_arrow(chunk, share - start))
            start += len(chunk)
        return pa.concat_tables(tables or [self._schema.empty_table()]).combine_chunks(), start

    def _stream(self, columns: Sequence[str]) -> Generator[Any]:
        chunks = self._chunks(columns, BATCH_BYTES // (8 * len(columns)) + 1)
        with closing(chunks), task(f"Reading the {self.subject}") as advance:
            for chunk in filter(len, chunks):
                yield chunk
                advance(len(chunk))


def in_even_tables(batches: Iterable[pa.RecordBatch], height: int) -> Iterator[pa.Table]:
    """The rows in tables of up to about this height. Only small batches are joined, by a copy."""
    waiting: list[pa.RecordBatch] = []
    count = 0
    for batch in batches:
        for first in range(0, len(batch), height):
            waiting.append(piece := batch.slice(first, height))
            if 2 * (count := count + len(piece)) > height or 8 * len(piece) > height:
                yield pa.Table.from_batches(waiting)
                waiting, count = [], 0
    if waiting:
        yield pa.Table.from_batches(waiting)


@contextmanager
def query_errors(subject: str, *kinds: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, *kinds) as error:
        raise DataError(f"The {subject} could not be read: {error}") from error


def _agrees(reading: Reading, rows: Ints, picked: pa.Table, size: int) -> bool:
    return size == reading.size and same_rows(picked, pick_rows(reading.partitions, rows))
