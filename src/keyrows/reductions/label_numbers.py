"""Gives labels the numbers 0, 1, 2, ... in the order in which they are met."""

import numpy as np

from keyrows.arrays import Ints
from keyrows.jit import kernel


class LabelNumbers:
    """A hash table of int64 labels, with open addressing."""

    def __init__(self) -> None:
        self.count = 0
        self._labels, self._slots = np.empty(0, np.int64), np.empty(0, np.int64)

    @property
    def labels(self) -> Ints:
        """Each at its number."""
        return self._labels[: self.count]

    def numbers(self, labels: Ints) -> Ints:
        """The number of each label. One that has not been met gets the next."""
        if (most := self.count + len(labels)) > len(self._labels):
            known, room = self.labels, 1 << (most - 1).bit_length()
            self._labels, self._slots = np.empty(room, np.int64), np.full(2 * room, -1)
            _look_up(known.copy(), self._slots, self._labels, 0, np.empty(len(known), np.int64))
        numbers = np.empty(len(labels), np.int64)
        own = np.require(labels, np.int64, ("C", "W"))
        self.count = _look_up(own, self._slots, self._labels, self.count, numbers)
        return numbers

    def __getstate__(self) -> tuple[Ints]:
        return (self.labels,)

    def __setstate__(self, state: tuple[Ints]) -> None:
        LabelNumbers.__init__(self)
        self.numbers(state[0])


@kernel
def _look_up(labels: Ints, slots: Ints, known: Ints, count: int, numbers: Ints) -> int:
    last = len(slots) - 1
    for i in range(len(labels)):
        label = labels[i]
        mixed = np.uint64(label) * np.uint64(0x9E3779B97F4A7C15)
        at = np.int64(mixed >> np.uint64(32)) & last
        while slots[at] >= 0 and known[slots[at]] != label:
            at = (at + 1) & last
        if slots[at] < 0:
            slots[at], known[count] = count, label
            count += 1
        numbers[i] = slots[at]
    return count
