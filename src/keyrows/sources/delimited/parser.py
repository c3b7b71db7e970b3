"""Chunks of one file into typed columns."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from keyrows.errors import DataError
from keyrows.sources.delimited.cells import TEXT, Cells, Spelling
from keyrows.sources.delimited.findings import Findings, Use
from keyrows.sources.delimited.layout import Layout, encoding_error
from keyrows.sources.delimited.records import Chunk
from keyrows.sources.delimited.scan import unpadded
from keyrows.sources.delimited.shortcuts import NO_SHORTCUTS, Learner, Shortcuts
from keyrows.sources.forks import require_polars_threads
from keyrows.sources.text_format import option

_TRIAL_ROWS, _FEWEST_TRIAL_ROWS, _TRIAL_CELLS = 256, 16, 1 << 15


class Parser:
    """Reads each column as the type that earlier rows had, and as text if that fails.

    Either way gives the same values, so threads may share a parser and take chunks in any order.
    """

    def __init__(
        self,
        layout: Layout,
        columns: Sequence[str],
        labels: Mapping[str, Use],
        like: Parser | None = None,
    ) -> None:
        """`like` is the parser of another file of the table. The two share what they learn."""
        self.layout = layout
        self.spelling = Spelling(_decimal_mark(layout, columns, labels), layout.text.missing)
        positions = {name: j for j, name in enumerate(layout.names)}
        # To Polars a column is known by its position, since its name may be blank or repeated.
        self._places = {name: str(positions[name]) for name in columns if name in positions}
        self._folder_columns = [name for name in columns if name not in positions]
        self._labels = labels
        shares = like and (like.spelling, like.layout.names) == (self.spelling, layout.names)
        self._learner: Learner = like._learner if like and shares else Learner(self.spelling)

    def only(self, columns: Sequence[str]) -> Parser:
        return Parser(self.layout, columns, self._labels)

    def parse(self, chunk: Chunk) -> tuple[dict[str, pa.Array], dict[str, Findings]]:
        """The columns of a chunk that has records, and what each of them holds."""
        text = chunk.text()
        if not self._learner.has_learnt:
            rows = max(_TRIAL_CELLS // len(self.layout.names), _FEWEST_TRIAL_ROWS)
            self._learn(self._read(chunk.take(slice(min(rows, _TRIAL_ROWS))).text()))
        if (read := self._read_quickly(text)) is None:
            self._learn(read := self._read(text))
            read = self._read_quickly(text) or read  # quicker than looking at each column's cells
        columns, findings = {}, {}
        for name, column in (read | self._folder_cells(chunk.size)).items():
            columns[name], findings[name] = self._interpret(name, column, chunk)
        return columns, findings

    def cells(self, text: bytes, size: int) -> dict[str, pa.Array]:
        """The columns of `size` records, as text."""
        return self._read(text) | self._folder_cells(size)

    def _read_quickly(self, text: bytes) -> dict[str, pa.Array] | None:
        """None if the shortcuts do not suit these records."""
        shortcuts = self._learner.shortcuts.safe_for(text, self.spelling)
        plain = unpadded(text, self.layout.delimiter) if shortcuts.padded else text
        with suppress(pl.exceptions.PolarsError):
            return self._read(plain, shortcuts)
        return None

    def _folder_cells(self, size: int) -> dict[str, pa.Array]:
        columns = self.layout.file.key_columns(self._folder_columns, size)
        return {name: column.cast(pa.large_string()) for name, column in columns.items()}

    def _read(self, text: bytes, shortcuts: Shortcuts = NO_SHORTCUTS) -> dict[str, pa.Array]:
        if not self._places:
            return {}
        places = self._places
        schema: dict[str, Any] = dict.fromkeys(map(str, range(len(self.layout.names))), pl.String)
        for name in self._labels.keys() & places.keys():
            # Polars finds the distinct cells as it reads, which is quicker than a later search.
            schema[places[name]] = pl.Categorical(pl.Categories.random())
        schema |= {places[name]: kind for name, kind in shortcuts.kinds.items()}
        marks = {places[n]: mark for n, mark in shortcuts.marks.items() if n in shortcuts.kinds}
        some = list(map(int, places.values())) if len(places) < len(schema) else None
        sniffed = text.startswith((b"x", b"(", b"\x1f"))  # Polars takes "x^2" for zlib data
        require_polars_threads()
        try:
            frame = pl.read_csv(
                b"\n" + text if sniffed else text,
                has_header=False,
                skip_lines=int(sniffed),
                separator=self.layout.delimiter,
                schema=schema,
                columns=some,
                null_values=marks or None,
                decimal_comma=self.spelling.decimal == ",",
            )
        except pl.exceptions.PolarsError as error:
            if shortcuts.kinds:
                raise
            if "utf" in str(error).lower():
                raise encoding_error(self.layout.file, self.layout.text) from error
            raise DataError(f"Cannot parse {self.layout.file.name}: {error}") from error
        table = frame.rechunk().to_arrow()
        columns = dict(zip(table.column_names, table.columns, strict=True))
        return {name: columns[place].chunk(0) for name, place in places.items()}

    def _learn(self, texts: Mapping[str, pa.Array]) -> None:
        self._learner.learn({name: own for name, own in texts.items() if name not in self._labels})

    def _interpret(self, name: str, column: pa.Array, chunk: Chunk) -> tuple[pa.Array, Findings]:
        if name in self._labels:
            return self._as_labels(column, self._labels[name])
        values = column
        if not pa.types.is_primitive(column.type):  # it was read as text
            cells = Cells(column, self.spelling)
            if (values := cells.values()) is None:
                found = Findings({TEXT}, na_among_codes=cells.has_na_among_codes())
                record, cell = cells.first_stray()
                found.numerals, found.words = cells.count_numerals()
                found.stray = self.layout.place(chunk.lines[record]), cell
                return cells.labels(), found
        count = len(values) - values.null_count
        if pa.types.is_boolean(values.type) and count:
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
