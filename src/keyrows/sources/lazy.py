"""Polars queries."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager

import polars as pl
import pyarrow as pa

from keyrows.arrays import Ints
from keyrows.errors import DataError
from keyrows.sources.base import unordered
from keyrows.sources.forks import require_polars_threads
from keyrows.sources.locations import local_files
from keyrows.sources.polars_plan import QueryPlan
from keyrows.sources.queries import QuerySource


class LazyFrameSource(QuerySource):
    subject = "Polars query"

    def __init__(self, frame: pl.LazyFrame) -> None:
        self._frame = frame
        with _running():
            schema = pl.DataFrame(schema=frame.collect_schema()).to_arrow().schema
            self._plan = QueryPlan.of(frame)
        super().__init__(schema, runs_once=self._plan.unordered or self._plan.doubtful)
        self.files = local_files(self._plan.paths)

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

    def _chunks(self, columns: Sequence[str], height: int) -> Generator[pl.DataFrame]:
        with _running():
            yield from self._frame.select(self._columns(columns)).collect_batches(chunk_size=height)

    def _to_arrow(self, chunk: pl.DataFrame, positions: Ints | None = None) -> pa.Table:
        return super()._to_arrow((chunk if positions is None else chunk[positions]).to_arrow())

    def _columns(self, names: Sequence[str]) -> pl.Expr:
        """By position, since Polars would take some names for patterns."""
        return pl.nth([self.names.index(name) for name in names])


@contextmanager
def _running() -> Iterator[None]:
    require_polars_threads()
    try:
        yield
    except (pl.exceptions.PolarsError, OSError) as error:
        raise DataError(f"The Polars query failed: {error}") from error
