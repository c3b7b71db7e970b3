"""The loops of a sweep. They go through the rows a strip at a time, and check no bounds.

Most strips are plain: all their rows are usable, and have the weight 1. So the loop that scores a
strip also sums its columns as if it were. Any other strip is summed again while it is in the cache.
Meanwhile the next strip is prefetched at an even pace, so that memory is never idle.

`x` is (the columns' addresses, the step between rows, a row of zeros, the height of a strip).
`columns` has a number for each column in each of the rows that are named below.
`task` is (`rule`, the rows, `sides`, whether to sum columns, `sieve`). See also `judging`.
`sieve` is (whether to use it, the tuple that `sift` takes). Unusable rows pass it.
`out` is (the `room` that `sift` takes, the totals of `Sums`, scratch for a strip, the scores).
With a sieve, the scores are only those of one strip at a time.
Both sweeps return how many rows they kept, and the sieve's total.
"""

import numpy as np

from keyrows.arrays import Array, Floats, Ints
from keyrows.jit import inlined, lean_kernel, pointer
from keyrows.reductions.code_kernels import add_factor_scores, add_level_sums
from keyrows.reductions.judging import RUN, judge
from keyrows.reductions.lanes import (
    LANES,
    NARROW,
    if_positive,
    lanes_at,
    load,
    pair_sums,
    prefetch,
    repeated,
    store,
    total,
    turn,
)
from keyrows.reductions.rules import cell_score
from keyrows.reductions.sieve import sift

# The rows of `columns`. The last two are one strip's own, until `_add_strip` moves them.
A, B, CENTER, SUMS, SQUARES, _STRIP_SUMS, _STRIP_SQUARES = COLUMN_ROWS = range(7)


@lean_kernel
def sweep_rows(x: tuple, columns: Floats, task: tuple, out: tuple) -> tuple[int, float]:
    """For contiguous rows. The lanes are neighbouring columns."""
    (addresses, step, like, height), (rule, size, sides, summing, sieve) = x, task
    (room, totals, factors, place), a, b, center = out, columns[A], columns[B], columns[CENTER]
    width, cell, zeros = len(addresses), like.itemsize, np.int64(like.ctypes.data)
    firsts, seconds, panels = columns[_STRIP_SUMS], columns[_STRIP_SQUARES], -(-width // LANES)
    line = -(-width * cell // panels)  # the bytes of a row that go with each panel of columns
    kept, passed, plain, zero = 0, 0.0, True, repeated(0.0)
    for start in range(0, size, height):
        count, top = min(height, size - start), addresses[0] + start * step
        ahead, pace = top + height * step, line // (1 + (summing and not plain))
        scores, i = place[0 if sieve[0] else start :][:count], 0
        while i < count:
            # The last few rows go one at a time, each as eight copies of itself.
            group, gap = (LANES, step) if i + LANES <= count else (1, 0)
            low = high = (zero, zero, zero, zero)
            for j in range(0, width, LANES):
                for share in range(LANES):
                    prefetch(ahead + share * pace)
                ahead, at = ahead + LANES * pace, top + i * step + j * cell
                rows = (gap, like, width - j)
                numbers = (rule[0], lanes_at(a, j), lanes_at(b, j), lanes_at(center, j))
                low, first, second = _four_lanes(at, rows, numbers, low)
                high, more_first, more_second = _four_lanes(at + 4 * gap, rows, numbers, high)
                store(firsts, j, lanes_at(firsts, j) + (first + more_first))
                store(seconds, j, lanes_at(seconds, j) + (second + more_second))
            store(scores, i, pair_sums(_halves(low), _halves(high)) + repeated(rule[1]))
            i += group
        plain = judge(rule, scores, start, sides, factors, totals)
        for j in range(0, width if summing and not plain else 0, LANES):
            own_center, cells = lanes_at(center, j), min(width - j, LANES)
            first = second = more_first = more_second = zero
            for i in range(0, count, 2):  # two rows, so that one addition need not await another
                prefetch(ahead)
                ahead += 2 * pace
                u, v, row = factors[np.uint64(i)], factors[np.uint64(i + 1)], top + i * step
                # Zeros stand in for a row that does not count, since it may hold NaN.
                d = load((row if u else zeros) + j * cell, like, cells) - own_center
                e = load((row + step if v else zeros) + j * cell, like, cells) - own_center
                ud, ve = repeated(u) * d, repeated(v) * e
                first, second = first + ud, second + ud * d
                more_first, more_second = more_first + ve, more_second + ve * e
            store(firsts, j, first + more_first)
            store(seconds, j, second + more_second)
        _add_strip(columns, width)
        kept, passed = _keep(sieve, scores, start, room, kept, passed)
    return kept, passed


@inlined
def _four_lanes(at: int, rows: tuple, numbers: tuple, scores: tuple) -> tuple:
    """For four lanes of cells, a step apart: add to the scores of each, and sum all four."""
    (step, like, cells), (mode, a, b, center) = rows, numbers
    x0, x1 = load(at, like, cells), load(at + step, like, cells)
    x2, x3 = load(at + 2 * step, like, cells), load(at + 3 * step, like, cells)
    scores = (
        scores[0] + cell_score(mode, x0, a, b),
        scores[1] + cell_score(mode, x1, a, b),
        scores[2] + cell_score(mode, x2, a, b),
        scores[3] + cell_score(mode, x3, a, b),
    )
    d0, d1, d2, d3 = x0 - center, x1 - center, x2 - center, x3 - center
    return scores, (d0 + d1) + (d2 + d3), d0 * d0 + d1 * d1 + d2 * d2 + d3 * d3


@inlined
def _halves(scores: tuple) -> Array:
    """For each of four rows, the sums of each half of its lanes."""
    return pair_sums(pair_sums(scores[0], scores[1]), pair_sums(scores[2], scores[3]))


@lean_kernel
def sweep_columns(
    x: tuple, columns: Floats, task: tuple, out: tuple, strip: tuple, coded: tuple | None
) -> tuple[int, float]:
    """For any layout. The lanes are neighbouring rows.

    `strip` is room for `_find_strip`. `coded` is (the factors, their table of scores, the center,
    their sums by level).
    """
    (addresses, _, like, height), (rule, size, sides, summing, sieve) = x, task
    (room, totals, factors, place), a, b, center = out, columns[A], columns[B], columns[CENTER]
    width, cell, (copies, tops) = len(addresses), like.itemsize, strip
    kept, passed, plain, zero = 0, 0.0, True, repeated(0.0)
    for start in range(0, size, height):
        count, pace = min(height, size - start), cell // (1 + (summing and not plain))
        scores, whole = place[0 if sieve[0] else start :][:count], count // RUN * RUN
        _find_strip(x, start, count, copies, tops)
        for i in range(0, count, LANES):
            store(scores, i, repeated(rule[1]))
        for j in range(width):
            numbers = (rule[0], repeated(a[j]), repeated(b[j]), repeated(center[j]))
            top, ahead, first, second = tops[0, j], tops[1, j], zero, zero
            for i in range(0, whole, RUN):
                for share in range(0, RUN, LANES):
                    prefetch(ahead + (i + share) * pace)
                own = (
                    lanes_at(scores, i),
                    lanes_at(scores, i + LANES),
                    lanes_at(scores, i + 2 * LANES),
                    lanes_at(scores, i + 3 * LANES),
                )
                own, sums, squares = _four_lanes(
                    top + i * cell, (LANES * cell, like, LANES), numbers, own
                )
                for at in range(4):
                    store(scores, i + at * LANES, own[at])
                first, second = first + sums, second + squares
            for i in range(whole, count, LANES):
                cells = load(top + i * cell, like, count - i)
                part = cell_score(rule[0], cells, numbers[1], numbers[2])
                store(scores, i, part + lanes_at(scores, i))
            columns[_STRIP_SUMS, j], columns[_STRIP_SQUARES, j] = total(first), total(second)
        if coded is not None:
            add_factor_scores(coded[0], rule[0], coded[1], start, scores)
        plain = judge(rule, scores, start, sides, factors, totals)
        if coded is not None:
            for i in range(0, count if plain else 0, LANES):
                store(factors, i, repeated(1.0))
            add_level_sums(coded[0], coded[2], start, factors[: count * summing], coded[3])
        for j in range(width if summing and not plain else 0):
            own_center, top, first, second = repeated(center[j]), tops[0, j], zero, zero
            ahead = tops[1, j] + height * cell // 2
            for i in range(0, count, LANES):
                prefetch(ahead + i * (cell // 2))
                u = lanes_at(factors, i)
                d = if_positive(abs(u), load(top + i * cell, like, count - i) - own_center, zero)
                first, second = first + u * d, second + u * d * d
            columns[_STRIP_SUMS, j], columns[_STRIP_SQUARES, j] = total(first), total(second)
        _add_strip(columns, width)
        kept, passed = _keep(sieve, scores, start, room, kept, passed)
    return kept, passed


@lean_kernel
def _find_strip(x: tuple, start: int, count: int, copies: Array, tops: Ints) -> None:
    """Set `tops[0]` to where the strip's columns begin. They are copied unless they are contiguous.

    `tops[1]` gets where each column is to prefetch its share of the next strip.
    """
    addresses, step, like, height = x
    width, cell, first = len(addresses), like.itemsize, np.int64(copies.ctypes.data)
    for j in range(width):
        top = addresses[j] + start * step
        tops[0, j] = first + j * copies.strides[0] if len(copies) else top
        tops[1, j] = top + height * step + (j * height * cell if len(copies) else 0)
    turned = 0
    if len(copies) and width <= NARROW and _packed(addresses, step, cell):
        turned = count // LANES * LANES
        for i in range(0, turned, LANES):
            turn(addresses[0] + (start + i) * step, width, copies, i)
    for j in range(len(copies)):
        top, target = addresses[j] + start * step, pointer(tops[0, j], like)
        for i in range(turned, count):
            target[i] = pointer(top + i * step, like)[0]


@inlined
def _packed(addresses: Ints, step: int, cell: int) -> bool:
    """Whether the rows lie one after another, with no gaps."""
    packed = step == len(addresses) * cell
    for j in range(len(addresses)):
        packed &= addresses[j] == addresses[0] + j * cell
    return packed


@inlined
def _add_strip(columns: Floats, width: int) -> None:
    """Move a strip's own sums into the running ones."""
    for row, own_row in ((SUMS, _STRIP_SUMS), (SQUARES, _STRIP_SQUARES)):
        sums, own = columns[row], columns[own_row]
        for j in range(0, width, LANES):
            store(sums, j, lanes_at(sums, j) + lanes_at(own, j))
            store(own, j, repeated(0.0))


@inlined
def _keep(
    sieve: tuple, scores: Floats, start: int, room: tuple, kept: int, passed: float
) -> tuple[int, float]:
    """The count of the rows that are kept, and the sieve's total, after this strip."""
    if not sieve[0]:
        return kept + len(scores), passed
    kept, own = sift(sieve[1], scores, start, True, room, kept)
    return kept, passed + own
