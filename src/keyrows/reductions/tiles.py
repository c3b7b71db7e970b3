"""A few thousand rows at a time, small enough to stay in the cache, and the products of them.

A `Tile` has every cell, for BLAS. A `CodedTile` has the same products, and takes those of its
factors by look-up: each costs a few operations a row, however many levels it has.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from keyrows.arrays import Array, Floats, Ints
from keyrows.layout import ONE_AND_X, X, Y
from keyrows.reductions import tile_kernels
from keyrows.reductions.matrix import require_length
from keyrows.triangular import outer_square

_TILE_CELLS = 1 << 17  # small, so that BLAS finds a tile in the cache
_TILE_ROWS = 1024  # yet tall enough to pay for touching a p x p result
_MOST_CANCELLED = 1e5  # a sum that is this much smaller than its terms still has ten digits


def tile_height(width: int) -> int:
    return max(_TILE_ROWS, _TILE_CELLS // width)


class Metric:
    """A transform of the rows z, and what a look-up needs to find their lengths after it."""

    def __init__(self, transform: Floats) -> None:
        self.transform = np.ascontiguousarray(transform)

    @cached_property
    def form(self) -> Floats:
        return outer_square(self.transform)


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
        _scale_rows(self.cells, factors)

    def parts(self, width: int) -> Iterator[tuple[Ints, Tile]]:
        """Runs of rows whose products of this width make a tile, with their places in this one."""
        yield np.arange(len(self.cells)), self

    def take(self, which: Ints) -> Tile:
        return Tile(self.positions[which], self.cells[which])

    def times(self, matrix: Floats) -> Floats:
        """The rows times a matrix, which has a row for y or else is for z alone."""
        return self.cells[:, : len(matrix)] @ matrix

    def quadratic(self, form: Floats) -> Floats:
        """zᵀ form z for each row z."""
        return np.einsum("ij,ij->i", self.times(form), self.z)

    def squared_lengths(self, metric: Metric) -> Floats:
        """Of the rows z times the metric's transform."""
        turned = self.times(metric.transform)
        return np.einsum("ij,ij->i", turned, turned)

    def add_cross_products(self, products: Floats) -> None:
        """Those of the rows, or of z alone if there is no place for y."""
        own = self.cells[:, : len(products)]
        products += own.T @ own

    def add_by_group(self, weights: Floats, groups: Ints, sums: Floats) -> None:
        """Add each row, times its weight, to the row of `sums` that its group numbers.

        The tile must be laid out by rows.
        """
        add_rows_by_group(self.cells, weights, groups, sums)


class CodedTile(NamedTuple):
    """The same rows, as their dense cells and one more cell for each factor."""

    positions: Ints
    cells: Floats  # 1, some columns of x, and y, by rows
    places: Ints  # of those columns in (1, x, y)
    factor_places: Array  # for each factor, the place of each row's cell
    factor_cells: Floats

    def scale(self, factors: Floats) -> None:
        _scale_rows(self.cells, factors)
        _scale_rows(self.factor_cells.T, factors)

    def parts(self, width: int) -> Iterator[tuple[Ints, CodedTile]]:
        height, size = tile_height(max(width, 1)), len(self.cells)
        for first in range(0, size, height):
            yield (rows := np.arange(first, min(first + height, size))), self.take(rows)

    def take(self, which: Ints) -> CodedTile:
        coded = (own.take(which, axis=1) for own in (self.factor_places, self.factor_cells))
        return CodedTile(self.positions[which], self.cells[which], self.places, *coded)

    def times(self, matrix: Floats) -> Floats:
        """The matrix should be laid out by rows, or it is copied."""
        cells, places = self._dense(len(matrix))
        product = cells @ matrix[places]
        tile_kernels.add_looked_up(
            self.factor_places, self.factor_cells, np.ascontiguousarray(matrix), product
        )
        return product

    def quadratic(self, form: Floats) -> Floats:
        cells, places = self._dense(len(form))
        with_dense = np.ascontiguousarray(form[places].T)
        turned = cells @ with_dense[places]
        tile_kernels.add_looked_up(self.factor_places, self.factor_cells, 2 * with_dense, turned)
        values = np.einsum("ij,ij->i", turned, cells)
        tile_kernels.add_pair_forms(
            self.factor_places, self.factor_cells, np.ascontiguousarray(form), values
        )
        return values

    def squared_lengths(self, metric: Metric) -> Floats:
        values, pending = np.empty(len(self.cells)), np.arange(len(self.cells))
        if metric.transform.shape[1] > 2 * len(self.places):
            values, diagonal = self.quadratic(metric.form), np.diag(metric.form)
            cells, places = self._dense(len(diagonal))
            sizes = np.square(cells) @ diagonal[places]
            sizes += np.einsum("fi,fi->i", self.factor_cells**2, diagonal.take(self.factor_places))
            pending = np.flatnonzero(sizes > _MOST_CANCELLED * values)
        for rows, part in self.take(pending).parts(metric.transform.shape[1]):
            turned = part.times(metric.transform)
            values[pending[rows]] = np.einsum("ij,ij->i", turned, turned)
        return values

    def add_cross_products(self, products: Floats) -> None:
        """To the lower triangle at least: `mirrored` completes the sum."""
        cells, places = self._dense(len(products))
        by_level = np.zeros((len(products), len(places)))
        for own, weights in zip(self.factor_places, self.factor_cells, strict=True):
            add_rows_by_group(self.cells, weights, own, by_level)
        by_level[places] = cells.T @ cells / 2
        products[:, places] += by_level
        products[places] += by_level.T
        tile_kernels.add_pairs(self.factor_places, self.factor_cells, products)

    def add_by_group(self, weights: Floats, groups: Ints, sums: Floats) -> None:
        _require_groups(weights, groups, len(self.cells), len(sums))
        places = self._dense(sums.shape[1])[1]
        coded = (self.factor_places, self.factor_cells)
        tile_kernels.add_cells_by_group(self.cells, places, coded, weights, groups, sums)

    def add_triangles_by_group(self, weights: Floats, groups: Ints, sums: Floats) -> None:
        """The same for each zzᵀ, of which `sums` has the lower triangle, row after row."""
        _require_groups(weights, groups, len(self.cells), len(sums))
        side, coded = int(self.places[Y]), (self.factor_places, self.factor_cells)
        if sums.shape[1] != side * (side + 1) // 2:
            raise ValueError(f"{sums.shape[1]} sums are no triangle with a side of {side}.")
        tile_kernels.add_triangles_by_group(
            self.cells, self.places[:Y], coded, weights, groups, sums
        )

    def _dense(self, side: int) -> tuple[Floats, Ints]:
        """The dense cells and their places, without y if the side has no room for it."""
        lacks_y = self.places[Y] + 1 - side
        if lacks_y not in (0, 1):
            raise ValueError(f"A side of {side} does not suit rows of {self.places[Y] + 1} cells.")
        count = len(self.places) - lacks_y
        return self.cells[:, :count], self.places[:count]


AnyTile: TypeAlias = Tile | CodedTile


def add_turned_products(tile: AnyTile, transform: Floats, products: Floats) -> None:
    """Add the cross products of the rows times `transform`."""
    for _, part in tile.parts(transform.shape[1]):
        turned = part.times(transform)
        products += turned.T @ turned


def add_rows_by_group(rows: Floats, weights: Floats, groups: Array, sums: Floats) -> None:
    """Add the start of each row, times its weight, to the row of `sums` that its group numbers."""
    _require_groups(weights, groups, len(rows), len(sums))
    if sums.shape[1] > rows.shape[1]:
        raise ValueError(f"Rows of {rows.shape[1]} cells have no {sums.shape[1]} sums.")
    tile_kernels.add_rows_by_group(rows, weights, groups, sums)


def _require_groups(weights: Floats, groups: Array, size: int, count: int) -> None:
    require_length(weights, size)
    require_length(groups, size)
    if size and not 0 <= groups.min() <= groups.max() < count:
        raise IndexError(f"A group is not among the {count} that have sums.")


def _scale_rows(cells: Floats, factors: Floats) -> None:
    require_length(factors, len(cells))
    by_rows = cells.flags.c_contiguous
    tile_kernels.scale(cells if by_rows else cells.T, by_rows, factors)
