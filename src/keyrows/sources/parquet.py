"""Parquet files, decoded a few pages at a time however large their row groups are."""

from collections.abc import Iterator
from functools import lru_cache

import pyarrow as pa
import pyarrow.parquet as pq

from keyrows.sources.columnar import Decoder
from keyrows.sources.locations import File

_LOCAL_BUFFER = 1 << 16
_REMOTE_BUFFER = 1 << 20  # for each column; every refill is a request
_FEWEST_ROWS = 1024  # a batch costs some time for each column, whatever its length


class ParquetDecoder(Decoder):
    def describe(self, file: File) -> tuple[pa.Schema, list[int]]:
        footer = _footer(file)
        with file.open() as stream:
            schema = pq.ParquetFile(stream, metadata=footer).schema_arrow
        return schema, [footer.row_group(i).num_rows for i in range(footer.num_row_groups)]

    def decode(
        self, file: File, groups: range, columns: list[str], batch_bytes: int, threads: bool
    ) -> Iterator[pa.RecordBatch]:
        footer = _footer(file)
        group, names = footer.row_group(groups[0]), set(columns)
        chunks = [group.column(j) for j in range(group.num_columns)]
        chunks = [chunk for chunk in chunks if chunk.path_in_schema in names]
        stored = sum(chunk.total_uncompressed_size for chunk in chunks) // max(group.num_rows, 1)
        batch_rows = max(batch_bytes // max(stored, 8 * len(columns), 64), _FEWEST_ROWS)
        with file.open() as stream:
            reader = pq.ParquetFile(
                stream,
                metadata=footer,
                read_dictionary=[chunk.path_in_schema for chunk in chunks if _has_levels(chunk)],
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


def _has_levels(chunk: pq.ColumnChunkMetaData) -> bool:
    """Whether text is stored as short codes, and not spelt out once its dictionary was full."""
    return (
        chunk.physical_type == "BYTE_ARRAY"
        and chunk.has_dictionary_page
        and chunk.total_uncompressed_size < 3 * chunk.num_values
    )
