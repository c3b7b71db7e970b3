"""What the lines of a worksheet say about how they were drawn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from keyrows.arrays import Floats, Ints, Mask
from keyrows.design import values
from keyrows.errors import DataError
from keyrows.sources.arrow_types import EXACT_INTEGERS
from keyrows.sources.base import Expect, Source, Workers
from keyrows.sources.whole import whole_columns
from keyrows.storage.worksheet_marks import DRAW, METHOD, OWN, ROW, WEIGHT, Draw, words
from keyrows.table.counts import in_rows

NO_ROW = -1


@dataclass(frozen=True)
class Origin:
    """One draw that lines of a sheet came from. Sheets of version 1 have no `Draw`."""

    method: str | None
    draw: Draw | None


@dataclass(frozen=True, eq=False)
class Lines:
    """The marks of each line, in the order of the sheet. A mark that is absent is all blank."""

    rows: Ints  # NO_ROW where blank
    weights: Floats  # NaN where blank
    origins: list[Origin]
    origin_of: Ints  # each line's position in `origins`
    notes: list[str]  # the distinct cells of `_draw`
    note_of: Ints  # each line's position in `notes`, or -1

    @classmethod
    def read(cls, source: Source, marks: Mapping[str, str], workers: Workers) -> Lines:
        expect = {
            name: Expect.NUMBER if mark in (ROW, WEIGHT) else Expect.TEXT
            for mark, name in marks.items()
        }
        table = whole_columns(source.read(list(expect), workers, expect), workers)
        size = len(next(iter(table.values())))
        row, method, weight, draw = (
            table[marks[mark]] if mark in marks else pa.nulls(size)
            for mark in (ROW, METHOD, WEIGHT, DRAW)
        )
        method_of, methods = values.labels(method)
        note_of, cells = values.labels(draw)
        notes = [" ".join(str(cell).split()) for cell in cells]  # whatever became of the spaces
        shared, shared_of = np.unique(
            np.array([*(note.partition(OWN)[0] for note in notes), ""], object), return_inverse=True
        )
        pairs, origin_of = np.unique(
            (method_of.astype(np.int64) + 1) * len(shared) + shared_of[note_of], return_inverse=True
        )
        names = [None, *map(str, methods)]
        origins = [
            Origin(names[at], Draw.parse(shared[text]))
            for at, text in zip(*np.divmod(pairs, len(shared)), strict=True)
        ]
        damaged = [bool(own) and not Draw.parse(own) for own in shared]
        if len(lines := np.flatnonzero(np.take(damaged, shared_of[note_of]))):
            raise DataError(
                f"The column {DRAW} was edited {in_rows(len(lines), int(lines[0]))}. Restore what "
                "select wrote."
            )
        rows = _row_numbers(values.numbers(ROW, row))
        weights = values.numbers(WEIGHT, weight)
        return cls(rows, weights, origins, origin_of, notes, note_of.astype(np.int64))

    @property
    def size(self) -> int:
        return len(self.rows)

    @property
    def draw(self) -> Draw | None:
        """The draw of the first line that names one."""
        return next((origin.draw for origin in self.origins if origin.draw), None)

    @property
    def sampling(self) -> Floats:
        """The part of each weight that is the table's own sampling weight, or else 1."""
        own = [dict(found).get("sampling", ("1",))[0] for found in self._own_words]
        try:
            return np.array([*own, 1], np.float64)[self.note_of]
        except ValueError:
            raise DataError(f"The column {DRAW} was edited. Restore what select wrote.") from None

    @property
    def labels(self) -> dict[str, dict[str, Mask]]:
        """For each column, the lines that hold each label which looks like a missing value."""
        notes: dict[str, dict[str, list[int]]] = {}
        for at, found in enumerate(self._own_words):
            for name, label in (own for key, own in found if key == "label" and len(own) == 2):
                notes.setdefault(name, {}).setdefault(label, []).append(at)
        return {
            name: {label: np.isin(self.note_of, at) for label, at in own.items()}
            for name, own in notes.items()
        }

    @cached_property
    def _own_words(self) -> Sequence[list[tuple[str, tuple[str, ...]]]]:
        return [list(words(note.partition(OWN)[2])) for note in self.notes]


def _row_numbers(numbers: Floats) -> Ints:
    blank = np.isnan(numbers)
    wrong = ~blank & ((numbers < 0) | (numbers > EXACT_INTEGERS) | (np.floor(numbers) != numbers))
    if wrong.any():
        first = int(wrong.argmax())
        raise DataError(
            f"{ROW} must be a position in the table, a whole number from 0, but it is "
            f"{numbers[first]:g} {in_rows(None, first)} of the sheet."
        )
    return np.where(blank, NO_ROW, numbers).astype(np.int64)
