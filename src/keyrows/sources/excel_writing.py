"""Tables as an Excel workbook. Each cell is written as its type, so text is never a formula."""

import math
from collections.abc import Iterable
from datetime import datetime
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from keyrows.errors import LimitError
from keyrows.extras import require
from keyrows.sources.arrow_types import standard_table
from keyrows.sources.categories import value_type
from keyrows.sources.cell_text import matches, typed, unguard
from keyrows.sources.printed import ISO_DATE
from keyrows.sources.stored_values import as_cells

ROWS, COLUMNS, CHARACTERS = 1_048_575, 16_384, 32_767  # below the header; in a cell
_DIGITS = 15  # Excel turns any further ones into zeros
_FORMATS = {
    "text": "@",  # so that it also stays text when someone edits it
    "whole": "0",
    "number": "General",
    "flag": "General",
    "date": "yyyy-mm-dd",
    "time": "yyyy-mm-dd hh:mm:ss",
}
_WIDTHS = (12, 40)  # in characters
_CELLS_AT_ONCE = 1 << 16


class _AllDigits(float):
    """XlsxWriter formats a number with 16 digits, and some floats need 17 to read back."""

    def __format__(self, spec: str) -> str:
        return float.__repr__(self).removesuffix(".0")


def write_excel(file: BinaryIO, tables: Iterable[pa.Table]) -> None:
    xlsxwriter = require("xlsxwriter", "excel")
    table = _within_limits(tables)
    names = table.column_names
    columns = [_cells(name, table.column(j)) for j, name in enumerate(names)]
    with TemporaryDirectory() as scratch:
        book = xlsxwriter.Workbook(
            file, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
        )
        try:
            _fill(book, names, columns)
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from error  # the OSError, as of a full disk


def _fill(book: Any, names: list[str], columns: list[tuple[str, pa.Array]]) -> None:
    tab, bold = book.add_worksheet(), book.add_format({"bold": True})
    styles = {kind: book.add_format({"num_format": code}) for kind, code in _FORMATS.items()}
    tab.freeze_panes(1, 0)
    for j, (name, (kind, cells)) in enumerate(zip(names, columns, strict=True)):
        longest = 0 if kind == "number" else pc.max(pc.utf8_length(cells)).as_py() or 0
        tab.set_column(j, j, min(max(len(name) + 2, longest + 2, _WIDTHS[0]), _WIDTHS[1]))
        tab.write_string(0, j, name, bold)
    kinds, height = [kind for kind, _ in columns], max(_CELLS_AT_ONCE // len(names), 1)
    for start in range(0, len(columns[0][1]), height):
        rows = zip(*(cells.slice(start, height).to_pylist() for _, cells in columns), strict=True)
        for i, row in enumerate(rows, start + 1):
            for j, (kind, cell) in enumerate(zip(kinds, row, strict=True)):
                if cell:
                    _write_cell(tab, i, j, kind, cell, styles[kind])


def _write_cell(tab: Any, i: int, j: int, kind: str, cell: str, style: Any) -> None:
    if kind in ("whole", "number") and math.isfinite(number := _AllDigits(cell)):
        tab.write_number(i, j, number, style)
    elif kind in ("date", "time"):
        tab.write_datetime(i, j, datetime.fromisoformat(cell), style)
    elif kind == "flag":
        tab.write_boolean(i, j, cell == "true", style)
    else:
        tab.write_string(i, j, cell, style)


def _cells(name: str, column: pa.ChunkedArray) -> tuple[str, pa.Array]:
    """What Excel is to make of a column, and its cells as a CSV file would spell them."""
    stored, types = value_type(column.type), pa.types
    cells = unguard(as_cells(name, column.combine_chunks()))
    if (longest := pc.max(pc.utf8_length(cells)).as_py() or 0) > CHARACTERS:
        raise _too_large(f"{CHARACTERS:,} characters in a cell, and {name!r} has {longest:,}")

    def all_match(pattern: str, text: pa.Array = cells) -> bool:
        return bool(pc.all(matches(text, pattern), min_count=0).as_py())

    if types.is_floating(stored):
        return "number", cells
    if types.is_integer(stored) or types.is_decimal(stored):
        digits = pc.replace_substring_regex(cells, r"^[-0.]+|\.0*$|\.", "")
        if all_match(rf"\d{{0,{_DIGITS}}}", digits):
            return "whole" if types.is_integer(stored) else "number", cells
    # Excel has no time zones, and no dates before 1900, whose first months it miscounts.
    if types.is_temporal(stored) and (pc.min(cells).as_py() or "") >= "1901":
        if all_match(ISO_DATE):
            return "date", cells
        if all_match(rf"{ISO_DATE} \d\d:\d\d:\d\d"):
            return "time", cells
    return "flag" if types.is_boolean(stored) else "text", cells


def _within_limits(tables: Iterable[pa.Table]) -> pa.Table:
    """The tables as one, so that nothing is written before it is known to fit."""
    held, rows = [], 0
    for table in tables:
        if table.num_columns > COLUMNS:
            raise _too_large(f"{COLUMNS:,} columns, and this table has {table.num_columns:,}")
        if (rows := rows + table.num_rows) > ROWS:
            raise _too_large(f"{ROWS:,} rows below a header, and this table has more")
        held.append(standard_table(typed(table)))
    return pa.concat_tables(held, promote_options="permissive").unify_dictionaries()


def _too_large(limit: str) -> LimitError:
    return LimitError(f"Excel holds at most {limit}. Write to .csv or .parquet instead.")
