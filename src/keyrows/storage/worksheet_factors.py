"""Records and restores what text and Excel lose of a factor: its type, order and NA labels."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from keyrows.arrays import Ints
from keyrows.design import values
from keyrows.design.lookup import LevelLookup
from keyrows.sources.arrow_types import is_text, to_frame
from keyrows.sources.base import Batch, Expect, HeldPartition, Reading, Source, Workers
from keyrows.sources.categories import is_ordered, value_type
from keyrows.sources.cell_text import is_as_typed, matches, na_is_label, typed
from keyrows.sources.columns import from_arrow, type_of
from keyrows.sources.delimited.cells import MISSING
from keyrows.sources.delimited.numbers import NUMERIC
from keyrows.sources.row_set import RowSet
from keyrows.sources.whole import columns_of_table, stacked, whole_columns
from keyrows.storage.worksheet_lines import Lines
from keyrows.storage.worksheet_marks import word

_TAKEN_FOR_MISSING = {*MISSING, "None"}  # pandas adds the last


def factor_notes(
    table: pa.Table, skip: Collection[str]
) -> tuple[dict[str, tuple[str, tuple[str, ...]]], list[str]]:
    """What `_draw` must say of these rows: `Draw.factors`, and each line's own words."""
    factors, own = {}, [""] * table.num_rows
    from_text = {field.name for field in table.schema if is_as_typed(field)}
    for name, column in columns_of_table(typed(table)).items():
        if name in skip or not values.is_label(column.type):
            continue
        codes, labels = values.labels(column)
        present = np.flatnonzero(values.occurring(codes, len(labels)))
        spelt = [str(labels[code]) for code in present]
        holds_text = is_text(value_type(column.type))
        order = tuple(spelt) if is_ordered(column.type) else ()
        numerals = pc.any(matches(pa.array(spelt, pa.string()), f"{NUMERIC}|(?i:true|false)"))
        if order or (name not in from_text and (numerals.as_py() or not holds_text)):
            factors[name] = ("text" if holds_text else "factor", order)
        noted = _TAKEN_FOR_MISSING - (set() if na_is_label(table.field(name)) else {"NA"})
        for code, label in zip(present, spelt, strict=True):
            for line in np.flatnonzero(codes == code) if label in noted else ():
                own[line] += " " + word("label", [name, label])
    return factors, own


def restored(source: Source, lines: Lines) -> Source:
    """A sheet whose factors are as they were in the table that it was drawn from."""
    sheet = _Restored(source, lines)
    return sheet if sheet.noted else source


class _Restored(Source):
    def __init__(self, source: Source, lines: Lines) -> None:
        self._source, self._labels = source, lines.labels
        self._factors = lines.draw.factors if lines.draw else {}
        self.noted = {*self._factors, *self._labels} & set(source.names)
        self.names, self.files, self.parsed = source.names, source.files, source.parsed
        self.knows_all_files = source.knows_all_files
        self.changes_in_place = source.changes_in_place

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        with self._source.unchanged():
            yield

    def require_fixed_order(self, problem: str, remedy: str) -> None:
        self._source.require_fixed_order(problem, remedy)

    def read(
        self, columns: Sequence[str], workers: Workers, expect: Mapping[str, Expect] | None = None
    ) -> Reading:
        expect = dict(expect or {})
        noted = [n for n in columns if n in self.noted and expect.get(n) is not Expect.NUMBER]
        if not noted:
            return self._source.read(columns, workers, expect)
        for name in noted:
            if name in self._labels:
                expect[name] = Expect.NOTED
            else:
                expect[name] = Expect.TEXT if self._factors[name][0] == "text" else Expect.LABEL
        whole = whole_columns(self._source.read(columns, workers, expect), workers)
        size = len(whole[noted[0]])
        whole |= {name: self._mended(name, whole[name]) for name in noted}
        types = {name: type_of(column) for name, column in whole.items()}
        return Reading(types, [HeldPartition(0, Batch(whole, size))])

    def mixed_columns(
        self, columns: Sequence[str], workers: Workers, expect: Mapping[str, Expect]
    ) -> set[str]:
        unnoted = [name for name in columns if name not in self.noted]
        return self._source.mixed_columns(unnoted, workers, expect) if unnoted else set()

    def reading_only(self, rows: RowSet, columns: Collection[str]) -> Source:
        source = copy(self)
        source._source = self._source.reading_only(rows, columns)
        return source

    def pick(self, rows: Ints, workers: Workers) -> pa.Table:
        table = self._source.pick(rows, workers)
        whole = self.read(sorted(self.noted), workers).partitions[0]
        for name, column in next(whole.batches()).take(rows).columns.items():
            table = table.set_column(table.column_names.index(name), name, column)
        return table

    def frame(self, rows: Ints, picked: pa.Table) -> pd.DataFrame:
        frame = self._source.frame(rows, picked)
        mended = to_frame(picked.select(sorted(self.noted)))
        return frame.assign(**{name: mended[name].array for name in mended})

    def _mended(self, name: str, column: pa.Array) -> pa.Array:
        if is_ordered(column.type):  # the format kept the order, or someone gave it another
            return column
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        for label, holds in self._labels.get(name, {}).items():
            lost = holds & np.asarray(column.is_null())
            lines = np.where(lost, len(column), np.arange(len(column)))
            column = stacked([column, pa.array([label])]).take(lines)
        if name not in self._factors:
            return column
        encoded = from_arrow(column.dictionary_encode())
        if not (order := self._factors[name][1]):
            return encoded
        # A label that someone typed in since comes last.
        places = np.array(LevelLookup(order).positions(values.labels(encoded)[1]), np.int64)
        by_place = np.argsort(np.where(places < 0, len(order), places), kind="stable")
        codes = pa.array(np.argsort(by_place).astype(np.int32)).take(encoded.indices)
        return pa.DictionaryArray.from_arrays(
            codes, encoded.dictionary.take(by_place), ordered=True
        )
