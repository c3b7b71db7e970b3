"""Files that store their types, and their rows in groups: what Parquet and Arrow IPC share."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from keyrows.arrays import Ints
from keyrows.sources.base import Batch, Expect, Reading, Source, Workers, pick_share, shares
from keyrows.sources.locations import File, reading
from keyrows.sources.matching import all_names, common_type, require_columns

BATCH_BYTES = 8 << 20
_ALL_BATCHES_BYTES = 64 << 20  # few workers can afford larger batches, which decode faster
_PARTITION_BYTES = 128 << 20
_PARTITIONS_PER_WORKER = 8  # enough for equal shares of the work


class Decoder(ABC):
    """Reads one format."""

    @abstractmethod
    def describe(self, file: File) -> tuple[pa.Schema, list[int]]:
        """The columns, and the number of rows in each group."""

    @abstractmethod
    def decode(
        self, file: File, groups: range, columns: list[str], batch_bytes: int, threads: bool
    ) -> Iterator[pa.RecordBatch]:
        """These columns of these groups, in batches of about that size."""


@dataclass(frozen=True)
class GroupsPartition:
    """Neighbouring groups of one file."""

    start: int
    size: int
    decoder: Decoder
    file: File
    groups: range
    columns: Sequence[str]
    batch_bytes: int
    threads: bool = False

    def batches(self) -> Iterator[Batch]:
        stored = [name for name in self.columns if name not in self.file.keys]
        with reading(self.file.name):
            for batch in self.decoder.decode(
                self.file, self.groups, stored, self.batch_bytes, self.threads
            ):
                columns = self.file.key_columns(self.columns, batch.num_rows)
                columns.update(Batch.from_arrow(batch).columns)
                yield Batch({name: columns[name] for name in self.columns}, batch.num_rows)


@dataclass(frozen=True)
class _Contents:
    file: File
    schema: pa.Schema
    group_sizes: list[int]


class ColumnarSource(Source):
    def __init__(self, files: Sequence[File], decoder: Decoder, wanted: Collection[str]) -> None:
        self._decoder = decoder
        self._contents = [_describe(file, decoder) for file in files]
        self._every_name = all_names(each.schema.names for each in self._contents)
        index = {name for each in self._contents for name in _index_columns(each.schema)}
        self.names = [name for name in self._every_name if name not in index or name in wanted]

    def read(
        self, columns: Sequence[str], workers: Workers, expect: Mapping[str, Expect] | None = None
    ) -> Reading:
        for each in self._contents:
            require_columns(each.file, each.schema.names, columns)
        return Reading(self._types(columns), self._partitions(columns, workers))

    def pick(self, rows: Ints, workers: Workers) -> pa.Table:
        for each in self._contents:
            require_columns(each.file, each.schema.names, each.schema.names)
        schema = pa.schema(self._types(self._every_name))
        pieces = workers.map(pick_share, shares(self._partitions(self._every_name, workers), rows))
        tables = [_conform(table, schema) for piece in pieces for table in piece]
        return pa.concat_tables(tables or [schema.empty_table()]).combine_chunks()

    def _types(self, columns: Sequence[str]) -> dict[str, pa.DataType]:
        found: dict[str, dict[pa.DataType, File]] = {name: {} for name in columns}
        for each in self._contents:
            for field in each.schema:
                if field.name in found:
                    found[field.name].setdefault(field.type, each.file)
        return {name: common_type(name, files) for name, files in found.items()}

    def _partitions(self, columns: Sequence[str], workers: Workers) -> list[GroupsPartition]:
        total = sum(sum(each.group_sizes) for each in self._contents)
        row_bytes = 8 * max(len(columns), 1)
        share = max(total // (workers.count * _PARTITIONS_PER_WORKER), BATCH_BYTES // row_bytes)
        enough = min(share, _PARTITION_BYTES // row_bytes)
        batch_bytes = max(BATCH_BYTES, _ALL_BATCHES_BYTES // max(workers.count, 2))
        partitions, start = [], 0
        for each in self._contents:
            names = set(each.schema.names)
            present = [name for name in columns if name in names]
            for groups, size in _runs(each.group_sizes, enough):
                partitions.append(
                    GroupsPartition(
                        start, size, self._decoder, each.file, groups, present, batch_bytes
                    )
                )
                start += size
        if workers.count > 1 and len(partitions) < 2 * workers.count:
            # Too few to keep the workers busy, so Arrow's threads share out the columns.
            return [replace(partition, threads=True) for partition in partitions]
        return partitions


def _describe(file: File, decoder: Decoder) -> _Contents:
    with reading(file.name):
        schema, group_sizes = decoder.describe(file)
    # A column that is stored as well as named by a folder is read from the file.
    keys = {name: value for name, value in file.keys.items() if name not in schema.names}
    for name, value in keys.items():
        schema = schema.append(pa.field(name, value.type))
    return _Contents(replace(file, keys=keys), schema, group_sizes)


def _index_columns(schema: pa.Schema) -> list[str]:
    """The columns in which pandas stored a frame's index."""
    listed = (schema.pandas_metadata or {}).get("index_columns", [])
    return [n for n in schema.names if n in listed or re.fullmatch(r"__index_level_\d+__", n)]


def _runs(sizes: Sequence[int], enough: int) -> Iterator[tuple[range, int]]:
    """Join neighbouring groups until they have enough rows."""
    first = rows = 0
    for stop, size in enumerate(sizes, start=1):
        rows += size
        if rows and (rows >= enough or stop == len(sizes)):
            yield range(first, stop), rows
            first, rows = stop, 0


def _conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table in these types, with nulls for the columns that it lacks."""
    present = set(table.column_names)
    columns = [
        table[field.name].cast(field.type, safe=False)
        if field.name in present
        else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)
