"""The step of a sweep that finds a strip's unusable rows, and totals its weights and responses.

`rule` is (its mode, its base, whether it is weighted). `sides` is (the address of y or 0, that of
the weights or 0, the center of y). `totals` are those of `Sums`. Nothing here checks bounds.
"""

import numpy as np

from keyrows.arrays import Floats
from keyrows.jit import inlined, lean_kernel
from keyrows.reductions.lanes import (
    LANES,
    if_positive,
    lanes_at,
    load,
    prefetch,
    repeated,
    store,
    total,
)
from keyrows.reductions.rules import LINEAR

RUN = 4 * LANES  # rows. A plain strip has whole runs


@lean_kernel
def judge(
    rule: tuple, scores: Floats, start: int, sides: tuple, factors: Floats, totals: Floats
) -> bool:
    """Give a strip's unusable rows the score NaN, and add the others to the totals.

    Returns whether the strip is plain. If not, `factors` gets what multiplies each row in the sums
    of the columns, which is zero if it is unusable.
    """
    (mode, _, weighted), (y, weights, y_center), count = rule, sides, len(scores)
    zero, one, rows = repeated(0.0), repeated(1.0), repeated(0.0)
    w_sums = w_squares = t_sums = t_squares = zero
    if not (weights or mode == LINEAR or count % RUN) and _plain(scores, start, sides, totals):
        return True
    for i in range(0, count if not weights else 0, LANES):
        store(factors, i, one)
    source = weights + 8 * start if weights else np.int64(factors.ctypes.data)
    for i in range(0, count, LANES):
        score, w, t = lanes_at(scores, i), load(source + 8 * i, scores, count - i), zero
        prefetch(source + 8 * (i + count))
        if y:
            prefetch(y + 8 * (start + i + count))
            t = load(y + 8 * (start + i), scores, count - i) - repeated(y_center)
        if mode == LINEAR:
            t = t - score
        usable = w + zero * (abs(score) + t * t + w)  # NaN unless all are finite
        w, t = if_positive(usable, w, zero), if_positive(usable, t, zero)
        store(scores, i, if_positive(usable, w * score if weighted else score, repeated(np.nan)))
        store(factors, i, w * t if mode == LINEAR else w)
        rows = rows + if_positive(usable, one, zero)
        w_sums, w_squares = w_sums + w, w_squares + w * w
        t_sums, t_squares = t_sums + w * t, t_squares + w * t * t
    for at, sums in enumerate((rows, w_sums, w_squares, t_sums, t_squares)):
        totals[at] += total(sums)
    return False


@inlined
def _plain(scores: Floats, start: int, sides: tuple, totals: Floats) -> bool:
    """Whether all rows of a strip without weights are usable. If so, add them to the totals."""
    (y, _, y_center), count = sides, len(scores)
    sizes = t_sums = t_squares = repeated(0.0)
    for i in range(0, count, LANES):
        sizes = sizes + abs(lanes_at(scores, i))
        if y:
            prefetch(y + 8 * (start + i + 2 * count))
            t = load(y + 8 * (start + i), scores, LANES) - repeated(y_center)
            t_sums, t_squares = t_sums + t, t_squares + t * t
    if not np.isfinite(total(sizes + t_squares)):
        return False
    rows = float(count)
    for at, own in enumerate((rows, rows, rows, total(t_sums), total(t_squares))):
        totals[at] += own
    return True
