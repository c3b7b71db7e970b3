"""Which of a text file's first rows is its header, and what that calls each column."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from keyrows.errors import DataError
from keyrows.sources.locations import File
from keyrows.sources.text_format import TextFormat

SAMPLE_ROWS = 200
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")


class Row(NamedTuple):
    cells: list[str]
    first: int  # index of its first line
    stop: int
    quoted: bool  # whether its first cell is
    all_quoted: bool


def split_rows(
    lines: list[str], separator: str, text: TextFormat, aligned: bool = False
) -> list[Row]:
    """The first rows that hold anything, as this separator would divide them."""
    quote = None if text.quoting is False else '"'
    padded = aligned or separator != " "
    reader = csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=padded)
    rows, first = [], 0
    with suppress(csv.Error):  # the full reading will say what is wrong, and where
        for cells in islice(reader, SAMPLE_ROWS):
            if any(cells := list(map(str.strip, cells))):
                quoted = lines[first][0] == quote
                all_quoted = lines[first].count('"') >= 2 * (len(cells) - cells.count(""))
                rows.append(Row(cells, first, reader.line_num, quoted, all_quoted))
            first = reader.line_num
    return rows


def is_ragged(rows: list[Row] | None, wanted: Collection[str]) -> bool:
    """Whether single spaces fail to divide these rows into a table."""
    if not rows:
        return False
    header, *below = rows[best_header(rows, wanted)[1] :]
    widths = {len(row.cells) for row in below}
    # R's header is one name short, and quoted. Otherwise an extra cell is a leading space.
    padded = not header.quoted and any(
        len(row.cells) != len(header.cells) and "" in (header.cells[0], *row.cells[:-1])
        for row in below
    )
    return "" in header.cells[1:-1] or len(widths) > 1 or padded


def _usual_width(rows: list[Row]) -> int:
    """The number of cells on most rows. A row of one cell counts for less, as it may be a title."""
    widths = Counter(len(row.cells) for row in rows[len(rows) // 3 :])
    return max(widths, key=lambda width: widths[width] / (1 if width > 1 else 3))


def best_header(rows: list[Row], wanted: Collection[str]) -> tuple[tuple[float, ...], int]:
    """How well these rows make a table, and which of them is its header.

    Tables are ranked by the wanted names in the header, then by whether it has several cells, then
    by the share of rows that have the usual width, and last by how early it starts.
    """
    width, sought = _usual_width(rows), {name.casefold() for name in wanted}
    # An index column has no name, so the first cell is taken as filled.
    filled = [len(row.cells) - row.cells[1:].count("") for row in rows]
    enough = 0.75 * min(max(filled), width)
    merits = [
        (
            _hits(row.cells, sought),
            count > enough or (row.quoted and len(row.cells) == count == width - 1 > 1),  # from R
        )
        for row, count in zip(rows, filled, strict=True)
    ]
    best = merits.index(max(merits))
    regular = sum(len(row.cells) == width for row in rows[best:]) / len(rows[best:])
    divides = min(len(rows[best].cells), width) > 1
    return (merits[best][0], divides, round(regular, 1), -rows[best].first), best


def _hits(cells: list[str], sought: set[str]) -> int:
    """How many wanted names a row holds. Beside numbers, a "y" is more likely to mean yes."""
    found = sought.intersection(map(str.casefold, cells)) if sought else ()
    return 0 if not found or any(map(_NUMBER.fullmatch, set(cells) - sought)) else len(found)


def require_header(file: File, header: Row, below: list[str], wanted: Collection[str]) -> None:
    """Raise if the header has a number above every number, unless the formula names its cells."""
    cells = header.cells
    above = [top for top, cell in zip(cells, below, strict=False) if _NUMBER.fullmatch(cell)]
    numbered = [cell for cell in cells if cell] == [str(j) for j in range(sum(map(bool, cells)))]
    numeric = any(above) and all(_NUMBER.fullmatch(top) for top in above if top)
    if numeric and not numbered and set(wanted).isdisjoint(cells):
        raise DataError(
            f"{file.name} seems to have no header: line {header.first + 1} holds numbers. "
            "Put a line of column names above the data."
        )


def name_each_cell(file: File, names: list[str], header: Row, rows: list[Row]) -> list[str]:
    """One name for each cell, where header and records differ for a known reason."""
    width = _usual_width(rows)
    if width == len(names):
        return names
    usual = [row.cells for row in rows if len(row.cells) == width]
    # Separators may end the header or the records, and R's write.table leaves row names unnamed.
    trailing = not any(names[width:]) and not any(any(cells[len(names) :]) for cells in usual)
    firsts = [cells[0] for cells in usual]
    if width == len(names) + 1 and len(set(firsts)) == len(rows):
        quoted = header.quoted and rows[0].quoted
        # Only R puts quotes around row numbers and leaves them off other cells.
        if quoted and (not trailing or (all(map(str.isdigit, firsts)) and not rows[0].all_quoted)):
            return ["", *names]
        if trailing and (quoted or firsts == [str(i + 1) for i in range(len(rows))]):
            raise DataError(
                f"The header of {file.name} is one name short, and the last cell of each row is "
                "blank. If the rows start with row names, as R's write.table saves them, add a "
                "name at the start of the header. Otherwise add a separator at its end."
            )
    return (names + [""] * width)[:width] if trailing else names
