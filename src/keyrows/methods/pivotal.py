"""Exactly k rows with given probabilities, spread evenly over the space that the rows fill."""

import numpy as np

from keyrows.arrays import Array, Floats, Ints, Mask
from keyrows.engines.base import Engine
from keyrows.jit import fast_kernel, kernel

_DIMENSIONS = 64  # a sample has too few rows to be spread over more
_PROBES, _POWER_STEPS = 48, 3  # a rough main direction splits about as well as the true one


def capped(sizes: Floats, total: int) -> Floats:
    """Probabilities in proportion to the positive sizes, but at most 1, that sum to `total`."""
    ordered = np.sort(sizes)
    rest = np.cumsum(ordered)[::-1][:total]  # of all but the 0, 1, 2, ... largest
    scales = (total - np.arange(total)) / rest
    return np.minimum(sizes * scales[np.argmax(scales * ordered[::-1][:total] <= 1)], 1.0)


def neighbour_order(z: Floats, probability: Floats, engine: Engine) -> Ints:
    """The uncertain rows, split again and again along the main direction of z / ‖z‖."""
    order = np.flatnonzero(probability < 1)
    unit = np.empty((len(z), min(z.shape[1], _DIMENSIONS)), np.float32)
    engine.split(lambda span: _normalise(z[slice(*span)], unit[slice(*span)]), *unit.shape)
    middle = _split_all(unit, probability, order, False)
    halves = [order[:middle], order[middle:]] if middle else []
    engine.map(lambda half: _split_all(unit, probability, half, True), halves)
    return order


def pivotal(
    probability: Floats, order: Ints, luck: Floats, total: int, met: Ints | None = None
) -> Ints:
    """The ordered pivotal method (Deville and Tillé 1998): neighbours duel for probability.

    `met` is given, for each row of the order, the earlier row that it met, or -1 for the first.
    """
    chosen = probability >= 1
    last = _duel(probability, order, luck, chosen, np.empty(len(luck), int) if met is None else met)
    if np.count_nonzero(chosen) < total:  # the last survivor holds 1, but for rounding
        chosen[last] = True
    return np.flatnonzero(chosen)


@kernel
def _duel(probability: Floats, order: Ints, luck: Floats, chosen: Mask, met: Ints) -> int:
    holder, held = -1, 0.0
    for rival in order:
        own, met[rival] = probability[rival], holder
        if held + own < 1:
            held += own
            if luck[rival] * held < own:
                holder = rival
        else:
            if luck[rival] * (2 - held - own) < 1 - own:
                chosen[holder] = True
                holder = rival
            else:
                chosen[rival] = True
            held += own - 1
    return holder


@fast_kernel
def _normalise(z: Floats, unit: Array) -> None:
    for i in range(len(z)):
        squares = 1e-300
        for j in range(unit.shape[1]):
            squares += z[i, j] * z[i, j]
        shrink = 1 / np.sqrt(squares)
        for j in range(unit.shape[1]):
            unit[i, j] = z[i, j] * shrink


@fast_kernel
def _dot(unit: Array, row: int, direction: Array) -> float:
    total = np.float32(0)
    for j in range(len(direction)):
        total += unit[row, j] * direction[j]
    return total  # type: ignore[return-value]


@fast_kernel
def _main_direction(unit: Array, rows: Ints, space: Array) -> None:
    """Leave in space[0] the direction in which some of these rows vary most."""
    direction, following, mean = space[0], space[1], space[2]
    width, count = len(mean), min(len(rows), _PROBES)
    mean[:] = 0
    for probe in range(count):
        row = rows[probe * len(rows) // count]
        for j in range(width):
            mean[j] += unit[row, j] * np.float32(1 / count)
    for j in range(width):
        direction[j] = unit[rows[0], j] - mean[j]
    for _ in range(_POWER_STEPS):
        following[:] = 0
        middle = _dot(space, 2, direction)
        for probe in range(count):
            row = rows[probe * len(rows) // count]
            along = _dot(unit, row, direction) - middle
            for j in range(width):
                following[j] += along * (unit[row, j] - mean[j])
        shrink = np.float32(1 / np.sqrt(_dot(space, 1, following) + 1e-30))
        for j in range(width):
            direction[j] = following[j] * shrink


@fast_kernel
def _split_all(unit: Array, probability: Floats, order: Ints, deep: bool) -> int:
    """Reorder the rows in place. Unless `deep`, split just once, and return where."""
    space, along = np.zeros((3, unit.shape[1]), np.float32), np.empty(len(order))
    behind, spans = np.empty(len(order), np.int64), [(0, len(order))]
    while spans:
        start, stop = spans.pop()
        rows, mass, middle = order[start:stop], 0.0, 0.0
        for row in rows:
            mass += probability[row]
        if mass <= 1.5:  # about one row will be drawn here, so the order no longer matters
            continue
        _main_direction(unit, rows, space)
        for i in range(len(rows)):
            along[i] = _dot(unit, rows[i], space[0])
            middle += along[i] * probability[rows[i]] / mass
        first = second = 0
        for i in range(len(rows)):
            if along[i] < middle - 1e-5:
                rows[first] = rows[i]
                first += 1
            else:
                behind[second] = rows[i]
                second += 1
        for i in range(second):
            rows[first + i] = behind[i]
        first = first or len(rows) // 2  # the probes were all alike: any split will do
        if not deep:
            return first
        spans.append((start, start + first))
        spans.append((start + first, stop))
    return 0
