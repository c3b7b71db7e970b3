"""Where the table lies in a text file: its separator, its header and its first record."""

from __future__ import annotations

import codecs
import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import pyarrow as pa

from keyrows import limits
from keyrows.errors import DataError, FileError, LimitError
from keyrows.sources.cell_text import unguard
from keyrows.sources.delimited.numbers import shown_decimal
from keyrows.sources.locations import File, extension, reading
from keyrows.sources.text_format import TextFormat, option

_SAMPLE_ROWS = 200
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")


class Position(NamedTuple):
    offset: int  # bytes into the text, as UTF-8
    line: int  # counted from 1


@dataclass(frozen=True)
class Layout:
    file: File
    text: TextFormat
    separator: str
    aligned: bool  # whether a run of spaces is one separator
    trusts_quotes: bool  # whether a quoted cell may hold what look like whole records
    names: list[str]  # one for each cell of a record
    header: bytes
    body: Position
    decimal: str | None  # None where the first rows do not show it
    doubtful: dict[str, str]  # then, by column, a cell such as 1,234 that needs it

    @property
    def seekable(self) -> bool:
        return _is_utf8(self.text) and not _is_gzip(self.file)

    @property
    def delimiter(self) -> str:
        """What divides the cells of a chunk, in which a tab starts each run of aligning spaces."""
        return "\t" if self.aligned else self.separator

    @property
    def blank_bytes(self) -> bytes:
        """All that a record with no values can hold."""
        return f'{self.delimiter}" \r\n'.encode()

    def place(self, line: int) -> str:
        return f"{self.file.name}, line {line}"


class Row(NamedTuple):
    cells: list[str]
    first: int  # index of its first line
    stop: int
    quoted: bool  # whether its first cell is
    all_quoted: bool


@contextmanager
def open_text(file: File, text: TextFormat) -> Iterator[pa.NativeFile]:
    """The file's text as UTF-8."""
    with reading(file.name), file.open() as stored:
        stream = pa.CompressedInputStream(stored, "gzip") if _is_gzip(file) else stored
        try:
            yield pa.transcoding_input_stream(stream, text.encoding, "utf-8")
        except UnicodeError as error:
            raise encoding_error(file, text) from error


def encoding_error(file: File, text: TextFormat) -> FileError:
    return FileError(
        f"{file.name} is not {text.encoding} text. Give its encoding, for example "
        f"{option('encoding', 'cp1252')} for Excel's CSV, or 'utf-16' for its Unicode text."
    )


def find_layout(file: File, text: TextFormat, wanted: Collection[str]) -> Layout:
    """The header is the first line that names the wanted columns, or else the first full one."""
    with open_text(file, text) as stream:
        start = stream.read(limits.HEADER_BYTES + 1)
        raw_lines = start.splitlines(keepends=True)
        cut_off = raw_lines.pop() if len(start) > limits.HEADER_BYTES else b""
        lines = [line.decode().removeprefix("\ufeff") for line in raw_lines[: 5 * _SAMPLE_ROWS]]
    if lines and "\0" in lines[0]:
        raise encoding_error(file, text)
    separators = "\t;|, " if ".txt" in extension(file.path) else "\t;|,"
    if lines and (stated := re.fullmatch(r'"?sep=([ -~\t])"?[,;\t]*\s*', lines[0], re.IGNORECASE)):
        separators, lines[0] = stated[1], ""
    present = [mark for mark in separators if mark.encode() in start]
    splits = {mark: split_rows(lines, mark, text) for mark in text.separator or present or ","}
    if aligned := _is_ragged(splits.get(" "), wanted):
        splits[" "] = split_rows([line.strip() for line in lines], " ", text, aligned=True)
    ranked = {mark: _best_header(rows, wanted) for mark, rows in splits.items() if rows}
    # What comes before a very long line is only a title, if it neither names nor divides columns.
    if 2 * len(cut_off) > len(start) and not any(any(merit[:2]) for merit, _ in ranked.values()):
        raise LimitError(
            f"The header of {file.name} does not end within the limit of "
            f"{limits.HEADER_BYTES >> 20} MiB. If the file is a table, save it as Parquet."
        )
    if not ranked:
        raise FileError(f"{file.name} is empty, or has no header near its top.")
    separator = max(ranked, key=lambda mark: ranked[mark][0])
    header, *rows = splits[separator][ranked[separator][1] :]
    names = unguard(pa.array(header.cells, pa.string())).to_pylist()
    if rows:
        _require_header(file, header, rows[0].cells, wanted)
        names = _name_each_cell(file, names, header, rows)
    names = [name or f"Unnamed: {j}" for j, name in enumerate(names)]
    header_text = "".join(lines[header.first : header.stop]).rstrip("\r\n").encode()
    end = sum(map(len, raw_lines[: header.stop]))
    body = Position(end + 2 * start.startswith(b"\r\r\n", end - 1), header.stop + 1)
    decimal, doubtful = (
        (text.decimal, {}) if text.decimal else _decimal(names, rows, separator, wanted)
    )
    aligned &= separator == " "
    trusted = header.quoted or text.quoting is not None
    return Layout(
        file, text, separator, aligned, trusted, names, header_text, body, decimal, doubtful
    )


def is_unnamed(name: str) -> bool:
    """Whether the header is blank here, as above an index. pandas calls such columns the same."""
    return re.fullmatch(r"Unnamed: [\d.]+", name) is not None


def _is_utf8(text: TextFormat) -> bool:
    return codecs.lookup(text.encoding).name == "utf-8"


def _is_gzip(file: File) -> bool:
    return extension(file.path).endswith(".gz")


def split_rows(
    lines: list[str], separator: str, text: TextFormat, aligned: bool = False
) -> list[Row]:
    """The first rows that hold anything, as this separator would divide them."""
    quote = None if text.quoting is False else '"'
    padded = aligned or separator != " "
    reader = csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=padded)
    rows, first = [], 0
    with suppress(csv.Error):  # the full reading will say what is wrong, and where
        for cells in islice(reader, _SAMPLE_ROWS):
            if any(cells := list(map(str.strip, cells))):
                quoted = lines[first][0] == quote
                all_quoted = lines[first].count('"') >= 2 * (len(cells) - cells.count(""))
                rows.append(Row(cells, first, reader.line_num, quoted, all_quoted))
            first = reader.line_num
    return rows


def _is_ragged(rows: list[Row] | None, wanted: Collection[str]) -> bool:
    """Whether single spaces fail to divide these rows into a table."""
    if not rows:
        return False
    header, *below = rows[_best_header(rows, wanted)[1] :]
    widths = {len(row.cells) for row in below}
    # R's header is one name short, and quoted. Otherwise an extra cell is a leading space.
    padded = not header.quoted and any(
        len(row.cells) != len(header.cells) and "" in (header.cells[0], *row.cells[:-1])
        for row in below
    )
    return "" in header.cells[1:-1] or len(widths) > 1 or padded


def _usual_width(rows: list[Row]) -> int:
    """The number of cells on most rows. Titles and footers have fewer, so one cell is no vote."""
    widths = Counter(len(row.cells) for row in rows[len(rows) // 3 :])
    return max(widths, key=lambda width: widths[width] / (1 if width > 1 else 3))


def _best_header(rows: list[Row], wanted: Collection[str]) -> tuple[tuple[float, ...], int]:
    """How well these rows make a table, and which of them is its header."""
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


def _require_header(file: File, header: Row, below: list[str], wanted: Collection[str]) -> None:
    """A line with a number above every number is data, unless the formula names its cells."""
    cells = header.cells
    above = [top for top, cell in zip(cells, below, strict=False) if _NUMBER.fullmatch(cell)]
    numbered = [cell for cell in cells if cell] == [str(j) for j in range(sum(map(bool, cells)))]
    numeric = any(above) and all(_NUMBER.fullmatch(top) for top in above if top)
    if numeric and not numbered and set(wanted).isdisjoint(cells):
        raise DataError(
            f"{file.name} seems to have no header: line {header.first + 1} holds numbers. "
            "Put a line of column names above the data."
        )


def _name_each_cell(file: File, names: list[str], header: Row, rows: list[Row]) -> list[str]:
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


def _decimal(
    names: list[str], rows: list[Row], separator: str, wanted: Collection[str]
) -> tuple[str | None, dict[str, str]]:
    """The decimal mark that the rows show, or else the cells that cannot be read without one."""
    if separator == "," and not any("," in "".join(row.cells) for row in rows):
        return ".", {}
    columns = list(
        zip(names, zip_longest(*(row.cells for row in rows), fillvalue=""), strict=False)
    )
    used = set(wanted)

    def shown_by(which: Iterable[tuple[str, ...]]) -> str | None:
        cells = list(chain.from_iterable(which))
        return shown_decimal(pa.array(cells, pa.string())) if cells else None

    # Other columns may hold lists such as "1,2", so they speak only if these are silent.
    shown = shown_by(cells for name, cells in columns if name in used)
    shown = shown or shown_by(cells for _, cells in columns)
    if shown or separator == ",":
        return shown or ".", {}
    # Only where semicolons are the custom is 1.234 likely to mean over a thousand.
    pattern = re.compile(rf"\W*[1-9]\d{{0,2}}[{'.,' if separator == ';' else ','}]\d{{3}}\W*")
    firsts = {name: next(filter(pattern.fullmatch, cells), None) for name, cells in columns}
    return None, {name: cell for name, cell in firsts.items() if cell}
