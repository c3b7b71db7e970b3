"""Kernels for the table of meetings, which has a row for each large level.

The table is often mostly zeros, so most kernels first list a row's other cells. None checks bounds.
"""

import numpy as np

from keyrows.arrays import Array, Floats, Ints
from keyrows.jit import fast_kernel, kernel


@kernel
def add_meetings(first: Ints, second: Ints, weights: Floats, table: Array) -> None:
    for i in range(len(first)):
        table[np.uint64(first[i]), np.uint64(second[i])] += table.dtype.type(weights[i])


@kernel
def _met(row: Array, levels: Array) -> int:
    """List the small levels that a large one meets, and return their count."""
    count = np.uint64(0)
    for level in range(len(row)):
        levels[count] = level
        count += np.uint64(row[level] != 0)
    return np.int64(count)  # type: ignore[return-value]


@fast_kernel
def take_out_large(table: Array, weights: Floats, means: Floats, out: tuple) -> None:
    """Add up what the large levels explain of the small levels' normal equations.

    `out` takes the lower triangle of the left side, and the right side for the columns that have
    these `means` in the large levels.
    """
    (products, sums), levels = out, np.empty(table.shape[1] + 1, np.uint32)
    for large in range(len(table)):
        row = table[large]
        count, inverse = _met(row, levels), 1 / weights[large]
        for a in range(count):
            level = levels[a]
            own, target = np.float64(row[level]), products[level]
            for j in range(means.shape[1]):
                sums[level, j] += own * means[large, j]
            if 8 * a > level:  # most of the cells so far are not zero
                for other in range(level + 1):
                    target[other] += own * inverse * row[other]
            else:
                for b in range(a + 1):
                    target[levels[b]] += own * inverse * row[levels[b]]


@fast_kernel
def take_out_small(table: Array, weights: Floats, effects: Floats, means: Floats) -> None:
    """Take from each large level's means what the effects of the small levels add to them."""
    levels = np.empty(table.shape[1] + 1, np.uint32)
    for large in range(len(table)):
        row = table[large]
        for a in range(_met(row, levels)):
            share = row[levels[a]] / weights[large]
            for j in range(means.shape[1]):
                means[large, j] -= share * effects[levels[a], j]


@fast_kernel
def mean_forms(table: Array, weights: Floats, form: Floats, values: Floats) -> None:
    """mᵀ form m, for each large level's mean m of the small levels' dummies."""
    levels = np.empty(table.shape[1] + 1, np.uint32)
    for large in range(len(table)):
        row, total = table[large], 0.0
        count = _met(row, levels)
        for a in range(count):
            line, inner = form[levels[a]], 0.0
            for b in range(a):
                inner += line[levels[b]] * row[levels[b]]
            total += row[levels[a]] * (2 * inner + line[levels[a]] * row[levels[a]])
        values[large] = total / weights[large] ** 2


@kernel
def list_met(table: Array, ends: Ints, levels: Array, cells: Floats) -> None:
    """List every large level's cells that are not zero, and their small levels, end to end."""
    own = np.empty(table.shape[1] + 1, np.uint32)
    for large in range(len(table)):
        first, count = ends[large], _met(table[large], own)
        for a in range(count):
            levels[first + a], cells[first + a] = own[a], table[large, own[a]]
        ends[large + 1] = first + count


@fast_kernel
def products_with_table(table: Array, form: Floats, large: Ints, small: Ints, out: Floats) -> None:
    """Add, for each row, its small level's line of `form` times its large level's cells."""
    for i in range(len(large)):
        row, line, total = table[np.uint64(large[i])], form[np.uint64(small[i])], 0.0
        for level in range(len(row)):
            total += line[level] * row[level]
        out[i] += total


@fast_kernel
def products_with_lists(lists: tuple, form: Floats, large: Ints, small: Ints, out: Floats) -> None:
    """The same from `list_met`, which is quicker if few cells are not zero."""
    ends, levels, cells = lists
    for i in range(len(large)):
        line, total = form[np.uint64(small[i])], 0.0
        for at in range(np.uint64(ends[large[i]]), np.uint64(ends[large[i] + 1])):
            total += line[levels[at]] * cells[at]
        out[i] += total


@kernel
def add_row_forms(form: Floats, small: Ints, values: Floats) -> None:
    """Add dᵀ form d, for each row's dummies d. `small` has a row for each small factor."""
    for first in small:
        for second in small:
            for i in range(len(values)):
                values[i] += form[np.uint64(first[i]), np.uint64(second[i])]
