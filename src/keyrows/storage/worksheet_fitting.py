"""A worksheet as the data of a fit: whether it is still one sample, and what is missing from it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from keyrows.arrays import Mask
from keyrows.design import values
from keyrows.design.expectations import expectations
from keyrows.design.terms import Formula
from keyrows.errors import DataError, listing
from keyrows.sources.base import Source, Workers
from keyrows.sources.whole import whole_columns
from keyrows.storage.worksheet_lines import NO_ROW, Lines
from keyrows.storage.worksheet_marks import DRAW, MARKS, METHOD, ROW, WEIGHT, Draw, find_marks
from keyrows.table.counts import in_rows

_COMBINE = (
    "give the table that the rows were chosen from, and the measurements beside it: "
    "kr.fit(table, formula, measured=[first, second]) (--measured)"
)


@dataclass(frozen=True, eq=False)
class Worksheet:
    """What a table's marks say. A table with a single mark is not read beyond its first rows."""

    marks: Mapping[str, str]  # what each mark that is there is called
    method: str | None = None
    lines: Lines | None = None
    added: Collection[str] = ()  # the columns that people added: those after the marks
    empty: int = 0  # lines
    deleted: int = 0  # lines, of those that were drawn
    merged: int = 0  # lines that repeat a row which was drawn more than once

    @classmethod
    def find(cls, source: Source, workers: Workers, in_use: Collection[str]) -> Worksheet | None:
        """None for an ordinary table. `in_use` are columns that the call gives a meaning."""
        marks = find_marks(source.names)
        if DRAW not in marks:
            _refuse_renamed_marks(source, workers)
        if len(marks) > 1:
            places = [source.names.index(name) for name in marks.values()]
            added = source.names[max(places) + 1 :] if min(places) else ()
            return cls(marks, lines=Lines.read(source, marks, workers), added=added)
        if not marks or ROW in marks or set(marks) <= set(in_use):
            return None
        (mark,) = marks
        first = source.head(mark, workers).drop_null()
        if mark == WEIGHT:
            are_weights = len(first) and values.is_number(first.type)
            return cls(marks) if are_weights and (values.numbers(mark, first) > 0).all() else None
        cell = str(first[0].as_py()) if len(first) else ""
        if mark == METHOD:
            return cls(marks, cell or None)
        return cls(marks, lines=Lines.read(source, marks, workers)) if Draw.parse(cell) else None

    @property
    def draw(self) -> Draw | None:
        return self.lines.draw if self.lines else None

    @property
    def is_unweighted(self) -> bool:
        """Whether the method gave no weights. `_weight` may still hold the table's own."""
        if not (lines := self.lines):
            return False
        given = ~np.isnan(lines.weights)
        own = lines.sampling[given]
        return not given.any() or bool((own != 1).any() and np.allclose(lines.weights[given], own))

    def has_all_levels(self, factor: str) -> bool:
        return factor in self.added or bool(self.draw and factor in self.draw.whole)

    def checked(
        self, source: Source, formula: Formula, clusters: Sequence[str], workers: Workers
    ) -> Worksheet:
        """Raise unless the lines are those of one draw, each once, and count any that are gone."""
        if not (lines := self.lines):
            return self
        marked = self._marked(lines)
        if not marked.all():
            used = source.read(formula.columns or source.names[:1], workers, expectations(formula))
            complete = [own.is_valid() for own in whole_columns(used, workers).values()]
            if (stray := ~marked & np.all(complete, axis=0)).any():
                raise DataError(
                    f"This worksheet lacks some of {listing(list(self.marks.values()))} "
                    f"{in_rows(int(stray.sum()), int(stray.argmax()))}. If those cells were "
                    f"cleared, restore them. If the lines were added, take them out, and "
                    f"{_COMBINE}."
                )
        origins = [lines.origins[at] for at in np.unique(lines.origin_of[marked])]
        if len(origins) > 1:
            methods = listing(list(dict.fromkeys(own.method or "unknown" for own in origins)))
            raise DataError(
                f"This table stacks {len(origins)} worksheets ({methods}), whose rows cannot be "
                f"fitted as one sample. To combine them, {_COMBINE}. If they come from different "
                f"tables, delete {ROW}, {METHOD} and {DRAW}, and give sampling_weights={WEIGHT!r}."
            )
        draw, count = self.draw, int(marked.sum())
        if draw and draw.weighted and WEIGHT not in self.marks:
            raise lost_weights(origins[0].method if origins else None)
        distinct = len(np.unique(lines.rows[marked])) if ROW in self.marks else count
        distinct = min(distinct, draw.lines) if draw and ROW not in self.marks else distinct
        if count - distinct > (draw.repeats if draw else 0) and self.marks.get(ROW) not in clusters:
            raise DataError(
                f"This worksheet has {count:,} lines for {distinct:,} rows, as when a sheet is "
                f"given twice or two are stacked. So that each row counts once, {_COMBINE}. If "
                f"rows were measured more than once on purpose, give clusters={ROW!r}."
            )
        deleted = max(draw.lines - distinct, 0) if draw else 0
        method = origins[0].method if origins else None
        return replace(self, method=method, empty=lines.size - count, deleted=deleted)

    def _marked(self, lines: Lines) -> Mask:
        """The lines in which no mark is blank, apart from marks that are blank in every line."""
        filled = np.array(
            [
                lines.rows != NO_ROW,
                ~np.isnan(lines.weights),
                np.array([bool(own.method) for own in lines.origins])[lines.origin_of],
                np.array([bool(own.draw) for own in lines.origins])[lines.origin_of],
            ]
        )
        return np.all(filled[filled.any(axis=1)], axis=0)


def _refuse_renamed_marks(source: Source, workers: Workers) -> None:
    """Tools that tidy names make "draw" or "DRAW" of `_draw`, but leave what its cells say."""
    for name in (name for name in source.names if name.lower().strip().endswith("draw")):
        first = source.head(name, workers).drop_null()
        if first and Draw.parse(str(first[0].as_py())):
            raise DataError(
                f"The column {name!r} shows that this is a worksheet whose columns were renamed, "
                f"so its weights cannot be found. Restore the names {listing(MARKS)}."
            )


def lost_weights(method: str | None) -> DataError:
    return DataError(
        f"These rows were drawn {f'by {method}' if method else 'at random'}, and a fit without "
        f"their weights would be biased. Restore the column {WEIGHT} that select wrote."
    )
