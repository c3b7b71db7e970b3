"""Text cut into chunks of whole records.

Polars pads short lines, turns blank ones into rows and gives no line numbers, so it sees only
what has passed through here.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from keyrows import limits
from keyrows.arrays import Array, Ints
from keyrows.errors import DataError, LimitError
from keyrows.sources.delimited.cells import MISSING_NUMBER
from keyrows.sources.delimited.header import split_rows
from keyrows.sources.delimited.layout import Layout, Position, open_text
from keyrows.sources.delimited.numbers import is_numeral
from keyrows.sources.delimited.scan import LITERAL_QUOTE, scan, tabs_for_spaces
from keyrows.sources.text_format import option

CHUNK_BYTES = 8 << 20
_COLUMNS_PER_MULTIPLE, _LARGEST_MULTIPLE = 500, 3

_LF, _CR, _SPACE = b"\n\r "
_WITHOUT_QUOTING = (
    f"If quotes are ordinary characters in this file, give {option('quoting', False)}."
)


@dataclass(frozen=True)
class Chunk:
    """Some records, as spans of `data`."""

    layout: Layout
    position: Position
    data: Array
    starts: Array
    ends: Array
    lines: Array  # on which each record starts
    widths: Array  # how many cells each has
    followed: bool  # whether the next record is known to hold a value
    totals: tuple[str, ...] = ()  # the place of a closing row of totals, which is no record

    @property
    def size(self) -> int:
        return len(self.starts)

    def take(self, which: Ints | slice) -> Chunk:
        starts, ends, lines = self.starts[which], self.ends[which], self.lines[which]
        return replace(self, starts=starts, ends=ends, lines=lines, widths=self.widths[which])

    def record(self, at: int) -> str:
        text = self.data[self.starts[at] : self.ends[at]].tobytes().decode(errors="replace")
        return text.replace(chr(LITERAL_QUOTE), '"').rstrip("\r\n")

    def cells(self, at: int) -> list[str]:
        """The cells of one record, or none if all are blank."""
        rows = split_rows([self.record(at)], self.layout.delimiter, self.layout.text)
        return rows[0].cells if rows else []

    def is_all_quoted(self, at: int) -> bool:
        unquoted = "".join(self.record(at).split('"')[::2])
        return not unquoted.strip(self.layout.delimiter + " ")

    def runs(self) -> list[memoryview]:
        """The records' text, in as few pieces as may be."""
        if not self.size:
            return []
        gaps = np.flatnonzero(self.starts[1:] != self.ends[:-1])
        starts = [self.starts[0], *self.starts[gaps + 1].tolist()]
        ends, data = [*self.ends[gaps].tolist(), self.ends[-1]], self.data.data
        return [data[start:end] for start, end in zip(starts, ends, strict=True)]

    def copied(self) -> Chunk:
        """With its records in a buffer of their own, so that the one that held them can go."""
        data = np.frombuffer(bytearray().join(self.runs()), np.uint8)
        bounds = np.cumsum(np.r_[0, self.ends - self.starts], dtype=np.int32)
        return replace(self, data=data, starts=bounds[:-1], ends=bounds[1:])


def chunk_multiple(layout: Layout) -> int:
    """Each column of a chunk costs some Python, so a wide file gets larger chunks."""
    return min(1 + len(layout.names) // _COLUMNS_PER_MULTIPLE, _LARGEST_MULTIPLE)


def cut_records(layout: Layout, position: Position | None = None) -> Iterator[Chunk]:
    """The records from the top, or from the position of an earlier chunk, cut just as before."""
    offset, line = position or layout.body
    usual = CHUNK_BYTES * chunk_multiple(layout)
    with open_text(layout.file, layout.text) as stream:
        if layout.seekable:
            stream.seek(offset)
            usual = min(usual, layout.file.size + 1)
        else:
            stream.read(offset)
        tail, final = np.empty(0, np.uint8), False
        while not final:
            data = np.empty(max(usual, 2 * len(tail)) + 1, np.uint8)
            data[: len(tail)] = tail
            size = len(tail)
            while size < len(data) - 1 and (count := stream.readinto(data[size:-1])):
                size += count
            final = size < len(data) - 1
            # End a last line that has no ending. A CR ends one only once another byte follows.
            unended = final and size > 0 and data[size - 1] != _LF
            data[size] = _SPACE if data[size - 1] == _CR else _LF
            chunk, tail, lines = _cut(layout, data[: size + unended], Position(offset, line), final)
            offset, line = offset + size - len(tail), line + lines
            yield chunk


def _cut(layout: Layout, data: Array, position: Position, final: bool) -> tuple[Chunk, Array, int]:
    """The whole records of `data`, the bytes after them, and the number of lines that they fill."""
    quoting = layout.text.quoting is not False
    if layout.aligned:
        tabs_for_spaces(data, quoting)
    found = np.empty((len(data) + 1, 4), np.int32)  # only the rows that are filled take memory
    found[0] = 0
    count, misquoted = scan(data, ord(layout.delimiter), len(layout.names), quoting, found)
    ends, lines, widths, enclosing = np.ascontiguousarray(found[: count + 1].T)
    tail, lines = data[ends[-1] :], lines + np.int64(position.line)
    followed = bool(tail[:256].tobytes().strip(layout.blank_bytes))
    chunk = Chunk(layout, position, data, ends[:-1], ends[1:], lines[:-1], widths[1:], followed)
    # The buffer grows only for a long first record, so no other can be past the limit.
    if (ends[1] if count else len(tail)) > limits.RECORD_BYTES:
        raise LimitError(
            f"{layout.place(position.line)} is longer than the limit of "
            f"{limits.RECORD_BYTES >> 20} MiB for one row. Look for a quote that does not close."
        )
    if misquoted or (final and tail.tobytes().strip()):
        raise DataError(
            f"{layout.place(lines[-1])}: a quoted cell does not close at its end. A quote inside "
            f'quotes must be doubled, as in "5"" nail". {_WITHOUT_QUOTING}'
        )
    if not layout.trusts_quotes:
        for record in np.flatnonzero(enclosing[1:]).tolist():
            _refuse_swallowed_rows(chunk, record)
    chunk.widths[_repeated_headers(chunk)] = 0
    return chunk.take(np.flatnonzero(chunk.widths)), tail, int(lines[-1]) - position.line


def _refuse_swallowed_rows(chunk: Chunk, record: int) -> None:
    """Raise if a quoted cell seems to hold whole rows, as two stray quotes would make it."""
    layout = chunk.layout
    rows = [line.split(layout.delimiter) for line in re.split("[\r\n]+", chunk.record(record))]
    if any(len(row) != len(layout.names) for row in rows):
        return
    # Lines of prose may have as many separators, but not numbers where the record has them.
    for cell, column in zip(chunk.cells(record), zip(*rows, strict=True), strict=False):
        if is_numeral(cell) and not all(
            is_numeral(own) or own.strip() in ("", *MISSING_NUMBER) for own in column
        ):
            return
    raise DataError(
        f"{layout.place(chunk.lines[record])}: a quote opens a cell that runs over {len(rows):,} "
        f"lines, each of which looks like a row. {_WITHOUT_QUOTING} If it is one cell, give "
        f"{option('quoting', True)}."
    )


def _repeated_headers(chunk: Chunk) -> Ints:
    """The records that repeat the header, as in files that were joined end to end."""
    layout = chunk.layout
    header = np.frombuffer(layout.header, np.uint8).copy()
    if layout.aligned:
        tabs_for_spaces(header, layout.text.quoting is not False)
    spare = chunk.ends - chunk.starts - len(header)
    suspects = np.flatnonzero(
        (spare >= 1) & (spare <= 2) & bool(re.search(rb"[A-Za-z]", layout.header))
    )
    for j, byte in enumerate(header):
        if not len(suspects):
            break
        suspects = suspects[chunk.data[chunk.starts[suspects] + j] == byte]
    return suspects[chunk.data[chunk.starts[suspects] + len(header)] <= _CR]


def require_full(chunk: Chunk) -> Chunk:
    """The chunk, if each of its records has a cell for each column."""
    if len(ragged := np.flatnonzero(chunk.widths != len(chunk.layout.names))):
        raise _ragged_error(chunk, ragged[0])
    return chunk


def _ragged_error(chunk: Chunk, record: int) -> DataError:
    layout, shown, width = chunk.layout, chunk.record(record), chunk.widths[record]
    advice = (
        f"A cell that holds {layout.separator!r} must be in quotes"
        if width > len(layout.names)
        else "Complete the line, or delete it if it is a note"
    )
    quotes = f" {_WITHOUT_QUOTING}" if '"' in shown and layout.text.quoting is None else ""
    return DataError(
        f"{layout.place(chunk.lines[record])}: expected {len(layout.names)} cells but found "
        f"{width}, in {shown[:60] + '…' * (len(shown) > 60)!r}. {advice}; or, if "
        f"that is not the separator, give the right one, as in {option('separator', ';')}.{quotes}"
    )
