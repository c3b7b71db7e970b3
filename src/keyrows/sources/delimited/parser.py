"""Chunks of one file into typed columns."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from keyrows.errors import DataError
from keyrows.sources.delimited.cells import (
    TEXT,
    Cells,
    Findings,
    Spelling,
    Use,
    is_bare_float,
)
from keyrows.sources.delimited.layout import Layout, encoding_error
from keyrows.sources.delimited.records import Chunk
from keyrows.sources.forks import require_polars_threads
from keyrows.sources.text_format import option

_POLARS_TYPES = {pa.int64(): pl.Int64, pa.float64(): pl.Float64, pa.bool_(): pl.Boolean}
_REHEARSAL_ROWS = 256


class _Shortcut(NamedTuple):
    """How Polars can read a column straight to its type."""

    kind: pa.DataType
    mark: str | None  # the one mark of a missing value that has been met


class Parser:
    """Reads each column as the last chunk showed it to be, and looks at the text if that fails.

    Either way gives the same values, so threads may share a parser and take chunks in any order.
    """

    def __init__(self, layout: Layout, columns: Sequence[str], labels: Mapping[str, Use]) -> None:
        self.layout = layout
        self.spelling = Spelling(_decimal_mark(layout, columns, labels), layout.text.missing)
        positions = {name: j for j, name in enumerate(layout.names)}
        self._positions = {name: positions[name] for name in columns if name in positions}
        self._folder_columns = [name for name in columns if name not in positions]
        self._labels = labels
        self._shortcuts: dict[str, _Shortcut] | None = None

    def parse(self, chunk: Chunk) -> tuple[dict[str, pa.Array], dict[str, Findings]]:
        """The columns of a chunk that has records, and what each of them holds."""
        text = chunk.text()
        if self._shortcuts is None:
            self._learn(self._read(chunk.take(slice(_REHEARSAL_ROWS)).text(), {}))
        read = None
        with suppress(pl.exceptions.PolarsError):
            read = self._read(text, self._usable_shortcuts(text))
        if read is None:
            self._learn(read := self._read(text, {}))
        columns, findings = {}, {}
        for name, column in (read | self._folder_cells(chunk.size)).items():
            columns[name], findings[name] = self._interpret(name, column, chunk)
        return columns, findings

    def cells(self, text: bytes, size: int) -> dict[str, pa.Array]:
        """The columns of `size` records, as text."""
        return self._read(text, {}) | self._folder_cells(size)

    def _folder_cells(self, size: int) -> dict[str, pa.Array]:
        columns = self.layout.file.key_columns(self._folder_columns, size)
        return {name: column.cast(pa.large_string()) for name, column in columns.items()}

    def _read(self, text: bytes, shortcuts: Mapping[str, _Shortcut]) -> dict[str, pa.Array]:
        if not self._positions:
            return {}
        schema: dict[str, Any] = {str(j): pl.String for j in range(len(self.layout.names))}
        for name in self._labels.keys() & self._positions.keys():
            # Polars finds the distinct cells as it reads, which is quicker than a later search.
            schema[str(self._positions[name])] = pl.Categorical(pl.Categories.random())
        marks = {}
        for name, (kind, mark) in shortcuts.items():
            schema[str(self._positions[name])] = _POLARS_TYPES[kind]
            if mark:
                marks[str(self._positions[name])] = mark
        sniffed = text.startswith((b"x", b"(", b"\x1f"))  # Polars takes "x^2" for zlib data
        require_polars_threads()
        try:
            frame = pl.read_csv(
                b"\n" + text if sniffed else text,
                has_header=False,
                skip_lines=int(sniffed),
                separator=self.layout.delimiter,
                schema=schema,
                columns=list(self._positions.values()),
                null_values=marks or None,
                decimal_comma=self.spelling.decimal == ",",
            )
        except pl.exceptions.PolarsError as error:
            if shortcuts:
                raise
            if "utf" in str(error).lower():
                raise encoding_error(self.layout.file, self.layout.text) from error
            raise DataError(f"Cannot parse {self.layout.file.name}: {error}") from error
        table = frame.rechunk().to_arrow()
        return {name: table[str(j)].chunk(0) for name, j in self._positions.items()}

    def _learn(self, texts: Mapping[str, pa.Array]) -> None:
        found = {n: self._shortcut(cells) for n, cells in texts.items() if n not in self._labels}
        self._shortcuts = {name: shortcut for name, shortcut in found.items() if shortcut}

    def _shortcut(self, column: pa.Array) -> _Shortcut | None:
        if self.spelling.decimal != "," and is_bare_float(column):
            return _Shortcut(pa.float64(), None)
        cells = Cells(column, self.spelling)
        if (values := cells.values()) is None or values.type not in _POLARS_TYPES:
            return None
        if (marks := cells.marks_if_plain()) is None or len(marks) > 1:
            return None
        return _Shortcut(values.type, marks[0] if marks else None)

    def _usable_shortcuts(self, text: bytes) -> dict[str, _Shortcut]:
        shortcuts = self._shortcuts or {}
        if self.spelling.decimal == "," and b"." in text:
            # Polars takes a point as a decimal mark even then, and so would misread 1.234.
            return {name: each for name, each in shortcuts.items() if each.kind != pa.float64()}
        return shortcuts

    def _interpret(self, name: str, column: pa.Array, chunk: Chunk) -> tuple[pa.Array, Findings]:
        if name in self._labels:
            return self._as_labels(column, self._labels[name])
        values = column
        if column.type not in _POLARS_TYPES:
            cells = Cells(column, self.spelling)
            if (values := cells.values()) is None:
                found = Findings({TEXT}, na_among_codes=cells.has_na_among_codes())
                record, cell = cells.first_stray()
                found.numerals, found.words = cells.count_numerals()
                found.stray = self.layout.place(chunk.lines[record]), cell
                return cells.labels(), found
        count = len(values) - values.null_count
        if values.type == pa.bool_() and count:
            first = pc.index(values.is_valid(), True).as_py()
            flag = self.layout.place(chunk.lines[first]), str(values[first])
            return values, Findings({values.type}, words=count, stray=flag)
        return self.spelling.without_codes(values), Findings({values.type}, numerals=count)

    def _as_labels(self, column: pa.Array, use: Use) -> tuple[pa.Array, Findings]:
        cells = Cells(column, self.spelling)
        if use is Use.TEXT or cells.kind == TEXT:
            return cells.labels(), Findings({TEXT}, na_among_codes=cells.has_na_among_codes())
        if use is Use.CODES or (styles := cells.whole_styles()) is None:
            return cells.labels(as_codes=True), Findings(has_codes=True)
        path = self.layout.file.path
        return cells.coded_values(), Findings(
            {cells.kind}, whole_styles={(path, s) for s in styles}
        )


def _decimal_mark(layout: Layout, columns: Collection[str], labels: Collection[str]) -> str | None:
    """The file's mark, or None if it has shown none and these columns can do without."""
    if layout.decimal:
        return layout.decimal
    for name, cell in layout.doubtful.items():
        if name in columns and name not in labels:
            raise DataError(
                f"{layout.file.name}, column {name!r}: the mark in {cell!r} could be for decimals "
                f"or for thousands. Give the decimal mark: {option('decimal', ',')}, or '.'."
            )
    return None
