"""Why rows cannot be used. A row that lacks a value is dropped, and any other is an error."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from keyrows.arrays import Ints, Mask
from keyrows.reductions.block import Block
from keyrows.reductions.roles import NO_GROUP, WEIGHTS, Role, left_out
from keyrows.reductions.rows import Rows

LARGEST = 1e150  # squares of anything larger overflow


class Cause(Enum):
    MISSING = auto()
    ZERO = auto()
    NEGATIVE = auto()
    INFINITE = auto()

    __hash__ = object.__hash__  # Enum hashes in Python, and reasons are counted for every block


class Reason(NamedTuple):
    cause: Cause
    place: int | Role | str  # a column of the design, a value, or the name of a group


@dataclass(frozen=True)
class Unusable:
    dropped: Counter[Reason] = field(default_factory=Counter)
    faults: Counter[Reason] = field(default_factory=Counter)
    first_fault: dict[Reason, int] = field(default_factory=dict)  # the number of its row

    def __add__(self, other: Unusable) -> Unusable:
        firsts = dict(self.first_fault)
        for reason, row in other.first_fault.items():
            firsts[reason] = min(row, firsts.get(reason, row))
        return Unusable(self.dropped + other.dropped, self.faults + other.faults, firsts)

    @classmethod
    def among(cls, block: Block, positions: Ints) -> Unusable:
        """Explain these rows, which a sweep could not use. Each is dropped for its first reason."""
        values, groups = block.each_carried(lambda own: own[positions])
        found, unexplained = cls(), np.ones(len(positions), bool)

        def drop(reason: Reason, mask: Mask) -> None:
            if count := int(np.count_nonzero(mask & unexplained)):
                found.dropped[reason] = count
                unexplained[mask] = False

        for role in [role for role in values if role not in WEIGHTS]:
            drop(Reason(Cause.MISSING, role), np.isnan(values[role]))
        gaps = block.x.first_gaps(positions)
        for column, count in enumerate(np.bincount(gaps[unexplained] + 1)[1:].tolist()):
            if count:
                found.dropped[Reason(Cause.MISSING, column)] = count
        unexplained &= gaps < 0
        for name, codes in groups.items():
            drop(Reason(Cause.MISSING, name), codes == NO_GROUP)
        for role, zero, mask in left_out(
            {role: values[role] for role in values if role in WEIGHTS}
        ):
            drop(Reason(Cause.ZERO if zero else Cause.MISSING, role), mask)
        if unexplained.any():
            faulty = Rows.of(block, positions[unexplained])
            for reason, mask in _faults(faulty):
                if mask.any():
                    found.faults[reason] = int(mask.sum())
                    found.first_fault[reason] = int(faulty.index[mask.argmax()])
        return found


def _faults(rows: Rows) -> Iterator[tuple[Reason, Mask]]:
    for role, values in rows.values.items():
        if role in WEIGHTS:
            yield Reason(Cause.NEGATIVE, role), values < 0
        yield Reason(Cause.INFINITE, role), ~(np.abs(values) < LARGEST)
    for column, values in enumerate(rows.x.T):
        yield Reason(Cause.INFINITE, column), ~(np.abs(values) < LARGEST)
