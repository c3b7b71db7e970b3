"""A file on any filesystem: its format, and whether it has changed since it was found."""

from __future__ import annotations

import os
import platform
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pyarrow import fs

from keyrows.errors import DataError, FileError

FORMATS = {
    **dict.fromkeys([".parquet", ".pq", ".parq"], "Parquet"),
    **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], "Arrow"),
    **{end + gz: "text" for end in (".csv", ".tsv", ".tab", ".txt") for gz in ("", ".gz")},
    ".npy": "NumPy",
    ".xlsx": "Excel",
}
_SAMPLE_BYTES = 4096


@dataclass(frozen=True)
class File:
    """A file on any filesystem."""

    filesystem: fs.FileSystem = field(compare=False)
    path: str
    size: int
    name: str  # for messages
    version: object = field(compare=False)  # its date, or what an object store has for one
    ends: int = field(compare=False)  # a checksum, since some filesystems and tools keep the date
    # A worker on another machine may have its own copy of a local file, with another date.
    machine: str = field(default_factory=platform.node, compare=False)
    keys: dict[str, pa.Scalar] = field(default_factory=dict, compare=False)  # from key=value/
    # Keeps what was cached about a file from outliving the call that opened it.
    visit: bytes = field(default_factory=lambda: os.urandom(8))

    @classmethod
    def found(cls, filesystem: fs.FileSystem, path: str, name: str) -> File:
        """The file as it is now."""
        with filesystem.open_input_file(path) as stream:
            version = _version(filesystem, path, stream)
            return cls(filesystem, path, stream.size(), name, version, _ends(filesystem, path))

    @property
    def local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    def open(self) -> pa.NativeFile:
        """Open the file, unless it has changed since it was found."""
        copy = self.local and self.machine != platform.node()
        try:
            stream = self.filesystem.open_input_file(self.path)
        except FileNotFoundError as error:
            if copy:
                raise
            raise changed(f"{self.name} is no longer there") from error
        if stream.size() != self.size or not (
            copy or self.version == _version(self.filesystem, self.path, stream)
        ):
            stream.close()
            raise changed(f"{self.name} has been written to")
        return stream

    def require_unchanged(self) -> None:
        with file_errors(self.name):
            self.open().close()
            if self.ends != _ends(self.filesystem, self.path):
                raise changed(f"{self.name} has been written to")

    def place(self, line: int) -> str:
        """A line of the file's text, for a message."""
        return f"{self.name}, line {line}"

    def key_columns(self, names: Sequence[str], size: int) -> dict[str, pa.Array]:
        """Those of the named columns that the file's folders supply."""
        return {name: pa.repeat(self.keys[name], size) for name in names if name in self.keys}


def _version(filesystem: fs.FileSystem, path: str, stream: pa.NativeFile) -> object:
    if isinstance(filesystem, fs.LocalFileSystem):
        return os.stat(path).st_mtime_ns  # noqa: PTH116  (a Path costs more than the call)
    return stream.metadata().get("ETag") or filesystem.get_file_info(path).mtime_ns


def _ends(filesystem: fs.FileSystem, path: str) -> int:
    """A checksum of a local file's first and last bytes."""
    if not isinstance(filesystem, fs.LocalFileSystem):
        return 0
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        head = file.read(_SAMPLE_BYTES)
        file.seek(-len(head), os.SEEK_END)
        return zlib.crc32(head + file.read(_SAMPLE_BYTES))


def changed(evidence: str) -> DataError:
    return DataError(
        f"The data changed since keyrows first read it. {evidence}, so its rows may not be the "
        "ones that were scored. Start again from the data as it is now."
    )


def local_files(places: Iterable[str]) -> list[File]:
    """Those of these paths, which another library reads, that are files on this machine."""
    files = []
    for place in places:
        path = Path(unquote(place[7:]) if place.startswith("file://") else place).absolute()
        with suppress(OSError):
            if path.is_file():
                files.append(File.found(fs.LocalFileSystem(), path.as_posix(), place))
    return files


def mapped_files(arrays: Iterable[object]) -> list[File]:
    """The files behind those of the arrays that are memory maps, or views of one."""
    paths = []
    for array in arrays:
        view = array if isinstance(array, np.ndarray) else None
        while view is not None:
            if isinstance(view, np.memmap) and view.filename:
                paths.append(os.fspath(view.filename))
            view = getattr(view, "base", None)
    return local_files(dict.fromkeys(paths))


def extension(path: str) -> str:
    """Such as ".parquet" or ".csv.gz"."""
    suffixes = PurePosixPath(path.lower()).suffixes
    return "".join(suffixes[-2:] if suffixes[-1:] == [".gz"] else suffixes[-1:])


@contextmanager
def file_errors(name: str) -> Iterator[None]:
    """Turn a failure to read into a FileError that names the file."""
    try:
        yield
    except (OSError, UnicodeDecodeError, pa.ArrowException) as error:
        raise FileError(f"Cannot read {name}: {error}") from error
