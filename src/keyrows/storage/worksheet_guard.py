"""Keeps an output from replacing a worksheet that someone has typed into."""

import hashlib
import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keyrows.engines.threads import Threads
from keyrows.errors import DataError, FileError, KeyrowsError
from keyrows.sources.arrow_types import EXACT_INTEGERS
from keyrows.sources.cell_text import typed
from keyrows.sources.delimited.cells import Cells, Spelling
from keyrows.sources.inputs import Inputs
from keyrows.sources.locations import extension
from keyrows.sources.opening import open_source
from keyrows.sources.printed import iso_text
from keyrows.sources.stored_values import as_cells
from keyrows.sources.text_format import TextFormat
from keyrows.sources.whole import columns_of_table
from keyrows.sources.writing import check_output, write_tables
from keyrows.storage.worksheet_lines import Lines
from keyrows.storage.worksheet_marks import METHOD, ROW, find_marks

_TOP_BYTES = 1 << 16


def checksum(table: pa.Table) -> str:
    """A hash of the values outside the marks. The format and the order of lines have no effect."""
    digest, marks = hashlib.blake2b(digest_size=4), find_marks(table.column_names).values()
    for name, column in columns_of_table(typed(table)).items():
        if name not in marks:
            digest.update(_sorted_values(name, column))
    return digest.hexdigest()


def _sorted_values(name: str, column: pa.Array) -> bytes:
    """The values as they would be read back from a text file."""
    values = column
    if not _reads_back_the_same(column):
        try:
            cells = Cells(as_cells(name, column), Spelling(".", None))
        except DataError:  # such as lists, which nobody types
            return b""
        if (values := cells.values()) is None:
            words = iso_text(cells.labels().dictionary_decode().drop_null())
            return "\0".join(words.sort().to_pylist()).encode()
    numbers = values.drop_null().cast(pa.float64(), safe=False).to_numpy()
    return (np.sort(numbers) + 0.0).astype("<f8").tobytes()  # adding zero turns -0.0 into 0.0


def _reads_back_the_same(column: pa.Array) -> bool:
    if column.type not in (pa.float64(), pa.int64()):
        return False
    return bool((np.abs(column.drop_null().to_numpy() + 0.0) < EXACT_INTEGERS).all())


def write_results(
    path: str | os.PathLike[str],
    tables: Iterable[pa.Table],
    inputs: Inputs,
    overwrite: bool,
    **parquet_options: Any,
) -> None:
    """Like `write_tables`, but a sheet that was typed into is replaced only with `overwrite`."""
    check_output(path, inputs, overwrite)
    if not overwrite:
        protect_measurements(path)
    write_tables(path, tables, inputs, overwrite, **parquet_options)


def protect_measurements(path: str | os.PathLike[str], new: pa.Table | None = None) -> None:
    """Raise if the file is a sheet that was typed into. `new` is a sheet that would replace it."""
    target = Path(path).expanduser()
    if not target.is_file():
        return
    try:
        typed_into = _was_typed_into(target, new)
    except KeyrowsError:
        # keyrows can read what it wrote, so another program saved this file.
        with target.open("rb") as file:
            top = file.read(_TOP_BYTES).replace(b"\0", b"")
        typed_into = ROW.encode() in top and METHOD.encode() in top
        typed_into |= extension(target.name) == ".xlsx" and top.startswith((b"PK", b"\xd0\xcf"))
    if typed_into:
        raise FileError(
            f"{os.fspath(path)} may hold measurements: it is a worksheet that was changed after "
            "select wrote it, or that keyrows cannot check. Choose another name, or give "
            "overwrite=True (--overwrite) to replace it. For a further round, give it as measured."
        )


def _was_typed_into(target: Path, new: pa.Table | None) -> bool:
    source, workers = open_source(target, TextFormat(decimal="."), [ROW]), Threads(1)
    if len(marks := find_marks(source.names)) < 2:
        # Not what select or predict writes, so someone made it, perhaps to give as measured.
        return ROW in marks and "prediction" not in source.names
    if extension(target.name) == ".xlsx":
        from keyrows.sources.excel_reading import count_tabs

        if count_tabs(source.files[0]) > 1:
            return True
    lines = Lines.read(source, marks, workers)
    table = source.pick(np.arange(lines.size), workers)
    if lines.draw and lines.draw.checksum:
        return checksum(table) != lines.draw.checksum
    return _has_more(typed(table), new, marks.values())


def _has_more(old: pa.Table, new: pa.Table | None, marks: Collection[str]) -> bool:
    """For a sheet of version 1, with no checksum: whether it fills a column that `new` won't."""
    columns = columns_of_table(typed(new)) if new else {}
    full = {name for name, column in columns.items() if not column.null_count}
    return any(
        pc.count(column).as_py() and name not in full and name not in marks
        for name, column in columns_of_table(old).items()
    )
