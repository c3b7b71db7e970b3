"""Text files as one table."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from keyrows.arrays import Ints
from keyrows.errors import DataError, listing, warn
from keyrows.sources.base import (
    HEAD_ROWS,
    Batch,
    ConvertedPartition,
    Expect,
    Reading,
    Source,
    Workers,
)
from keyrows.sources.cell_text import typed
from keyrows.sources.delimited.cells import TEXT
from keyrows.sources.delimited.findings import Findings, Survey, Use
from keyrows.sources.delimited.layout import find_layout, is_unnamed
from keyrows.sources.delimited.loading import load
from keyrows.sources.delimited.numbers import advice
from keyrows.sources.delimited.parser import Parser
from keyrows.sources.delimited.picking import pick_cells
from keyrows.sources.locations import File
from keyrows.sources.matching import all_names, require_columns
from keyrows.sources.text_format import TextFormat, option


class _Parsed(NamedTuple):
    """A reading, and what was asked for when it was made."""

    reading: Reading
    expect: Mapping[str, Expect]
    local: bool

    def serves(self, name: str, expect: Expect | None) -> bool:
        """Whether a column would be read as it was here."""
        if (kind := self.reading.types.get(name)) is None:
            return False
        unasked_text = kind == TEXT and name not in self.expect
        return expect is self.expect.get(name) or (
            unasked_text and expect in (Expect.TEXT, Expect.LABEL)
        )


class DelimitedSource(Source):
    """It keeps what it has parsed, and serves later requests from that where it can."""

    parsed = True

    def __init__(self, files: Sequence[tuple[File, TextFormat]], wanted: Collection[str]) -> None:
        self._layouts = [find_layout(file, text, wanted) for file, text in files]
        names = all_names([*each.names, *each.file.keys] for each in self._layouts)
        self.names = [name for name in names if name in wanted or not is_unnamed(name)]
        self._types: dict[str, pa.DataType] = {}  # of the columns that have been read whole
        self._kept: list[_Parsed] = []

    def read(
        self, columns: Sequence[str], workers: Workers, expect: Mapping[str, Expect] | None = None
    ) -> Reading:
        expect = dict(expect or {})
        for kept in self._kept:
            if kept.local == workers.local and all(kept.serves(n, expect.get(n)) for n in columns):
                return kept.reading.only(columns)
        self._kept.append(_Parsed(self._parse(columns, workers, expect), expect, workers.local))
        return self._kept[-1].reading

    def _parse(
        self, columns: Sequence[str], workers: Workers, expect: Mapping[str, Expect]
    ) -> Reading:
        for layout in self._layouts:
            require_columns(layout.file, layout.names, columns)
        uses = {Expect.TEXT: Use.TEXT, Expect.NOTED: Use.TEXT, Expect.LABEL: Use.LABELS}
        labels = {name: uses[expected] for name, expected in expect.items() if expected in uses}
        while True:
            first = Parser(self._layouts[0], columns, labels)
            parsers = [first, *(Parser(each, columns, labels, first) for each in self._layouts[1:])]
            partitions, survey = load(parsers, workers)
            if not partitions:
                raise DataError(f"{self._layouts[0].file.name} has a header but no rows.")
            found = {name: survey.of_column(name) for name in columns}
            types = {name: _column_type(name, found[name], expect.get(name)) for name in columns}
            late = {name: use for name in columns if (use := found[name].second_reading)}
            if not late:
                break
            # Some chunks of these passed for numbers, and lost their spelling.
            labels |= late
            del partitions
        noted = {name for name in columns if expect.get(name) is Expect.NOTED}
        _warn_of_doubts(survey, noted)
        self._types |= {name: kind for name, kind in types.items() if name not in noted}
        if any(pa.null() in found.kinds for found in survey.findings.values()):
            partitions = [
                ConvertedPartition(each, partial(_with_typed_blanks, types)) for each in partitions
            ]
        return Reading(types, partitions)

    def head(self, name: str, workers: Workers) -> pa.Array:
        return typed(self.pick(np.arange(HEAD_ROWS), workers))[name].combine_chunks()

    def pick(self, rows: Ints, workers: Workers) -> pa.Table:
        """Every cell as it was typed. `typed` turns such a table into numbers and flags."""
        return pick_cells(self._layouts, rows, self._types)


def _with_typed_blanks(types: Mapping[str, pa.DataType], batch: Batch) -> Batch:
    """Give a column's type to a chunk in which it was blank, and so showed none."""
    blank = [field.name for field in batch.to_arrow().schema if field.type == pa.null()]
    nulls = {name: pa.nulls(batch.size, types[name]) for name in blank}
    return Batch({**batch.columns, **nulls}, batch.size)


def _column_type(name: str, found: Findings, expect: Expect | None) -> pa.DataType:
    """The type of a whole column. Mostly numbers with some text is a mistake, not a factor."""
    if expect in (Expect.TEXT, Expect.NOTED):
        return TEXT
    numeric = expect is Expect.NUMBER or (expect is None and found.numerals > found.words)
    if numeric and found.kind == TEXT and found.stray:
        place, cell = found.stray
        written = name if name.isidentifier() else f"`{name}`"
        raise DataError(
            f"{place}, column {name!r}: {cell[:60]!r} is not a number. {advice(cell[:60], written)}"
        )
    return found.kind


def _warn_of_doubts(survey: Survey, noted: Collection[str]) -> None:
    for place in survey.totals:
        warn(f"{place} is a row of totals, and was left out. If it is data, change its label.")
    if coded := [
        name
        for name, found in survey.findings.items()
        if found.na_among_codes and name not in noted
    ]:
        warn(
            f"NA was read as missing in {listing(coded)}, whose other values look like codes. "
            f"If it is a code too, give {option('missing', '')}."
        )
