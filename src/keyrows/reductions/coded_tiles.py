"""Tiles of a coded matrix. They have a dense tile's products, and take factors by look-up."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from keyrows.arrays import Array, Floats, Ints
from keyrows.layout import ONE, X, Y
from keyrows.reductions import code_kernels, tile_kernels
from keyrows.reductions.coded_matrix import CodedMatrix
from keyrows.reductions.matrix import require_length
from keyrows.reductions.tiles import (
    Metric,
    Tile,
    column_products,
    require_groups,
    scale_rows,
    tile_height,
)

_MOST_CANCELLED = 1e5  # a sum that is this much smaller than its terms still has ten digits
_RUN_CELLS, _FEWEST_IN_RUN = 1 << 16, 24


class CodedTile(NamedTuple):
    """Rows √w (1, x - center, y - center), as some whole columns and one cell for each factor."""

    positions: Ints
    columns: Floats  # 1, some columns of x, and y, each in a row of this array
    places: Ints  # of those columns in (1, x, y)
    factor_places: Array  # for each factor, the place of each row's cell
    factor_cells: Floats

    @property
    def cells(self) -> Floats:
        return self.columns.T

    def scale(self, factors: Floats) -> None:
        scale_rows(self.columns.T, factors)
        scale_rows(self.factor_cells.T, factors)

    def take(self, which: Ints) -> CodedTile:
        columns, *coded = (own.take(which, axis=1) for own in (self.columns, *self._coded))
        return CodedTile(self.positions[which], columns, self.places, *coded)

    def parts(self, width: int) -> Iterator[tuple[Ints, CodedTile]]:
        height, size = tile_height(max(width, 1)), len(self.positions)
        for first in range(0, size, height):
            yield (rows := np.arange(first, min(first + height, size))), self.take(rows)

    def times(self, matrix: Floats) -> Floats:
        """The matrix should be laid out by rows, or it is copied."""
        columns, places = self._whole(len(matrix))
        product = columns.T @ matrix[places]
        tile_kernels.add_looked_up(*self._coded, 0, np.ascontiguousarray(matrix), product)
        return product

    def products(self, matrix: Floats) -> Iterator[tuple[slice, Floats]]:
        """`times`, for runs of rows whose product stays in the cache. Each overwrites the last."""
        (columns, places), matrix = self._whole(len(matrix)), np.ascontiguousarray(matrix)
        size, whole = len(self.positions), matrix[places]
        height = max(_RUN_CELLS // max(matrix.shape[1], 1), _FEWEST_IN_RUN)
        space = np.empty((min(height, size), matrix.shape[1]))
        for first in range(0, size, height):
            rows = slice(first, min(first + height, size))
            product = np.matmul(columns[:, rows].T, whole, out=space[: rows.stop - first])
            tile_kernels.add_looked_up(*self._coded, first, matrix, product)
            yield rows, product

    def quadratic(self, form: Floats) -> Floats:
        columns, places = self._whole(len(form))
        crossed = np.ascontiguousarray(form[places].T)
        values = np.einsum("ji,ji->i", crossed[places] @ columns, columns)
        tile_kernels.add_forms(columns, self._coded, crossed, np.ascontiguousarray(form), values)
        return values

    def squared_lengths(self, metric: Metric) -> Floats:
        values, pending = np.empty(len(self.positions)), np.arange(len(self.positions))
        if metric.transform.shape[1] > 2 * len(self.places):
            values, bars = self.quadratic(metric.form), np.diag(metric.form) / _MOST_CANCELLED
            least = tile_kernels.squares_times(*self._whole(len(bars)), self._coded, bars)
            pending = np.flatnonzero(values < least)
        rest = self if len(pending) == len(values) else self.take(pending)
        for rows, part in rest.parts(metric.transform.shape[1]):
            turned = part.times(metric.transform)
            values[pending[rows]] = np.einsum("ij,ij->i", turned, turned)
        return values

    def add_cross_products(self, products: Floats) -> None:
        """To the lower triangle at least: `mirrored` completes the sum."""
        columns, places = self._whole(len(products))
        by_level = np.zeros((len(products), len(places)))
        tile_kernels.add_factor_products(columns, self._coded, by_level, products)
        by_level[places] = column_products(columns) / 2
        products[:, places] += by_level
        products[places] += by_level.T

    def add_by_group(self, weights: Floats, groups: Ints, sums: Floats) -> None:
        require_groups(weights, groups, len(self.positions), len(sums))
        whole = self._whole(sums.shape[1])
        tile_kernels.add_cells_by_group(*whole, self._coded, weights, groups, sums)

    def add_triangles_by_group(self, weights: Floats, groups: Ints, sums: Floats) -> None:
        """The same for each zzᵀ, of which `sums` has the lower triangle, row after row."""
        require_groups(weights, groups, len(self.positions), len(sums))
        if sums.shape[1] != (side := int(self.places[Y])) * (side + 1) // 2:
            raise ValueError(f"{sums.shape[1]} sums are no triangle with a side of {side}.")
        tile_kernels.add_triangles_by_group(*self._whole(side), self._coded, weights, groups, sums)

    @property
    def _coded(self) -> tuple[Array, Floats]:
        return self.factor_places, self.factor_cells

    def _whole(self, side: int) -> tuple[Floats, Ints]:
        """The whole columns and their places, without y if the side has no room for it."""
        lacks_y = self.places[Y] + 1 - side
        if lacks_y not in (0, 1):
            raise ValueError(f"A side of {side} does not suit rows of {self.places[Y] + 1} cells.")
        count = len(self.places) - lacks_y
        return self.columns[:count], self.places[:count]


AnyTile: TypeAlias = Tile | CodedTile


def tiles_of(x: CodedMatrix, center: Floats, usable: Ints) -> Iterator[CodedTile]:
    """With their x filled in, each overwriting the last. The positions must ascend.

    A coded column whose center is not zero has no zeros left, and becomes a whole column.
    """
    require_length(center, x.width)
    numbers, coded, count = x.coding.numbers, x.coding.columns, len(x.codes)
    moved = np.flatnonzero((coded >= 0) & (center[coded] != 0))  # entries
    places = np.concatenate([[ONE], 1 + numbers, 1 + coded[moved], [x.width + 1]])
    in_factors, in_columns = np.where(coded < 0, -1, 1 + coded), np.full(len(coded), -1)
    in_factors[moved], in_columns[moved] = -1, 1 + len(numbers) + np.arange(len(moved))

    height = min(tile_height(len(places) + count), max(len(usable), 1))
    shapes = [(len(places), np.float64), (count, np.uint16), (count, np.float64)]
    spaces = [np.empty(height * lines, kind) for lines, kind in shapes]
    for first in range(0, len(usable), height):
        size = len(positions := usable[first : first + height])
        columns, *cells = (own[: len(own) // height * size].reshape(-1, size) for own in spaces)
        x.numbers.copy(positions, center[numbers], columns.T, X.start)
        if len(moved):
            columns[1 + len(numbers) : Y] = -center[coded[moved], None]
            code_kernels.add_cells(x.factors, positions, in_columns, columns.T)
        code_kernels.gather_cells(x.factors, positions, in_factors, *cells)
        yield CodedTile(positions, columns, places, *cells)


def add_tile_products(tile: AnyTile, transform: Floats | None, products: Floats) -> None:
    """Add the cross products of the rows, each times `transform` if that is given."""
    if transform is None:
        tile.add_cross_products(products)
        return
    transform = np.ascontiguousarray(transform)
    for _, part in tile.parts(transform.shape[1]):
        turned = part.times(transform)
        products += turned.T @ turned
