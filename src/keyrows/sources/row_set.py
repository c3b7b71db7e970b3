"""Some of a table's rows, kept as one bit for each row of the table."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from keyrows.arrays import Array, Ints, Mask


@dataclass(frozen=True, eq=False)
class Bits:
    """A flag for each row from `start` to `start + size`, packed as if they began at row 0."""

    start: int
    size: int
    packed: Array

    @classmethod
    def of(cls, start: int, mask: Mask) -> Bits:
        padded = np.concatenate([np.zeros(start % 8, bool), mask])
        return cls(start, len(mask), np.packbits(padded, bitorder="little"))

    def part(self, start: int, size: int) -> Bits:
        first = self.start // 8
        return Bits(start, size, self.packed[start // 8 - first : -(-(start + size) // 8) - first])

    def mask(self) -> Mask:
        return np.unpackbits(self.packed, bitorder="little")[self.start % 8 :][: self.size].view(
            bool
        )


class RowSet:
    """A row's rank is its position among the rows of the set, counting from 0."""

    def __init__(self, pieces: Iterable[Bits], table_size: int) -> None:
        self.table_size = table_size
        self._words = np.zeros(table_size // 64 + 1, "<u8")
        self.bits = Bits(0, table_size, self._words.view(np.uint8))
        for piece in pieces:
            self.bits.packed[piece.start // 8 :][: len(piece.packed)] |= piece.packed

    def __len__(self) -> int:
        return int(self._before[-1])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RowSet) and np.array_equal(self._words, other._words)

    def __le__(self, other: RowSet) -> bool:
        return not (self._words & ~other._words).any()

    @property
    def digest(self) -> str:
        return hashlib.blake2b(self._words.data, digest_size=4).hexdigest()

    def holds(self, rows: Ints) -> Mask:
        return (self._words[rows // 64] >> (rows % 64).astype(np.uint64) & 1).astype(bool)

    def ranks(self, rows: Ints) -> Ints:
        """How many rows of the set come before each of these rows of the table."""
        lower = (np.uint64(1) << (rows % 64).astype(np.uint64)) - 1
        return self._before[rows // 64] + np.bitwise_count(self._words[rows // 64] & lower)

    def rows(self, ranks: Ints) -> Ints:
        """The numbers in the table of the rows with these ranks."""
        at = np.searchsorted(self._before, ranks, "right") - 1
        rows, words, left = 64 * at, self._words[at], ranks - self._before[at]
        for width in (32, 16, 8, 4, 2, 1):  # a binary search within each word
            below = np.bitwise_count(words & np.uint64(2**width - 1))
            above = left >= below
            rows, left = rows + width * above, left - below * above
            words = np.where(above, words >> np.uint64(width), words)
        return rows

    @cached_property
    def _before(self) -> Ints:
        """How many rows of the set come before each word, and last how many there are."""
        before = np.zeros(len(self._words) + 1, np.int64)
        np.cumsum(np.bitwise_count(self._words), dtype=np.int64, out=before[1:])
        return before
