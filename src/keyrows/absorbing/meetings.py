"""Products with the table of how much weight each large level shares with each small one.

The large factor is the absorbed one with the most levels. The levels of the others, end to end, are
the small ones. The table is mostly zeros, so each product goes by its other cells. Nothing here
checks bounds.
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
    """Add what the large levels account for: of the small ones' cross products (their lower
    triangle), and of their sums of the columns that have these means in the large levels."""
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


@fast_kernel
def add_row_forms(
    table: Array, weights: Floats, form: Floats, large: Ints, small: Ints, values: Floats
) -> None:
    """Add dᵀ form (d - 2m), for each row's dummies d. `small` has a row for each small factor."""
    for i in range(len(large)):
        row, own, along = table[np.uint64(large[i])], 0.0, 0.0
        for f in range(len(small)):
            line = form[np.uint64(small[f, i])]
            for level in range(len(row)):
                along += line[level] * row[level]
            for g in range(len(small)):
                own += line[np.uint64(small[g, i])]
        values[i] += own - 2 * along / weights[np.uint64(large[i])]
