"""Puts the census into words: how many rows were dropped and why, and which are at fault."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from keyrows.design.design import Design
from keyrows.design.expressions import columns_of
from keyrows.design.filtering import Filter
from keyrows.design.terms import columns_of_term
from keyrows.errors import DataError
from keyrows.reductions.census import Totals
from keyrows.reductions.roles import Role
from keyrows.reductions.sweep import Sums
from keyrows.reductions.unusable import LARGEST, Cause, Unusable

ZERO_WEIGHT = "zero weight"
SINGLETON = "singleton"  # alone in its level of an absorbed factor
EXCLUDED, UNDECIDED = "excluded by where", "missing a value in where"


@dataclass(frozen=True)
class RowCounts:
    """A dropped row counts once, under the first reason that it meets."""

    read: int
    dropped: dict[str, int]
    where: str = ""  # the condition, if one was given as text

    @property
    def usable(self) -> int:
        return self.read - sum(self.dropped.values())

    @property
    def reasons(self) -> str:
        return ", ".join(f"{count:,} {reason}" for reason, count in self.dropped.items())

    @property
    def passing(self) -> RowCounts:
        """The counts among the rows that meet the condition."""
        dropped = dict(self.dropped)
        outside = dropped.pop(EXCLUDED, 0) + dropped.pop(UNDECIDED, 0)
        return RowCounts(self.read - outside, dropped)

    @property
    def losses(self) -> list[str]:
        """Phrases for the rows that the condition excluded, and for those that were dropped."""
        dropped = dict(self.dropped)
        phrases = [f"{dropped.pop(EXCLUDED):,} {EXCLUDED}"] if EXCLUDED in dropped else []
        reasons = RowCounts(self.read, dropped).reasons
        return phrases + [f"{sum(dropped.values()):,} dropped ({reasons})"] * bool(dropped)


def count_rows(design: Design, totals: Totals, size: int, where: Filter | None) -> RowCounts:
    """The counts, unless some row is at fault or none is usable. `size` rows pass the filter."""
    if totals.unusable.faults:
        raise fault(design, totals.unusable, filter_=where)
    dropped: Counter[str] = Counter()
    for (cause, place), count in totals.unusable.dropped.items():
        dropped[ZERO_WEIGHT if cause is Cause.ZERO else missing(_inputs(design, place))] += count
    if where:
        excluded = where.rows.table_size - size - where.undecided
        dropped += Counter({EXCLUDED: excluded, UNDECIDED: where.undecided})
    counts = RowCounts(
        read=where.rows.table_size if where else size,
        dropped=dict(sorted(dropped.items(), key=lambda own: (-own[1], own[0]))),
        where=where.text if where else "",
    )
    if not totals.sums.count:
        raise DataError(f"None of the {counts.read:,} rows can be used: {counts.reasons}.")
    _require_in_range(design, totals.sums)
    return counts


def _require_in_range(design: Design, sums: Sums) -> None:
    """Squares that overflow or vanish would silently give wrong standard errors."""
    firsts, squares = np.append(sums.x, sums.t), np.append(sums.xx, sums.tt)
    vanished = (firsts != 0) & (squares < sums.weight / LARGEST**2)
    for at in np.flatnonzero(vanished | ~np.isfinite(squares))[:1]:
        name = design.names[at] if at < len(design.names) else "the response"
        size = "small" if vanished[at] else "large"
        raise DataError(f"The values of {name} are too {size} to be squared. Rescale them.")


def missing(columns: Sequence[str]) -> str:
    """The reason under which rows that lack one of these columns are counted."""
    return f"missing {' or '.join(columns)}"


def in_rows(count: int | None, first: int, where: Filter | None = None) -> str:
    """Where a fault lies. The count is None if only some rows were looked at."""
    if where:
        first = int(where.rows.rows(np.array([first]))[0])
    if count is None:
        return f"in row {first} (counting from 0)"
    return f"in {count:,} row{'s' * (count > 1)}; the first is row {first} (counting from 0)"


def fault(
    design: Design, unusable: Unusable, all_rows: bool = True, filter_: Filter | None = None
) -> DataError:
    """The error for the first row at fault."""
    reason = min(unusable.first_fault, key=unusable.first_fault.__getitem__)
    count = unusable.faults[reason] if all_rows else None
    where = in_rows(count, unusable.first_fault[reason], filter_)
    inputs = " or ".join(_inputs(design, reason.place))
    if reason == (Cause.NEGATIVE, Role.FREQUENCY):
        return DataError(
            f"The frequency weight {inputs} is negative or not a whole number {where}. Frequency "
            "weights count identical rows. For others, give weights or sampling_weights."
        )
    if reason.cause is Cause.NEGATIVE:
        return DataError(f"The weight {inputs} is negative {where}.")
    if isinstance(reason.place, int):
        name = design.names[reason.place]
    else:
        name = design.value_factors[Role(reason.place)].label
    if name == inputs:
        return DataError(
            f"{name} is infinite (or beyond {LARGEST:.0e}) {where}. "
            "Correct those values, or mark them as missing."
        )
    return DataError(
        f"{name} is infinite or undefined {where}. Look for infinite values, a division by zero, "
        "or the log or root of a number that is not positive."
    )


def _inputs(design: Design, place: int | Role | str) -> list[str]:
    """The source's columns behind a column of the design, a value or a group."""
    if isinstance(place, str):
        return columns_of_term(design.group_terms[place])
    if isinstance(place, Role):
        return columns_of(design.value_factors[place].node)
    return columns_of_term(design.formula.terms[design.term_of_column[place]])
