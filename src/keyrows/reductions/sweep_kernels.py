"""The loops of a sweep. A strip of rows is scored, and then summed while it is in the cache.

Meanwhile the next strip is prefetched, half in each of the two steps, so that memory is never idle.
Nothing here checks bounds.

`x` is (the columns' addresses, the step between rows, a row of zeros, the height of a strip).
`columns` is (a, b, center). `task` is (the rule's mode, the rows, `sides`, whether to sum columns).
`sides` is (the address of y or 0, that of the weights or 0, the center of y).
Both sweeps return the scores and the three arrays of `Sums`.
"""

import numpy as np

from keyrows.arrays import Array, Floats, Ints
from keyrows.jit import kernel, pointer
from keyrows.reductions.code_kernels import add_factor_scores, add_level_sums
from keyrows.reductions.lanes import (
    LANES,
    if_positive,
    lanes_at,
    load,
    pair_sums,
    prefetch,
    repeated,
    store,
    total,
)
from keyrows.reductions.rules import LINEAR, cell_score


@kernel
def sweep_rows(x: tuple, columns: tuple, task: tuple) -> tuple:
    """For contiguous rows. The lanes are neighbouring columns."""
    (addresses, step, like, height), (mode, size, sides, summing) = x, task
    width, cell, zeros = len(addresses), like.itemsize, np.int64(like.ctypes.data)
    padded = np.zeros((5, width + LANES))
    a, b, center, first, second = padded[0], padded[1], padded[2], padded[3], padded[4]
    for j in range(width):
        a[j], b[j], center[j] = columns[0][j], columns[1][j], columns[2][j]
    scores, totals = np.empty(size + LANES), np.zeros(5)
    parts, factors = np.zeros(height * LANES), np.empty(height)
    for start in range(0, size, height):
        count, top = min(height, size - start), addresses[0] + start * step
        ahead = top + height * step
        for j in range(0, width, LANES):
            own_a, own_b, cells = lanes_at(a, j), lanes_at(b, j), min(width - j, LANES)
            for i in range(count):
                prefetch(ahead)
                ahead += cells * cell // (1 + summing)
                part = cell_score(mode, load(top + i * step + j * cell, like, cells), own_a, own_b)
                store(parts, i * LANES, part + lanes_at(parts, i * LANES) if j else part)
        for i in range(0, count, LANES):
            store(scores, start + i, pair_sums(_halves(parts, i), _halves(parts, i + 4)))
        _judge(mode, scores, start, count, sides, factors, totals)
        for j in range(0, width if summing else 0, LANES):
            own_center, cells = lanes_at(center, j), min(width - j, LANES)
            sums = squares = other_sums = other_squares = repeated(0.0)
            for i in range(0, count, 2):  # two rows, so that one addition need not await another
                prefetch(ahead)
                ahead += cells * cell
                u, v, row = factors[np.uint64(i)], factors[np.uint64(i + 1)], top + i * step
                # Zeros stand in for a row that does not count, since it may hold NaN.
                d = load((row if u else zeros) + j * cell, like, cells) - own_center
                e = load((row + step if v else zeros) + j * cell, like, cells) - own_center
                ud, ve = repeated(u) * d, repeated(v) * e
                sums, squares = sums + ud, squares + ud * d
                other_sums, other_squares = other_sums + ve, other_squares + ve * e
            store(first, j, lanes_at(first, j) + sums + other_sums)
            store(second, j, lanes_at(second, j) + squares + other_squares)
    return scores[:size], first[:width], second[:width], totals


@kernel
def sweep_columns(x: tuple, columns: tuple, task: tuple, coded: tuple | None) -> tuple:
    """For any layout. The lanes are neighbouring rows.

    `coded` is (the factors, their table of scores, the center, their sums by level).
    """
    (addresses, step, like, height), (mode, size, sides, summing) = x, task
    (a, b, center), width, cell = columns, len(addresses), like.itemsize
    scores, totals, factors = np.empty(size + LANES), np.zeros(5), np.empty(height)
    first, second, zero = np.zeros(width), np.zeros(width), repeated(0.0)
    copies = np.empty((width if step != cell else 0, height + LANES), like.dtype)
    tops = np.empty(width, np.int64)
    for start in range(0, size, height):
        count = min(height, size - start)
        _find_strip(x, start, count, copies, tops)
        for i in range(0, count, LANES):
            store(scores, start + i, zero)
        for j in range(width):
            own_a, own_b, top = repeated(a[j]), repeated(b[j]), tops[j]
            ahead, stride = top + height * cell, cell // (1 + summing)
            for i in range(0, count, LANES):
                prefetch(ahead + i * stride)
                part = cell_score(mode, load(top + i * cell, like, count - i), own_a, own_b)
                store(scores, start + i, part + lanes_at(scores, start + i))
        if coded is not None:
            add_factor_scores(coded[0], mode, coded[1], start, scores[start : start + count])
        _judge(mode, scores, start, count, sides, factors, totals)
        if coded is not None:
            add_level_sums(coded[0], coded[2], start, factors[: count * summing], coded[3])
        for j in range(width if summing else 0):
            own_center, top, sums, squares = repeated(center[j]), tops[j], zero, zero
            ahead, stride = top + height * cell * 3 // 2, cell // 2
            for i in range(0, count, LANES):
                prefetch(ahead + i * stride)
                u = lanes_at(factors, i)
                d = if_positive(abs(u), load(top + i * cell, like, count - i) - own_center, zero)
                sums, squares = sums + u * d, squares + u * d * d
            first[j] += total(sums)
            second[j] += total(squares)
    return scores[:size], first, second, totals


@kernel
def _halves(parts: Floats, row: int) -> Array:
    """For four rows from this one on, the sums of each half of their lanes."""
    at = row * LANES
    return pair_sums(
        pair_sums(lanes_at(parts, at), lanes_at(parts, at + LANES)),
        pair_sums(lanes_at(parts, at + 2 * LANES), lanes_at(parts, at + 3 * LANES)),
    )


@kernel
def _find_strip(x: tuple, start: int, count: int, copies: Array, tops: Ints) -> None:
    """Set `tops` to where the strip's columns begin. They are copied unless they are contiguous."""
    addresses, step, like, height = x
    for j in range(len(addresses)):
        top = tops[j] = addresses[j] + start * step
        if len(copies):
            tops[j] = np.int64(copies.ctypes.data) + j * copies.strides[0]
            target, ahead = pointer(tops[j], like), height * step + j * LANES * like.itemsize
            for i in range(0, count - 3, 4):
                prefetch(top + i * step + ahead)
                for at in range(4):
                    target[i + at] = pointer(top + (i + at) * step, like)[0]
            for i in range(count // 4 * 4, count):
                target[i] = pointer(top + i * step, like)[0]


@kernel
def _judge(
    mode: int, scores: Floats, start: int, count: int, sides: tuple, factors: Floats, totals: Floats
) -> None:
    """Give a strip's unusable rows the score NaN, and add the others to the totals.

    `factors` gets what multiplies each row in the sums of the columns: zero if it is unusable.
    """
    y, weights, y_center = sides
    zero, one, rows = repeated(0.0), repeated(1.0), repeated(0.0)
    w_sums = w_squares = t_sums = t_squares = zero
    for i in range(0, count if not weights else 0, LANES):
        store(factors, i, one)
    source = weights + 8 * start if weights else np.int64(factors.ctypes.data)
    for i in range(0, count, LANES):
        score, w, t = lanes_at(scores, start + i), load(source + 8 * i, scores, count - i), zero
        prefetch(source + 8 * (i + count))
        if y:
            prefetch(y + 8 * (start + i + count))
            t = load(y + 8 * (start + i), scores, count - i) - repeated(y_center)
        if mode == LINEAR:
            t = t - score
        usable = w + zero * (abs(score) + t * t + w)  # NaN unless all are finite
        w, t = if_positive(usable, w, zero), if_positive(usable, t, zero)
        store(scores, start + i, if_positive(usable, score, repeated(np.nan)))
        store(factors, i, w * t if mode == LINEAR else w)
        rows = rows + if_positive(usable, one, zero)
        w_sums, w_squares = w_sums + w, w_squares + w * w
        t_sums, t_squares = t_sums + w * t, t_squares + w * t * t
    for at, sums in enumerate((rows, w_sums, w_squares, t_sums, t_squares)):
        totals[at] += total(sums)
