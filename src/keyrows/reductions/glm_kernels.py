"""A GLM's loss and its derivatives, in one read of the rows.

The library's exp and log1p take one number at a time, so these are polynomials, which vectorise.
The kernels check no bounds: `likelihood.py` is their only caller, and checks the shapes.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import intrinsic

from keyrows.arrays import Array, Floats
from keyrows.jit import fast_kernel, kernel, pointer

BINOMIAL, POISSON, GAMMA = 0, 1, 2
NARROW = 16  # rows no longer than this do not fill vectors, and are turned into columns

_LN2, _LN2_REST = math.log(2), 2.3190468138462996e-17  # log 2, and what rounding took from it
_EXP_SERIES = np.array([1 / math.factorial(power) for power in range(13, -1, -1)])
_ATANH_SERIES = np.array([2 / power for power in range(21, 0, -2)])
# exp is constant outside these. Below, products with weights would be slow, subnormal numbers.
_LOWEST, _HIGHEST = -600.0, 709.0
# A gamma row's observed curvature is at least this, so that a poor start cannot hide a term.
_LEAST_RATIO = 1e-8


@intrinsic
def _fma(context: Any, a: Any, b: Any, c: Any) -> tuple[Any, Callable[..., Any]]:
    """a b + c, rounded once."""
    return a(a, b, c), lambda context, builder, signature, arguments: builder.fma(*arguments)


@kernel
def _exp(x: float) -> float:
    """2ᵏ exp(r) with |r| ≤ log(2)/2, by Taylor's series. NaN stays NaN."""
    x = _LOWEST if x < _LOWEST else x
    x = _HIGHEST if x > _HIGHEST else x
    k = np.rint(x * (1 / _LN2))
    r = _fma(k, -_LN2_REST, _fma(k, -_LN2, x))
    total = _EXP_SERIES[0]
    for at in range(1, 14):
        total = _fma(total, r, _EXP_SERIES[at])
    exponent = np.float64(k + (2.0**52 + 1023)).view(np.int64)
    return total * np.int64(exponent << 52).view(np.float64)


@kernel
def _log1p(x: float) -> float:
    """For x in [0, 1], as 2 atanh(s) with |s| < 0.172, plus log 2 if x is past √2 - 1."""
    halved = x > 0.4142
    s = (x - 1 if halved else x) / (x + 3 if halved else x + 2)
    total = _ATANH_SERIES[0]
    for at in range(1, 11):
        total = _fma(total, s * s, _ATANH_SERIES[at])
    return _fma(total, s, _LN2 if halved else 0.0)


@kernel
def row_terms(family: int, y: Floats, eta: Floats, terms: Floats) -> None:
    """Write each row's loss, residual and observed curvature into the three rows of `terms`."""
    loss, residual, curvature = terms[0], terms[1], terms[2]
    if family == BINOMIAL:
        for i in range(len(eta)):
            loss[i] = _exp(-abs(eta[i]))
        for i in range(len(eta)):
            odds, positive = loss[i], eta[i] > 0
            larger = 1 / (1 + odds)  # of the two probabilities
            gap = y[i] - 1 if positive else y[i]  # from the nearer limit, so no digits cancel
            loss[i] = _log1p(odds) - gap * eta[i]
            residual[i] = gap + (odds if positive else -odds) * larger
            curvature[i] = odds * larger * larger
    elif family == POISSON:
        for i in range(len(eta)):
            mean = _exp(eta[i])
            loss[i], residual[i], curvature[i] = mean - y[i] * eta[i], y[i] - mean, mean
    else:
        for i in range(len(eta)):
            ratio = y[i] * _exp(-eta[i])
            loss[i], residual[i] = ratio + eta[i], ratio - 1
            curvature[i] = ratio if ratio > _LEAST_RATIO else _LEAST_RATIO


@fast_kernel
def _weigh(y: Floats, eta: Floats, weights: Floats, terms: Floats, totals: Floats) -> None:
    """Weight the residuals and curvatures, with zeros in unusable rows, and add to the totals."""
    loss, residual, curvature = terms[0], terms[1], terms[2]
    losses = sizes = residuals = squares = 0.0
    for i in range(len(eta)):
        w, r = weights[i], residual[i]
        usable = (w > 0) & (abs(eta[i]) + abs(y[i]) + w < np.inf)
        own, r, w = w * loss[i] if usable else 0.0, r if usable else 0.0, w if usable else 0.0
        residual[i], curvature[i] = w * r, w * curvature[i] if usable else 0.0
        losses, sizes = losses + own, sizes + abs(own)
        residuals, squares = residuals + w * r, squares + w * r * r
    for at, total in enumerate((losses, sizes, squares, residuals)):
        totals[at] += total


@kernel
def _four(base: int, step: int, like: Array, at: int, stop: int) -> tuple:
    """Four rows from `at` on. Past the end, the last row stands in."""
    return (
        pointer(base + at * step, like),
        pointer(base + min(at + 1, stop - 1) * step, like),
        pointer(base + min(at + 2, stop - 1) * step, like),
        pointer(base + min(at + 3, stop - 1) * step, like),
    )


@fast_kernel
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
        r0, r1, r2, r3 = _four(addresses[0], step, like, first + i, first + count)
        s0 = s1 = s2 = s3 = 0.0
        for j in range(width):
            c, b = center[j], slopes[j]
            s0, s1 = s0 + (r0[j] - c) * b, s1 + (r1[j] - c) * b
            s2, s3 = s2 + (r2[j] - c) * b, s3 + (r3[j] - c) * b
        for at, total in enumerate((s0, s1, s2, s3)):
            if i + at < count:
                eta[i + at] += total


@fast_kernel
def _add_gradient(x: tuple, first: int, center: Floats, pulls: Floats, gradient: Floats) -> None:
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


@kernel
def _transpose(x: tuple, first: int, count: int, columns: Array) -> None:
    addresses, step, like, _ = x
    for i in range(0, count, 4):
        r0, r1, r2, r3 = _four(addresses[0], step, like, first + i, first + count)
        target = columns.ctypes.data + i * like.itemsize
        for j in range(len(addresses)):
            cells = pointer(target + j * columns.strides[0], like)
            cells[0], cells[1], cells[2], cells[3] = r0[j], r1[j], r2[j], r3[j]


@fast_kernel
def _fill_tile(x: tuple, first: int, center: Floats, roots: Floats, tile: Array, at: int) -> None:
    """Write root (1, x - center) from row `at` on. For column-major x, the tile is transposed."""
    addresses, step, like, by_rows = x
    count, width = len(roots), len(addresses)
    for i in range(count):
        roots[i] = math.sqrt(roots[i])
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


@fast_kernel
def _add_cross_products(tile: Floats, count: int, side: int, products: Floats) -> None:
    """For the upper triangle, in patches of 3 by 4 that fill the processor's registers.

    Both arrays need room for 3 more than `side`. On few columns, this is twice as fast as BLAS.
    """
    for j in range(0, side, 3):
        a, b, c = tile[j], tile[j + 1], tile[j + 2]
        for k in range(j // 4 * 4, side, 4):
            p, q, r, s = tile[k], tile[k + 1], tile[k + 2], tile[k + 3]
            ap = aq = ar = at = bp = bq = br = bt = cp = cq = cr = ct = 0.0
            for i in range(count):
                ai, bi, ci = a[i], b[i], c[i]
                ap, bp, cp = ap + ai * p[i], bp + bi * p[i], cp + ci * p[i]
                aq, bq, cq = aq + ai * q[i], bq + bi * q[i], cq + ci * q[i]
                ar, br, cr = ar + ai * r[i], br + bi * r[i], cr + ci * r[i]
                at, bt, ct = at + ai * s[i], bt + bi * s[i], ct + ci * s[i]
            for place, total in enumerate((ap, aq, ar, at, bp, bq, br, bt, cp, cq, cr, ct)):
                products[j + place // 4, k + place % 4] += total


@kernel
def add_derivatives(
    family: int, x: tuple, sides: tuple, plane: tuple, span: tuple, out: tuple
) -> None:
    """Add the rows in `span` to the sums, a strip at a time.

    `sides` has the addresses of y, the weights and the offset, or 0 for those that are absent.
    Unless they are empty, `tile` is filled for BLAS, or `products` gets the cross products.
    """
    (center, level, slopes, expected), (start, stop, height) = plane, span
    (sums, tile, products), like, width = out, x[2], len(center)
    space, terms = np.ones((3, height)), np.empty((3, height))
    turning = x[3] and not tile.size and (width <= NARROW or products.size > 0)
    # The padding keeps the columns from sharing the same few lines of the cache.
    columns = np.empty((width if turning else 0, height + 8), like.dtype)
    addresses = np.int64(columns.ctypes.data) + columns.strides[0] * np.arange(len(columns))
    own = (addresses, like.itemsize, like, False) if turning else x
    strip = np.zeros((len(products), height + 8))
    for first in range(start, stop, height):
        count, at = min(height, stop - first), 0 if turning else first
        y, weights, eta = space[0, :count], space[1, :count], space[2, :count]
        _load(sides[0], first, 0.0, 0.0, y)
        _load(sides[1], first, 0.0, 1.0, weights)
        _load(sides[2], first, level, level, eta)
        if turning:
            _transpose(x, first, count, columns)
        add_products(own, at, center, slopes, eta)
        row_terms(family, y, eta, terms)
        if expected and family == GAMMA:
            terms[2] = 1.0
        _weigh(y, eta, weights, terms, sums)
        _add_gradient(own, at, center, terms[1, :count], sums[4:])
        if tile.size:
            _fill_tile(own, at, center, terms[2, :count], tile, first - start)
        elif products.size:
            _fill_tile(own, at, center, terms[2, :count], strip, 0)
            _add_cross_products(strip, count, width + 1, products)


@kernel
def _load(address: int, first: int, shift: float, otherwise: float, out: Floats) -> None:
    if address:
        values = pointer(address + 8 * first, shift)
        for i in range(len(out)):
            out[i] = values[i] + shift
    else:
        for i in range(len(out)):
            out[i] = otherwise
