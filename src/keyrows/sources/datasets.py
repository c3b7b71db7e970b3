"""Arrow's datasets and their scanners."""

from __future__ import annotations

from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow import fs

from keyrows.arrays import Ints
from keyrows.sources.arrow_types import standard_table
from keyrows.sources.base import Batch, Expect, Reading, Workers, pick_rows
from keyrows.sources.columnar import BATCH_BYTES, runs_of_groups, without_index
from keyrows.sources.locations import File, local_files
from keyrows.sources.queries import QuerySource, in_even_tables, query_errors

# With threads, Arrow reads on whether or not its batches are taken, and holds them all.
_ONE_AT_A_TIME = {"use_threads": False, "batch_readahead": 1, "fragment_readahead": 1}
_PARTITION_ROWS = 1 << 16


class ScannerSource(QuerySource):
    """Its columns are fixed, and it may itself be made from a stream."""

    subject = "Arrow scanner"

    def __init__(self, scanner: ds.Scanner, wanted: Collection[str]) -> None:
        super().__init__(scanner.projected_schema, runs_once=True)
        self._scanner, self.names = scanner, without_index(self._schema, wanted)

    def _chunks(self, columns: Sequence[str], height: int) -> Generator[pa.Table]:
        with query_errors(self.subject):
            yield from in_even_tables(self._scanner.to_batches(), height)


class DatasetSource(QuerySource):
    """Local Parquet files are decoded by all threads on each pass. Any other is run as a query."""

    subject = "Arrow dataset"

    def __init__(self, dataset: ds.Dataset, wanted: Collection[str]) -> None:
        super().__init__(dataset.schema, runs_once=False)
        self._dataset, self.names = dataset, without_index(self._schema, wanted)
        if isinstance(getattr(dataset, "filesystem", None), fs.LocalFileSystem):
            self.files, self.knows_all_files = local_files(dataset.files), True

    def read(
        self, columns: Sequence[str], workers: Workers, expect: Mapping[str, Expect] | None = None
    ) -> Reading:
        if not (workers.local and self._row_groups):
            return super().read(columns, workers, expect)
        return Reading(self._types(columns), [each.only(columns) for each in self._row_groups])

    def pick(self, rows: Ints, workers: Workers) -> pa.Table:
        if not (workers.local and self._row_groups and len(rows)):
            return super().pick(rows, workers)
        return pick_rows(self._row_groups, rows, workers).combine_chunks()

    def _chunks(self, columns: Sequence[str], height: int) -> Generator[pa.Table]:
        with query_errors(self.subject):
            batches = self._dataset.to_batches(
                columns=_fields(columns), batch_size=height, **_ONE_AT_A_TIME
            )
            yield from in_even_tables(batches, height)

    @cached_property
    def _row_groups(self) -> list[_RowGroups]:
        """All the rows with all their columns, or nothing if only a scan can tell their number."""
        dataset, files = self._dataset, {file.name: file for file in self.files}
        if not (files and isinstance(dataset.format, ds.ParquetFileFormat)):
            return []
        if dataset.format.default_fragment_scan_options != ds.ParquetFragmentScanOptions():
            return []
        try:
            fragments = list(dataset.get_fragments())
        except ValueError:  # it has a filter
            return []
        partitions, start, schema = [], 0, self._schema
        with query_errors(self.subject):
            for fragment in fragments:
                groups = fragment.row_groups
                for run, size in runs_of_groups([own.num_rows for own in groups], _PARTITION_ROWS):
                    part = fragment.subset(row_group_ids=[groups[at].id for at in run])
                    file = files[fragment.path]
                    partitions.append(_RowGroups(start, size, file, part, schema, schema.names))
                    start += size
        return partitions


@dataclass(frozen=True)
class _RowGroups:
    start: int
    size: int
    file: File
    fragment: ds.ParquetFileFragment
    schema: pa.Schema  # the dataset's, which may have further columns or other types
    columns: Sequence[str]

    def batches(self) -> Iterator[Batch]:
        self.file.require_unchanged()
        columns = self.columns or self.schema.names[:1]
        with query_errors(DatasetSource.subject):
            for batch in self.fragment.to_batches(
                schema=self.schema,
                columns=_fields(columns),
                batch_size=2 * BATCH_BYTES // (8 * len(columns)) + 1,
                # The defaults hold whole row groups in memory.
                fragment_scan_options=ds.ParquetFragmentScanOptions(
                    pre_buffer=False, use_buffered_stream=True, buffer_size=1 << 16
                ),
                **_ONE_AT_A_TIME,
            ):
                yield from map(Batch.from_arrow, standard_table(pa.table(batch)).to_batches())

    def only(self, columns: Sequence[str]) -> _RowGroups:
        return replace(self, columns=columns)


def _fields(columns: Sequence[str]) -> dict[str, ds.Expression]:
    """As fields, since a name with a dot would be taken for a path into a struct."""
    return {name: ds.field(name) for name in columns}
