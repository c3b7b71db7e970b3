"""Gives labels the numbers 0, 1, 2, ... in the order in which they are met."""

import numpy as np

from keyrows.arrays import Array, Ints
from keyrows.jit import inlined, lean_kernel
from keyrows.reductions.lanes import prefetch
from keyrows.reductions.roles import NO_GROUP

_LEAST_SLOTS, _CACHED_SLOTS, _AHEAD = 1 << 10, 1 << 14, 24
_LEAST_REACH, _SPARSEST = 1 << 21, 32  # of the labels that are looked up by position


class LabelNumbers:
    """A table of int64 labels. IDs that count up from near 0 are their own positions in it.

    Any others are hashed, with open addressing. Both parts hold each number plus one.
    """

    def __init__(self, labels: Ints | None = None) -> None:
        self._labels, self._counts = np.empty(0, np.int64), np.zeros(2, np.int64)  # all, and hashed
        self._table = (np.zeros(0, np.int32), np.zeros((1, 2), np.int64))
        if labels is not None:
            self.numbers(labels)

    @property
    def count(self) -> int:
        return int(self._counts[0])

    @property
    def labels(self) -> Ints:
        """Each at its number."""
        return self._labels[: self.count]

    def numbers(self, labels: Array) -> Ints:
        """The number of each label. One that has not been met gets the next, but NO_GROUP stays."""
        labels, numbers, done = _as_int64(labels), np.empty(len(labels), np.int64), 0
        if (most := self.count + len(labels)) > len(self._labels):
            known, self._labels = self.labels, np.empty(most + self.count, np.int64)
            self._labels[: len(known)] = known
        while True:
            done += _add(labels[done:], self._table, self._labels, self._counts, numbers[done:])
            if done == len(labels):
                return numbers
            self._rebuild(labels[done:])

    def find(self, labels: Array) -> Ints:
        """The number of each label, or NO_GROUP if it has none."""
        numbers = np.empty(len(labels), np.int64)
        _find(_as_int64(labels), self._table, numbers)
        return numbers

    def _rebuild(self, coming: Ints) -> None:
        """Once the hashed part is half full."""
        known = _as_int64(self.labels)
        reach = 2 * int(max(known.max(initial=0), coming.max())) + 1
        if reach > max(_LEAST_REACH, _SPARSEST * (len(known) + len(coming))):
            reach = 0
        hashed = int(np.count_nonzero((known < 0) | (known >= reach)))
        slots = np.zeros((max(1 << (4 * hashed).bit_length(), _LEAST_SLOTS), 2), np.int64)
        self._table, self._counts[:] = (np.zeros(reach, np.int32), slots), 0
        _add(known, self._table, self._labels, self._counts, np.empty(len(known), np.int64))

    def __reduce__(self) -> tuple[type, tuple[Ints]]:
        return LabelNumbers, (self.labels,)


def _as_int64(labels: Array) -> Ints:
    own = np.ascontiguousarray(labels, np.int64).view()
    own.flags.writeable = False  # so that one compiled kernel serves all
    return own


@inlined
def _home(slots: Ints, label: int) -> int:
    spread = np.uint64(label) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)
    return np.int64(spread) & (len(slots) - 1)  # type: ignore[return-value]


@inlined
def _prefetch_slot(slots: Ints, labels: Ints, at: int) -> None:
    """For a label a little further on, if the hashed part is too large for the cache."""
    if len(slots) > _CACHED_SLOTS and at + _AHEAD < len(labels):
        prefetch(np.int64(slots.ctypes.data) + 16 * _home(slots, labels[at + _AHEAD]))


@inlined
def _slot(slots: Ints, label: int) -> int:
    """Where the label is, or else where it would go."""
    at, last = _home(slots, label), len(slots) - 1
    while slots[at, 1] and slots[at, 0] != label:
        at = (at + 1) & last
    return at


@lean_kernel
def _add(labels: Ints, table: tuple, known: Ints, counts: Ints, numbers: Ints) -> int:
    """Returns how many were numbered before the hashed part was half full."""
    by_position, slots = table
    for i in range(len(labels)):
        label = labels[i]
        _prefetch_slot(slots, labels, i)
        near = 0 <= label < len(by_position)
        at = label if near else _slot(slots, label)
        found = by_position[at] if near else slots[at, 1]
        if not found and label != NO_GROUP:
            if counts[1] == len(slots) // 2:
                return i
            known[counts[0]] = label
            counts[0] = found = counts[0] + 1
            if near:
                by_position[at] = found
            else:
                slots[at, 0], slots[at, 1], counts[1] = label, found, counts[1] + 1
        numbers[i] = found - 1
    return len(labels)


@lean_kernel
def _find(labels: Ints, table: tuple, numbers: Ints) -> None:
    by_position, slots = table
    for i in range(len(labels)):
        label = labels[i]
        _prefetch_slot(slots, labels, i)
        if 0 <= label < len(by_position):
            numbers[i] = by_position[np.uint64(label)] - 1
        else:
            numbers[i] = slots[_slot(slots, label), 1] - 1
