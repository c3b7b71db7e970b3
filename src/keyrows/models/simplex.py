"""From near the optimum of a quantile regression to the exact vertex, by the simplex method."""

from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Floats, Ints
from keyrows.jit import fast_kernel
from keyrows.models.interior_point import Programme

_ROWS_PER_COEFFICIENT = 30  # of those nearest the plane, on which the first attempt is made
_PIVOTS_PER_COEFFICIENT = 200  # about three are usual
_SMALLEST_PIVOT = 1e-10  # as a cosine. Any less is the rounding of a row that does not move
_SLACK = 1e-11  # how far a dual may pass its bound: above rounding, far below any effect on a loss
_IMBALANCE = 1e-11  # of the sum of the terms: room for the rounding of some thousand pivots
UNPINNED = -1


@dataclass(frozen=True)
class Vertex:
    beta: Floats
    pinned: Ints  # the rows that the plane passes through; UNPINNED for a direction without one
    inverse: Floats  # of those rows' design: how β moves with their responses
    duals: Floats
    optimal: bool


def descend(programme: Programme, beta: Floats, attempts: int = 100) -> Vertex:
    """The optimal vertex, with long steps that pass many rows (Barrodale and Roberts 1973).

    It is sought among the rows nearest the plane, and among more if any other changes side.
    After so many `attempts`, the result is marked as not optimal.
    """
    z, weights, quantile = programme.z, programme.weights, programme.quantile
    residuals, lengths = programme.y - beta @ z, np.sqrt(np.einsum("ij,ij->j", z, z))
    sides: Floats = np.where(residuals < 0, quantile - 1, quantile)
    gradient = z @ (weights * sides) + programme.pull
    nearness = np.abs(residuals) / np.maximum(lengths, np.finfo(float).tiny ** 0.25)
    rank, count = len(z), _ROWS_PER_COEFFICIENT * (len(z) + 2)
    while True:
        attempts -= 1
        whole = 2 * count >= len(sides)
        near = np.flatnonzero(
            nearness <= (np.inf if whole else np.partition(nearness, count)[count])
        )
        rows = (z.take(near, axis=1), residuals[near], weights[near], lengths[near])
        own, step, pinned, inverse = (
            sides[near],
            np.zeros(rank),
            np.full(rank, UNPINNED),
            np.eye(rank),
        )
        optimal = _pivot(rows, quantile, gradient.copy(), own, step, pinned, inverse)
        crossed = (residuals < step @ z) != (residuals < 0)
        crossed[near] = False
        optimal = optimal and (whole or not (crossed.any() or UNPINNED in pinned))
        if optimal or whole or not attempts:
            sides[near] = own
            # The pivots only updated this sum, and the proof of the optimum rests on it.
            imbalance = np.abs(z @ (weights * sides) + programme.pull).max(initial=0.0)
            optimal = optimal and imbalance <= _IMBALANCE * (weights @ lengths)
            pinned = np.where(pinned == UNPINNED, UNPINNED, near[pinned])
            return Vertex(beta + step, pinned, inverse.T, sides, bool(optimal))
        count *= 4


@fast_kernel
def _pivot(
    rows: tuple,
    quantile: float,
    gradient: Floats,
    duals: Floats,
    step: Floats,
    pinned: Ints,
    edges: Floats,
) -> bool:
    """Pivot until every dual is within its bounds. False if the rows give no such vertex.

    Edge k raises the plane by 1 at the k-th pinned row and keeps it at the others. The gradient
    is Σ w a z + pull over the rows that are not pinned. It starts with no row pinned.
    """
    z, residuals, weights, lengths = rows
    rank, size = z.shape
    moves, reach, order = np.empty(size), np.empty(size), np.empty(size, np.int64)
    stuck = np.zeros(rank, np.bool_)
    for _ in range(_PIVOTS_PER_COEFFICIENT * (rank + 1)):
        k, sign, gain, length = _steepest(edges, gradient, pinned, weights, quantile, stuck)
        if k < 0:
            for j in range(rank):
                if pinned[j] != UNPINNED:
                    duals[pinned[j]] = -_dot(edges[j], gradient) / weights[pinned[j]]
            return True
        moves.fill(0.0)
        for j in range(rank):
            _add(moves, sign * edges[k, j], z[j])
        for j in range(rank):
            if pinned[j] != UNPINNED:
                moves[pinned[j]] = 0.0
        count = 0
        for i in range(size):  # without branches, which would be mispredicted half the time
            order[count], reach[count] = i, residuals[i] / moves[i]
            toward = moves[i] if duals[i] == quantile else -moves[i]
            count += toward > _SMALLEST_PIVOT * length * lengths[i]
        passed = _passed(reach[:count], order[:count], moves, weights, gain)
        if passed == count:
            if pinned[k] != UNPINNED:
                return False
            stuck[k] = True
            continue
        entering, distance = order[passed], max(reach[passed], 0.0)
        _add(residuals, -distance, moves)
        _add(step, sign * distance, edges[k])
        for at in range(passed):
            i = order[at]
            flipped = quantile - 1 if duals[i] == quantile else quantile
            _add(gradient, weights[i] * (flipped - duals[i]), z[:, i])
            duals[i] = flipped
        leaving = pinned[k]
        if leaving != UNPINNED:
            residuals[leaving], duals[leaving] = -sign * distance, quantile - (sign > 0)
            _add(gradient, weights[leaving] * duals[leaving], z[:, leaving])
        row = z[:, entering].copy()
        _add(gradient, -weights[entering] * duals[entering], row)
        pinned[k], residuals[entering] = entering, 0.0
        _exchange(edges, k, row)
    return False


@fast_kernel
def _exchange(edges: Floats, k: int, row: Floats) -> None:
    """The edges once this row is the k-th that is pinned: a step of Gauss-Jordan elimination."""
    height = _dot(edges[k], row)
    for j in range(len(edges)):
        edges[k, j] /= height
    for j in range(len(edges)):
        if j != k:
            _add(edges[j], -_dot(edges[j], row), edges[k])


@fast_kernel
def _steepest(
    edges: Floats, gradient: Floats, pinned: Ints, weights: Floats, quantile: float, stuck: Floats
) -> tuple[int, float, float, float]:
    """The edge of steepest descent, or -1; its sign, the loss's fall along it, and its length."""
    best, steepest = (-1, 0.0, 0.0, 0.0), 0.0
    for k in range(len(edges)):
        pull, length = _dot(edges[k], gradient), np.sqrt(_dot(edges[k], edges[k]))
        sign, gain = 1.0 if pull > 0 else -1.0, abs(pull)
        if pinned[k] != UNPINNED:
            gain -= weights[pinned[k]] * (1 - quantile if pull > 0 else quantile)
            slope = gain / length if gain > _SLACK * weights[pinned[k]] else 0.0
        else:
            slope = 0.0 if stuck[k] else gain / length + 1e-300
        if slope > steepest:
            best, steepest = (k, sign, gain, length), slope
    return best


@fast_kernel
def _passed(reach: Floats, order: Ints, moves: Floats, weights: Floats, gain: float) -> int:
    """How many rows the plane passes before the loss stops falling. Those are moved to the front.

    Each row that it passes takes w |move| from the gain. This is quickselect, with weights.
    """
    low, high = 0, len(reach)
    while low < high:
        middle, last = (low + high) // 2, high - 1
        _swap(reach, order, middle, last)
        bar, split, cost = reach[last], low, 0.0
        for i in range(low, last):
            if reach[i] < bar:
                cost += weights[order[i]] * abs(moves[order[i]])
                _swap(reach, order, i, split)
                split += 1
        _swap(reach, order, split, last)
        if split > low and cost >= gain:
            high = split
            continue
        gain -= cost + weights[order[split]] * abs(moves[order[split]])
        if gain <= 0:
            return split
        low = split + 1
    return low


@fast_kernel
def _swap(reach: Floats, order: Ints, i: int, j: int) -> None:
    reach[i], reach[j], order[i], order[j] = reach[j], reach[i], order[j], order[i]


@fast_kernel
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@fast_kernel
def _add(values: Floats, times: float, change: Floats) -> None:
    for i in range(len(values)):
        values[i] += times * change[i]
