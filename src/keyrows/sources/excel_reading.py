"""An Excel workbook's table as delimited text, so that one reader judges the cells of both."""

from __future__ import annotations

import re
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from keyrows.errors import FileError, listing, suggestion
from keyrows.extras import require
from keyrows.sources.cell_text import guard, holds_any
from keyrows.sources.csv_lines import csv_lines, quoted
from keyrows.sources.delimited.numbers import shown_decimal
from keyrows.sources.forks import require_polars_threads
from keyrows.sources.locations import File, file_errors
from keyrows.sources.printed import ISO_DATE, MIDNIGHT
from keyrows.sources.text_format import TextFormat, option

_HEADER_ROWS = 200  # of each tab, in which the header is looked for
_ERRORS = {"Div0": "#DIV/0!", "NA": "", "Name": "#NAME?", "Null": "#NULL!", "Num": "#NUM!"}
_ERRORS |= {"Ref": "#REF!", "Value": "#VALUE!"}
_DAY_ZERO = "1899-12-31 "  # the date of a cell that holds only a time


@dataclass(frozen=True)
class TabAsText(File):
    """A file whose contents are held. Each row of the tab is a line, so messages can name it."""

    contents: bytes = field(default=b"", compare=False, repr=False)

    def open(self) -> pa.NativeFile:
        return pa.BufferReader(self.contents)

    def place(self, line: int) -> str:
        """By Excel's number for the row, which does not count the line breaks within cells."""
        above = self.contents[: len(self.contents) - len(self.contents.split(b"\n", line - 1)[-1])]
        return super().place(1 + b"".join(above.split(b'"')[::2]).count(b"\n"))


def as_text(file: File, text: TextFormat, wanted: Collection[str]) -> tuple[File, TextFormat]:
    """The tab that holds the wanted columns, and the format in which it is then written."""
    fastexcel = require("fastexcel", "excel")
    try:
        book = _open(file)
        tab = (
            _only_tab(file, book, wanted)
            if text.sheet is None
            else _named_tab(file, book, text.sheet)
        )
        name = f"{file.name}, tab {tab!r}" if len(book.sheet_names) > 1 else file.name
        # fastexcel rounds a number that it reads as text, and parses text that it reads as a
        # number, so it takes both readings to have every cell. A book serves one thread.
        with ThreadPoolExecutor(1) as beside:
            numbers = beside.submit(lambda: _load(_open(file), tab, "float").to_arrow().columns)
            words = _words(_load(book, tab, "string"))
        if not words:
            raise FileError(f"{name} is empty.")
        cells = list(map(_unrounded, words, numbers.result()))
        decimal = text.decimal or "."
        if decimal == "," or (text.decimal is None and _any_decimal_comma(words)):
            decimal, cells = _in_one_notation(cells, _load(book, tab, "boolean"), text.decimal)
    except fastexcel.FastExcelError as error:
        raise FileError(
            f"Cannot read {file.name} as an Excel workbook: {str(error).splitlines()[0]}. If it "
            "has a password, or is in another format, save it as a plain .xlsx file."
        ) from error
    contents = csv_lines([quoted(own, "\t") for own in cells], "\t").to_pybytes()
    held = replace(TabAsText(**vars(file)), name=name, size=len(contents), contents=contents)
    return held, replace(text, separator="\t", decimal=decimal, encoding="utf-8", quoting=True)


def count_tabs(file: File) -> int:
    return len(_open(file).sheet_names)


def _open(file: File) -> Any:
    with file_errors(file.name), file.open() as stream:
        return require("fastexcel", "excel").read_excel(stream.read())


def _load(book: Any, tab: str, kind: str, rows: int | None = None) -> Any:
    return book.load_sheet(tab, header_row=None, skip_rows=0, n_rows=rows, dtypes=kind)


def _named_tab(file: File, book: Any, tab: str) -> str:
    if tab not in book.sheet_names:
        raise FileError(f"{file.name} has no tab {tab!r}. {suggestion(tab, book.sheet_names)}")
    return tab


def _only_tab(file: File, book: Any, wanted: Collection[str]) -> str:
    """The visible tab that has a row with the most wanted names. A tie is never guessed at."""
    if len(book.sheet_names) == 1:  # even its top takes a reading of the whole tab
        return book.sheet_names[0]
    hits = {}
    for tab in book.sheet_names:
        top = _load(book, tab, "string", _HEADER_ROWS)
        if top.visible == "visible" and top.width:
            rows = zip(*top.to_arrow().to_pydict().values(), strict=True)
            names = ({cell.strip() for cell in row if cell} for row in rows)
            hits[tab] = max((len(own.intersection(wanted)) for own in names), default=0)
    if not hits:
        raise FileError(f"{file.name} is empty.")
    best = [tab for tab, count in hits.items() if count == max(hits.values())]
    if len(best) > 1:
        raise FileError(
            f"{file.name} has more than one tab that could be the table: {listing(best)}. Hide "
            f"the others, or if this is the data, give {option('sheet', best[0])}."
        )
    return best[0]


def _unrounded(words: pa.Array, numbers: pa.Array) -> pa.Array:
    """The cells as text, with all the digits of each number that has lost some."""
    import polars as pl  # here, since other formats can do without it

    require_polars_threads()
    spelt = pl.Series(words).cast(pl.Float64, strict=False).to_arrow()
    rounded = pc.not_equal(spelt, numbers).fill_null(False)
    return pc.replace_with_mask(words, rounded, numbers.filter(rounded).cast(pa.string()))


def _any_decimal_comma(columns: list[pa.Array]) -> bool:
    with_commas = (own for own in columns if holds_any(own, ","))
    return any(pc.match_substring_regex(own, r",\d").true_count for own in with_commas)


def _in_one_notation(
    columns: list[pa.Array], as_flags: Any, decimal: str | None
) -> tuple[str, list[pa.Array]]:
    """The decimal mark of the cells that are text, and the columns with it in their numbers too."""
    # fastexcel reads no text as a flag, which tells the two apart.
    are_numbers = [
        pc.and_not(flags.is_valid(), pc.is_in(own, pa.array(["true", "false"])))
        for flags, own in zip(as_flags.to_arrow().columns, columns, strict=True)
    ]
    pairs = list(zip(are_numbers, columns, strict=True))
    texts = pa.concat_arrays([own.filter(pc.invert(mask)) for mask, own in pairs])
    decimal = decimal or shown_decimal(texts.unique()) or "."
    return decimal, [
        pc.if_else(m, pc.replace_substring(own, ".", decimal), own) for m, own in pairs
    ]


def _words(tab: Any) -> list[pa.Array]:
    """Each column as text, with dates in ISO form, and errors as Excel shows them."""
    batch, faults = tab.to_arrow_with_errors()
    shown: dict[int, dict[int, str]] = {}
    for fault in faults.errors if faults else ():
        row, column = fault.offset_position
        kind = re.search(r"Error\((\w+)\)", fault.detail)
        shown.setdefault(column, {})[row] = _ERRORS.get(kind[1] if kind else "", "#ERROR!")
    columns = []
    for at, cells in enumerate(batch.columns):
        if at in shown:
            mended = [shown[at].get(row, cell) for row, cell in enumerate(cells.to_pylist())]
            cells = pa.array(mended, pa.string())
        if holds_any(cells, ":"):
            cells = pc.replace_substring_regex(
                cells, f"^{_DAY_ZERO}|^({ISO_DATE}){MIDNIGHT}$", r"\1"
            )
        # The text reader takes an apostrophe off the likes of '=, and here it is part of the cell.
        if holds_any(cells, "'"):
            cells = pc.if_else(pc.starts_with(cells, "'"), guard(cells), cells)
        columns.append(cells)
    return columns
