"""Which columns Polars can read straight to their types, judging by the rows seen so far.

A shortcut that does not suit a later chunk makes Polars fail, and never gives other values.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from keyrows.sources.delimited.cells import Cells, Spelling

_POLARS_TYPES = {pa.int64(): pl.Int64(), pa.float64(): pl.Float64(), pa.bool_(): pl.Boolean()}


class Shortcuts(NamedTuple):
    kinds: Mapping[str, pl.DataType]
    marks: Mapping[str, str]  # of a missing value; Polars takes only one for each column
    padded: bool  # whether the spaces around the cells must go first

    def safe_for(self, text: bytes, spelling: Spelling) -> Shortcuts:
        if spelling.decimal == "," and b"." in text:
            # Polars takes a point as a decimal mark even then, and so would misread 1.234.
            return self._replace(kinds={n: k for n, k in self.kinds.items() if k != pl.Float64})
        return self


NO_SHORTCUTS = Shortcuts({}, {}, padded=False)


class Learner:
    """Holds the latest shortcuts. Threads may share it, since they are replaced all at once."""

    def __init__(self, spelling: Spelling) -> None:
        self.shortcuts, self.has_learnt, self._spelling = NO_SHORTCUTS, False, spelling

    def learn(self, texts: Mapping[str, pa.Array]) -> None:
        """From some rows of these columns, as text."""
        kinds, marks, padded = {}, dict(self.shortcuts.marks), self.shortcuts.padded
        for name, column in texts.items():
            if kind := _bare_kind(column, self._spelling):
                kinds[name] = _POLARS_TYPES[kind]
                continue
            cells = Cells(column, self._spelling)
            met = cells.marks_if_plain() if cells.kind in _POLARS_TYPES else None
            if met is not None and len(met) < 2:
                kinds[name] = _POLARS_TYPES[cells.kind]
                padded |= cells.has_padding()
                if met:
                    marks[name] = met[0]
        # A program that writes NA in one column will do so in the others, wherever they have gaps.
        usual = dict.fromkeys(kinds, next(iter(marks.values()))) if marks else {}
        self.shortcuts, self.has_learnt = Shortcuts(kinds, usual | marks, padded), True


def _bare_kind(column: pa.Array, spelling: Spelling) -> pa.DataType | None:
    """A quick test for the commonest columns: plain numbers, and nothing else."""
    first = (column[0].as_py() or "").removeprefix("-")
    if first.replace(".", "", spelling.decimal != ",").isdecimal():
        kind = pa.float64() if "." in first else pa.int64()
        with suppress(pa.ArrowInvalid):
            column.cast(kind)
            return kind
    return None
