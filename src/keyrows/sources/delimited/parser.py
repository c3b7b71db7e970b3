"""Records into typed columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from keyrows.errors import DataError
from keyrows.sources.categories import value_type
from keyrows.sources.delimited.bundles import Bundle
from keyrows.sources.delimited.cells import TEXT, Cells, Spelling
from keyrows.sources.delimited.findings import Findings, Survey, Use
from keyrows.sources.delimited.layout import Layout, encoding_error
from keyrows.sources.delimited.na_codes import NaEvidence, without_bare_na
from keyrows.sources.delimited.scan import unpadded
from keyrows.sources.delimited.shortcuts import NO_SHORTCUTS, Learner, Shortcuts
from keyrows.sources.forks import require_polars_threads
from keyrows.sources.row_set import RowSet
from keyrows.sources.text_format import option

_TRIAL_ROWS, _FEWEST_TRIAL_ROWS, _TRIAL_CELLS = 256, 16, 1 << 15


@dataclass(frozen=True)
class Request:
    """Which columns to read, and how."""

    columns: Sequence[str]
    labels: Mapping[str, Use] = field(default_factory=dict)
    only_in: Mapping[str, RowSet] = field(default_factory=dict)  # other rows are read as blank


class Dialect(NamedTuple):
    """What files must have in common to share a parser."""

    names: tuple[str, ...]
    folder_names: tuple[str, ...]
    delimiter: str
    spelling: Spelling

    @classmethod
    def of(cls, layout: Layout, request: Request) -> Dialect:
        decimal = _decimal_mark(layout, request.columns, request.labels)
        spelling = Spelling(decimal, layout.text.missing)
        return cls(tuple(layout.names), tuple(layout.file.keys), layout.delimiter, spelling)


class Parser:
    """Reads each column as the type that earlier rows had, and as text if that fails.

    Either way gives the same values, so threads may share a parser and take bundles in any order.
    """

    def __init__(self, dialect: Dialect, request: Request) -> None:
        self._dialect, self.request, self.spelling = dialect, request, dialect.spelling
        positions = {name: j for j, name in enumerate(dialect.names)}
        # To Polars a column is known by its position, since its name may be blank or repeated.
        self._places = {name: str(positions[name]) for name in request.columns if name in positions}
        self._folder_columns = [
            name
            for name in dialect.folder_names
            if name in request.columns and name not in positions
        ]
        self._learner = Learner(self.spelling)

    def only(self, columns: Sequence[str]) -> Parser:
        return Parser(self._dialect, replace(self.request, columns=columns))

    def parse(self, bundle: Bundle) -> tuple[pa.Table, Survey]:
        """The columns of a bundle that has records, and what each of them holds."""
        frame = self._typed_frame(bundle)
        table = self._to_arrow(frame)
        names = table.column_names
        # Marks that were given may be numbers, such as -999, so then no column is plain.
        survey = Survey(plain={} if self.spelling.missing else _count_numbers(frame, names))
        done = set().union(*survey.plain.values())
        others = {name: table[name].chunk(0) for name in names if name not in done}
        if not (others := others | self._folder_cells(bundle)):
            return table, survey
        columns = dict(zip(names, table.columns, strict=True))
        for name, column in others.items():
            if (rows := self.request.only_in.get(name)) is not None:
                kept = rows.bits.part(bundle.start, bundle.size).mask()
                column = pc.if_else(kept, column.cast(value_type(column.type)), None)
            columns[name], survey.findings[name] = self._interpret(name, column, bundle)
        return pa.table(columns), survey

    def texts(self, bundle: Bundle) -> dict[str, pa.Array]:
        """The columns as text."""
        return self._columns(self._read_as_text(bundle)) | self._folder_cells(bundle)

    def _typed_frame(self, bundle: Bundle) -> pl.DataFrame:
        """With as many columns as possible read straight to their types, and the others as text."""
        text = bundle.text()
        if not self._learner.has_learnt:
            rows = max(_TRIAL_CELLS // len(self._dialect.names), _FEWEST_TRIAL_ROWS)
            first = bundle.locate(0)[0].take(slice(min(rows, _TRIAL_ROWS)))
            self._learn(self._read_as_text(Bundle([first])))
        with suppress(pl.exceptions.PolarsError):
            return self._read_by_shortcuts(text)
        self._learn(as_text := self._read_as_text(bundle))
        with suppress(pl.exceptions.PolarsError):
            return self._read_by_shortcuts(text)  # quicker than looking at each column's cells
        return as_text

    def _read_by_shortcuts(self, text: bytes) -> pl.DataFrame:
        shortcuts = self._learner.shortcuts.safe_for(text, self.spelling)
        plain = unpadded(text, self._dialect.delimiter) if shortcuts.padded else text
        return self._read(plain, shortcuts)

    def _read_as_text(self, bundle: Bundle) -> pl.DataFrame:
        try:
            return self._read(bundle.text(), NO_SHORTCUTS)
        except pl.exceptions.PolarsError as error:
            for chunk in bundle.chunks[:-1]:  # so that the error names the right file
                self._read_as_text(Bundle([chunk]))
            layout = bundle.chunks[-1].layout
            if "utf" in str(error).lower():
                raise encoding_error(layout.file, layout.text) from error
            raise DataError(f"Cannot parse {layout.file.name}: {error}") from error

    def _folder_cells(self, bundle: Bundle) -> dict[str, pa.Array]:
        return {name: bundle.folder_cells(name) for name in self._folder_columns}

    def _read(self, text: bytes, shortcuts: Shortcuts) -> pl.DataFrame:
        if not self._places:
            return pl.DataFrame()
        places, width = self._places, len(self._dialect.names)
        schema: dict[str, Any] = dict.fromkeys(map(str, range(width)), pl.String)
        for name in self.request.labels.keys() & places.keys():
            # Polars finds the distinct cells as it reads, which is quicker than a later search.
            schema[places[name]] = pl.Categorical(pl.Categories.random())
        schema |= {places[name]: kind for name, kind in shortcuts.kinds.items()}
        marks = {places[n]: mark for n, mark in shortcuts.marks.items() if n in shortcuts.kinds}
        sniffed = text.startswith((b"x", b"(", b"\x1f"))  # Polars takes "x^2" for zlib data
        require_polars_threads()
        return pl.read_csv(
            b"\n" + text if sniffed else text,
            has_header=False,
            skip_lines=int(sniffed),
            separator=self._dialect.delimiter,
            schema=schema,
            columns=list(map(int, places.values())) if len(places) < width else None,
            null_values=marks or None,
            decimal_comma=self.spelling.decimal == ",",
        )

    def _to_arrow(self, frame: pl.DataFrame) -> pa.Table:
        """With the columns' own names, and each in one chunk."""
        names = {place: name for name, place in self._places.items()}
        table = frame.rechunk().to_arrow()
        return table.rename_columns([names[place] for place in frame.columns])

    def _columns(self, frame: pl.DataFrame) -> dict[str, pa.Array]:
        table = self._to_arrow(frame)
        return {n: own.chunk(0) for n, own in zip(table.column_names, table.columns, strict=True)}

    def _learn(self, as_text: pl.DataFrame) -> None:
        texts, left_out = self._columns(as_text), {*self.request.labels, *self.request.only_in}
        self._learner.learn({name: own for name, own in texts.items() if name not in left_out})

    def _interpret(self, name: str, column: pa.Array, bundle: Bundle) -> tuple[pa.Array, Findings]:
        use = self.request.labels.get(name)
        if use is Use.QUOTED_NA:
            cells = without_bare_na(name, column, self.spelling, bundle)
            return cells.labels(), Findings({TEXT})
        if pa.types.is_primitive(column.type):
            return self._as_values(column, bundle)
        cells = Cells(column, self.spelling)
        if use:
            column, found = _as_labels(cells, use, bundle)
        elif (values := cells.values()) is not None:
            column, found = self._as_values(values, bundle)
        else:
            record, cell = cells.first_stray()
            column, found = cells.labels(), Findings({TEXT}, stray=(bundle.place(record), cell))
            found.numerals, found.words = cells.count_numerals()
        if self.spelling.missing is None and cells.kind in (TEXT, pa.null()):
            found.na = NaEvidence.of(name, cells, bundle)
        return column, found

    def _as_values(self, values: pa.Array, bundle: Bundle) -> tuple[pa.Array, Findings]:
        count = len(values) - values.null_count
        if pa.types.is_boolean(values.type) and count:
            first = pc.index(values.is_valid(), True).as_py()
            flag = bundle.place(first), str(values[first])
            return values, Findings({values.type}, words=count, stray=flag)
        return self.spelling.without_codes(values), Findings({values.type}, numerals=count)


def _as_labels(cells: Cells, use: Use, bundle: Bundle) -> tuple[pa.Array, Findings]:
    if use is Use.TEXT or cells.kind == TEXT:
        return cells.labels(), Findings({TEXT})
    if use is Use.CODES or (styles := cells.whole_styles()) is None:
        return cells.labels(as_codes=True), Findings(has_codes=True)
    found = Findings({cells.kind})
    for chunk, span in bundle.spans():
        own = cells.part(span).whole_styles() if len(styles) > 1 else styles
        found.whole_styles |= {(chunk.layout.file.path, style) for style in own or ()}
    return cells.coded_values(), found


def parsers_for(layouts: Sequence[Layout], request: Request) -> list[tuple[Layout, Parser]]:
    """Each file with its parser. Files of one dialect share it, and so what it learns."""
    dialects = [Dialect.of(layout, request) for layout in layouts]
    parsers = {dialect: Parser(dialect, request) for dialect in set(dialects)}
    return [(layout, parsers[own]) for layout, own in zip(layouts, dialects, strict=True)]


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
