"""Files that store their types, and their rows in groups: what Parquet and Arrow IPC share."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from keyrows.arrays import Ints
from keyrows.sources import categories
from keyrows.sources.arrow_types import (
    is_standard,
    register_pandas_types,
    standard_column,
    standard_field,
)
from keyrows.sources.base import Batch, Expect, Reading, Source, Workers, pick_share, shares
from keyrows.sources.folder_keys import typed_keys
from keyrows.sources.locations import File, file_errors
from keyrows.sources.matching import all_names, common_field, require_columns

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
    file: File
    groups: range
    decoder: Decoder
    columns: Sequence[str]
    converted: Sequence[pa.Field]  # those of the columns that are not stored as they are used
    batch_bytes: int
    threads: bool = False

    def batches(self) -> Iterator[Batch]:
        stored = [name for name in self.columns if name not in self.file.keys]
        with file_errors(self.file.name):
            for batch in self.decoder.decode(
                self.file, self.groups, stored, self.batch_bytes, self.threads
            ):
                columns = self.file.key_columns(self.columns, batch.num_rows)
                columns.update(Batch.from_arrow(batch).columns)
                columns |= {f.name: standard_column(columns[f.name], f) for f in self.converted}
                yield Batch({name: columns[name] for name in self.columns}, batch.num_rows)

    def only(self, columns: Sequence[str]) -> GroupsPartition:
        converted = [field for field in self.converted if field.name in columns]
        return replace(self, columns=columns, converted=converted)


@dataclass(frozen=True)
class _Contents:
    file: File
    schema: pa.Schema
    group_sizes: list[int]


class ColumnarSource(Source):
    """Parquet or Arrow files as one table. They are decoded anew on each pass."""

    def __init__(self, files: Sequence[File], decoder: Decoder, wanted: Collection[str]) -> None:
        register_pandas_types()
        self._decoder = decoder
        self._contents = [_describe(file, decoder) for file in files]
        self._every_name = all_names([*c.schema.names, *c.file.keys] for c in self._contents)
        index = {name for each in self._contents for name in index_columns(each.schema)}
        self.names = [name for name in self._every_name if name not in index or name in wanted]
        # A folder's key keeps its spelling in chosen rows, unless it has been read as a number.
        self._expected: dict[str, Expect | None] = dict.fromkeys(self._every_name, Expect.LABEL)

    def read(
        self, columns: Sequence[str], workers: Workers, expect: Mapping[str, Expect] | None = None
    ) -> Reading:
        self._expected |= {name: (expect or {}).get(name) for name in columns}
        contents = _with_typed_keys(self._contents, self._expected)
        for each in contents:
            require_columns(each.file, each.schema.names, columns)
        types = {
            field.name: categories.reported_type(field) for field in _fields(contents, columns)
        }
        return Reading(types, self._partitions(contents, columns, workers))

    def pick(self, rows: Ints, workers: Workers) -> pa.Table:
        contents = _with_typed_keys(self._contents, self._expected)
        for each in contents:
            require_columns(each.file, each.schema.names, each.schema.names)
        schema = pa.schema(_fields(contents, self._every_name))
        partitions = self._partitions(contents, self._every_name, workers)
        pieces = workers.map(pick_share, shares(partitions, rows))
        tables = [_conform(table, schema) for piece in pieces for table in piece]
        picked = pa.concat_tables(tables or [schema.empty_table()])
        return categories.with_one_order(picked).combine_chunks()

    def _partitions(
        self, contents: Sequence[_Contents], columns: Sequence[str], workers: Workers
    ) -> list[GroupsPartition]:
        total = sum(sum(each.group_sizes) for each in contents)
        row_bytes = 8 * max(len(columns), 1)
        share = max(total // (workers.count * _PARTITIONS_PER_WORKER), BATCH_BYTES // row_bytes)
        enough = min(share, _PARTITION_BYTES // row_bytes)
        batch_bytes = max(BATCH_BYTES, _ALL_BATCHES_BYTES // max(workers.count, 2))
        partitions, start = [], 0
        for run in _alike(contents):
            names = set(run[0].schema.names)
            present = [name for name in columns if name in names]
            converted = [f for f in map(run[0].schema.field, present) if not is_standard(f)]
            decoding = (self._decoder, present, converted, batch_bytes)
            for each in run:
                for groups, size in runs_of_groups(each.group_sizes, enough):
                    partitions.append(GroupsPartition(start, size, each.file, groups, *decoding))
                    start += size
        if workers.count > 1 and len(partitions) < 2 * workers.count:
            # Too few to keep the workers busy, so Arrow's threads share out the columns.
            return [replace(partition, threads=True) for partition in partitions]
        return partitions


def _describe(file: File, decoder: Decoder) -> _Contents:
    with file_errors(file.name):
        schema, group_sizes = decoder.describe(file)
    # A column that is stored as well as named by a folder is read from the file.
    keys = {name: value for name, value in file.keys.items() if name not in schema.names}
    return _Contents(replace(file, keys=keys), schema, group_sizes)


def _alike(contents: Sequence[_Contents]) -> Iterator[list[_Contents]]:
    """Runs of files with one schema, so that what follows from it is worked out once."""
    run: list[_Contents] = []
    for each in contents:
        if run and not each.schema.equals(run[0].schema, check_metadata=True):
            yield run
            run = []
        run.append(each)
    yield run


def _with_typed_keys(
    contents: Sequence[_Contents], expected: Mapping[str, Expect | None]
) -> list[_Contents]:
    """The files, with a column for each of their folders' keys."""
    with_keys = list(contents)
    for name in all_names(each.file.keys for each in contents):
        holders = [at for at, each in enumerate(contents) if name in each.file.keys]
        keys = [contents[at].file.keys[name] for at in holders]
        described = described_by_pandas(contents[holders[0]].schema).get(name, {})
        field, values = typed_keys(name, keys, expected[name], described)
        for at, value in zip(holders, values, strict=True):
            file, schema = with_keys[at].file, with_keys[at].schema.append(field)
            file = replace(file, keys=file.keys | {name: value})
            with_keys[at] = replace(with_keys[at], file=file, schema=schema)
    return with_keys


def _fields(contents: Sequence[_Contents], columns: Sequence[str]) -> list[pa.Field]:
    """For each column, the field that holds it from all files."""
    found: dict[str, dict[tuple[pa.DataType, bool], tuple[pa.Field, File]]] = {
        n: {} for n in columns
    }
    for each, *_ in _alike(contents):
        for field in each.schema:
            if field.name in found:
                field = field if is_standard(field) else standard_field(field)
                key = field.type, categories.has_lost_order(field)
                found[field.name].setdefault(key, (field, each.file))
    return [common_field(list(stored.values())) for stored in found.values()]


def described_by_pandas(schema: pa.Schema) -> dict[str, dict[str, Any]]:
    """What pandas noted of each column of the frame that it saved."""
    return {each["name"]: each for each in (schema.pandas_metadata or {}).get("columns", [])}


def index_columns(schema: pa.Schema) -> list[str]:
    """The columns in which pandas stored a frame's index."""
    listed = (schema.pandas_metadata or {}).get("index_columns", [])
    return [n for n in schema.names if n in listed or re.fullmatch(r"__index_level_\d+__", n)]


def without_index(schema: pa.Schema, wanted: Collection[str]) -> list[str]:
    """The columns, without any that hold a stored index and are not asked for."""
    index = set(index_columns(schema)) - set(wanted)
    return [name for name in schema.names if name not in index]


def runs_of_groups(sizes: Sequence[int], enough: int) -> Iterator[tuple[range, int]]:
    """Join neighbouring groups until they have enough rows."""
    first = rows = 0
    for stop, size in enumerate(sizes, start=1):
        rows += size
        if rows and (rows >= enough or stop == len(sizes)):
            yield range(first, stop), rows
            first, rows = stop, 0


def _conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table in these types, with nulls for the columns that it lacks."""
    if table.schema.equals(schema, check_metadata=True):
        return table
    present = set(table.column_names)
    columns = [
        table[field.name].cast(field.type, safe=False)
        if field.name in present
        else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)
