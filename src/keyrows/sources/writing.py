"""Tables written in the format that the output's name gives."""

import gzip
import os
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, BinaryIO, cast

import pyarrow as pa

from keyrows.errors import FileError
from keyrows.extras import require
from keyrows.sources.cell_text import na_is_label
from keyrows.sources.columnar_writing import write_arrow, write_parquet
from keyrows.sources.csv_lines import csv_lines, quoted
from keyrows.sources.destinations import destination, replacing, require_path
from keyrows.sources.excel_writing import write_excel
from keyrows.sources.inputs import NO_INPUTS, Inputs
from keyrows.sources.locations import extension
from keyrows.sources.pipeline import pipelined
from keyrows.sources.stored_values import as_cells

STANDARD_OUTPUT = "-"  # as a path: CSV on stdout
_SEPARATORS = {".csv": ",", ".csv.gz": ",", ".tsv": "\t", ".tsv.gz": "\t"}
_EXTENSIONS = (*_SEPARATORS, ".xlsx", ".parquet", ".arrow", ".feather", ".ipc")
_CELLS_AT_ONCE, _CSV_THREADS = 1 << 18, 4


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
    for lines in pipelined(partial(_lines, separator), _header_and_batches(tables), _CSV_THREADS):
        file.write(lines)


def _header_and_batches(tables: Iterable[pa.Table]) -> Iterator[pa.RecordBatch]:
    for i, table in enumerate(tables):
        if i == 0:
            names = table.column_names
            yield pa.record_batch([pa.array([name]) for name in names], names)
        yield from filter(len, table.to_batches(max(_CELLS_AT_ONCE // table.num_columns, 1)))


def _lines(separator: str, batch: pa.RecordBatch) -> pa.Buffer:
    columns = []
    for field, column in zip(batch.schema, batch.columns, strict=True):
        cells = as_cells(field.name, column)
        numeric = pa.types.is_floating(field.type) or pa.types.is_integer(field.type)
        columns.append(cells if numeric else quoted(cells, separator, na_is_label(field)))
    return csv_lines(columns, separator)
