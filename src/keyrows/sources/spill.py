"""Keeps parsed text and the results of queries for later passes, mostly in a temporary file."""

from __future__ import annotations

import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import IO, NamedTuple

import pyarrow as pa

from keyrows.errors import FileError
from keyrows.sources.base import Batch, HeldPartition, Partition

MEMORY_BYTES = 64 << 20
_BUFFER_BYTES = 1 << 18  # so that the short columns of a wide table are not written one by one


class Extent(NamedTuple):
    offset: int
    length: int


class Spill:
    """Holds the first batches in memory, and the rest on disk."""

    def __init__(self) -> None:
        self.partitions: list[Partition] = []
        self._rows = self._bytes = 0

    def append(self, table: pa.Table, size: int) -> None:
        """Add the next `size` rows, whose columns, if there are any, are each in one chunk."""
        self._bytes += table.get_total_buffer_size()
        if self._bytes <= MEMORY_BYTES or not table.num_columns:
            self.partitions.append(HeldPartition(self._rows, Batch.from_table(table, size)))
        else:
            extent = self._store.append(partial(_write_stream, table))
            self.partitions.append(_Spilled(self._rows, size, self._store, extent))
        self._rows += size

    @cached_property
    def _store(self) -> ScratchFile:
        return ScratchFile()


class ScratchFile:
    """A temporary file that has no name, so that the system reclaims it however we end.

    It is read, not mapped, and so never counts as resident memory.
    """

    def __init__(self) -> None:
        with _keeping():
            self._file = tempfile.TemporaryFile(buffering=_BUFFER_BYTES)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, _discard, self._file)

    def append(self, write: Callable[[IO[bytes]], None]) -> Extent:
        """Let a function write at the end of the file, and return where its bytes lie."""
        with self._lock, _keeping():
            offset = self._file.seek(0, os.SEEK_END)
            write(self._file)
            self._file.flush()
            return Extent(offset, self._file.tell() - offset)

    def read(self, extent: Extent) -> pa.Buffer:
        buffer = pa.allocate_buffer(extent.length)
        if hasattr(os, "preadv"):  # a forked process shares the file's position, so use none
            view, done = memoryview(buffer), 0
            while count := os.preadv(self._file.fileno(), [view[done:]], extent.offset + done):
                done += count
        else:
            with self._lock:
                self._file.seek(extent.offset)
                self._file.readinto(buffer)  # type: ignore[attr-defined]
        return buffer


@contextmanager
def _keeping() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(
            f"Cannot keep the rows in a temporary file: {error.strerror or error}. "
            "Set TMPDIR to a folder with more room."
        ) from error


def _write_stream(table: pa.Table, file: IO[bytes]) -> None:
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table)


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # after a full disk, closing tries the failed write again
        file.close()


@dataclass(frozen=True)
class _Spilled:
    start: int
    size: int
    store: ScratchFile
    extent: Extent
    columns: Sequence[str] | None = None

    def batches(self) -> Iterator[Batch]:
        for batch in map(Batch.from_arrow, pa.ipc.open_stream(self.store.read(self.extent))):
            yield batch if self.columns is None else batch.only(self.columns)

    def only(self, columns: Sequence[str]) -> _Spilled:
        return replace(self, columns=columns)
