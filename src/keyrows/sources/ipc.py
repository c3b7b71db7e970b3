"""Arrow IPC files (also called Feather) and streams."""

from collections.abc import Iterator

import pyarrow as pa

from keyrows.sources.columnar import BATCH_BYTES, Decoder
from keyrows.sources.locations import File

_FILE_MAGIC = b"ARROW1"


class IpcDecoder(Decoder):
    """A file's groups are its record batches. A stream cannot be entered midway, so it is one."""

    def describe(self, file: File) -> tuple[pa.Schema, list[int]]:
        with file.open() as stream:
            schema = _reader(stream).schema
            reader = _reader(stream, pa.ipc.IpcReadOptions(included_fields=[0]))
            if isinstance(reader, pa.RecordBatchReader):
                return schema, [sum(batch.num_rows for batch in reader)]
            return schema, [reader.get_batch(i).num_rows for i in range(reader.num_record_batches)]

    def decode(
        self, file: File, groups: range, columns: list[str], threads: bool
    ) -> Iterator[pa.RecordBatch]:
        with file.open() as stream:
            schema = _reader(stream).schema
            fields = [schema.get_field_index(name) for name in columns] or [0]
            options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=threads)
            reader = _reader(stream, options)
            is_stream = isinstance(reader, pa.RecordBatchReader)
            for batch in reader if is_stream else map(reader.get_batch, groups):
                batch.validate(full=True)  # Arrow trusts a file's offsets unless asked
                step = max(BATCH_BYTES * batch.num_rows // max(batch.nbytes, 1), 1)
                for start in range(0, batch.num_rows, step):
                    yield batch.slice(start, step)


def _reader(
    stream: pa.NativeFile, options: pa.ipc.IpcReadOptions | None = None
) -> pa.RecordBatchFileReader | pa.RecordBatchStreamReader:
    is_file = stream.read_at(len(_FILE_MAGIC), 0) == _FILE_MAGIC
    stream.seek(0)
    return (pa.ipc.open_file if is_file else pa.ipc.open_stream)(stream, options=options)
