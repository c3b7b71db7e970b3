"""Output files, written whole or not at all."""

import gzip
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, cast

import pyarrow as pa

from keyrows.errors import FileError, OptionError
from keyrows.extras import require
from keyrows.sources.cell_text import guard
from keyrows.sources.csv_lines import csv_lines
from keyrows.sources.excel_writing import write_excel
from keyrows.sources.inputs import NO_INPUTS, Inputs
from keyrows.sources.locations import extension
from keyrows.sources.stored_values import as_cells, write_arrow, write_parquet

STANDARD_OUTPUT = "-"  # as a path: CSV on stdout
_SEPARATORS = {".csv": ",", ".csv.gz": ",", ".tsv": "\t", ".tsv.gz": "\t"}
_EXTENSIONS = (*_SEPARATORS, ".xlsx", ".parquet", ".arrow", ".feather", ".ipc")
_CELLS_AT_ONCE = 1 << 19


def require_path(path: object) -> None:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise OptionError(f"Give the path of a file, not {path!r:.60}.")


def check_output(
    path: str | os.PathLike[str], inputs: Inputs = NO_INPUTS, overwrite: bool = False
) -> None:
    """Raise now what `write_tables` would raise about this path after the work is done."""
    require_path(path)
    if path == STANDARD_OUTPUT:
        return
    if extension(os.fspath(path)) not in _EXTENSIONS:
        raise FileError(
            f"Cannot tell which format to write from the name {os.fspath(path)!r}. "
            f"End it in one of {', '.join(_EXTENSIONS)}."
        )
    if extension(os.fspath(path)) == ".xlsx":
        require("xlsxwriter", "excel")
    destination(path, inputs, overwrite)


def destination(
    path: str | os.PathLike[str], inputs: Inputs = NO_INPUTS, overwrite: bool = False
) -> Path:
    """The file that a path of any extension leads to, if it may be written.

    A known input is never replaced. Where there may be unknown ones, an existing file is replaced
    only with `overwrite`.
    """
    require_path(path)
    if not isinstance(overwrite, bool):
        raise OptionError(f"overwrite must be True or False, not {overwrite!r}.")
    with _writing(path):
        if "://" in os.fspath(path):
            raise OSError("outputs go to local files, not to URLs")
        target = Path(os.path.realpath(Path(path).expanduser()))
        if not target.parent.is_dir():
            raise OSError(f"there is no folder {target.parent}")
        if target.exists():
            if not target.is_file():
                raise OSError("it is a folder or a device")
            if any(Path(each).exists() and target.samefile(each) for each in inputs.paths):
                raise OSError("it is one of the inputs. Choose another name")
            if not (inputs.complete or overwrite):
                raise OSError(
                    "it exists, and keyrows cannot tell which files a Polars query or a Dask "
                    "collection reads. Choose another name, or give overwrite=True if the file "
                    "is not an input"
                )
        if not all(os.access(each, os.W_OK) for each in (target, target.parent) if each.exists()):
            raise OSError("permission denied")
        return target


@contextmanager
def replacing(
    path: str | os.PathLike[str], inputs: Inputs = NO_INPUTS, overwrite: bool = False
) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` only once the block has ended well."""
    target = destination(path, inputs, overwrite)
    draft = target.with_name(f".keyrows-{os.urandom(8).hex()}.tmp")
    with _writing(path):
        try:
            with draft.open("xb") as file:
                with suppress(FileNotFoundError):
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())  # some filesystems report a full disk only now
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def write_tables(
    path: str | os.PathLike[str],
    tables: Iterable[pa.Table],
    inputs: Inputs = NO_INPUTS,
    overwrite: bool = False,
    **parquet_options: Any,
) -> None:
    """Write one or more tables with the same columns as one file, in the format of its name."""
    if path == STANDARD_OUTPUT:
        write_csv(sys.stdout.buffer, tables)
        return
    check_output(path, inputs, overwrite)
    ending = extension(os.fspath(path))
    with replacing(path, inputs, overwrite) as file:
        if ending.endswith(".gz"):
            with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0) as packed:
                write_csv(cast(BinaryIO, packed), tables, _SEPARATORS[ending])
        elif ending in _SEPARATORS:
            write_csv(file, tables, _SEPARATORS[ending])
        elif ending == ".xlsx":
            write_excel(file, tables)
        elif ending == ".parquet":
            write_parquet(file, tables, parquet_options)
        else:
            write_arrow(file, tables)


def write_csv(file: BinaryIO, tables: Iterable[pa.Table], separator: str = ",") -> None:
    """Write UTF-8 text with one header, quoted only where needed."""
    for i, table in enumerate(tables):
        if i == 0:
            file.write(
                csv_lines([guard(pa.array([name])) for name in table.column_names], separator)
            )
        for batch in table.to_batches(max(_CELLS_AT_ONCE // table.num_columns, 1)):
            if batch.num_rows:
                cells = list(map(as_cells, batch.schema.names, batch.columns))
                file.write(csv_lines(cells, separator))


@contextmanager
def _writing(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(f"Cannot write {os.fspath(path)}: {error.strerror or error}.") from error
