"""Rows of the design: a Block passes through a reduction, and Rows are what it keeps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from keyrows.arrays import Array, Floats, Ints, Mask
from keyrows.reductions.matrix import Matrix
from keyrows.reductions.sweep import DISTANCE, Center, Sums, sweep

BLOCK_CELLS = 1 << 23  # large, so that the Python between two kernels costs nothing
BLOCK_ROWS = 1 << 17  # yet a block's scores stay in the cache
_TILE_CELLS = 1 << 17  # small, so that BLAS finds a tile in the cache
_TILE_ROWS = 1024  # yet tall enough to pay for touching a p x p result


@dataclass(slots=True)
class Block:
    """Consecutive rows of the design, without the intercept. NaN marks a missing value."""

    start: int
    x: Matrix
    y: Array | None = None
    weights: Array | None = None
    clusters: Array | None = None
    # A census sets `center` to have the first sweep, whoever makes it, leave `sums` behind.
    center: Center | None = field(default=None, init=False)
    sums: Sums | None = field(default=None, init=False)
    known_usable: Mask | bool | None = field(default=None, init=False)

    @property
    def size(self) -> int:
        return self.x.size

    @property
    def sides(self) -> tuple[Array | None, Array | None, Array | None]:
        return self.y, self.weights, self.clusters

    def batches(self) -> Iterator[Block]:
        """Slices of the size that a reduction should get. This makes a block a partition."""
        height = min(BLOCK_ROWS, BLOCK_CELLS // max(self.x.width, 1))
        return (self.slice(start, start + height) for start in range(0, self.size, height))

    def slice(self, start: int, stop: int) -> Block:
        stop = min(stop, self.size)
        sides = (None if side is None else side[start:stop] for side in self.sides)
        piece = Block(self.start + start, self.x.slice(start, stop), *sides)
        piece.known_usable = True if self.known_usable is True else None
        return piece

    def scores(self, mode: int, a: Floats, b: Floats) -> Floats:
        """A score for each row, NaN where the row is unusable."""
        center = self.center if self.sums is None else None
        scores, sums = self.sweep((mode, a, b), center)
        if center is not None:
            self.sums = sums
        return scores

    def sweep(self, rule: tuple[int, Floats, Floats], center: Center | None) -> tuple[Floats, Sums]:
        if not self.x.contiguous:
            self.x = Matrix.of(self.x.take(np.arange(self.size)))
        y, weights = _as_floats(self.y), _as_floats(self.weights)
        if self.clusters is not None:
            weights = np.where(np.isnan(self.clusters), np.nan, 1.0 if weights is None else weights)
        scores, sums = sweep(self.x, y, weights, rule, center)
        if self.known_usable is None:
            self.known_usable = sums.count == self.size or ~np.isnan(scores)
        return scores, sums

    def check(self) -> Mask | bool:
        """Which rows are complete, finite and of positive weight: True if all are."""
        if self.known_usable is None:
            self.scores(DISTANCE, np.zeros(self.x.width), np.ones(self.x.width))
        assert self.known_usable is not None
        return self.known_usable

    def usable(self) -> Ints:
        """The positions of the usable rows."""
        usable = self.check()
        return np.arange(self.size) if usable is True else np.flatnonzero(usable)

    def take(self, positions: Ints, out: Floats | None = None) -> Rows:
        sides = (None if side is None else _as_floats(side[positions]) for side in self.sides)
        return Rows(positions + self.start, self.x.take(positions, out), *sides)

    def tiles(self, center: Center, by_rows: bool = False) -> Iterator[tuple[Ints, Floats]]:
        """The usable rows as √w (1, x - center, y - center), each tile overwriting the last.

        Tiles are laid out as the block is, which BLAS takes either way, unless `by_rows`.
        """
        usable, width = self.usable(), self.x.width + 2
        height = max(_TILE_ROWS, _TILE_CELLS // width)
        space = np.empty(min(height, len(usable)) * width)
        order: Literal["C", "F"] = "C" if by_rows or self.x.by_rows else "F"
        for first in range(0, len(usable), height):
            positions = usable[first : first + height]
            out = space[: len(positions) * width].reshape((-1, width), order=order)
            yield positions, self.tile(positions, center, out)

    def tile(self, positions: Ints, center: Center, out: Floats | None = None) -> Floats:
        """One such tile, for ascending and distinct positions."""
        tile = np.empty((len(positions), self.x.width + 2)) if out is None else out
        self.x.copy(positions, center.x, tile, 1)
        tile[:, 0] = 1.0
        unbroken = len(positions) and positions[-1] - positions[0] == len(positions) - 1
        own = slice(positions[0], positions[-1] + 1) if unbroken else positions
        np.subtract(center.y if self.y is None else self.y[own], center.y, out=tile[:, -1])
        if self.weights is not None:
            tile *= np.sqrt(self.weights[own])[:, None]
        return tile


@dataclass(frozen=True, slots=True)
class Rows:
    """Copies of some rows of the design, with their row numbers."""

    index: Ints
    x: Floats
    y: Floats | None = None
    weights: Floats | None = None
    clusters: Floats | None = None

    def __len__(self) -> int:
        return len(self.index)

    @property
    def sides(self) -> tuple[Floats | None, Floats | None, Floats | None]:
        return self.y, self.weights, self.clusters

    @classmethod
    def join(cls, pieces: Sequence[Rows], x: Floats | None = None) -> Rows:
        """The pieces one after another. Give `x` if theirs are already its consecutive slices."""
        if len(pieces) == 1:
            return pieces[0]
        columns = zip(*(piece.sides for piece in pieces), strict=True)
        sides = (None if column[0] is None else np.concatenate(column) for column in columns)
        x = np.concatenate([piece.x for piece in pieces]) if x is None else x
        return cls(np.concatenate([piece.index for piece in pieces]), x, *sides)

    def take(self, positions: Ints) -> Rows:
        sides = (None if side is None else side[positions] for side in self.sides)
        return Rows(self.index[positions], self.x.take(positions, axis=0), *sides)

    def find(self, rows: Ints) -> Rows:
        """The rows with these numbers, which must all be among the ascending ones here."""
        if np.array_equal(rows, self.index):
            return self
        return self.take(np.searchsorted(self.index, rows))

    def sorted(self) -> Rows:
        ascending = (self.index[1:] >= self.index[:-1]).all()
        return self if ascending else self.take(np.argsort(self.index))

    def weighted(self, factors: Floats | None) -> Rows:
        if factors is None:
            return self
        return replace(self, weights=factors if self.weights is None else self.weights * factors)

    def block(self) -> Block:
        return Block(0, Matrix.of(self.x), *self.sides)

    def usable(self) -> Rows:
        positions = self.block().usable()
        return self if len(positions) == len(self) else self.take(positions)


def _as_floats(values: Array | None) -> Floats | None:
    return None if values is None else np.require(values, np.float64, ("C", "A"))
