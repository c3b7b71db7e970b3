"""From paths, globs, folders and URLs to the files that they mean."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from keyrows.errors import FileError

FORMATS = {
    **dict.fromkeys([".parquet", ".pq", ".parq"], "Parquet"),
    **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], "Arrow"),
    **{end + gz: "text" for end in (".csv", ".tsv", ".tab", ".txt") for gz in ("", ".gz")},
    ".npy": "NumPy",
}
_WILDCARD = re.compile(r"[*?\[]")
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class File:
    """A file on any filesystem."""

    filesystem: fs.FileSystem = field(compare=False)
    path: str
    size: int
    name: str  # for messages
    keys: dict[str, pa.Scalar] = field(default_factory=dict, compare=False)  # from key=value/
    # Keeps what was cached about a file from outliving the call that opened it.
    visit: bytes = field(default_factory=lambda: os.urandom(8))

    @property
    def local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    def open(self) -> pa.NativeFile:
        return self.filesystem.open_input_file(self.path)

    def key_columns(self, names: Sequence[str], size: int) -> dict[str, pa.Array]:
        """Those of the named columns that the file's folders supply."""
        return {name: pa.repeat(self.keys[name], size) for name in names if name in self.keys}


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
        with reading(place):
            found += _expand(place)
    if not found:
        raise FileError("The list of files is empty.")
    return _with_keys(found)


def _expand(place: str) -> list[tuple[File, str]]:
    """Each file of a place, with its folders below that place."""
    remote = "://" in place
    if remote:
        filesystem, path = fs.FileSystem.from_uri(place)
    else:
        filesystem, path = fs.LocalFileSystem(), Path(place).expanduser().absolute().as_posix()
    info = filesystem.get_file_info(path)
    if info.type == fs.FileType.File:
        # A URL may hold a password, which messages must not repeat.
        return [(File(filesystem, path, info.size, path if remote else place), "")]
    if info.type == fs.FileType.Directory and place:
        root = path.rstrip("/")
        infos = filesystem.get_file_info(fs.FileSelector(path, recursive=True))
        infos = [info for info in infos if extension(info.path) in FORMATS]
    elif _WILDCARD.search(place) and (wildcard := _WILDCARD.search(path)):
        root = path[: wildcard.start()].rpartition("/")[0]
        infos = _glob(filesystem, root, path) if remote else _local_glob(place)
    else:
        raise FileError(f"There is no file or folder {path if remote else place!r}.")
    found = []
    for info in sorted(infos, key=lambda info: _natural(info.path)):
        below = info.path.removeprefix(root + "/")
        if info.is_file and not any(_is_bookkeeping(part) for part in below.split("/")):
            name = info.path if remote else info.path.removeprefix(f"{Path.cwd().as_posix()}/")
            found.append((File(filesystem, info.path, info.size, name), below.rpartition("/")[0]))
    if not found:
        raise FileError(f"There are no data files in {path if remote else place!r}.")
    return found


def _local_glob(pattern: str) -> list[fs.FileInfo]:
    matches = glob.glob(str(Path(pattern).expanduser()), recursive=True)  # noqa: PTH207
    return fs.LocalFileSystem().get_file_info([Path(m).absolute().as_posix() for m in matches])


def _glob(filesystem: fs.FileSystem, root: str, pattern: str) -> list[fs.FileInfo]:
    """Object stores can only list, so list below the pattern's fixed part and match."""
    infos = filesystem.get_file_info(fs.FileSelector(root, recursive=True, allow_not_found=True))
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
