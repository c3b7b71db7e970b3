"""Gives each tail of each column its quota of some rows that are in memory.

Tail 2j is the lower tail of column j, and tail 2j + 1 its upper tail. A row's key in a tail is its
value, negated in a lower tail. The larger key wins, and after that the smaller hash.
"""

from typing import NamedTuple

import numpy as np

from keyrows.arrays import Floats, Ints, Mask
from keyrows.jit import kernel, lean_kernel
from keyrows.reductions.lanes import (
    LANES,
    all_below,
    lanes_at,
    load,
    prefetch,
    repeated,
    store,
)


class Bars(NamedTuple):
    """What a row needs to enter each tail."""

    keys: Floats  # infinity for a tail with no quota
    hashes: Floats  # the largest that wins a tie with the key. It is 1 until a tie has been seen


@kernel
def fill_tails(rows: tuple[Ints, Floats], quotas: Ints, bars: Bars, exclusive: bool) -> Mask:
    """The rows that the tails take, of those that reach their bars. A full tail raises its bar.

    If `exclusive`, a tail cannot take a row that an earlier tail has. NaN enters no tail.
    `rows` has each row's address and its hash.
    """
    (addresses, hashes), size, width = rows, len(rows[0]), len(quotas) // 2
    taken, reaching = np.zeros(size, np.bool_), np.empty(size + 1, np.int64)
    barred = taken if exclusive else np.zeros(size, np.bool_)
    cells, marks = np.empty(LANES * size), _reaching_panels(addresses, bars.keys)
    rivals, keys, spare = np.empty(size, np.int64), np.empty(size), np.empty(size)
    for first in range(0, width, LANES):
        count = _copy_panel(
            addresses, marks[first // LANES], barred, (first, width), reaching, cells
        )
        for tail in range(2 * first, 2 * min(first + LANES, width)):
            column, sign = cells[tail // 2 - first :], tail % 2 * 2.0 - 1
            found, quota, bar, luck = 0, quotas[tail], bars.keys[tail], bars.hashes[tail]
            for at in range(count if quota else 0):
                key = sign * column[at * LANES]
                row = np.uint64(reaching[at])
                # Few rows of a tied column are lucky, so to ask that first is easy to predict.
                if (key > bar or (hashes[row] <= luck and key == bar)) and not barred[row]:
                    rivals[found], keys[found], found = row, key, found + 1
                    if found == 3 * quota + 4:
                        found, bar, luck = _cut(keys[:found], rivals, hashes, quota, spare, luck)
            if found >= quota > 0:
                found, bar, luck = _cut(keys[:found], rivals, hashes, quota, spare, luck)
            bars.keys[tail], bars.hashes[tail] = bar, luck
            for winner in rivals[:found]:
                taken[winner] = True
    return taken


@kernel
def _reaching_panels(addresses: Ints, bars: Floats) -> Mask:
    """For each panel of columns, the rows that may reach one of its bars. Most reach few panels."""
    width, zero = len(bars) // 2, repeated(0.0)
    lower, upper = np.full(width + LANES, np.inf), np.full(width + LANES, np.inf)
    for j in range(width):
        lower[j], upper[j] = bars[2 * j], bars[2 * j + 1]
    marks = np.empty((-(-width // LANES), len(addresses)), np.bool_)
    for i in range(len(addresses)):
        later = addresses[min(i + 1 + 256 // width, len(addresses) - 1)]
        for j in range(0, width, LANES):
            prefetch(later + 8 * j)
            row = load(addresses[i] + 8 * j, bars, width - j)
            inside = all_below(zero - row, lanes_at(lower, j)) & all_below(row, lanes_at(upper, j))
            marks[np.uint64(j // LANES), i] = not inside
    return marks


@lean_kernel
def _copy_panel(
    addresses: Ints, marks: Mask, barred: Mask, columns: tuple, reaching: Ints, cells: Floats
) -> int:
    """List the marked rows that are free, and copy their panel. `columns` is (its first, all)."""
    (first, width), count = columns, 0
    for i in range(len(addresses)):
        reaching[np.uint64(count)] = i
        count += marks[i] & ~barred[i]
    for at in range(count):
        later = addresses[reaching[min(at + 24, count - 1)]] + 8 * first
        prefetch(later)
        prefetch(later + 8 * (LANES - 1))
        store(cells, at * LANES, load(addresses[reaching[at]] + 8 * first, cells, width - first))
    return count


@lean_kernel
def _cut(
    keys: Floats, rows: Ints, hashes: Floats, quota: int, spare: Floats, old_luck: float
) -> tuple[int, float, float]:
    """Move the best `quota` rows to the front. Returns their count, and the last's key and hash."""
    for at in range(len(keys)):
        spare[at] = -keys[at]
    bar, room, tied = -_nth_least(spare[: len(keys)], quota - 1), quota, 0
    for at in range(len(keys)):
        room -= keys[at] > bar
        if keys[at] == bar:
            spare[tied] = hashes[rows[at]]
            tied += 1
    luck, kept = _nth_least(spare[:tied], room - 1) if tied > 1 or old_luck < 1 else 1.0, 0
    for at in range(len(keys)):
        key, row = keys[at], rows[at]
        keys[kept], rows[kept] = key, row
        kept += (key > bar) | ((key == bar) & (hashes[row] <= luck))
    return kept, bar, luck


@lean_kernel
def _nth_least(values: Floats, n: int) -> float:
    """Quickselect, which reorders the values. It has no branch that depends on one of them."""
    low, high, draw = 0, len(values), 0
    while True:
        draw = (draw * 1103515245 + 12345) % 2**31  # so that no order of the rows is slow
        pivot = values[low + (draw * (high - low) >> 31)]
        below = _move_forward(values, low, high, pivot, False)
        if n < below:
            high = below
            continue
        # Values equal to the pivot need a look only where they keep the range from shrinking.
        low = below if below > low else _move_forward(values, low, high, pivot, True)
        if n < low:
            return pivot


@lean_kernel
def _move_forward(values: Floats, low: int, high: int, pivot: float, or_equal: bool) -> int:
    """Move the values below the pivot to the front of this range, and return where they end."""
    for i in range(low, high):
        at, front = np.uint64(i), np.uint64(low)
        value = values[at]
        values[at], values[front] = values[front], value
        low += (value < pivot) | (or_equal & (value == pivot))
    return low
