"""Sums within clusters for a matrix of plain numbers, in one read of it.

The rows come a chunk at a time. Each is copied as z = (1, x - center) to a row of `space`, beside
the others of its cluster, so that a cluster's sums stay in registers for a whole run of rows.
"""

import numpy as np

from keyrows.arrays import Array, Floats, Ints
from keyrows.inference.scores import Scored
from keyrows.jit import inlined, lean_kernel, pointer
from keyrows.reductions import lanes
from keyrows.reductions.lanes import LANES, aligned_zeros, prefetch, repeated
from keyrows.reductions.matrix import Matrix, require_length
from keyrows.reductions.strip_kernels import add_to
from keyrows.reductions.strips import contiguous, layout, vector

_HIGH, _WIDE = 4, 2 * LANES  # the shape of a patch of products, which fills the registers
_FEWEST_IN_CHUNK, _MOST_IN_RUN = 128, 64  # rows
_MOST_CHUNK_CELLS = 1 << 19
_AHEAD = 16  # rows, from a cluster's prefetch to its use


def _first_patches(side: int) -> Ints:
    """The number of the first patch in each band of a lower triangle, and then their count."""
    return np.append(0, np.cumsum(np.arange(0, side, _HIGH) // _WIDE + 1))


def patch_places(side: int) -> tuple[Ints, int]:
    """Where a cluster's patches hold each cell of its matrix, and their whole length."""
    cells = np.indices((side, side))
    i, j = cells.max(axis=0), cells.min(axis=0)
    starts = _first_patches(side)
    patches = starts[i // _HIGH] + j // _WIDE
    return (patches * _HIGH + i % _HIGH) * _WIDE + j % _WIDE, int(starts[-1]) * _HIGH * _WIDE


def add_cluster_sums(
    x: Matrix,
    center: Floats,
    scored: tuple[Scored, Floats],
    numbers: Ints,
    to_contrasts: Floats,
    sums: tuple[Floats, ...],
) -> None:
    """Add to those of the `sums` that have columns. A row whose number is negative is left out.

    `scored` is as `Scores.for_kernel` gives it. The sums are the arrays of `ClusterTotals`.
    """
    (figures, line), (scores, _, leverages, curvatures), side = scored, sums, x.width + 1
    require_length(numbers, x.size)
    widths = (side, 2, to_contrasts.shape[1], int(_first_patches(side)[-1]) * _HIGH * _WIDE)
    for own, width in zip(sums, widths, strict=True):
        if own.shape[1] not in (0, width) or len(own) <= numbers.max(initial=-1):
            raise ValueError(f"Sums of shape {own.shape} do not suit these rows and clusters.")
    # To sort the rows pays only where each one adds to several patches.
    bins = len(scores) if curvatures.size and side > LANES else 0
    height = max(min(bins * side, _MOST_CHUNK_CELLS // side, x.size), _FEWEST_IN_CHUNK)
    padded = aligned_zeros(side * bool(leverages.size), to_contrasts.shape[1] + _WIDE)
    if leverages.size:
        padded[:, : to_contrasts.shape[1]] = to_contrasts
    space = (
        aligned_zeros(height + _HIGH + 2, side),
        aligned_zeros((height + _HIGH) * bool(leverages.size), leverages.shape[1] + _WIDE),
        np.empty((3, height + 1)),
        *np.empty((2, height + 1), np.int64),
        np.empty(bins + 1, np.int64),
    )
    plane, x = (vector(center, x.width), line), contiguous(x)
    _add_chunks(layout(x), plane, tuple(figures), numbers, padded, space, sums)


def add_curvatures(rows: Floats, scored: Scored, numbers: Ints, curvatures: Floats) -> None:
    """The patches alone, of the rows z = (1, row)."""
    none, center = np.empty((len(curvatures), 0)), np.zeros(rows.shape[1])
    sums = (none, none, none, curvatures)
    add_cluster_sums(Matrix.of(rows), center, (scored, np.empty(0)), numbers, none, sums)


@lean_kernel
def _add_chunks(
    x: tuple, plane: tuple, scored: tuple, numbers: Ints, turn: Floats, space: tuple, sums: tuple
) -> None:
    (center, line), (rows, along, figures, slots, own, starts) = plane, space
    (scores, weights, leverages, curvatures), height = sums, len(slots) - 1
    residual, curvature, represented = figures[0], figures[1], figures[2]
    for first in range(0, len(numbers), height):
        count = min(height, len(numbers) - first)
        kept = _find_slots(numbers[first : first + count], starts, slots, height)
        for i in range(np.uint64(count)):
            slot, row = np.uint64(slots[i]), np.uint64(first) + i
            own[slot], residual[slot] = numbers[row], scored[0][row]
            curvature[slot], represented[slot] = scored[1][row], scored[2][row]
        _copy_rows(x, first, slots[:count], center, rows)
        for i in range(kept if len(line) else 0):
            residual[i] -= curvature[i] * _dot(rows, i, line)
        _add_runs(rows, residual, own[:kept], scores)
        for i in range(np.uint64(kept if weights.size else 0)):
            weights[np.uint64(own[i]), 0] += curvature[i]
            weights[np.uint64(own[i]), 1] += curvature[i] * represented[i]
        if leverages.size:
            _squares_along(rows, kept, turn, leverages.shape[1], along)
            _add_runs(along, curvature, own[:kept], leverages)
        if curvatures.size:
            _add_patches(rows, len(center) + 1, curvature, own[:kept], curvatures)


@lean_kernel
def _find_slots(numbers: Ints, starts: Ints, slots: Ints, spare: int) -> int:
    """Each row's place in the chunk, or the spare one if it is left out. Returns how many are not.

    They are sorted by counting, unless `starts` has no room for that.
    """
    kept = 0
    if len(starts) == 1:
        for i in range(len(numbers)):
            slots[i], kept = kept if numbers[i] >= 0 else spare, kept + (numbers[i] >= 0)
        return kept
    starts.fill(0)
    for number in numbers:
        starts[np.uint64(number + 1)] += 1
    for at in range(1, len(starts)):
        starts[at], kept = kept, kept + starts[at]
    for i in range(len(numbers)):
        at = np.uint64(numbers[i] + 1)  # type: ignore[assignment]
        slots[i] = starts[at] if at else spare
        starts[at] += 1
    return kept


@lean_kernel
def _copy_rows(x: tuple, first: int, slots: Ints, center: Floats, rows: Floats) -> None:
    addresses, step, like, by_rows = x
    width, count, cell = len(addresses), len(slots), like.itemsize
    centers, target, apart = np.int64(center.ctypes.data), _top(rows) + 8, rows.strides[0]
    for i in range(count):
        rows[np.uint64(slots[i]), 0] = 1.0
    for i in range(count if by_rows else 0):
        for j in range(0, width, LANES):
            source = addresses[0] + (first + i) * step + j * cell
            prefetch(source + _FEWEST_IN_CHUNK * step)
            z = lanes.load(source, like, width - j) - lanes.load(centers + 8 * j, center, width - j)
            lanes.write(target + slots[i] * apart + 8 * j, rows, width - j, z)
    for j in range(0, 0 if by_rows else width, LANES):
        own_center, last = lanes.load(centers + 8 * j, center, width - j), width - 1
        for i in range(0, count, LANES):
            at, left = (first + i) * step, count - i
            for k in range(j, min(j + LANES, width)):
                prefetch(addresses[k] + at + _FEWEST_IN_CHUNK * step)
            square = lanes.transposed(
                (
                    lanes.load(addresses[j] + at, like, left),
                    lanes.load(addresses[min(j + 1, last)] + at, like, left),
                    lanes.load(addresses[min(j + 2, last)] + at, like, left),
                    lanes.load(addresses[min(j + 3, last)] + at, like, left),
                    lanes.load(addresses[min(j + 4, last)] + at, like, left),
                    lanes.load(addresses[min(j + 5, last)] + at, like, left),
                    lanes.load(addresses[min(j + 6, last)] + at, like, left),
                    lanes.load(addresses[min(j + 7, last)] + at, like, left),
                )
            )
            for k in range(LANES):
                if k < left:
                    place = target + slots[i + k] * apart + 8 * j
                    lanes.write(place, rows, width - j, square[k] - own_center)


@inlined
def _top(array: Array) -> int:
    return np.int64(array.ctypes.data)  # type: ignore[return-value]


@inlined
def _dot(rows: Floats, i: int, line: Floats) -> float:
    sums = repeated(0.0)
    for j in range(0, len(line), LANES):
        own = lanes.load(_top(line) + 8 * j, line, len(line) - j)
        sums = sums + own * lanes.lanes_at(rows, i * rows.shape[1] + j)
    return lanes.total(sums)


@inlined
def _end_of_run(numbers: Ints, start: int) -> int:
    stop, last = start + 1, min(start + _MOST_IN_RUN, len(numbers))
    while stop < last and numbers[np.uint64(stop)] == numbers[np.uint64(start)]:
        stop += 1
    return stop


@lean_kernel
def _add_runs(rows: Floats, factors: Floats, numbers: Ints, sums: Floats) -> None:
    """Add the start of each row, times its factor, to its cluster's sums."""
    width, start = sums.shape[1], 0
    while start < len(numbers):
        stop = _end_of_run(numbers, start)
        target = _top(sums) + 8 * width * numbers[np.uint64(start)]
        later = _top(sums) + 8 * width * numbers[np.uint64(min(start + _AHEAD, len(numbers) - 1))]
        for j in range(0, width, LANES):
            prefetch(later + 8 * j)
            own = repeated(factors[np.uint64(start)]) * lanes.lanes_at(
                rows, start * rows.shape[1] + j
            )
            for i in range(start + 1, stop):
                own = own + repeated(factors[np.uint64(i)]) * lanes.lanes_at(
                    rows, i * rows.shape[1] + j
                )
            add_to(target + 8 * j, sums, width - j, own)
        prefetch(later + 8 * width - 8)
        start = stop


@inlined
def _patch(
    left: int, across: int, down: int, right: int, step: int, count: int, like: Floats
) -> tuple:
    """Σₖ aₖ bₖᵀ, where aₖ is 4 numbers `across` bytes apart and bₖ is 16 neighbours.

    They begin at the addresses `left` + k `down` and `right` + k `step`.
    """
    a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = repeated(0.0)
    for _ in range(count):
        p, q = lanes.load(right, like, LANES), lanes.load(right + 8 * LANES, like, LANES)
        a, b = repeated(pointer(left, like)[0]), repeated(pointer(left + across, like)[0])
        c = repeated(pointer(left + 2 * across, like)[0])
        d = repeated(pointer(left + 3 * across, like)[0])
        a0, a1, b0, b1 = a0 + a * p, a1 + a * q, b0 + b * p, b1 + b * q
        c0, c1, d0, d1 = c0 + c * p, c1 + c * q, d0 + d * p, d1 + d * q
        left, right = left + down, right + step
    return a0, a1, b0, b1, c0, c1, d0, d1


@lean_kernel
def _squares_along(rows: Floats, count: int, turn: Floats, width: int, along: Floats) -> None:
    """along = (rows @ turn)²."""
    apart = rows.strides[0]
    for j in range(0, width, _WIDE):
        for i in range(0, count, _HIGH):
            left, right = _top(rows) + i * apart, _top(turn) + 8 * j
            patch = _patch(left, apart, 8, right, turn.strides[0], len(turn), rows)
            for at in range(2 * _HIGH):
                place = (i + at // 2) * along.shape[1] + j + at % 2 * LANES
                lanes.store(along, place, patch[at] * patch[at])


@lean_kernel
def _add_patches(rows: Floats, side: int, curvature: Floats, numbers: Ints, sums: Floats) -> None:
    """Add each curvature times zzᵀ to its cluster's patches. This changes the rows."""
    apart, start = rows.strides[0], 0
    for i in range(len(numbers)):
        if curvature[i] != 1:
            root = repeated(np.sqrt(curvature[i]))
            for at in range(i * rows.shape[1], (i + 1) * rows.shape[1], LANES):
                lanes.store(rows, at, root * lanes.lanes_at(rows, at))
    while start < len(numbers):
        stop, top = _end_of_run(numbers, start), _top(rows) + start * apart
        place = numbers[np.uint64(start)] * sums.shape[1]
        for j in range(0, side, _HIGH):
            for k in range(0, j + 1, _WIDE):
                patch = _patch(top + 8 * j, 8, apart, top + 8 * k, apart, stop - start, rows)
                for at in range(2 * _HIGH):
                    if at % 2 == 0 or j >= k + LANES:  # or else it lies above the diagonal
                        own = place + at * LANES
                        lanes.store(sums, own, lanes.lanes_at(sums, own) + patch[at])
                place += _HIGH * _WIDE
        start = stop
