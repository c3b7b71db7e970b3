"""Text files as one table."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from keyrows.arrays import Ints
from keyrows.errors import DataError, warn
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
from keyrows.sources.delimited.findings import Findings, Use
from keyrows.sources.delimited.layout import find_layouts, is_unnamed
from keyrows.sources.delimited.loading import load
from keyrows.sources.delimited.numbers import advice
from keyrows.sources.delimited.parser import Request, parsers_for
from keyrows.sources.delimited.picking import Known, pick_cells
from keyrows.sources.locations import File
from keyrows.sources.matching import all_names, require_columns
from keyrows.sources.row_set import RowSet
from keyrows.sources.text_format import TextFormat


@dataclass(frozen=True)
class _Parsed:
    """A reading, what was asked for when it was made, and what its columns were found to hold."""

    reading: Reading
    expect: Mapping[str, Expect]
    only_in: Mapping[str, RowSet]
    local: bool
    found: Mapping[str, Findings]

    def serves(self, name: str, expect: Expect | None, only_in: RowSet | None) -> bool:
        """Whether a column would be read as it was here."""
        if (kind := self.reading.types.get(name)) is None or only_in != self.only_in.get(name):
            return False
        unasked_text = kind == TEXT and name not in self.expect and not self.fault(name)
        return expect is self.expect.get(name) or (
            unasked_text and expect in (Expect.TEXT, Expect.LABEL)
        )

    def fault(self, name: str) -> DataError | None:
        return _fault(name, self.found[name], self.expect.get(name))

    def is_mixed(self, name: str, expect: Expect | None) -> bool:
        found = self.found[name]
        has_both = expect in (None, Expect.NUMBER) and found.kind == TEXT and found.numerals > 0
        return has_both or self.fault(name) is not None


class DelimitedSource(Source):
    """It keeps what it has parsed, and serves later requests from that where it can."""

    parsed = True

    def __init__(self, files: Sequence[tuple[File, TextFormat]], wanted: Collection[str]) -> None:
        self._layouts = find_layouts(files, wanted)
        names = all_names([*each.names, *each.file.keys] for each in self._layouts)
        self.names = [name for name in names if name in wanted or not is_unnamed(name)]
        self._only_in: Mapping[str, RowSet] = {}
        self._known: dict[str, Known] = {}  # of the columns that have been read whole
        self._kept: list[_Parsed] = []

    def read(
        self, columns: Sequence[str], workers: Workers, expect: Mapping[str, Expect] | None = None
    ) -> Reading:
        parsed = self._parsed(columns, workers, expect or {})
        for fault in filter(None, map(parsed.fault, columns)):
            raise fault
        self._known |= {
            name: Known(parsed.reading.types[name], parsed.found[name].na)
            for name in columns
            if name not in self._only_in and parsed.expect.get(name) is not Expect.NOTED
        }
        return parsed.reading.only(columns)

    def mixed_columns(
        self, columns: Sequence[str], workers: Workers, expect: Mapping[str, Expect]
    ) -> set[str]:
        parsed = self._parsed(columns, workers, expect)
        return {name for name in columns if parsed.is_mixed(name, expect.get(name))}

    def reading_only(self, rows: RowSet, columns: Collection[str]) -> Source:
        source = copy(self)  # which shares what is kept
        source._only_in = dict.fromkeys(columns, rows)
        return source

    def _parsed(
        self, columns: Sequence[str], workers: Workers, expect: Mapping[str, Expect]
    ) -> _Parsed:
        for kept in self._kept:
            served = (kept.serves(n, expect.get(n), self._only_in.get(n)) for n in columns)
            if kept.local == workers.local and all(served):
                return kept
        self._kept.append(self._parse(columns, workers, dict(expect)))
        return self._kept[-1]

    def _parse(
        self, columns: Sequence[str], workers: Workers, expect: Mapping[str, Expect]
    ) -> _Parsed:
        for layout in self._layouts:
            require_columns(layout.file, layout.names, columns)
        uses = {Expect.TEXT: Use.TEXT, Expect.NOTED: Use.TEXT, Expect.LABEL: Use.LABELS}
        labels = {name: uses[expected] for name, expected in expect.items() if expected in uses}
        request = Request(columns, labels, self._only_in)
        partitions, survey = load(parsers_for(self._layouts, request), workers)
        if not partitions:
            raise DataError(f"{self._layouts[0].file.name} has a header but no rows.")
        found = {name: survey.of_column(name) for name in columns}
        if late := _second_readings(found, expect):
            del partitions
            request = replace(request, labels=labels | late)
            partitions, survey = load(parsers_for(self._layouts, request), workers)
        for place in survey.totals:
            warn(f"{place} is a row of totals, and was left out. If it is data, change its label.")
        text = {*late, *(name for name, use in labels.items() if use is Use.TEXT)}
        types = {name: TEXT if name in text else found[name].kind for name in columns}
        if any(pa.null() in own.kinds for own in survey.findings.values()):
            partitions = [
                ConvertedPartition(each, partial(_with_typed_blanks, types)) for each in partitions
            ]
        return _Parsed(Reading(types, partitions), expect, self._only_in, workers.local, found)

    def head(self, name: str, workers: Workers) -> pa.Array:
        return typed(self.pick(np.arange(HEAD_ROWS), workers))[name].combine_chunks()

    def pick(self, rows: Ints, workers: Workers) -> pa.Table:
        """Every cell as it was typed. `typed` turns such a table into numbers and flags."""
        return pick_cells(self._layouts, rows, self._known)


def _with_typed_blanks(types: Mapping[str, pa.DataType], batch: Batch) -> Batch:
    """Give a column's type to a chunk in which it was blank, and so showed none."""
    blank = [field.name for field in batch.to_arrow().schema if field.type == pa.null()]
    nulls = {name: pa.nulls(batch.size, types[name]) for name in blank}
    return Batch({**batch.columns, **nulls}, batch.size)


def _second_readings(found: Mapping[str, Findings], expect: Mapping[str, Expect]) -> dict[str, Use]:
    """The columns that only the whole table shows how to read, and how that is."""
    return {
        name: use
        for name, own in found.items()
        if (use := own.second_reading)
        and expect.get(name) is not Expect.NOTED
        and not _fault(name, own, expect.get(name))
    }


def _fault(name: str, found: Findings, expect: Expect | None) -> DataError | None:
    """Why a column cannot be read. Mostly numbers with some text is a mistake, not a factor."""
    numeric = expect is Expect.NUMBER or (expect is None and found.numerals > found.words)
    if numeric and found.kind == TEXT and found.stray:
        place, cell = found.stray
        written = name if name.isidentifier() else f"`{name}`"
        return DataError(
            f"{place}, column {name!r}: {cell[:60]!r} is not a number. {advice(cell[:60], written)}"
        )
    return None if expect is Expect.NOTED else found.na.error(name)
