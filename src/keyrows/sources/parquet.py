"""Parquet files, decoded a few pages at a time however large their row groups are."""

import base64
from collections.abc import Iterator
from functools import lru_cache, partial

import pyarrow as pa
import pyarrow.parquet as pq

from keyrows.sources import categories
from keyrows.sources.columnar import Decoder, described_by_pandas
from keyrows.sources.locations import File

_LOCAL_BUFFER = 1 << 16
_REMOTE_BUFFER = 1 << 20  # for each column; every refill is a request
_FEWEST_ROWS = 1024  # a batch costs some time for each column, whatever its length
# In the default of nanoseconds, the year 9999 that Spark writes for "never" would wrap around.
_open = partial(pq.ParquetFile, coerce_int96_timestamp_unit="us")


class ParquetDecoder(Decoder):
    def describe(self, file: File) -> tuple[pa.Schema, list[int]]:
        footer = _footer(file)
        with file.open() as stream:
            schema = _open(stream, metadata=footer).schema_arrow
        return _with_categories(schema, footer), [
            footer.row_group(i).num_rows for i in range(footer.num_row_groups)
        ]

    def decode(
        self, file: File, groups: range, columns: list[str], batch_bytes: int, threads: bool
    ) -> Iterator[pa.RecordBatch]:
        footer = _footer(file)
        group, names = footer.row_group(groups[0]), set(columns)
        chunks = [group.column(j) for j in range(group.num_columns)]
        chunks = [chunk for chunk in chunks if chunk.path_in_schema in names]
        stored = sum(chunk.total_uncompressed_size for chunk in chunks) // max(group.num_rows, 1)
        batch_rows = max(batch_bytes // max(stored, 8 * len(columns), 64), _FEWEST_ROWS)
        # Asked for as a dictionary, a column that is one already would forget that it is ordered.
        if coded := {chunk.path_in_schema for chunk in chunks if _has_levels(chunk)}:
            coded -= _ordered(file)
        with file.open() as stream:
            reader = _open(
                stream,
                metadata=footer,
                read_dictionary=sorted(coded),
                # The defaults hold whole row groups in memory.
                pre_buffer=False,
                buffer_size=_LOCAL_BUFFER if file.local else _REMOTE_BUFFER,
                page_checksum_verification=True,
            )
            yield from reader.iter_batches(batch_rows, list(groups), columns, use_threads=threads)


@lru_cache(maxsize=16)
def _footer(file: File) -> pq.FileMetaData:
    """Parsed once in each process, so that partitions need not carry it."""
    with file.open() as stream:
        return pq.read_metadata(stream)


@lru_cache(maxsize=16)
def _ordered(file: File) -> set[str]:
    return {name for name, ordered in _written_categories(_footer(file)).items() if ordered}


def _written_categories(footer: pq.FileMetaData) -> dict[str, bool]:
    """The columns that were categorical when written, and whether each was ordered."""
    if written := (footer.metadata or {}).get(b"ARROW:schema"):
        fields = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(written)))
        return {f.name: f.type.ordered for f in fields if pa.types.is_dictionary(f.type)}
    described = described_by_pandas(pa.schema([], footer.metadata)).items()
    return {n: c["metadata"]["ordered"] for n, c in described if c["pandas_type"] == "categorical"}


def _with_categories(schema: pa.Schema, footer: pq.FileMetaData) -> pa.Schema:
    """Note the categoricals that do not read back as they were written.

    Arrow restores only those of text, and their order only from dictionary pages.
    """
    ordered = _written_categories(footer)
    for j, field in enumerate(schema if ordered else ()):
        if field.name not in ordered or categories.has_note(field):
            continue
        restored = pa.types.is_dictionary(field.type)
        if not restored or (ordered[field.name] and not _has_dictionary_pages(footer, field.name)):
            schema = schema.set(j, categories.noted(field, ordered[field.name]))
    return schema


def _has_dictionary_pages(footer: pq.FileMetaData, name: str) -> bool:
    j = [footer.schema.column(j).path for j in range(footer.num_columns)].index(name)
    groups = map(footer.row_group, range(footer.num_row_groups))
    return all(group.column(j).has_dictionary_page for group in groups if group.num_rows)


def _has_levels(chunk: pq.ColumnChunkMetaData) -> bool:
    """Whether text is stored as short codes, and not spelt out once its dictionary was full."""
    return (
        chunk.physical_type == "BYTE_ARRAY"
        and chunk.has_dictionary_page
        and chunk.total_uncompressed_size < 3 * chunk.num_values
    )
