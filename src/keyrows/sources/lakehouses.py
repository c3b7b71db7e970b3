"""Delta Lake, Iceberg and Hudi tables, whose folders also hold files of deleted and old rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from pyarrow import fs

from keyrows.errors import FileError

_MARK = re.compile(r"(.*)/(_delta_log|\.hoodie|metadata(?=/[^/]*\.metadata\.json))(?:/|$)")
_KINDS = {
    "_delta_log": ("a Delta Lake", "polars.scan_delta(path)"),
    "metadata": ("an Iceberg", "polars.scan_iceberg(path_of_its_latest_metadata_json)"),
    ".hoodie": ("a Hudi", "hudi.HudiTable(path).read_snapshot(), joined into one Arrow table"),
}


def refuse_lakehouse(
    filesystem: fs.FileSystem, files: Sequence[str], listed: Iterable[str], folders: Iterable[str]
) -> None:
    """Raise if any of the files is part of such a table.

    Its log is sought among the paths already `listed`, and in and above the given folders.
    """
    paths = [*listed, *_logs(filesystem, {top for each in folders for top in _tops(each)})]
    tables = {mark[1]: mark[2] for mark in map(_MARK.match, paths) if mark}
    for folder, mark in tables.items():
        if any(file.startswith(f"{folder}/") for file in files):
            kind, call = _KINDS[mark]
            raise FileError(
                f"{folder} is {kind} table. Only its log says which of its files hold the "
                f"current rows, so give keyrows the result of {call}."
            )


def _tops(folder: str) -> Iterator[str]:
    """The folder, and those above it of which it may be a partition or the data folder."""
    path = PurePosixPath(folder)
    yield str(path)
    while ("=" in path.name or path.name == "data") and path.parent.name:
        path = path.parent
        yield str(path)


def _logs(filesystem: fs.FileSystem, folders: Iterable[str]) -> Iterator[str]:
    for folder in folders:
        with suppress(OSError):  # we may be allowed to read only what lies below it
            for info in filesystem.get_file_info([f"{folder}/{name}" for name in _KINDS]):
                if info.type == fs.FileType.Directory:
                    logs = filesystem.get_file_info(fs.FileSelector(info.path))
                    yield from [info.path, *(log.path for log in logs)]
