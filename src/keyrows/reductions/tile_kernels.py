"""The loops behind a tile's products. They check no bounds: `tiles.py` checks the shapes.

Coded cells are two arrays with a row for each factor: their places in (1, x, y), and their values.
"""

import numpy as np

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


@kernel
def add_cells_by_group(
    cells: Floats, places: Ints, coded: tuple, weights: Floats, groups: Ints, sums: Floats
) -> None:
    factor_places, factor_cells = coded
    for i in range(len(cells)):
        group, weight = np.uint64(groups[i]), weights[i]
        for j in range(len(places)):
            sums[group, np.uint64(places[j])] += weight * cells[i, j]
        for f in range(len(factor_places)):
            sums[group, factor_places[f, i]] += weight * factor_cells[f, i]


@kernel
def add_triangles_by_group(
    cells: Floats, places: Ints, coded: tuple, weights: Floats, groups: Ints, sums: Floats
) -> None:
    (factor_places, factor_cells), dense = coded, len(places)
    at, row = np.empty(dense + len(factor_places), np.int64), np.empty(dense + len(factor_places))
    for i in range(len(cells)):
        for j in range(dense):
            at[j], row[j] = places[j], cells[i, j]
        for f in range(len(factor_places)):
            at[dense + f], row[dense + f] = factor_places[f, i], factor_cells[f, i]
        group = np.uint64(groups[i])
        for j in range(len(at)):
            for k in range(j + 1):
                high, low = max(at[j], at[k]), min(at[j], at[k])
                sums[group, np.uint64(high * (high + 1) // 2 + low)] += weights[i] * row[j] * row[k]


@fast_kernel
def add_looked_up(places: Array, cells: Floats, matrix: Floats, product: Floats) -> None:
    for i in range(len(product)):
        for f in range(len(places)):
            place, cell = places[f, i], cells[f, i]
            for j in range(product.shape[1]):
                product[i, j] += cell * matrix[place, j]


@kernel
def add_pairs(places: Array, cells: Floats, products: Floats) -> None:
    for f in range(len(places)):
        for g in range(f + 1):
            a, b, left, right = places[f], places[g], cells[f], cells[g]
            for i in range(len(a)):
                products[max(a[i], b[i]), min(a[i], b[i])] += left[i] * right[i]


@fast_kernel
def add_pair_forms(places: Array, cells: Floats, form: Floats, values: Floats) -> None:
    for f in range(len(places)):
        for g in range(f + 1):
            a, b, left, right, times = places[f], places[g], cells[f], cells[g], 1.0 + (g < f)
            for i in range(len(a)):
                values[i] += times * left[i] * right[i] * form[a[i], b[i]]
