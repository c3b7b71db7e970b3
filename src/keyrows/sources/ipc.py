"""Arrow IPC files (also called Feather) and streams."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import pyarrow as pa

from keyrows.sources.columnar import Decoder
from keyrows.sources.locations import File

_FILE_MAGIC = b"ARROW1"
_LARGE_BATCH_BYTES = 64 << 20


class IpcDecoder(Decoder):
    """A file's groups are its record batches. A stream cannot be entered midway, so it is one."""

    def describe(self, file: File) -> tuple[pa.Schema, list[int]]:
        with file.open() as stream:
            reader = _reader(stream)
            if isinstance(reader, pa.RecordBatchReader):
                return reader.schema, [sum(batch.num_rows for batch in _stored(file, (), [0]))]
            groups = range(reader.num_record_batches)
        if _is_mappable(file):
            return reader.schema, [_mapped(file, group).num_rows for group in groups]
        return reader.schema, [batch.num_rows for batch in _stored(file, groups, [0])]

    def decode(
        self, file: File, groups: range, columns: list[str], batch_bytes: int, threads: bool
    ) -> Iterator[pa.RecordBatch]:
        with file.open() as stream:
            schema = _reader(stream).schema
        fields = [schema.get_field_index(name) for name in columns] or [0]
        if _is_mappable(file):
            # A map for each piece, so that the pages of earlier ones do not stay resident.
            pieces = (
                _mapped(file, group).select(fields)[rows]
                for group in groups
                for rows in _slices(_mapped(file, group).select(fields), batch_bytes)
            )
        else:
            batches = _stored(file, groups, fields, threads)
            pieces = (batch[rows] for batch in batches for rows in _slices(batch, batch_bytes))
        for piece in pieces:
            piece.validate(full=True)  # Arrow trusts a file's offsets unless asked
            yield piece


def _reader(
    stream: pa.NativeFile, options: pa.ipc.IpcReadOptions | None = None
) -> pa.RecordBatchFileReader | pa.RecordBatchStreamReader:
    is_file = stream.read_at(len(_FILE_MAGIC), 0) == _FILE_MAGIC
    stream.seek(0)
    return (pa.ipc.open_file if is_file else pa.ipc.open_stream)(stream, options=options)


def _stored(
    file: File, groups: Iterable[int], fields: list[int], threads: bool = False
) -> Iterator[pa.RecordBatch]:
    """These fields of whole record batches."""
    with file.open() as stream:
        reader = _reader(stream, pa.ipc.IpcReadOptions(included_fields=fields, use_threads=threads))
        is_stream = isinstance(reader, pa.RecordBatchReader)
        yield from reader if is_stream else map(reader.get_batch, groups)


def _mapped(file: File, group: int) -> pa.RecordBatch:
    with pa.memory_map(file.path) as stream:
        return pa.ipc.open_file(stream).get_batch(group)


@lru_cache(maxsize=16)
def _is_mappable(file: File) -> bool:
    """Whether the record batches are too large to read whole, and can be used where they lie."""
    with file.open() as stream:
        count = getattr(_reader(stream), "num_record_batches", 0)
    if not (file.local and count and file.size > count * _LARGE_BATCH_BYTES):
        return False
    # Only a buffer that had to be decompressed can be written to.
    buffers = (buffer for column in _mapped(file, 0).columns for buffer in column.buffers())
    return not any(buffer.is_mutable for buffer in buffers if buffer)


def _slices(batch: pa.RecordBatch, size: int) -> list[slice]:
    step = max(size * batch.num_rows // max(batch.get_total_buffer_size(), 1), 1)
    return [slice(start, start + step) for start in range(0, batch.num_rows, step)]
