"""Puts rows in an order in which similar ones are next to each other."""

from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from keyrows.arrays import Array, Floats, Ints
from keyrows.engines.base import Engine
from keyrows.jit import inlined, lean_kernel
from keyrows.reductions.lanes import (
    LANES,
    SINGLES,
    aligned_zeros,
    folded,
    lanes_at,
    load,
    pair_sums,
    prefetch,
    repeated,
    repeated_single,
    singles_at,
    store,
    total,
    write,
    write_singles,
)

_DIMENSIONS = 64  # a sample has too few rows to be spread over more
_PROBES, _POWER_STEPS = 48, 3  # a rough main direction splits about as well as the true one
_FEW = 16  # rows, whose main direction gets a single step
_GRID = 1.5 * 2**28  # to add this and take it off rounds to 2⁻²⁴, so that rounding noise becomes 0
_LAST_MASS = 1.5  # where about one row will be drawn, the order no longer matters
_CACHED = 1024  # so few rows are in the cache already, from the split that made their part
_PARTS_PER_WORKER = 4  # so that unequal parts even out
_MOST_PENDING = 64  # the smaller part of a split comes first, so this is log₂ of the rows


class _Part(NamedTuple):
    """Some rows, which a split reorders in place, and their probabilities in the same order."""

    rows: Ints
    probability: Floats


def new_directions(size: int, width: int) -> Array:
    """Room for the directions of so many rows, which `set_directions` fills in."""
    return aligned_zeros(size, min(-(-width // SINGLES) * SINGLES, _DIMENSIONS), np.float32)


@lean_kernel
def set_directions(z: Floats, directions: Array, squares: Floats) -> None:
    """Scale the first columns of each contiguous row to length 1. `squares` gets ‖z‖², of all."""
    width, kept, grid = z.shape[1], min(z.shape[1], _DIMENSIONS), repeated(_GRID)
    for i in range(len(z)):
        row, sums, shrink = _row(z, i), repeated(0.0), 0.0
        for j in range(0, width, LANES):
            cells = load(row + 8 * j, z, width - j)
            sums = sums + cells * cells
            if j < kept <= j + LANES:
                shrink = 1 / np.sqrt(total(sums) + 1e-300)
        squares[i], target = total(sums), _row(directions, i)
        for j in range(0, kept, LANES):
            unit = load(row + 8 * j, z, width - j) * repeated(shrink)
            write(target + 4 * j, directions, LANES, unit + grid - grid)


def neighbour_order(directions: Array, probability: Floats, engine: Engine) -> Ints:
    """The rows of probability below 1, split again and again along their main direction."""
    order = np.flatnonzero(probability < 1)
    parts, workers = [_Part(order, probability[order])], engine.useful_workers(*directions.shape)
    while workers > 1 and 0 < len(parts) < _PARTS_PER_WORKER * workers:
        parts = list(chain(*engine.map(partial(_split, directions, False), parts)))
    engine.map(partial(_split, directions, True), sorted(parts, key=lambda own: -len(own.rows)))
    return order


def _split(directions: Array, deep: bool, part: _Part) -> list[_Part]:
    """Split as far as it matters; or unless `deep`, at most once, and return the two parts."""
    size = len(part.rows)
    scratch = (np.empty(size + LANES), np.empty(size, np.int64), np.empty(size))
    pending = np.empty((_MOST_PENDING, 2), np.int64)
    at = _split_all(directions, (*part,), deep, scratch, new_directions(1, _DIMENSIONS), pending)
    return [
        _Part(part.rows[own], part.probability[own]) for own in (slice(at), slice(at, size)) if at
    ]


@lean_kernel
def _split_all(
    directions: Array, part: tuple, deep: bool, scratch: tuple, vector: Array, pending: Ints
) -> int:
    (all_rows, all_probability), (along, later_rows, later_probability) = part, scratch
    pending[0, 0], pending[0, 1], count = 0, len(all_rows), 1
    main = _row(vector, 0)
    while count:
        count -= 1
        start, stop = pending[count, 0], pending[count, 1]
        rows, probability = all_rows[start:stop], all_probability[start:stop]
        mass = _sum(probability)
        if mass <= _LAST_MASS:
            continue
        _find_main_direction(directions, rows, along, later_rows, main)
        _project(directions, rows, main, along)
        moments = repeated(0.0)
        for i in range(0, len(rows), LANES):
            moments = moments + _some(probability, i) * lanes_at(along, i)
        first, second, bar = np.uint64(0), np.uint64(0), total(moments) / mass - 1e-5
        for i in range(len(rows)):
            rows[first] = later_rows[second] = rows[i]
            probability[first] = later_probability[second] = probability[i]
            below = along[i] < bar
            first, second = first + np.uint64(below), second + np.uint64(not below)
        for i in range(second):
            rows[first + i], probability[first + i] = later_rows[i], later_probability[i]
        # If the probes were all alike, any split will do.
        middle = start + (np.int64(first) if first and second else len(rows) // 2)
        if not deep:
            return middle
        smaller = np.int64(middle - start < stop - middle)
        pending[count + smaller, 0], pending[count + smaller, 1] = start, middle
        pending[count + 1 - smaller, 0], pending[count + 1 - smaller, 1] = middle, stop
        count += 2
    return 0


@inlined
def _find_main_direction(
    directions: Array, rows: Ints, along: Floats, probes: Ints, main: int
) -> None:
    """The power method on a few of the rows, starting from the first one less their mean.

    The direction is written at the address `main`.
    """
    count = min(len(rows), _PROBES)
    for i in range(count):
        probes[i], along[i] = rows[i if count < _PROBES else i * len(rows) // _PROBES], i == 0
    _combine(directions, probes[:count], along, main)
    for _ in range(_POWER_STEPS if count > _FEW else 1):
        _project(directions, probes[:count], main, along)
        _combine(directions, probes[:count], along, main)


@lean_kernel
def _project(directions: Array, rows: Ints, main: int, along: Floats) -> None:
    """Set `along` to each row's product with `main`, in whole lanes."""
    last, length = len(rows) - 1, directions.strides[0]
    for i in range(0, len(rows), 4):
        for ahead in range(i + 24, min(i + 28, last) if len(rows) > _CACHED else 0):
            for j in range(0, length, 4 * SINGLES):
                prefetch(_row(directions, rows[np.uint64(ahead)]) + j)
        a, b = (
            _row(directions, rows[np.uint64(i)]),
            _row(directions, rows[np.uint64(min(i + 1, last))]),
        )
        c = _row(directions, rows[np.uint64(min(i + 2, last))])
        d = _row(directions, rows[np.uint64(min(i + 3, last))])
        of_a = of_b = of_c = of_d = repeated_single(0.0)
        for j in range(0, length, 4 * SINGLES):
            own = singles_at(main + j)
            of_a, of_b = of_a + singles_at(a + j) * own, of_b + singles_at(b + j) * own
            of_c, of_d = of_c + singles_at(c + j) * own, of_d + singles_at(d + j) * own
        halves = pair_sums(
            pair_sums(folded(of_a), folded(of_b)), pair_sums(folded(of_c), folded(of_d))
        )
        store(along, i, pair_sums(halves, halves))


@lean_kernel
def _combine(directions: Array, rows: Ints, along: Floats, main: int) -> None:
    """Set `main` to the sum of the rows times `along` less its mean, scaled to length 1."""
    mean, squares, length = (
        _sum(along[: len(rows)]) / len(rows),
        repeated(1e-30),
        directions.strides[0],
    )
    for j in range(0, length, 4 * SINGLES):
        sums = other_sums = repeated_single(0.0)
        for i in range(len(rows)):  # two sums in turn, so that one addition need not await another
            cells = singles_at(_row(directions, rows[np.uint64(i)]) + j)
            sums, other_sums = other_sums, sums + cells * repeated_single(along[i] - mean)
        sums = sums + other_sums
        write_singles(main + j, sums)
        squares = squares + folded(sums * sums)
    shrink = repeated_single(1 / np.sqrt(total(squares)))
    for j in range(0, length, 4 * SINGLES):
        write_singles(main + j, singles_at(main + j) * shrink)


@inlined
def _row(array: Array, row: int) -> int:
    """Its address."""
    return int(np.int64(array.ctypes.data)) + row * array.strides[0]


@inlined
def _sum(values: Floats) -> float:
    sums = repeated(0.0)
    for i in range(0, len(values), LANES):
        sums = sums + _some(values, i)
    return total(sums)


@inlined
def _some(values: Floats, first: int) -> Array:
    """The lanes from `first` on, with zeros past the end."""
    return load(np.int64(values.ctypes.data) + 8 * first, values, len(values) - first)
