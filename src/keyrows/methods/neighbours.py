"""Puts rows in an order in which similar ones are next to each other."""

import numpy as np

from keyrows.arrays import Array, Floats, Ints
from keyrows.engines.base import Engine
from keyrows.jit import fast_kernel, kernel
from keyrows.reductions.lanes import LANES, lanes_at, load, prefetch, repeated, store, total

_DIMENSIONS = 64  # a sample has too few rows to be spread over more
_PROBES, _POWER_STEPS = 48, 3  # a rough main direction splits about as well as the true one
_NOISE = 1e-11  # a direction this short is only rounding, and is not stretched to length 1


def neighbour_order(z: Floats, probability: Floats, engine: Engine) -> Ints:
    """The rows of probability below 1, split again and again along the main direction of z/‖z‖."""
    order = np.flatnonzero(probability < 1)
    unit = np.empty((len(z), min(-(-z.shape[1] // LANES) * LANES, _DIMENSIONS)), np.float32)
    engine.split(lambda span: _normalise(z[slice(*span)], unit[slice(*span)]), *unit.shape)
    middle = _split_all(unit, probability, order, False)
    halves = [order[:middle], order[middle:]] if middle else []
    engine.map(lambda half: _split_all(unit, probability, half, True), halves)
    return order


@fast_kernel
def _normalise(z: Floats, unit: Array) -> None:
    width = min(z.shape[1], unit.shape[1])
    for i in range(len(z)):
        squares = 1e-300
        for j in range(width):
            squares += z[i, j] * z[i, j]
        shrink = 1 / np.sqrt(squares)
        for j in range(width):
            unit[i, j] = z[i, j] * shrink
        for j in range(width, unit.shape[1]):  # to fill the lanes
            unit[i, j] = 0.0


@kernel
def _cells(unit: Array, row: int, first: int) -> Array:
    """The lanes of a row from the column `first` on."""
    return load(unit.ctypes.data + row * unit.strides[0] + first * unit.itemsize, unit, LANES)


@kernel
def _project(unit: Array, rows: Ints, direction: Floats, along: Floats) -> None:
    """Set `along` to each row's product with the direction."""
    for i in range(len(rows)):
        prefetch(unit.ctypes.data + rows[min(i + 16, len(rows) - 1)] * unit.strides[0])
        sums = repeated(0.0)
        for j in range(0, len(direction), LANES):
            sums = sums + _cells(unit, rows[i], j) * lanes_at(direction, j)
        along[i] = total(sums)


@kernel
def _combine(unit: Array, rows: Ints, along: Floats, direction: Floats) -> None:
    """Set the direction to the sum of the rows times `along` less its mean, scaled to length 1."""
    mean, squares = 0.0, repeated(_NOISE**2)
    for i in range(len(rows)):
        mean += along[i]
    mean /= len(rows)
    for j in range(0, len(direction), LANES):
        sums = repeated(0.0)
        for i in range(len(rows)):
            sums = sums + _cells(unit, rows[i], j) * repeated(along[i] - mean)
        store(direction, j, sums)
        squares = squares + sums * sums
    shrink = repeated(1 / np.sqrt(total(squares)))
    for j in range(0, len(direction), LANES):
        store(direction, j, lanes_at(direction, j) * shrink)


@fast_kernel
def _split_all(unit: Array, probability: Floats, order: Ints, deep: bool) -> int:
    """Reorder the rows in place. Unless `deep`, split just once, and return where."""
    direction, along = np.zeros(unit.shape[1]), np.empty(len(order))
    behind, probes = np.empty(len(order), np.int64), np.empty(_PROBES, np.int64)
    spans = [(0, len(order))]
    while spans:
        start, stop = spans.pop()
        rows, mass, middle = order[start:stop], 0.0, 0.0
        for i in range(len(rows)):
            mass += probability[np.uint64(rows[i])]
        if mass <= 1.5:  # about one row will be drawn here, so the order no longer matters
            continue
        # The power method on a few of the rows, starting from the first one less their mean.
        some = probes[: min(len(rows), _PROBES)]
        for i in range(len(some)):
            some[i], along[i] = (
                rows[i if len(rows) <= _PROBES else i * len(rows) // _PROBES],
                i == 0,
            )
        for step in range(_POWER_STEPS + 1):
            _combine(unit, some, along, direction)
            _project(unit, some if step < _POWER_STEPS else rows, direction, along)
        for i in range(len(rows)):
            middle += along[i] * probability[np.uint64(rows[i])]
        first, second, bar = 0, 0, middle / mass - 1e-5
        for i in range(len(rows)):
            rows[np.uint64(first)] = behind[np.uint64(second)] = rows[i]
            first, second = first + (along[i] < bar), second + (not along[i] < bar)
        for i in range(second):
            rows[first + i] = behind[i]
        first = first or len(rows) // 2  # the probes were all alike: any split will do
        if not deep:
            return first
        spans.append((start, start + first))
        spans.append((start + first, stop))
    return 0
