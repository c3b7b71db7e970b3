"""Text cut into chunks of whole records, each with the right number of cells.

Polars pads short lines, turns blank ones into rows and gives no line numbers, so it sees only
what has passed through here.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from keyrows.arrays import Array, Ints
from keyrows.errors import DataError
from keyrows.sources.delimited.layout import Layout, Position, open_text
from keyrows.sources.delimited.scan import scan
from keyrows.sources.text_format import option

CHUNK_BYTES = 8 << 20

_LONGEST_RECORD = 64 << 20
_LF, _CR = b"\n\r"
_TOTALS = re.compile(rb'[\s",;|]*((?:grand )?totals?|sum)[\s:"]*?[,;|\t]', re.IGNORECASE)


@dataclass(frozen=True)
class Chunk:
    """Some records, as spans of `data`."""

    position: Position
    data: Array
    starts: Array
    ends: Array
    lines: Array  # on which each record starts
    totals: tuple[str, ...] = ()  # the place of a closing row of totals, which is no record

    @property
    def size(self) -> int:
        return len(self.starts)

    def take(self, which: Ints | slice) -> Chunk:
        return replace(
            self, starts=self.starts[which], ends=self.ends[which], lines=self.lines[which]
        )

    def text(self) -> bytes:
        """The records, one after another."""
        gaps = np.flatnonzero(self.starts[1:] != self.ends[:-1])
        runs = zip(self.starts[np.r_[0, gaps + 1]], self.ends[np.r_[gaps, -1]], strict=True)
        return b"".join(self.data.data[start:end] for start, end in runs)


def chunks(layout: Layout, position: Position | None = None) -> Iterator[Chunk]:
    """The records from the top, or from the position of an earlier chunk, cut just as before."""
    offset, line = position or layout.body
    with open_text(layout.file, layout.text) as stream:
        if layout.seekable:
            stream.seek(offset)
        else:
            stream.read(offset)
        tail, final = np.empty(0, np.uint8), False
        while not final:
            data = np.empty(max(CHUNK_BYTES, 2 * len(tail)) + 1, np.uint8)
            data[: len(tail)] = tail
            size = len(tail)
            while size < len(data) - 1 and (count := stream.readinto(data[size:-1])):
                size += count
            data[size] = _LF  # ends a last line that has no ending
            final = size < len(data) - 1
            chunk, tail, lines = _cut(layout, data[: size + final], Position(offset, line), final)
            offset, line = offset + size - len(tail), line + lines
            yield chunk


def _cut(layout: Layout, data: Array, position: Position, final: bool) -> tuple[Chunk, Array, int]:
    """The whole records of `data`, the bytes after them, and the number of lines that they fill."""
    found = np.empty((len(data) + 1, 3), np.int32)  # only the rows that are filled take memory
    found[0] = 0
    count, misquoted = scan(data, ord(layout.separator), len(layout.names), found)
    ends, lines, widths = np.ascontiguousarray(found[: count + 1].T)
    chunk = Chunk(position, data, ends[:-1], ends[1:], lines[:-1] + np.int64(position.line))
    tail, widths = data[ends[-1] :], widths[1:]
    widths[_repeated_headers(chunk, layout.header)] = 0
    kept = np.flatnonzero(widths)
    if final and len(kept) > 1 and _is_totals(chunk, kept[-1]):
        chunk, kept = replace(chunk, totals=(layout.place(chunk.lines[kept[-1]]),)), kept[:-1]
    if len(ragged := kept[widths[kept] != len(layout.names)]):
        raise _ragged_error(layout, chunk, ragged[0], widths[ragged[0]])
    if misquoted or len(tail) > (0 if final else _LONGEST_RECORD):
        raise DataError(
            f"{layout.place(position.line + int(lines[-1]))}: a quoted cell does not "
            'close at its end. A quote inside quotes must be doubled, as in "5"" nail".'
        )
    return chunk.take(kept), tail, int(lines[-1])


def _repeated_headers(chunk: Chunk, header: bytes) -> Ints:
    """Files that were joined end to end bring their headers with them."""
    spare = chunk.ends - chunk.starts - len(header)
    suspects = np.flatnonzero((spare >= 1) & (spare <= 2) & bool(re.search(rb"[A-Za-z]", header)))
    for j, byte in enumerate(header):
        if not len(suspects):
            break
        suspects = suspects[chunk.data[chunk.starts[suspects] + j] == byte]
    return suspects[chunk.data[chunk.starts[suspects] + len(header)] <= _CR]


def _is_totals(chunk: Chunk, record: int) -> bool:
    """Whether the record is labelled Total, and that is not a level which others have too."""
    start = chunk.starts[record]
    label = _TOTALS.match(chunk.data[start : chunk.ends[record]].tobytes())
    return label is not None and label[1] not in chunk.data[:start].tobytes()


def _ragged_error(layout: Layout, chunk: Chunk, record: int, width: int) -> DataError:
    text = chunk.data[chunk.starts[record] : chunk.ends[record]].tobytes()
    shown = text.decode(errors="replace").strip("\r\n")
    advice = (
        f"A cell that holds {layout.separator!r} must be in quotes"
        if width > len(layout.names)
        else "Complete the line, or delete it if it is a note"
    )
    return DataError(
        f"{layout.place(chunk.lines[record])}: expected {len(layout.names)} cells but found "
        f"{width}, in {shown[:60] + '…' * (len(shown) > 60)!r}. {advice}; or, if "
        f"that is not the separator, give the right one, as in {option('separator', ';')}."
    )
