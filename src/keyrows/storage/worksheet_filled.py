"""One table of measurements, and the table whose rows it names."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from keyrows.arrays import Floats, Ints
from keyrows.design.parsing import require_column
from keyrows.errors import DataError, FileError
from keyrows.sources.base import Source, Workers, is_dask
from keyrows.sources.cell_text import typed
from keyrows.sources.inputs import Inputs
from keyrows.sources.opening import open_source
from keyrows.sources.text_format import TextFormat
from keyrows.sources.whole import columns_of_table, whole_columns
from keyrows.storage.worksheet_factors import restored
from keyrows.storage.worksheet_lines import NO_ROW, Lines, Origin
from keyrows.storage.worksheet_marks import ROW, WEIGHT, find_marks
from keyrows.storage.worksheet_matching import require_same_rows
from keyrows.table.counts import in_rows


@dataclass(frozen=True)
class WholeTable:
    """The table that rows were chosen from."""

    source: Source
    size: int
    workers: Workers

    @cached_property
    def lines(self) -> Lines | None:
        """Its marks, if it is itself a worksheet. `_row` then points into the table before it."""
        marks = find_marks(self.source.names)
        is_sheet = ROW in marks and len(marks) > 1
        return Lines.read(self.source, marks, self.workers) if is_sheet else None

    def positions(self, name: str, rows: Ints, stated_sizes: set[int]) -> Ints:
        """Where the rows of a sheet lie, given the lengths that it states for their table."""
        size, found = self.size, np.where(rows < self.size, rows, NO_ROW)
        if self.lines:
            size = self.lines.draw.table_size if self.lines.draw else 0
            known, first = np.unique(self.lines.rows, return_index=True)
            found = np.append(first, NO_ROW)[pd.Index(known).get_indexer(rows)]
        for stated in stated_sizes - {size, 0} if size else ():
            raise DataError(
                f"{name} was drawn from a table of {stated:,} rows, and this one has {size:,}. "
                "Give the table as it was. If rows were only added at its end, keep just "
                f"{ROW} and the response in the sheet, so that its rows stand for themselves."
            )
        for row in rows[found == NO_ROW][:1]:
            raise DataError(
                f"{name} has {row} as a {ROW}, and there is no such row among the table's "
                f"{self.size:,}. {ROW} counts them from 0."
            )
        return found

    def require_rows(
        self, sheets: Sequence[Filled], rows: Ints, predictors: Sequence[str], skip: Sequence[str]
    ) -> None:
        """Raise if the columns that a sheet shares with the table show other rows."""
        own = set(self.source.names) - set(self.source.extras) - set(skip)
        shared = [[name for name in sheet.columns if name in own] for sheet in sheets]
        if not any(shared):
            return
        table = columns_of_table(typed(self.source.pick(rows, self.workers)))
        for sheet, names in zip(sheets, shared, strict=True):
            names = [name for name in names if name in predictors] or names
            at = np.searchsorted(rows, sheet.rows)
            require_same_rows(
                sheet.name,
                sheet.lines.rows[sheet.kept],
                {name: sheet.columns[name] for name in names},
                {name: table[name].take(at) for name in names},
            )


@dataclass(frozen=True, eq=False)
class Filled:
    """A sheet as it came back, without its empty lines."""

    name: str
    lines: Lines
    kept: Ints  # the positions in `lines` of those that are not empty
    rows: Ints  # their positions in the whole table
    columns: dict[str, pa.Array]  # all but the marks
    inputs: Inputs

    @classmethod
    def read(
        cls, given: Any, response: Sequence[str], whole: WholeTable, text: TextFormat | None
    ) -> Filled:
        # A sheet may be as keyrows wrote it, with commas and in UTF-8, or saved as the table is.
        as_written = TextFormat(missing=text.missing if text else None)
        try:
            return cls._read(given, response, whole, as_written)
        except (DataError, FileError) as error:
            if text in (None, as_written):
                raise
            try:
                return cls._read(given, response, whole, text)
            except DataError as later:
                raise (later if isinstance(error, FileError) else error) from None

    @classmethod
    def _read(
        cls, given: Any, response: Sequence[str], whole: WholeTable, text: TextFormat | None
    ) -> Filled:
        name = os.fspath(given) if isinstance(given, str | os.PathLike) else "The measured table"
        given = given.compute() if is_dask(given) else given  # a sheet is small
        source, workers = open_source(given, text, [ROW, *response]), whole.workers
        marks = find_marks(source.names)
        if ROW not in marks:
            raise DataError(
                f"{name} has no column {ROW}, which says which row of the table each line is. "
                "Give the sheet that select wrote, or add each row's position, counting from 0."
            )
        for column in response:
            require_column(column, set(source.names), source.names)
        lines = Lines.read(source, marks, workers)
        if not (has_row := lines.rows != NO_ROW).any():
            raise DataError(f"{name} has no line with a {ROW}.")
        source = restored(source, lines)
        responses = whole_columns(source.read(response, workers), workers) if response else {}
        for column, cells in responses.items():
            for line in np.flatnonzero(np.asarray(cells.is_valid()) & ~has_row)[:1]:
                raise DataError(
                    f"{name} has a value of {column!r} but no {ROW} {in_rows(None, int(line))}. "
                    "Fill in that row's position in the table, counting from 0."
                )
        every = columns_of_table(typed(source.pick(np.arange(lines.size), workers))) | responses
        kept = np.flatnonzero(has_row)
        columns = {own: every[own].take(kept) for own in every if own not in marks.values()}
        sizes = {origin.draw.table_size for origin in lines.origins if origin.draw}
        rows = whole.positions(name, lines.rows[kept], sizes)
        return cls(name, lines, kept, rows, columns, source.inputs)

    def by_origin(self) -> Iterator[tuple[Origin, Ints, Floats | None]]:
        """The lines of each draw, with two rows of weights: with sampling weights, and without."""
        weights, sampling = self.lines.weights[self.kept], self.lines.sampling[self.kept]
        origin_of = self.lines.origin_of[self.kept]
        for at in np.unique(origin_of):
            origin, lines = self.lines.origins[at], np.flatnonzero(origin_of == at)
            own, draw = weights[lines], origin.draw
            if np.isnan(own).all() and not (draw and draw.weighted):
                yield origin, lines, None
                continue
            for line in self.kept[lines[~(np.isfinite(own) & (own >= 0))]][:1]:
                raise DataError(
                    f"{self.name} has no valid {WEIGHT} {in_rows(None, int(line))}. Restore what "
                    "select wrote, and give rows that were measured for other reasons in a table "
                    "of their own: measured=[sheet, others]."
                )
            if draw and draw.repeats:  # each of a row's lines holds its share of the weight
                _, row = np.unique(self.rows[lines], return_inverse=True)
                copies = -(-len(lines) // (draw.lines + draw.repeats))
                own = np.bincount(row, own)[row] / copies
            yield origin, lines, np.array([own, own / sampling[lines]])
