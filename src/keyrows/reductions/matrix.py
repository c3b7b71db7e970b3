"""A view of numbers in memory, whether they are stored row by row or column by column."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from keyrows.arrays import Array, Floats, Ints
from keyrows.jit import kernel, lean_kernel, pointer
from keyrows.reductions.lanes import prefetch
from keyrows.sources.base import Column

_ARROW_FLOATS: dict[pa.DataType, np.dtype] = {
    pa.float64(): np.dtype(np.float64),
    pa.float32(): np.dtype(np.float32),
}
_FLOATS = tuple(_ARROW_FLOATS.values())
_STRIP = 128  # rows, which stay in the first-level cache across all the columns
_ROWS_AHEAD = 12  # the processor cannot foresee which of some scattered rows come next


@dataclass(frozen=True, slots=True)
class Matrix:
    """Cell (i, j) lies at `addresses[j] + i * step`.

    Addresses, unlike arrays, give a data frame's separate columns and every kind of NumPy array
    one compiled signature, and make a slice cost the same however many columns there are.
    """

    addresses: Ints
    step: int
    size: int
    like: Array  # a row of zeros, which tells kernels the type of number
    by_rows: bool  # whether each row is contiguous
    owner: Any  # keeps the memory alive

    @classmethod
    def of(cls, array: Array) -> Matrix:
        if not viewable(array):
            array = array.astype(np.float64)
        addresses = address(array) + array.strides[1] * np.arange(array.shape[1])
        return cls._at(addresses, array.strides[0], len(array), array.dtype, array)

    @classmethod
    def view(cls, columns: Sequence[Column]) -> Matrix | None:
        """The columns in place, or None unless they are floats that are all laid out alike."""
        addresses, layouts = np.empty(len(columns), np.int64), set()
        for j, column in enumerate(columns):
            if isinstance(column, np.ndarray):
                if not viewable(column):
                    return None
                addresses[j] = address(column)
                layouts.add((column.strides[0], column.dtype))
            else:
                dtype = _ARROW_FLOATS.get(column.type)
                if dtype is None or column.null_count or not len(column):
                    return None
                addresses[j] = column.buffers()[1].address + column.offset * dtype.itemsize
                layouts.add((dtype.itemsize, dtype))
        if len(layouts) != 1 or len({len(column) for column in columns}) != 1:
            return None
        step, dtype = layouts.pop()
        return cls._at(addresses, step, len(columns[0]), dtype, columns)

    @classmethod
    def stack(cls, pieces: Sequence[Floats], size: int) -> Matrix:
        """Side by side: each piece is a column, or an array with one column in each row."""
        pieces = [np.ascontiguousarray(piece, np.float64) for piece in pieces]
        if any(piece.shape[-1] != size for piece in pieces):
            raise ValueError(f"Every column must have {size} rows.")
        starts = [(address(piece), len(piece) if piece.ndim == 2 else 1) for piece in pieces]
        addresses = [at + 8 * size * j for at, count in starts for j in range(count)]
        return cls._at(np.array(addresses, np.int64), 8, size, np.dtype(np.float64), pieces)

    @classmethod
    def _at(cls, addresses: Ints, step: int, size: int, dtype: np.dtype, owner: Any) -> Matrix:
        adjacent = bool((addresses[1:] - addresses[:-1] == dtype.itemsize).all())
        by_rows = adjacent and step != dtype.itemsize and len(addresses) > 0
        return cls(addresses, step, size, np.zeros(len(addresses), dtype), by_rows, owner)

    def __reduce__(self) -> tuple[Any, ...]:
        return Matrix.of, (self.take(np.arange(self.size)),)

    @property
    def width(self) -> int:
        return len(self.addresses)

    @property
    def contiguous(self) -> bool:
        return self.by_rows or self.step == self.like.itemsize or not self.width

    def slice(self, start: int, stop: int) -> Matrix:
        if not 0 <= start <= stop <= self.size:
            raise IndexError(f"Rows {start} to {stop} are not within {self.size} rows.")
        addresses = self.addresses + start * self.step
        return Matrix(addresses, self.step, stop - start, self.like, self.by_rows, self.owner)

    def select(self, columns: Ints) -> Matrix:
        return self._at(self.addresses[columns], self.step, self.size, self.like.dtype, self.owner)

    def beside(self, columns: Floats) -> Matrix:
        """With these further columns, one in each row. It copies a matrix of another layout."""
        added = Matrix.stack([columns], self.size)
        if (self.step, self.like.dtype) != (added.step, added.like.dtype):
            own = np.empty((self.width, self.size))
            self.take(np.arange(self.size), own.T)
            return Matrix.stack([own, columns], self.size)
        addresses = np.concatenate([self.addresses, added.addresses])
        return self._at(addresses, 8, self.size, added.like.dtype, (self, added))

    def take(self, positions: Ints, out: Floats | None = None) -> Floats:
        """These rows as a row-major float64 array."""
        self.require_within(positions)
        if out is None:
            out = np.empty((len(positions), self.width))
        self.write(positions, np.zeros(self.width), out, 0)
        return out

    def copy(self, positions: Ints, center: Floats, out: Floats, offset: int) -> None:
        """Write ascending, distinct rows, less `center`, into `out` from column `offset` on."""
        if len(positions) and not 0 <= positions[0] <= positions[-1] < self.size:
            raise IndexError(f"A position is not within {self.size} rows.")
        self.write(positions, center, out, offset)

    def write(self, positions: Ints, center: Floats, out: Floats, offset: int) -> None:
        """As `copy`, for positions that are known to be within the matrix."""
        require_length(center, self.width)
        if len(out) != len(positions) or not 0 <= offset <= out.shape[1] - self.width:
            raise ValueError(f"These rows do not fit an array of shape {out.shape}.")
        layout = (self.addresses, self.step, self.like)
        if out.flags.c_contiguous:
            _copy_rows(*layout, self.by_rows, positions, center, out, offset)
        else:
            _copy_columns(*layout, positions, center, out.T[offset:])

    def first_gaps(self, positions: Ints) -> Ints:
        """For each of these rows, its first column that is NaN, or -1."""
        self.require_within(positions)
        gaps = np.empty(len(positions), np.int64)
        _first_gaps(self.addresses, self.step, self.like, positions, gaps)
        return gaps

    def require_within(self, positions: Ints) -> None:
        # Seen as unsigned, a negative position is huge.
        if len(positions) and positions.view(np.uint64).max() >= self.size:
            raise IndexError(f"A position is not within {self.size} rows.")


def require_length(vector: Array, length: int) -> None:
    """Kernels check no bounds, so whatever calls one checks the shapes first."""
    if vector.shape != (length,):
        raise ValueError(f"Expected {length} numbers, not an array of shape {vector.shape}.")


def viewable(array: Array) -> bool:
    return array.dtype in _FLOATS and array.flags.aligned


def address(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


@lean_kernel
def _copy_rows(
    addresses: Ints,
    step: int,
    like: Array,
    by_rows: bool,
    positions: Ints,
    center: Floats,
    out: Floats,
    offset: int,
) -> None:
    count, width = len(positions), len(addresses)
    if by_rows:
        for i in range(count):
            later = addresses[0] + positions[min(i + _ROWS_AHEAD, count - 1)] * step
            for at in range(0, min(width * like.itemsize + 56, 512), 64):
                prefetch(later + at)
            row, target = pointer(addresses[0] + positions[i] * step, like), out[i, offset:]
            for j in range(width):
                target[j] = row[j] - center[j]
        return
    for first in range(0, count, _STRIP):
        strip, targets = positions[first : first + _STRIP], out[first : first + _STRIP]
        for j in range(width):
            base, shift, column = addresses[j], center[j], np.uint64(offset + j)
            following = addresses[min(j + 1, width - 1)]
            for i in range(len(strip)):
                prefetch(following + strip[i] * step)
                targets[i, column] = pointer(base + strip[i] * step, like)[0] - shift


@kernel
def _copy_columns(
    addresses: Ints, step: int, like: Array, positions: Ints, center: Floats, columns: Floats
) -> None:
    count = len(positions)
    unbroken = step == like.itemsize and positions[-1] - positions[0] == count - 1
    for j in range(len(addresses)):
        base, shift, target = addresses[j], center[j], columns[j]
        if unbroken:
            column = pointer(base + positions[0] * step, like)
            for i in range(count):
                target[i] = column[i] - shift
        else:
            for i in range(count):
                target[i] = pointer(base + positions[i] * step, like)[0] - shift


@kernel
def _first_gaps(addresses: Ints, step: int, like: Array, positions: Ints, gaps: Ints) -> None:
    width = len(addresses)
    for i in range(len(positions)):
        later, at = positions[min(i + _ROWS_AHEAD, len(positions) - 1)] * step, positions[i] * step
        first = width
        for j in range(width - 1, -1, -1):  # with no branch to mispredict
            prefetch(addresses[j] + later)
            first = j if np.isnan(pointer(addresses[j] + at, like)[0]) else first
        gaps[i] = first if first < width else -1
