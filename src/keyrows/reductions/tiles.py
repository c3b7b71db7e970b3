"""A few thousand rows at a time, small enough to stay in the cache, and the products of them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from keyrows.arrays import Floats, Ints
from keyrows.layout import ONE_AND_X, X, Y
from keyrows.reductions import tile_kernels
from keyrows.reductions.matrix import require_length
from keyrows.reductions.strip_kernels import add_cross_products
from keyrows.triangular import mirrored, outer_square

_TILE_CELLS = 1 << 17  # small, so that BLAS finds a tile in the cache
# Yet tall enough to pay for touching a p x p result. At 1024, columns would collide in the cache.
_TILE_ROWS = 1032
_FEW_COLUMNS = 32  # with more, BLAS is the quicker on a whole tile


def tile_height(width: int) -> int:
    return max(_TILE_ROWS, _TILE_CELLS // width)


class Metric:
    """A transform of the rows z, and what a look-up needs to find their lengths after it."""

    def __init__(self, transform: Floats) -> None:
        self._given = transform

    @cached_property
    def transform(self) -> Floats:
        return np.ascontiguousarray(self._given)

    @cached_property
    def form(self) -> Floats:
        return outer_square(self._given)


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
        scale_rows(self.cells, factors)

    def parts(self, width: int) -> Iterator[tuple[Ints, Tile]]:
        """Runs of rows whose products of this width make a tile, with their places in this one."""
        yield np.arange(len(self.cells)), self

    def take(self, which: Ints) -> Tile:
        return Tile(self.positions[which], self.cells[which])

    def times(self, matrix: Floats) -> Floats:
        """The rows times a matrix, which has a row for y or else is for z alone."""
        return self.cells[:, : len(matrix)] @ matrix

    def products(self, matrix: Floats) -> Iterator[tuple[slice, Floats]]:
        """`times`, in runs of rows. A dense tile is one run."""
        yield slice(None), self.times(matrix)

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
        """Add each row, times its weight, to the row of `sums` that its group numbers."""
        add_rows_by_group(self.cells, weights, groups, sums)


def column_products(columns: Floats) -> Floats:
    """columns @ columns.T, for an array with one column in each row."""
    if (side := len(columns)) > _FEW_COLUMNS:
        return columns @ columns.T
    upper = np.zeros((side + 3, side + 3))
    add_cross_products(columns, columns.shape[1], side, upper)
    return mirrored(upper[:side, :side].T)


def add_rows_by_group(rows: Floats, weights: Floats, groups: Ints, sums: Floats) -> None:
    """Add the start of each row, times its weight, to the row of `sums` that its group numbers."""
    require_groups(weights, groups, len(rows), len(sums))
    if sums.shape[1] > rows.shape[1] or not sums.flags.c_contiguous:
        raise ValueError(f"These sums do not suit rows of {rows.shape[1]} cells.")
    if rows.flags.c_contiguous:
        tile_kernels.add_rows_by_group(rows, weights, groups, sums)
    else:
        tile_kernels.add_columns_by_group(rows.T, weights, groups, sums)


def require_groups(weights: Floats, groups: Ints, size: int, count: int) -> None:
    require_length(weights, size)
    require_length(groups, size)
    if size and groups.view(np.uint64).max() >= count:  # seen so, a negative one is huge
        raise IndexError(f"A group is not among the {count} that have sums.")


def scale_rows(cells: Floats, factors: Floats) -> None:
    require_length(factors, len(cells))
    by_rows = cells.flags.c_contiguous
    tile_kernels.scale(cells if by_rows else cells.T, by_rows, factors)
