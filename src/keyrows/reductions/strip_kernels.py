"""Steps on a strip of rows that is short enough to stay in the cache between them.

A matrix is the tuple that `strips.layout` makes. Nothing here checks bounds: the Python that starts
a kernel does.
"""

import numpy as np

from keyrows.arrays import Array, Floats
from keyrows.jit import fast_lean_kernel, inlined, kernel, lean_kernel, pointer
from keyrows.reductions import lanes
from keyrows.reductions.lanes import LANES, prefetch

NARROW = 16  # rows no longer than this do not fill vectors, and are turned into columns
_LINE, _AHEAD = 64, 4096  # bytes: of a line of the cache, and from a read to what it prefetches
_PADDING = 16  # keeps a strip's columns from sharing the same few lines of the cache


@kernel
def workspace(x: tuple, height: int, out: tuple) -> tuple[tuple, Array, Floats]:
    """The matrix to work on, room to turn rows into its columns, and room for weighted ones."""
    (tile, upper), like, width = out, x[2], len(x[0])
    turning = x[3] and not tile.size and (width <= NARROW or upper.size > 0)
    columns = _aligned(width if turning else 0, height + _PADDING, like)
    addresses = np.int64(columns.ctypes.data) + columns.strides[0] * np.arange(len(columns))
    own = (addresses, like.itemsize, like, False) if turning else x
    return own, columns, _aligned(len(upper), height + _PADDING, tile)


@kernel
def _aligned(count: int, length: int, like: Array) -> Array:
    """Zeros that begin at a line of the cache, so that no vector is loaded from two lines."""
    space = np.zeros(count * length + _LINE, like.dtype)
    first = -np.int64(space.ctypes.data) % _LINE // like.itemsize
    return space[first : first + count * length].reshape((count, length))


@lean_kernel
def load(x: tuple, first: int, count: int, columns: Array) -> int:
    """Bring a strip into the workspace's matrix, and return the row where it starts there."""
    if not len(columns):
        return first
    _transpose(x, first, count, columns)
    return 0


@lean_kernel
def add_outer_products(
    x: tuple, first: int, center: Floats, roots: Floats, strip: Floats, out: tuple, at: int
) -> None:
    """Of the rows root (1, x - center): into the tile from its row `at` on, or else summed."""
    tile, upper = out
    if tile.size:
        fill_tile(x, first, center, roots, tile, at)
    elif upper.size:
        fill_tile(x, first, center, roots, strip, 0)
        add_cross_products(strip, len(roots), len(center) + 1, upper)


@kernel
def add_scaled_rows(x: tuple, center: Floats, roots: Floats, span: tuple, out: tuple) -> None:
    """`add_outer_products` for every strip in the span."""
    start, stop, height = span
    own, columns, strip = workspace(x, height, out)
    for first in range(start, stop, height):
        count = min(height, stop - first)
        at = load(x, first, count, columns)
        add_outer_products(own, at, center, roots[first : first + count], strip, out, first - start)


@inlined
def add_to(address: int, like: Array, count: int, values: Array) -> None:
    """Add the first lanes to so many numbers at this address."""
    lanes.write(address, like, count, lanes.load(address, like, count) + values)


@inlined
def _four(base: int, step: int, like: Array, at: int, stop: int) -> tuple:
    """Four rows from `at` on. Past the end, the last row stands in."""
    return (
        pointer(base + at * step, like),
        pointer(base + min(at + 1, stop - 1) * step, like),
        pointer(base + min(at + 2, stop - 1) * step, like),
        pointer(base + min(at + 3, stop - 1) * step, like),
    )


@fast_lean_kernel
def add_products(x: tuple, first: int, center: Floats, slopes: Floats, eta: Floats) -> None:
    """Add slopes · (x - center) to η, for the rows from `first` on."""
    addresses, step, like, by_rows = x
    count, width = len(eta), len(addresses)
    if not by_rows:
        for j in range(0, width, 2):
            k = min(j + 1, width - 1)
            left = pointer(addresses[j] + first * step, like)
            right = pointer(addresses[k] + first * step, like)
            cj, bj, ck, bk = center[j], slopes[j], center[k], slopes[k] * (k - j)
            for i in range(count):
                eta[i] += (left[i] - cj) * bj + (right[i] - ck) * bk
        return
    for i in range(0, count, 4):
        ahead = addresses[0] + (first + i) * step + max(_AHEAD, 4 * step)
        for address in range(ahead, ahead + 4 * step, _LINE):
            prefetch(address)
        r0, r1, r2, r3 = _four(addresses[0], step, like, first + i, first + count)
        s0 = s1 = s2 = s3 = 0.0
        for j in range(width):
            c, b = center[j], slopes[j]
            s0, s1 = s0 + (r0[j] - c) * b, s1 + (r1[j] - c) * b
            s2, s3 = s2 + (r2[j] - c) * b, s3 + (r3[j] - c) * b
        for at, total in enumerate((s0, s1, s2, s3)):
            if i + at < count:
                eta[i + at] += total


@fast_lean_kernel
def add_squares(x: tuple, first: int, center: Floats, scales: Floats, totals: Floats) -> None:
    """Add scales · (x - center)² to the totals."""
    addresses, step, like, by_rows = x
    if not by_rows:
        for j in range(len(addresses)):
            column, c, scale = pointer(addresses[j] + first * step, like), center[j], scales[j]
            for i in range(len(totals)):
                totals[i] += scale * (column[i] - c) ** 2
        return
    count = len(totals)
    for i in range(0, count, 4):
        r0, r1, r2, r3 = _four(addresses[0], step, like, first + i, first + count)
        s0 = s1 = s2 = s3 = 0.0
        for j in range(len(addresses)):
            c, b = center[j], scales[j]
            s0, s1 = s0 + (r0[j] - c) ** 2 * b, s1 + (r1[j] - c) ** 2 * b
            s2, s3 = s2 + (r2[j] - c) ** 2 * b, s3 + (r3[j] - c) ** 2 * b
        for at, total in enumerate((s0, s1, s2, s3)):
            if i + at < count:
                totals[i + at] += total


@fast_lean_kernel
def add_gradient(x: tuple, first: int, center: Floats, pulls: Floats, gradient: Floats) -> None:
    """Add Σ pull (x - center). A row with no pull may hold NaN."""
    addresses, step, like, by_rows = x
    count, width = len(pulls), len(addresses)
    if not by_rows:
        for j in range(width):
            column, c, total = pointer(addresses[j] + first * step, like), center[j], 0.0
            for i in range(count):
                total += pulls[i] * (column[i] - c)
            if np.isnan(total):
                total = 0.0
                for i in range(count):
                    total += pulls[i] * (column[i] - c) if pulls[i] != 0 else 0.0
            gradient[j] += total
        return
    zeros = pointer(like.ctypes.data, like)
    for i in range(0, count, 4):
        r0, r1, r2, r3 = _four(addresses[0], step, like, first + i, first + count)
        u0, u1 = pulls[i], pulls[i + 1] if i + 1 < count else 0.0
        u2, u3 = pulls[i + 2] if i + 2 < count else 0.0, pulls[i + 3] if i + 3 < count else 0.0
        r0, r1 = r0 if u0 else zeros, r1 if u1 else zeros
        r2, r3 = r2 if u2 else zeros, r3 if u3 else zeros
        for j in range(width):
            c = center[j]
            gradient[j] += u0 * (r0[j] - c) + u1 * (r1[j] - c) + u2 * (r2[j] - c) + u3 * (r3[j] - c)


@lean_kernel
def _transpose(x: tuple, first: int, count: int, columns: Array) -> None:
    """Meanwhile it prefetches the next strip."""
    addresses, step, like, _ = x
    width, cell, apart = len(addresses), like.itemsize, columns.strides[0]
    top, done = addresses[0] + first * step, 0
    ahead, target = top + count * step, np.int64(columns.ctypes.data)
    if 1 < width <= lanes.NARROW and step == width * cell:
        done = count // LANES * LANES
        for i in range(0, done, LANES):
            for line in range(lanes.NARROW):
                prefetch(ahead + i * step + line * _LINE)
            lanes.turn(top + i * step, width, columns, i)
    for i in range(done, count, LANES):
        for j in range(0, width, LANES):
            cells = min(width - j, LANES)
            square = _turned(top + i * step + j * cell, step, like, count - i, cells)
            for k in range(LANES):
                if k < cells:
                    prefetch(ahead + i * step + (j + k) * LANES * cell)
                    lanes.write(target + (j + k) * apart + i * cell, like, LANES, square[k])


@inlined
def _turned(top: int, step: int, like: Array, rows: int, cells: int) -> tuple:
    """The columns of up to eight rows of so many cells. Past the end, the last row stands in."""
    last = rows - 1
    return lanes.transposed(
        (
            lanes.load(top, like, cells),
            lanes.load(top + min(1, last) * step, like, cells),
            lanes.load(top + min(2, last) * step, like, cells),
            lanes.load(top + min(3, last) * step, like, cells),
            lanes.load(top + min(4, last) * step, like, cells),
            lanes.load(top + min(5, last) * step, like, cells),
            lanes.load(top + min(6, last) * step, like, cells),
            lanes.load(top + min(7, last) * step, like, cells),
        )
    )


@fast_lean_kernel
def fill_tile(x: tuple, first: int, center: Floats, roots: Floats, tile: Array, at: int) -> None:
    """Write root (1, x - center) from row `at` on. For column-major x, the tile is transposed."""
    addresses, step, like, by_rows = x
    count, width = len(roots), len(addresses)
    if not by_rows:
        for i in range(count):
            tile[0, np.uint64(at + i)] = roots[i]
        for j in range(width):
            column, c = pointer(addresses[j] + first * step, like), center[j]
            target = tile[j + 1, at:]
            for i in range(count):
                cell = column[i] - c
                target[i] = roots[i] * (cell if roots[i] != 0 else 0.0)
        return
    for i in range(count):
        row, root = pointer(addresses[0] + (first + i) * step, like), roots[i]
        tile[at + i, 0], target = root, tile[at + i, 1:]
        for j in range(width):
            cell = row[j] - center[j]
            target[j] = root * (cell if root != 0 else 0.0)


@lean_kernel
def add_cross_products(tile: Floats, count: int, side: int, products: Floats) -> None:
    """For the upper triangle. On few columns, this is twice as fast as BLAS."""
    add_rectangle(tile, (0, count), (0, side), (0, side), products)


@fast_lean_kernel
def add_rectangle(tile: Floats, span: tuple, left: tuple, right: tuple, products: Floats) -> None:
    """The products of one range of columns with another, over a span of rows.

    They are taken in whole patches of 3 by 4, which fill the processor's registers, so the products
    need room for 3 more than each range. Patches that lie below the diagonal are left out.
    """
    last = len(tile) - 1
    for j in range(left[0], left[1], 3):
        a, b, c = tile[j], tile[min(j + 1, last)], tile[min(j + 2, last)]
        for k in range(right[0] + max(j - right[0], 0) // 4 * 4, right[1], 4):
            p, q = tile[k], tile[min(k + 1, last)]
            r, s = tile[min(k + 2, last)], tile[min(k + 3, last)]
            ap = aq = ar = at = bp = bq = br = bt = cp = cq = cr = ct = tile.dtype.type(0)
            for i in range(np.uint64(span[0]), np.uint64(span[1])):
                ai, bi, ci = a[i], b[i], c[i]
                ap, bp, cp = ap + ai * p[i], bp + bi * p[i], cp + ci * p[i]
                aq, bq, cq = aq + ai * q[i], bq + bi * q[i], cq + ci * q[i]
                ar, br, cr = ar + ai * r[i], br + bi * r[i], cr + ci * r[i]
                at, bt, ct = at + ai * s[i], bt + bi * s[i], ct + ci * s[i]
            for place, total in enumerate((ap, aq, ar, at, bp, bq, br, bt, cp, cq, cr, ct)):
                products[j + place // 4, k + place % 4] += total
