"""The loops behind a tile's products. They check no bounds: the tiles check the shapes.

Coded cells are two arrays with a row for each factor: their places in (1, x, y), and their values.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from keyrows.arrays import Array, Floats, Ints
from keyrows.jit import fast_kernel, kernel


@fast_kernel
def scale(lines: Floats, by_rows: bool, factors: Floats) -> None:
    for at in range(len(lines)):
        line = lines[at]
        if by_rows:
            factor = factors[at]
            for j in range(len(line)):
                line[j] *= factor
        else:
            for i in range(len(line)):
                line[i] *= factors[i]


@fast_kernel
def add_rows_by_group(rows: Floats, weights: Floats, groups: Array, sums: Floats) -> None:
    for i in range(len(rows)):
        group, weight = np.uint64(groups[i]), weights[i]
        for j in range(sums.shape[1]):
            sums[group, j] += weight * rows[i, j]


@intrinsic
def _add_four(context: Any, address: Any, four: Any, weight: Any) -> tuple[Any, Callable[..., Any]]:
    """Add four numbers times a weight to the four at an address, as one vector."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.VectorType(ir.DoubleType(), 4)
        values = weights = ir.Constant(kind, None)
        for lane in range(4):
            at = ir.Constant(ir.IntType(32), lane)
            values = builder.insert_element(values, builder.extract_value(arguments[1], lane), at)
            weights = builder.insert_element(weights, arguments[2], at)
        target = builder.inttoptr(arguments[0], kind.as_pointer())
        total = builder.fadd(builder.load(target, align=8), builder.fmul(values, weights))
        builder.store(total, target, align=8)

    return types.void(address, four, weight), generate


@kernel
def add_columns_by_group(columns: Floats, weights: Floats, groups: Array, sums: Floats) -> None:
    """Four columns at a time, and then the rest one by one. `sums` must be laid out by rows."""
    width, first, step = sums.shape[1], np.int64(sums.ctypes.data), sums.strides[0]
    for j in range(0, width - 3, 4):
        a, b, c, d = columns[j], columns[j + 1], columns[j + 2], columns[j + 3]
        for i in range(len(groups)):
            at = first + 8 * j + np.int64(groups[i]) * step
            _add_four(at, (a[i], b[i], c[i], d[i]), weights[i])
    for j in range(width - width % 4, width):
        for i in range(len(groups)):
            sums[np.uint64(groups[i]), j] += weights[i] * columns[j, i]


@kernel
def add_cells_by_group(
    columns: Floats, places: Ints, coded: tuple, weights: Floats, groups: Ints, sums: Floats
) -> None:
    factor_places, factor_cells = coded
    for i in range(len(groups)):
        group, weight = np.uint64(groups[i]), weights[i]
        for j in range(len(places)):
            sums[group, np.uint64(places[j])] += weight * columns[j, i]
        for f in range(len(factor_places)):
            sums[group, factor_places[f, i]] += weight * factor_cells[f, i]


@kernel
def add_triangles_by_group(
    columns: Floats, places: Ints, coded: tuple, weights: Floats, groups: Ints, sums: Floats
) -> None:
    (factor_places, factor_cells), dense = coded, len(places)
    at, row = np.empty(dense + len(factor_places), np.int64), np.empty(dense + len(factor_places))
    for i in range(len(groups)):
        for j in range(dense):
            at[j], row[j] = places[j], columns[j, i]
        for f in range(len(factor_places)):
            at[dense + f], row[dense + f] = factor_places[f, i], factor_cells[f, i]
        group = np.uint64(groups[i])
        for j in range(len(at)):
            for k in range(j + 1):
                high, low = max(at[j], at[k]), min(at[j], at[k])
                sums[group, np.uint64(high * (high + 1) // 2 + low)] += weights[i] * row[j] * row[k]


@fast_kernel
def add_looked_up(
    places: Array, cells: Floats, first: int, matrix: Floats, product: Floats
) -> None:
    for i in range(len(product)):
        for f in range(len(places)):
            place, cell = places[f, first + i], cells[f, first + i]
            for j in range(product.shape[1]):
                product[i, j] += cell * matrix[place, j]


@kernel
def add_factor_products(columns: Floats, coded: tuple, by_level: Floats, products: Floats) -> None:
    """Add the products of the coded cells with the whole columns to `by_level`.

    Their products with each other go to the lower triangle of `products`.
    """
    places, cells = coded
    for f in range(len(places)):
        add_columns_by_group(columns, cells[f], places[f], by_level)
        for g in range(f + 1):
            a, b, left, right = places[f], places[g], cells[f], cells[g]
            for i in range(len(a)):
                products[max(a[i], b[i]), min(a[i], b[i])] += left[i] * right[i]


@fast_kernel
def add_forms(columns: Floats, coded: tuple, crossed: Floats, form: Floats, values: Floats) -> None:
    """Add the terms of zᵀ form z that have a coded cell. `crossed` is the form's whole columns."""
    (places, cells), along = coded, np.empty(len(values))
    for f in range(len(places)):
        a, left = places[f], cells[f]
        for i in range(len(a)):
            along[i] = left[i] * form[a[i], a[i]] / 2
        for j in range(len(columns)):
            for i in range(len(a)):
                along[i] += columns[j, i] * crossed[a[i], j]
        for g in range(f):
            for i in range(len(a)):
                along[i] += cells[g, i] * form[places[g, i], a[i]]
        for i in range(len(a)):
            values[i] += 2 * left[i] * along[i]


@fast_kernel
def squares_times(columns: Floats, places: Ints, coded: tuple, vector: Floats) -> Floats:
    """The squares of each row's cells, times a vector."""
    (factor_places, factor_cells), values = coded, np.zeros(columns.shape[1])
    for j in range(len(columns)):
        column, entry = columns[j], vector[places[j]]
        for i in range(len(values)):
            values[i] += column[i] * column[i] * entry
    for f in range(len(factor_places)):
        for i in range(len(values)):
            values[i] += factor_cells[f, i] ** 2 * vector[factor_places[f, i]]
    return values
