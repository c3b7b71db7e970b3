"""Scores and sums of factors from their codes, at a cost for each row that ignores the levels.

`factors` is the tuple that `CodedMatrix.factors` makes. Every code of every factor has an entry:
that of code c of factor f is number `starts[f] + c`. Nothing here checks bounds.
"""

import numpy as np

from keyrows.arrays import Array, Floats, Ints
from keyrows.jit import kernel, lean_kernel, pointer
from keyrows.reductions.rules import OUTSIDE, cell_score

# The first codes have no column. Where factors are crossed, the highest of them prevails.
REFERENCE, UNDEFINED, MISSING, FIRST_COLUMN = 0, 1, 2, 3
_COPIES = 4  # of each sum, so that a run of one level need not wait for its last addition


@kernel
def _sums_of_others(values: Floats) -> Floats:
    """For each value, the sum of the rest. To subtract it from the total could lose every digit."""
    others, before, after = np.empty(len(values)), 0.0, 0.0
    for at in range(len(values)):
        others[at], before = before, before + values[at]
    for at in range(len(values) - 1, -1, -1):
        others[at], after = others[at] + after, after + values[at]
    return others


@kernel
def score_table(factors: tuple, mode: int, a: Floats, b: Floats) -> Floats:
    """For each entry: the part of its score that no multiplier changes, and its a and b."""
    _, multipliers, starts, columns = factors
    table = np.zeros((3, len(columns)))
    for f in range(len(multipliers)):
        own, entries = columns[starts[f] : starts[f + 1]], table[:, starts[f] : starts[f + 1]]
        at_zero = np.zeros(len(own))
        for code in range(len(own)):
            if own[code] >= 0:
                entries[1, code], entries[2, code] = a[own[code]], b[own[code]]
            elif mode == OUTSIDE:
                entries[1, code], entries[2, code] = -np.inf, np.inf
            at_zero[code] = cell_score(mode, 0.0, entries[1, code], entries[2, code])
        others = _sums_of_others(at_zero)
        for code in range(len(own)):
            at_one = cell_score(mode, 1.0, entries[1, code], entries[2, code])
            entries[0, code] = others[code] + (0.0 if multipliers[f] else at_one)
        entries[0, UNDEFINED], entries[0, MISSING] = np.inf, np.nan
    return table


@lean_kernel
def add_factor_scores(factors: tuple, mode: int, table: Floats, first: int, scores: Floats) -> None:
    """For the rows from `first` on."""
    addresses, multipliers, starts, _ = factors
    for f in range(len(addresses)):
        codes = pointer(addresses[f] + 2 * first, np.uint16(0))
        fixed, a, b = table[0, starts[f] :], table[1, starts[f] :], table[2, starts[f] :]
        if not multipliers[f]:
            for i in range(len(scores)):
                scores[i] += fixed[codes[i]]
            continue
        x = pointer(multipliers[f] + 8 * first, 0.0)
        for i in range(len(scores)):
            code = codes[i]
            own = x[i] if code >= FIRST_COLUMN else 0.0
            scores[i] += fixed[code] + cell_score(mode, own, a[code], b[code])


@kernel
def new_level_sums(factors: tuple) -> Floats:
    """For each entry, room for Σ u in several copies, Σ u (x - center) and Σ u (x - center)²."""
    return np.zeros((_COPIES + 2, len(factors[3])))


@lean_kernel
def add_level_sums(factors: tuple, center: Floats, first: int, u: Floats, sums: Floats) -> None:
    """For the rows from `first` on, each with its weight u, which is zero if it is unusable."""
    addresses, multipliers, starts, columns = factors
    for f in range(len(addresses)):
        codes, start = pointer(addresses[f] + 2 * first, np.uint16(0)), starts[f]
        s0, s1, s2, s3 = sums[0, start:], sums[1, start:], sums[2, start:], sums[3, start:]
        for i in range(0, len(u) - 3, _COPIES):
            at = np.uint64(i)
            s0[codes[i]] += u[at]
            s1[codes[i + 1]] += u[at + np.uint64(1)]
            s2[codes[i + 2]] += u[at + np.uint64(2)]
            s3[codes[i + 3]] += u[at + np.uint64(3)]
        for i in range(len(u) - len(u) % _COPIES, len(u)):
            s0[codes[i]] += u[i]
        x, own = pointer(multipliers[f] + 8 * first, 0.0), columns[start:]
        firsts, seconds = sums[_COPIES, start:], sums[_COPIES + 1, start:]
        for i in range(len(u) if multipliers[f] else 0):
            column = own[codes[i]]
            if u[i] != 0 and column >= 0:
                d = x[i] - center[column]
                firsts[codes[i]] += u[i] * d
                seconds[codes[i]] += u[i] * d * d


@kernel
def column_sums(factors: tuple, center: Floats, sums: Floats, out: tuple) -> None:
    """From the sums by level, write each coded column's Σ u (x - center) and Σ u (x - center)²."""
    _, multipliers, starts, columns = factors
    for f in range(len(multipliers)):
        totals = np.zeros(starts[f + 1] - starts[f])
        for copy in range(_COPIES):
            for code in range(len(totals)):
                totals[code] += sums[copy, starts[f] + code]
        others = _sums_of_others(totals)
        for code in range(len(totals)):
            entry = starts[f] + code
            j = columns[entry]
            if j >= 0:
                first, second = sums[_COPIES, entry], sums[_COPIES + 1, entry]
                if not multipliers[f]:
                    first = totals[code] * (1 - center[j])
                    second = first * (1 - center[j])
                out[0][j] = first - center[j] * others[code]
                out[1][j] = second + center[j] * others[code] * center[j]


@kernel
def add_cells(factors: tuple, positions: Ints, places: Ints, out: Floats) -> None:
    """Add the coded cells of these rows to `out`, in each entry's place, unless that is -1."""
    addresses, multipliers, starts, _ = factors
    for f in range(len(addresses)):
        codes, x = pointer(addresses[f], np.uint16(0)), pointer(multipliers[f], 0.0)
        own = places[starts[f] : starts[f + 1]]
        wanted = False
        for place in own:  # with `max`, loading this kernel would import much of Numba
            wanted |= place >= 0
        for i in range(len(positions) if wanted else 0):
            row = positions[i]
            code = codes[row]
            value = x[row] if multipliers[f] else 1.0
            if code < FIRST_COLUMN:
                value = np.nan if code == MISSING else np.inf
            if own[code] >= 0:
                out[i, np.uint64(own[code])] += value


@kernel
def find_codes(cells: Floats, starts: Ints, columns: Ints, codes: Array, values: Floats) -> None:
    """Write, for each factor, the code and the value of each row's cell that is not zero."""
    for i in range(len(cells)):
        for f in range(len(codes)):
            for entry in range(starts[f], starts[f + 1]):
                if columns[entry] >= 0 and cells[i, columns[entry]] != 0:
                    codes[f, i], values[f, i] = entry - starts[f], cells[i, columns[entry]]
                    break


@kernel
def gather_cells(
    factors: tuple, positions: Ints, places: Ints, cell_places: Array, values: Floats
) -> None:
    """Write, for each factor, the place and the value of these rows' cells. They must be usable.

    An entry whose place is -1 gets the value 0, in the place 0.
    """
    addresses, multipliers, starts, _ = factors
    at_least_zero, ones_or_zeros = np.empty(len(places), np.uint16), np.empty(len(places))
    for entry in range(len(places)):
        at_least_zero[entry], ones_or_zeros[entry] = max(places[entry], 0), places[entry] >= 0
    for f in range(len(addresses)):
        codes, x = pointer(addresses[f], np.uint16(0)), pointer(multipliers[f], 0.0)
        own, has_place = at_least_zero[starts[f] :], ones_or_zeros[starts[f] :]
        target, value = cell_places[f], values[f]
        for i in range(len(positions)):
            code = codes[positions[i]]
            target[i], value[i] = own[code], has_place[code]
        for i in range(len(positions) if multipliers[f] else 0):
            value[i] *= x[positions[i]]


@kernel
def first_gaps(factors: tuple, positions: Ints, places: Ints, gaps: Ints) -> None:
    """Lower each row's gap, which is -1 for none, to the place of any code that is missing."""
    addresses, _, starts, _ = factors
    for f in range(len(addresses)):
        codes, place = pointer(addresses[f], np.uint16(0)), places[starts[f] + MISSING]
        for i in range(len(positions)):
            if codes[positions[i]] == MISSING and not 0 <= gaps[i] < place:
                gaps[i] = place
