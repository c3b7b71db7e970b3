"""Chunks of one file into typed columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from keyrows.errors import DataError
from keyrows.sources.delimited.cells import TEXT, Cells, Spelling
from keyrows.sources.delimited.findings import Findings, Survey, Use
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

    def parse(self, chunk: Chunk) -> tuple[pa.Table, Survey]:
        """The columns of a chunk that has records, and what each of them holds."""
        frame = self._typed_frame(chunk)
        table = self._to_arrow(frame)
        names = table.column_names
        # Marks that were given may be numbers, such as -999, so then no column is plain.
        survey = Survey(plain={} if self.spelling.missing else _count_numbers(frame, names))
        done = set().union(*survey.plain.values())
        others = {name: table[name].chunk(0) for name in names if name not in done}
        if not (others := others | self._folder_cells(chunk.size)):
            return table, survey
        columns = dict(zip(names, table.columns, strict=True))
        for name, column in others.items():
            columns[name], survey.findings[name] = self._interpret(name, column, chunk)
        return pa.table(columns), survey

    def cells(self, text: bytes, size: int) -> dict[str, pa.Array]:
        """The columns of `size` records, as text."""
        return self._columns(self._read(text)) | self._folder_cells(size)

    def _typed_frame(self, chunk: Chunk) -> pl.DataFrame:
        """With as many columns as possible read straight to their types, and the others as text."""
        text = chunk.text()
        if not self._learner.has_learnt:
            rows = max(_TRIAL_CELLS // len(self.layout.names), _FEWEST_TRIAL_ROWS)
            self._learn(self._read(chunk.take(slice(min(rows, _TRIAL_ROWS))).text()))
        with suppress(pl.exceptions.PolarsError):
            return self._read_by_shortcuts(text)
        self._learn(as_text := self._read(text))
        with suppress(pl.exceptions.PolarsError):
            return self._read_by_shortcuts(text)  # quicker than looking at each column's cells
        return as_text

    def _read_by_shortcuts(self, text: bytes) -> pl.DataFrame:
        shortcuts = self._learner.shortcuts.safe_for(text, self.spelling)
        plain = unpadded(text, self.layout.delimiter) if shortcuts.padded else text
        return self._read(plain, shortcuts)

    def _folder_cells(self, size: int) -> dict[str, pa.Array]:
        columns = self.layout.file.key_columns(self._folder_columns, size)
        return {name: column.cast(pa.large_string()) for name, column in columns.items()}

    def _read(self, text: bytes, shortcuts: Shortcuts = NO_SHORTCUTS) -> pl.DataFrame:
        if not self._places:
            return pl.DataFrame()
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
            return pl.read_csv(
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

    def _to_arrow(self, frame: pl.DataFrame) -> pa.Table:
        """With the columns' own names, and each in one chunk."""
        names = {place: name for name, place in self._places.items()}
        table = frame.rechunk().to_arrow()
        return table.rename_columns([names[place] for place in frame.columns])

    def _columns(self, frame: pl.DataFrame) -> dict[str, pa.Array]:
        table = self._to_arrow(frame)
        return {n: own.chunk(0) for n, own in zip(table.column_names, table.columns, strict=True)}

    def _learn(self, as_text: pl.DataFrame) -> None:
        texts = self._columns(as_text)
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
        found = Findings({cells.kind}, whole_styles={(path, style) for style in styles})
        return cells.coded_values(), found


def _count_numbers(frame: pl.DataFrame, names: Sequence[str]) -> dict[pa.DataType, Counter[str]]:
    """For the columns that were read as numbers, by type: how many cells are not missing."""
    whole, real, size = Counter[str](), Counter[str](), len(frame)
    gaps = frame.null_count().row(0) if names else ()
    for name, kind, count in zip(names, frame.dtypes, gaps, strict=True):
        if isinstance(kind, pl.Int64 | pl.Float64):
            (whole if isinstance(kind, pl.Int64) else real)[name] = size - count
    return {pa.int64(): whole, pa.float64(): real}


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
