"""Puts the census into words: how many rows were dropped and why, and which are at fault."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from keyrows.design.design import Design
from keyrows.design.expressions import columns_of
from keyrows.errors import DataError
from keyrows.reductions import census
from keyrows.reductions.census import Tally
from keyrows.reductions.sweep import Sums


@dataclass(frozen=True)
class RowCounts:
    """A dropped row counts once, under the first reason that it meets."""

    read: int
    dropped: dict[str, int]

    @property
    def usable(self) -> int:
        return self.read - sum(self.dropped.values())

    @property
    def reasons(self) -> str:
        return ", ".join(f"{count:,} {reason}" for reason, count in self.dropped.items())


def account(design: Design, tally: Tally, size: int) -> RowCounts:
    """The counts, unless some row is at fault or none is usable."""
    if tally.faults:
        raise fault(design, tally)
    dropped: Counter[str] = Counter()
    for reason, count in sorted(tally.dropped.items()):
        zero = reason == census.ZERO_WEIGHT
        dropped["zero weight" if zero else missing(_inputs(design, reason))] += count
    counts = RowCounts(size, dict(dropped.most_common()))
    if not tally.sums.count:
        raise DataError(f"None of the {size:,} rows can be used: {counts.reasons}.")
    _require_in_range(design, tally.sums)
    return counts


def _require_in_range(design: Design, sums: Sums) -> None:
    """Squares that overflow or vanish would give wrong errors without a sign."""
    firsts, squares = np.append(sums.x, sums.t), np.append(sums.xx, sums.tt)
    vanished = (firsts != 0) & (squares < sums.weight / census.LARGEST**2)
    for at in np.flatnonzero(vanished | ~np.isfinite(squares))[:1]:
        name = design.names[at] if at < len(design.names) else "the response"
        size = "small" if vanished[at] else "large"
        raise DataError(f"The values of {name} are too {size} to be squared. Rescale them.")


def missing(columns: Sequence[str]) -> str:
    """The reason under which rows that lack one of these columns are counted."""
    return f"missing {' or '.join(columns)}"


def fault(design: Design, tally: Tally, all_rows: bool = True) -> DataError:
    """The error for the first row at fault. A tally of only some rows cannot give a count."""
    reason = min(tally.faults, key=lambda reason: (tally.first_fault[reason], reason))
    count, first = tally.faults[reason], tally.first_fault[reason]
    where = f"in {count:,} row{'s' * (count > 1)}; the first is row {first} (counting from 0)"
    where = where if all_rows else f"in row {first} (counting from 0)"
    inputs = " or ".join(_inputs(design, reason))
    if reason == census.NEGATIVE_WEIGHT:
        return DataError(f"The weight {inputs} is negative {where}.")
    response = design.formula.response
    if reason >= 0:
        name = design.names[reason]
    else:
        name = response.label if response and reason == census.RESPONSE else inputs
    if name == inputs:
        return DataError(
            f"{name} is infinite (or beyond {census.LARGEST:.0e}) {where}. "
            "Correct those values, or mark them as missing."
        )
    return DataError(
        f"{name} is infinite or undefined {where}. Look for infinite values, a division by zero, "
        "or the log or root of a number that is not positive."
    )


def _inputs(design: Design, reason: int) -> list[str]:
    """The source's columns behind a reason."""
    if reason == census.CLUSTER:
        return [str(design.clusters)]
    if reason >= 0:
        factors = design.formula.terms[design.term_of_column[reason]]
    elif reason == census.RESPONSE and design.formula.response:
        factors = (design.formula.response,)
    else:
        return list(design.weights)
    return list(dict.fromkeys(name for f in factors for name in columns_of(f.node)))
