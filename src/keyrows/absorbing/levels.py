"""The pass that numbers the levels of the absorbed factors, and finds the singletons.

A singleton is a row that is alone in its level. It is fitted exactly, so it says nothing of the
slopes, but it would count as a row and as a cluster. To drop it may leave another row alone.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from keyrows import limits
from keyrows.arrays import Floats, Ints, Mask, distinct, ones
from keyrows.errors import DataError, LimitError, listing
from keyrows.jit import kernel
from keyrows.reductions.base import Reduction
from keyrows.reductions.block import Block
from keyrows.reductions.label_numbers import LabelNumbers
from keyrows.reductions.roles import NO_GROUP, Role
from keyrows.reductions.strips import vector
from keyrows.table.table import Table

_FIRST_ROW, _COUNT, _LABELS = 0, 1, 2
_TALLIES = slice(_COUNT, None)


@dataclass(frozen=True)
class Levels:
    """The levels of one absorbed factor."""

    name: str  # the key of its labels in a block's groups
    kept: LabelNumbers  # the levels that have rows once the singletons are dropped
    most_rows: int  # no kept level has more
    first_rows: Ints  # where each level, kept or not, first occurs; these ascend
    is_kept: Mask

    @property
    def count(self) -> int:
        return self.kept.count


def find_levels(table: Table) -> tuple[list[Levels], int]:
    """The levels of each absorbed factor, and how many rows are singletons."""
    names = list(table.design.absorbed)
    tallies = table.scan(_Counting(names, table.weighted, table.width))
    singletons = _drop_singletons(tallies)
    if singletons == table.counts.usable:
        raise DataError(
            f"No row is left once those that are alone in their level of {listing(names)} are "
            "dropped. An absorbed factor needs levels that have several rows."
        )
    found = []
    for name, tally in zip(names, tallies, strict=True):
        counts, numbering = tally.rows[:, _COUNT], tally.numbering
        kept = numbering if counts.all() else LabelNumbers(numbering.labels[counts > 0])
        first_rows = tally.rows[:, _FIRST_ROW].copy()
        found.append(Levels(name, kept, int(counts.max()), first_rows, counts > 0))
    return found, singletons


def numbered(levels: Sequence[Levels], block: Block) -> Block:
    """The block with its levels' numbers in place of their labels. A singleton is in no group."""
    numbers = {own.name: own.kept.find(block.groups[own.name]) for own in levels}
    return block.with_groups(numbers)


def require_within_limits(
    names: Sequence[str], counts: Sequence[int], cell: int, width: int
) -> None:
    """`cell` is the bytes for each pair of levels, and `width` counts the slopes."""
    largest = int(np.argmax(counts))
    others = [name for at, name in enumerate(names) if at != largest]
    beside = sum(counts) - counts[largest]
    if beside > limits.ABSORBED_LEVELS:
        raise LimitError(
            f"Only one absorbed factor may have any number of levels, and here that is "
            f"{names[largest]!r}. The limit is {limits.ABSORBED_LEVELS:,} levels in all for "
            f"{listing(others)}. Group those levels, or absorb fewer factors."
        )
    if counts[largest] * (beside * cell + 8 * (width + 2)) > limits.ABSORBED_BYTES:
        also = f" and {beside:,} levels of other absorbed factors" if beside else ""
        raise LimitError(
            f"{names[largest]!r} has at least {counts[largest]:,} levels, and each needs sums for "
            f"{width:,} columns{also}. That is over the limit of "
            f"{limits.ABSORBED_BYTES / 1e9:g} GB. Use fewer terms, or group some levels."
        )


@dataclass
class _Tally:
    """For each level: its first row, how many it has, and the sums of their labels in each factor.

    Once a level has one row left, those sums are that row's labels, so no pass need find it.
    """

    rows: Ints
    numbering: LabelNumbers = field(default_factory=LabelNumbers)

    def numbers(self, labels: Ints) -> Ints:
        numbers = self.numbering.numbers(labels)
        if self.numbering.count > len(self.rows):
            known, shape = self.rows, (2 * self.numbering.count, self.rows.shape[1])
            self.rows = np.zeros(shape, np.int64)
            self.rows[: len(known)] = known
        return numbers


@dataclass(frozen=True)
class _Counting(Reduction[list[_Tally]]):
    names: Sequence[str]
    weighted: bool
    width: int
    label = "Finding levels"

    def start(self) -> list[_Tally]:
        return [_Tally(np.zeros((0, _LABELS + len(self.names)), np.int64)) for _ in self.names]

    def add(self, state: list[_Tally], block: Block) -> list[_Tally]:
        labels = np.stack([block.groups[name] for name in self.names])
        if (usable := block.usable_mask()) is not None:
            labels[:, ~usable] = NO_GROUP
        copies = vector(block.values.get(Role.FREQUENCY, ones(block.size)), block.size)
        for tally, own in zip(state, labels, strict=True):
            numbers = tally.numbers(own)
            _count(numbers, labels, copies, block.start, tally.rows)
        return self._within_limits(state)

    def merge(self, earlier: list[_Tally], later: list[_Tally]) -> list[_Tally]:
        for ours, theirs in zip(earlier, later, strict=True):
            numbers = ours.numbers(theirs.numbering.labels)
            _merge(numbers, theirs.rows, ours.rows)
        return self.finish(self._within_limits(earlier))

    def finish(self, state: list[_Tally]) -> list[_Tally]:
        for tally in state:
            tally.rows = tally.rows[: tally.numbering.count]
        return state

    def _within_limits(self, state: list[_Tally]) -> list[_Tally]:
        counts = [tally.numbering.count for tally in state]
        require_within_limits(self.names, counts, 8 if self.weighted else 1, self.width)
        return state


@kernel
def _count(numbers: Ints, labels: Ints, copies: Floats, start: int, rows: Ints) -> None:
    for i in range(len(numbers)):
        if numbers[i] >= 0:
            level = np.uint64(numbers[i])
            rows[level, _FIRST_ROW] = rows[level, _FIRST_ROW] if rows[level, _COUNT] else start + i
            rows[level, _COUNT] += 1 + (copies[i] > 1)  # a row that stands for two is never alone
            for f in range(len(labels)):
                rows[level, _LABELS + f] += labels[f, i]


@kernel
def _merge(numbers: Ints, later: Ints, rows: Ints) -> None:
    for i in range(len(numbers)):
        level = np.uint64(numbers[i])
        for j in range(_COUNT if rows[level, _COUNT] else _FIRST_ROW, rows.shape[1]):
            rows[level, j] += later[i, j]


def _drop_singletons(tallies: list[_Tally]) -> int:
    """Take them out of the tallies until none is left, and return how many there were."""
    suspects, dropped = [np.flatnonzero(own.rows[:, _COUNT] == 1) for own in tallies], 0
    while any(map(len, suspects)):
        for f, tally in enumerate(tallies):
            lone = distinct(suspects[f][tally.rows[suspects[f], _COUNT] == 1])
            rows, suspects[f] = tally.rows[lone], lone[:0]
            dropped += len(rows)
            for g, other in enumerate(tallies):
                numbers = other.numbering.find(rows[:, _LABELS + g])
                np.subtract.at(other.rows[:, _TALLIES], numbers, rows[:, _TALLIES])
                suspects[g] = np.concatenate([suspects[g], numbers])
    return dropped
