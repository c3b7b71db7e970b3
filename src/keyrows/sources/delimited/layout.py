"""Where the table lies in a text file: its separator, its header and its first record."""

from __future__ import annotations

import codecs
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from typing import NamedTuple

import pyarrow as pa

from keyrows import limits
from keyrows.errors import FileError, LimitError
from keyrows.sources.cell_text import unguard
from keyrows.sources.delimited.header import (
    SAMPLE_ROWS,
    Row,
    best_header,
    is_ragged,
    name_each_cell,
    require_header,
    split_rows,
)
from keyrows.sources.delimited.numbers import shown_decimal
from keyrows.sources.locations import File, extension, file_errors
from keyrows.sources.text_format import TextFormat, option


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
        return _is_seekable(self.file, self.text)

    @property
    def delimiter(self) -> str:
        """What divides the cells of a chunk, in which a tab starts each run of aligning spaces."""
        return "\t" if self.aligned else self.separator

    @property
    def blank_bytes(self) -> bytes:
        """All that a record with no values can hold."""
        return f'{self.delimiter}" \r\n'.encode()

    def place(self, line: int) -> str:
        return self.file.place(line)


@contextmanager
def open_text(file: File, text: TextFormat) -> Iterator[pa.NativeFile]:
    """The file's text as UTF-8."""
    with file_errors(file.name), file.open() as stored:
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


def find_layouts(files: Iterable[tuple[File, TextFormat]], wanted: Collection[str]) -> list[Layout]:
    """The layout of each file. One that starts just as the one before takes no search."""
    layouts: list[Layout] = []
    top = b""  # of the file before, down to the end of its header
    for file, text in files:
        with open_text(file, text) as stream:
            start = stream.read(limits.HEADER_BYTES + 1)
            if layouts and start.startswith(top) and _suits(layouts[-1], start[len(top) :], text):
                layouts.append(replace(layouts[-1], file=file))
                continue
            layouts.append(_find_layout(file, text, start, wanted))
            top = start[: layouts[-1].body.offset]
    return layouts


def _suits(layout: Layout, body: bytes, text: TextFormat) -> bool:
    """Whether the rows of another file have this layout's width, and no other decimal mark."""
    if text != layout.text or layout.separator == " " or layout.decimal is None:
        return False
    first_line = re.split(rb"[\r\n]", body, maxsplit=1)[0]
    if first_line.count(layout.separator.encode()) != len(layout.names) - 1 or not first_line:
        return False
    if layout.separator == ",":  # then a comma in a cell is in quotes
        return layout.decimal == "." and b"," not in b"".join(body.split(b'"')[1::2])
    return text.decimal is not None or (b"," if layout.decimal == "." else b".") not in body


def _find_layout(file: File, text: TextFormat, start: bytes, wanted: Collection[str]) -> Layout:
    """The header is the first line that names the wanted columns, or else the first full one."""
    raw_lines = start.splitlines(keepends=True)
    cut_off = raw_lines.pop() if len(start) > limits.HEADER_BYTES else b""
    lines = [line.decode().removeprefix("\ufeff") for line in raw_lines[: 5 * SAMPLE_ROWS]]
    if lines and "\0" in lines[0]:
        raise encoding_error(file, text)
    separators = "\t;|, " if ".txt" in extension(file.path) else "\t;|,"
    if lines and (stated := re.fullmatch(r'"?sep=([ -~\t])"?[,;\t]*\s*', lines[0], re.IGNORECASE)):
        separators, lines[0] = stated[1], ""
    present = [mark for mark in separators if mark.encode() in start]
    splits = {mark: split_rows(lines, mark, text) for mark in text.separator or present or ","}
    if aligned := is_ragged(splits.get(" "), wanted):
        splits[" "] = split_rows([line.strip() for line in lines], " ", text, aligned=True)
    ranked = {mark: best_header(rows, wanted) for mark, rows in splits.items() if rows}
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
        require_header(file, header, rows[0].cells, wanted)
        names = name_each_cell(file, names, header, rows)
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


def _is_seekable(file: File, text: TextFormat) -> bool:
    return codecs.lookup(text.encoding).name == "utf-8" and not _is_gzip(file)


def _is_gzip(file: File) -> bool:
    return file.path.lower().endswith(".gz")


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

    # Other columns may hold lists such as "1,2", so they count only if these show nothing.
    shown = shown_by(cells for name, cells in columns if name in used)
    shown = shown or shown_by(cells for _, cells in columns)
    if shown or separator == ",":
        return shown or ".", {}
    # Only where semicolons are the custom is 1.234 likely to mean over a thousand.
    pattern = re.compile(rf"\W*[1-9]\d{{0,2}}[{'.,' if separator == ';' else ','}]\d{{3}}\W*")
    firsts = {name: next(filter(pattern.fullmatch, cells), None) for name, cells in columns}
    return None, {name: cell for name, cell in firsts.items() if cell}
