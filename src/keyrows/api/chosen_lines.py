"""Chosen rows with all their columns and their marks, as a data frame or as a worksheet."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from keyrows.api.factor_levels import whole_factors
from keyrows.api.problem import Problem
from keyrows.arrays import Floats, Ints
from keyrows.reductions.roles import REPRESENTING, Role
from keyrows.reductions.rows import Rows
from keyrows.sources.arrow_types import to_frame
from keyrows.storage.measured import Measured
from keyrows.storage.worksheet_guard import checksum
from keyrows.storage.worksheet_lines import NO_ROW
from keyrows.storage.worksheet_marks import DRAW, METHOD, ROW, WEIGHT, Among
from keyrows.storage.worksheet_writing import Marks, earlier_columns, with_columns
from keyrows.table.sample import Sample

# A table's own column keeps its values under another name.
_MOVED_ASIDE = {mark: f"{mark}_of_table" for mark in (METHOD, WEIGHT, DRAW)}


@dataclass(frozen=True)
class ChosenLines:
    problem: Problem
    sample: Sample
    design_rows: Rows
    earlier: Measured | None

    def frame(self) -> pd.DataFrame:
        """A row that was drawn twice has two lines, which share its weight."""
        rows = self.problem.in_source(self.sample.rows)
        source, engine = self.problem.source, self.problem.engine
        marks = self._marks(rows)
        if marks.weights is not None and (drawn := self.sample.weights) is not None:
            _, row = np.unique(rows, return_inverse=True)
            if len(rows) > len(self.design_rows):
                marks = replace(marks, weights=marks.weights * drawn / np.bincount(row, drawn)[row])
        picked = source.pick(rows, engine)
        frame, picked = source.frame(rows, picked), self._without_marks(picked)
        added = self._added(picked, rows, marks, with_checksum=False)
        frame = frame.drop(columns=self._old_marks, errors="ignore").rename(columns=_MOVED_ASIDE)
        labels = {str(label): label for label in frame.columns}
        for name, column in to_frame(pa.table(added)).items():
            frame[labels.get(name, name)] = column.array
        return frame

    def worksheet(self, seed: int) -> pa.Table:
        rows, source = self.problem.in_source(self.design_rows.index), self.problem.source
        rows = np.union1d(rows, self.earlier.rows) if self.earlier else rows
        picked, marks = source.pick(rows, self.problem.engine), self._marks(rows)
        picked = self._without_marks(picked)
        absent = [name for name in self.problem.response_columns if name not in source.names]
        sheet = with_columns(picked, dict.fromkeys(absent, pa.nulls(len(rows), pa.float64())))
        added = self._added(sheet, rows, marks, with_checksum=True)
        return with_columns(sheet, added).take(marks.line_order(seed))

    def _added(
        self, picked: pa.Table, rows: Ints, marks: Marks, with_checksum: bool
    ) -> dict[str, pa.Array]:
        """The marks, and what was typed in earlier. People's own columns stay after the marks."""
        typed_in = earlier_columns(picked, rows, self.earlier) if self.earlier else {}
        written = checksum(with_columns(picked, typed_in)) if with_checksum else ""
        return marks.columns(picked, whole_factors(self.problem, picked), written) | typed_in

    def _without_marks(self, picked: pa.Table) -> pa.Table:
        picked = picked.drop_columns([own for own in self._old_marks if own in picked.column_names])
        fields = [
            field.with_name(_MOVED_ASIDE.get(field.name, field.name)) for field in picked.schema
        ]
        return pa.Table.from_arrays(picked.columns, schema=pa.schema(fields))

    @property
    def _old_marks(self) -> list[str]:
        sheet = self.problem.sheet
        applied = sheet and (sheet.lines or Role.SELECTION in self.problem.weights)
        return list({ROW, *(sheet.marks.values() if sheet and applied else ())})

    def _marks(self, rows: Ints) -> Marks:
        problem, design_rows = self.problem, self.design_rows
        at = pd.Index(problem.in_source(design_rows.index)).get_indexer(rows)

        def by_line(own: Floats | None, absent: float) -> Floats | None:
            return None if own is None else np.append(own, absent)[at]

        weights = by_line(design_rows.product_of(REPRESENTING), 0.0)
        sampling = by_line(design_rows.values.get(Role.SAMPLING), 1.0)
        size, where = problem.source_size, problem.where
        among = Among.of(where.rows.digest, where.text) if where else None
        # A sample of a sample stands for the rows of the first table.
        if problem.sheet and (lines := problem.sheet.lines):
            if ((before := lines.sampling[rows]) != 1).any():
                sampling = before
            if (lines.rows[rows] != NO_ROW).all():
                rows, size = lines.rows[rows], lines.draw.table_size if lines.draw else 0
            if lines.draw and (first := lines.draw.among):
                among = first.within(among) if among else first
        method = self.sample.method
        return Marks(rows, size, method, weights, sampling, problem.response_columns, among)
