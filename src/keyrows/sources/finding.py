"""From paths, patterns, folders and URLs to the files that they mean."""

from __future__ import annotations

import glob
import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from keyrows.errors import FileError
from keyrows.sources.lakehouses import refuse_lakehouse
from keyrows.sources.locations import (
    FORMATS,
    File,
    extension,
    file_errors,
)

_WILDCARD = re.compile(r"[*?\[]")
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"


def find_files(places: Sequence[str]) -> list[File]:
    """The places in their given order, and the files of each in sorted order."""
    found = []
    for place in places:
        with file_errors(_without_secrets(place)):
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
