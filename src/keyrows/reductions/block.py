"""Consecutive rows of the design, as a reduction gets them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from keyrows.arrays import Floats, Ints, Mask
from keyrows.jit import fast_kernel
from keyrows.layout import ONE, ONE_AND_X, X, Y
from keyrows.reductions.matrix import Matrix, require_length
from keyrows.reductions.roles import NO_GROUP, Carrier, Groups, Values
from keyrows.reductions.sweep import DISTANCE, Center, Rule, Sums, sweep

BLOCK_CELLS = 1 << 23  # large, so that the Python between two kernels costs nothing
BLOCK_ROWS = 1 << 17  # yet a block's scores stay in the cache
_TILE_CELLS = 1 << 17  # small, so that BLAS finds a tile in the cache
_TILE_ROWS = 1024  # yet tall enough to pay for touching a p x p result
_NARROW = 10  # up to this many columns, a loop along a row is too short to be quick


class Tile(NamedTuple):
    """Some of a block's rows as a dense array of √w (1, x - center, y - center)."""

    positions: Ints
    cells: Floats

    @property
    def z(self) -> Floats:
        """The design with its column of ones."""
        return self.cells[:, ONE_AND_X]

    @property
    def x(self) -> Floats:
        return self.cells[:, X]

    @property
    def y(self) -> Floats:
        return self.cells[:, Y]

    def scale(self, factors: Floats) -> None:
        """Multiply each row by its factor."""
        require_length(factors, len(self.cells))
        by_rows = self.cells.flags.c_contiguous
        _scale(self.cells if by_rows else self.cells.T, by_rows, factors)


@fast_kernel
def _scale(lines: Floats, by_rows: bool, factors: Floats) -> None:
    for at in range(len(lines)):
        line = lines[at]
        if by_rows:
            factor = factors[at]
            for j in range(len(line)):
                line[j] *= factor
        else:
            for i in range(len(line)):
                line[i] *= factors[i]


@dataclass(frozen=True, slots=True)
class Block(Carrier):
    """The design has no column for the intercept.

    A row is usable if it is complete, finite and of positive weight.
    """

    start: int
    x: Matrix
    values: Values = field(default_factory=dict)
    groups: Groups = field(default_factory=dict)
    all_usable: bool = False  # True if that is known already, which saves a read

    @property
    def size(self) -> int:
        return self.x.size

    def batches(self) -> Iterator[Block]:
        """Slices of the size that a reduction should get. This makes a block a partition."""
        height = min(BLOCK_ROWS, BLOCK_CELLS // max(self.x.width, 1))
        return (self.slice(start, start + height) for start in range(0, self.size, height))

    def slice(self, start: int, stop: int) -> Block:
        stop = min(stop, self.size)
        carried = self.each_carried(lambda column: column[start:stop])
        return Block(self.start + start, self.x.slice(start, stop), *carried, self.all_usable)

    def with_values(self, values: Values) -> Block:
        """The same rows, with these values added or in place of their own."""
        return Block(self.start, self.x, {**self.values, **values}, self.groups, self.all_usable)

    def known_usable(self) -> Block:
        return Block(self.start, self.x, self.values, self.groups, all_usable=True)

    def scores(self, rule: Rule) -> Floats:
        """A score for each row, NaN where the row is unusable."""
        return self.sweep(rule, None)[0]

    def sweep(self, rule: Rule, center: Center | None) -> tuple[Floats, Sums]:
        """The scores, and the usable rows' sums. Those of the columns need a `center`."""
        weights = self.weights
        for present in () if self.all_usable else self._unswept_values_present():
            if not present.all():  # the other rows have no weight in a fit
                weights = np.where(present, 1.0 if weights is None else weights, 0.0)
        return sweep(self.x, self.y, weights, rule, center)

    def _unswept_values_present(self) -> Iterator[Mask]:
        yield from (codes != NO_GROUP for codes in self.groups.values())
        if self.offset is not None:
            yield np.isfinite(self.offset)

    def usable_mask(self) -> Mask | None:
        """Which rows are usable, or None if all are."""
        if self.all_usable:
            return None
        return scored_rows(*self.sweep(any_rule(self.x.width), None))

    def usable_weights(self) -> Floats | None:
        """The weights with zeros for the unusable rows, or None if all are 1."""
        weights, usable = self.weights, self.usable_mask()
        if usable is None:
            return weights
        return np.where(usable, 1.0 if weights is None else weights, 0.0)

    def usable(self) -> Ints:
        """The positions of the usable rows."""
        mask = self.usable_mask()
        return np.arange(self.size) if mask is None else np.flatnonzero(mask)

    def tiles(self, center: Center, by_rows: bool = False, weighted: bool = True) -> Iterator[Tile]:
        """The usable rows, each tile overwriting the last.

        Tiles are laid out as the block is, which BLAS takes either way, unless `by_rows` or narrow.
        """
        return self.tiles_at(self.usable(), center, by_rows, weighted)

    def tiles_at(
        self, usable: Ints, center: Center, by_rows: bool = False, weighted: bool = True
    ) -> Iterator[Tile]:
        """The same for some usable rows, whose positions ascend."""
        width, weights = self.x.width + 2, self.weights if weighted else None
        space = np.empty(min(height := tile_height(width), len(usable)) * width)
        order: Literal["C", "F"] = "C" if by_rows or self._tiles_by_rows else "F"
        for first in range(0, len(usable), height):
            positions = usable[first : first + height]
            cells = space[: len(positions) * width].reshape((-1, width), order=order)
            yield self._fill(Tile(positions, cells), center, weights)

    @property
    def _tiles_by_rows(self) -> bool:
        return self.x.by_rows and self.x.width > _NARROW

    def tile(self, center: Center) -> Tile:
        """All the usable rows as one tile."""
        usable = self.usable()
        cells = np.empty((len(usable), self.x.width + 2))
        return self._fill(Tile(usable, cells), center, self.weights)

    def _fill(self, tile: Tile, center: Center, weights: Floats | None) -> Tile:
        positions, cells = tile
        self.x.copy(positions, center.x, cells, X.start)
        cells[:, ONE] = 1.0
        own = as_slice(positions)
        np.subtract(center.y if self.y is None else self.y[own], center.y, out=tile.y)
        if weights is not None:
            tile.scale(np.sqrt(weights[own], dtype=np.float64))
        return tile


def tile_height(width: int) -> int:
    return max(_TILE_ROWS, _TILE_CELLS // width)


def as_slice(positions: Ints) -> slice | Ints:
    """An index for ascending, distinct positions. It is a slice if they leave no gap."""
    unbroken = len(positions) and positions[-1] - positions[0] == len(positions) - 1
    return slice(positions[0], positions[-1] + 1) if unbroken else positions


def any_rule(width: int) -> Rule:
    """For a sweep whose scores are not wanted."""
    return Rule(DISTANCE, np.zeros(width), np.ones(width))


def scored_rows(scores: Floats, sums: Sums) -> Mask | None:
    """The rows that a sweep found usable, or None if all are."""
    return None if sums.count == len(scores) else ~np.isnan(scores)
