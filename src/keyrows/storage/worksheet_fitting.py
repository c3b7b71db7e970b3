"""A worksheet as the data of a fit: whether it is still one sample, and which weights apply."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from keyrows.arrays import Floats, Mask
from keyrows.design import values
from keyrows.design.expectations import expectations
from keyrows.design.terms import Formula
from keyrows.errors import DataError, OptionError, listing
from keyrows.reductions.roles import Role
from keyrows.sources.base import Expect, Source, Workers
from keyrows.sources.opening import attach
from keyrows.sources.whole import whole_columns
from keyrows.storage.worksheet_lines import NO_ROW, Lines
from keyrows.storage.worksheet_marks import DRAW, METHOD, ROW, WEIGHT, Draw, find_marks
from keyrows.table.counts import in_rows

_COMBINE = (
    "give the table that the rows were chosen from, and the measurements beside it: "
    "kr.fit(table, formula, measured=[first, second]) (--measured)"
)
_ROUNDING = 5e-3  # a spreadsheet may save a weight with the few digits that it shows


@dataclass(frozen=True, eq=False)
class Worksheet:
    """What a table's marks say. A table with a single mark is not read beyond its first rows."""

    marks: Mapping[str, str]  # what each mark that is there is called
    method: str | None = None
    lines: Lines | None = None
    deleted: int = 0  # lines, of those that were drawn
    merged: int = 0  # lines that repeat a row which was drawn more than once

    @classmethod
    def find(cls, source: Source, workers: Workers, in_use: Collection[str]) -> Worksheet | None:
        """None for an ordinary table. `in_use` are columns that the call gives a meaning."""
        marks = find_marks(source.names)
        if len(marks) > 1:
            return cls(marks, lines=Lines.read(source, marks, workers))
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
        return replace(self, method=origins[0].method if origins else None, deleted=deleted)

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

    def with_weight(
        self, source: Source, given: Mapping[Role, str], workers: Workers
    ) -> dict[Role, str]:
        """The columns of weights for a fit: `_weight`, and those given that are not part of it."""
        if WEIGHT not in self.marks or (not self.lines and Role.SAMPLING in given):
            return dict(given)
        weights, own = dict(given), self.marks[WEIGHT]
        if given.get(Role.FREQUENCY) == own:
            raise OptionError(f"{own} is applied as it is. Leave frequency_weights out.")
        for role in {Role.PRECISION, Role.SAMPLING} & given.keys() if self.lines else ():
            name = given[role]
            reading = source.read([name], workers, {name: Expect.NUMBER})
            numbers = values.numbers(name, whole_columns(reading, workers)[name])
            if self._includes(numbers, role):
                del weights[role]
            elif role is Role.SAMPLING:
                raise OptionError(
                    f"This worksheet has its own {own}, and sampling_weights holds other values. "
                    f"If select was given them, {own} includes them, so leave them out. If not, "
                    f"multiply {own} by them. To use them in its place, copy them into {own}."
                )
        return weights | {Role.SELECTION: own}

    def _includes(self, given: Floats, role: Role) -> bool:
        """Whether weights that were given are `_weight`, or one of its two factors."""
        assert self.lines
        whole, sampling = self.lines.weights, self.lines.sampling
        parts = [whole, whole / sampling]
        parts += [part[np.argsort(self.lines.rows, kind="stable")] for part in parts]
        for part in [*parts, sampling] if role is Role.SAMPLING else parts:
            both = (part > 0) & ~np.isnan(whole)
            ratios = given[both] / part[both]
            # Only the ratios of sampling weights matter, so they may have been rescaled.
            scale = np.median(ratios) if role is Role.SAMPLING and len(ratios) else 1.0
            if np.allclose(ratios, scale, rtol=_ROUNDING, atol=0):
                return True
        return False

    def merging_repeats(
        self, source: Source, weights: Mapping[Role, str], response: Sequence[str], workers: Workers
    ) -> tuple[Worksheet, Source, Mapping[Role, str]]:
        """However often a row is drawn, it has one error, so its first line takes all its weight.

        Lines whose responses differ were measured apart, and stay apart.
        """
        lines, draw = self.lines, self.draw
        if not (lines and draw and draw.repeats and {ROW, WEIGHT} <= self.marks.keys()):
            return self, source, weights
        cells = whole_columns(source.read(response, workers), workers) if response else {}
        keys = np.column_stack([lines.rows, *(values.labels(cells[name])[0] for name in response)])
        _, first, group = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        summed = np.zeros(len(lines))
        summed[first] = np.bincount(group, lines.weights)
        name = f"{WEIGHT} (summed)"
        sheet = replace(self, merged=len(lines) - len(first))
        return sheet, attach(source, {name: summed}), {**weights, Role.SELECTION: name}


def lost_weights(method: str | None) -> DataError:
    return DataError(
        f"These rows were drawn {f'by {method}' if method else 'at random'}, and a fit without "
        f"their weights would be biased. Restore the column {WEIGHT} that select wrote."
    )
