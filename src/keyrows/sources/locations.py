"""From paths, globs, folders and URLs to the files that they mean."""

from __future__ import annotations

import glob
import os
import platform
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pyarrow import fs

from keyrows.errors import DataError, FileError
from keyrows.sources.lakehouses import refuse_lakehouse

FORMATS = {
    **dict.fromkeys([".parquet", ".pq", ".parq"], "Parquet"),
    **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], "Arrow"),
    **{end + gz: "text" for end in (".csv", ".tsv", ".tab", ".txt") for gz in ("", ".gz")},
    ".npy": "NumPy",
    ".xlsx": "Excel",
}
_WILDCARD = re.compile(r"[*?\[]")
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"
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
        with reading(self.name):
            self.open().close()
            if self.ends != _ends(self.filesystem, self.path):
                raise changed(f"{self.name} has been written to")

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
def reading(name: str) -> Iterator[None]:
    """Turn a failure to read into a FileError that names the file."""
    try:
        yield
    except (OSError, UnicodeDecodeError, pa.ArrowException) as error:
        raise FileError(f"Cannot read {name}: {error}") from error


def find_files(places: Sequence[str]) -> list[File]:
    """The places in their given order, and the files of each in sorted order."""
    found = []
    for place in places:
        with reading(_without_secrets(place)):
            found += _expand(place)
    if not found:
        raise FileError("The list of files is empty.")
    return _with_keys(found)


def _without_secrets(place: str) -> str:
    """A URL may hold a password or a token, which messages must not repeat."""
    return re.sub(r"(?<=://)[^/]*@|\?\w+=.*", "", place) if "://" in place else place


def _expand(place: str) -> list[tuple[File, str]]:
    """Each file of a place, with its folders below that place."""
    remote = "://" in place
    if remote:
        filesystem, path = fs.FileSystem.from_uri(place)
    else:
        filesystem, path = fs.LocalFileSystem(), Path(place).expanduser().absolute().as_posix()
    info = filesystem.get_file_info(path)
    if info.type == fs.FileType.File:
        return [(File.found(filesystem, path, path if remote else place), "")]
    if is_folder := info.type == fs.FileType.Directory and bool(place):
        root = path.rstrip("/")
        listed = filesystem.get_file_info(fs.FileSelector(path, recursive=True))
        infos = [info for info in listed if extension(info.path) in FORMATS]
    elif _WILDCARD.search(place) and (wildcard := _WILDCARD.search(path)):
        root = path[: wildcard.start()].rpartition("/")[0]
        # Object stores can only list, so list below the pattern's fixed part and match.
        below_root = fs.FileSelector(root, recursive=True, allow_not_found=True)
        listed = filesystem.get_file_info(below_root) if remote else []
        infos = _matching(listed, path) if remote else _local_glob(place)
    else:
        raise FileError(f"There is no file or folder {path if remote else place!r}.")
    found = []
    for info in sorted(infos, key=lambda info: _natural(info.path)):
        below = info.path.removeprefix(root + "/")
        if info.is_file and not any(_is_bookkeeping(part) for part in below.split("/")):
            name = info.path if remote else info.path.removeprefix(f"{Path.cwd().as_posix()}/")
            found.append((File.found(filesystem, info.path, name), below.rpartition("/")[0]))
    if is_folder:  # a workbook beside other data is a codebook or a report
        found = [each for each in found if extension(each[0].path) != ".xlsx"] or found
    if not found:
        raise FileError(f"There are no data files in {path if remote else place!r}.")
    paths = [file.path for file, _ in found]
    unlisted = () if listed else {each.rpartition("/")[0] for each in paths}
    refuse_lakehouse(filesystem, paths, [info.path for info in listed], {root, *unlisted})
    return found


def _local_glob(pattern: str) -> list[fs.FileInfo]:
    matches = glob.glob(str(Path(pattern).expanduser()), recursive=True)  # noqa: PTH207
    return fs.LocalFileSystem().get_file_info([Path(m).absolute().as_posix() for m in matches])


def _matching(infos: list[fs.FileInfo], pattern: str) -> list[fs.FileInfo]:
    return [
        info
        for info in infos
        if fnmatchcase(info.path, pattern.replace("**/", "*"))
        and ("**" in pattern or info.path.count("/") == pattern.count("/"))
    ]


def _is_bookkeeping(part: str) -> bool:
    """Such as _SUCCESS, .crc files and Excel's locks."""
    return part.startswith((".", "_", "~$")) and "=" not in part


def _natural(path: str) -> list[tuple[int, str]]:
    """A sort key that puts part.2 before part.10, which is the order they were written in."""
    pieces = re.split(r"([0-9]+)", path)
    return [(int(piece) if i % 2 else -1, piece) for i, piece in enumerate(pieces)]


def _with_keys(found: list[tuple[File, str]]) -> list[File]:
    """Give each file the values of its key=value folders, as they are spelt."""
    pairs = [
        {unquote(key): unquote(value) for key, value in re.findall(r"([^/=]+)=([^/]*)", folders)}
        for _, folders in found
    ]

    def as_text(value: str) -> pa.Scalar:
        return pa.scalar(None if value == _NULL_KEY else value, pa.string())

    return [
        replace(file, keys={key: as_text(value) for key, value in keys.items()})
        for (file, _), keys in zip(found, pairs, strict=True)
    ]
