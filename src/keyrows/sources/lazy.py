"""Polars queries, run once and kept for later passes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pyarrow as pa

from keyrows.arrays import Ints
from keyrows.errors import DataError
from keyrows.progress import task
from keyrows.sources.base import Batch, Expect, Reading, Source, Workers, within
from keyrows.sources.columnar import BATCH_BYTES
from keyrows.sources.spill import Spill


class LazyFrameSource(Source):
    """`pick` runs the query again, so its rows must come in the same order each time."""

    def __init__(self, frame: pl.LazyFrame) -> None:
        self._frame = frame
        with _running():
            self._empty = pl.DataFrame(schema=frame.collect_schema()).to_arrow()
            plan = frame.explain(optimized=False)
        self.names = self._empty.column_names
        self.paths = list(_scanned_files(plan))

    def read(
        self, columns: Sequence[str], workers: Workers, expect: Mapping[str, Expect] | None = None
    ) -> Reading:
        spill = Spill()
        for frame in self._stream(columns or self.names[:1]):
            spill.append(Batch({name: frame[name].to_arrow() for name in columns}, len(frame)))
        return Reading({name: self._empty[name].type for name in columns}, spill.partitions)

    def pick(self, rows: Ints, workers: Workers) -> pa.Table:
        tables, start = [self._empty], 0
        for frame in self._stream(self.names):
            if len(share := within(rows, start, len(frame))):
                tables.append(frame[share - start].to_arrow())
            start += len(frame)
        return pa.concat_tables(tables).combine_chunks()

    def _stream(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        query = self._frame.select(pl.nth([self.names.index(name) for name in columns]))
        with _running(), task("Running the query") as advance:
            for frame in query.collect_batches(chunk_size=BATCH_BYTES // (8 * len(columns)) + 1):
                if len(frame):
                    yield frame
                    advance(len(frame))


def _scanned_files(plan: str) -> Iterator[str]:
    """Polars names its files only in the plan. Of many it names one, so its neighbours count."""
    for listed in re.findall(r"SCAN \[(.*)\]", plan):
        yield from {listed, *listed.split(", ")}
        if many := re.fullmatch(r"(.*), \.\.\. \d+ other sources?", listed):
            first = Path(many[1])
            yield from map(str, first.parent.glob(f"*{first.suffix}"))


@contextmanager
def _running() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, OSError) as error:
        raise DataError(f"The Polars query failed: {error}") from error
