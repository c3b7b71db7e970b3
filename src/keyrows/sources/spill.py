"""Batches that were costly to make, kept for later passes."""

from __future__ import annotations

import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import IO, NamedTuple

import pyarrow as pa

from keyrows.errors import FileError
from keyrows.sources.base import Batch, HeldPartition, Partition

MEMORY_BYTES = 64 << 20


class Extent(NamedTuple):
    offset: int
    length: int


class Spill:
    """Holds the first batches in memory, and the rest on disk."""

    def __init__(self) -> None:
        self.partitions: list[Partition] = []
        self._rows = self._bytes = 0

    def append(self, batch: Batch) -> None:
        """Add the next rows, whose columns are Arrow arrays."""
        table = batch.to_arrow()
        self._bytes += table.get_total_buffer_size()
        if self._bytes <= MEMORY_BYTES:
            self.partitions.append(HeldPartition(self._rows, batch))
        else:
            try:
                extent = self._store.write(table)
            except OSError as error:
                raise FileError(
                    f"Cannot keep the parsed rows in a temporary file: {error.strerror or error}. "
                    "Set TMPDIR to a folder with more room."
                ) from error
            self.partitions.append(_Spilled(self._rows, batch.size, self._store, extent))
        self._rows += batch.size

    @cached_property
    def _store(self) -> _Store:
        return _Store()


class _Store:
    """A temporary file that has no name, so that the system reclaims it however we end.

    It is read, not mapped, and so never counts as resident memory.
    """

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, _discard, self._file)

    def write(self, table: pa.Table) -> Extent:
        offset = self._file.seek(0, os.SEEK_END)
        with pa.ipc.new_stream(self._file, table.schema) as writer:
            writer.write_table(table)
        self._file.flush()
        return Extent(offset, self._file.tell() - offset)

    def read(self, extent: Extent) -> Iterator[Batch]:
        buffer = pa.allocate_buffer(extent.length)
        with self._lock:
            self._file.seek(extent.offset)
            self._file.readinto(buffer)
        return map(Batch.from_arrow, pa.ipc.open_stream(buffer))


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # after a full disk, closing tries the failed write again
        file.close()


@dataclass(frozen=True)
class _Spilled:
    start: int
    size: int
    store: _Store
    extent: Extent

    def batches(self) -> Iterator[Batch]:
        return self.store.read(self.extent)
