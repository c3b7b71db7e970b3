"""Polars queries, run once and kept for later passes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property

import polars as pl
import pyarrow as pa

from keyrows.arrays import Ints
from keyrows.errors import DataError
from keyrows.progress import task
from keyrows.sources.base import (
    Batch,
    Expect,
    Reading,
    Source,
    Workers,
    narrowed,
    pick_rows,
    unordered,
    within,
)
from keyrows.sources.columnar import BATCH_BYTES
from keyrows.sources.forks import require_polars_threads
from keyrows.sources.identity import same_rows, spaced_rows
from keyrows.sources.locations import changed, local_files
from keyrows.sources.polars_plan import Plan
from keyrows.sources.spill import Spill

_COMPARED_ROWS = 4096


class LazyFrameSource(Source):
    """A query whose order may vary is run once, with all its columns.

    Any other is run for the columns in use, and again for the rows that are picked. Those are
    then compared with the first run.
    """

    knows_all_files = False

    def __init__(self, frame: pl.LazyFrame) -> None:
        self._frame = frame
        with _running():
            self._empty = pl.DataFrame(schema=frame.collect_schema()).to_arrow()
            self._plan = Plan.of(frame)
        self.names = self._empty.column_names
        self.files = local_files(self._plan.paths)
        self._runs_once = self._plan.unordered or self._plan.doubtful
        self._readings: list[Reading] = []

    def read(
        self, columns: Sequence[str], workers: Workers, expect: Mapping[str, Expect] | None = None
    ) -> Reading:
        if not self._runs_once:
            self._readings.append(self._run(columns))
            return self._readings[-1]
        whole = self._only_run
        types = {name: whole.types[name] for name in columns}
        return Reading(types, [narrowed(partition, columns) for partition in whole.partitions])

    def pick(self, rows: Ints, workers: Workers) -> pa.Table:
        if self._runs_once:
            return pick_rows(self._only_run.partitions, rows).combine_chunks()
        picked, size = self._run_again(rows)
        if not all(_agrees(reading, rows, picked, size) for reading in self._readings):
            raise changed("The Polars query gave other rows when it was run again")
        return picked

    def require_fixed_order(self, problem: str, remedy: str) -> None:
        if (self._plan.unordered and not self._is_sorted_without_ties()) or (
            self._plan.doubtful and not self._repeats()
        ):
            raise unordered(
                "This Polars query",
                problem,
                f"{remedy}; or call collect() first; or give maintain_order to each unique, join, "
                "group_by and sort",
            )

    def _is_sorted_without_ties(self) -> bool:
        if not self._plan.sort_keys:
            return False
        keys = pl.struct(self._columns(self._plan.sort_keys))
        with _running():
            return not self._frame.select(keys.is_duplicated().any()).collect().item()

    def _repeats(self) -> bool:
        rows = spaced_rows(self._only_run.size, _COMPARED_ROWS)
        return _agrees(self._only_run, rows, *self._run_again(rows))

    @cached_property
    def _only_run(self) -> Reading:
        return self._run(self.names)

    def _run(self, columns: Sequence[str]) -> Reading:
        spill = Spill()
        for frame in self._stream(columns or self.names[:1]):
            spill.append(Batch({name: frame[name].to_arrow() for name in columns}, len(frame)))
        return Reading({name: self._empty[name].type for name in columns}, spill.partitions)

    def _run_again(self, rows: Ints) -> tuple[pa.Table, int]:
        """Every column of these rows, and the number of rows in all."""
        tables, start = [self._empty], 0
        for frame in self._stream(self.names):
            if len(share := within(rows, start, len(frame))):
                tables.append(frame[share - start].to_arrow())
            start += len(frame)
        return pa.concat_tables(tables).combine_chunks(), start

    def _stream(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        query = self._frame.select(self._columns(columns))
        with _running(), task("Running the query") as advance:
            for frame in query.collect_batches(chunk_size=BATCH_BYTES // (8 * len(columns)) + 1):
                if len(frame):
                    yield frame
                    advance(len(frame))

    def _columns(self, names: Sequence[str]) -> pl.Expr:
        """By position, since Polars would take some names for patterns."""
        return pl.nth([self.names.index(name) for name in names])


def _agrees(reading: Reading, rows: Ints, picked: pa.Table, size: int) -> bool:
    return size == reading.size and same_rows(picked, pick_rows(reading.partitions, rows))


@contextmanager
def _running() -> Iterator[None]:
    require_polars_threads()
    try:
        yield
    except (pl.exceptions.PolarsError, OSError) as error:
        raise DataError(f"The Polars query failed: {error}") from error
