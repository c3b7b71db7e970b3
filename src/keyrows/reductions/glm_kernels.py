"""A GLM's loss and its derivatives, in one read of the rows.

The library's exp and log1p take one number at a time, so these are polynomials, which vectorise.
The kernels check no bounds: `likelihood.py` is their only caller, and checks the shapes.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import intrinsic

from keyrows.arrays import Floats
from keyrows.jit import fast_lean_kernel, kernel, lean_kernel, pointer
from keyrows.reductions.strip_kernels import (
    add_gradient,
    add_outer_products,
    add_products,
    load,
    workspace,
)

BINOMIAL, POISSON, GAMMA = 0, 1, 2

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


@lean_kernel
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


@fast_lean_kernel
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


@lean_kernel
def weighted_terms(family: int, expected: bool, rows: tuple, terms: Floats, totals: Floats) -> None:
    """`row_terms` with the rows' weights, given their y, η and weights. It adds to the totals."""
    y, eta, weights = rows
    row_terms(family, y, eta, terms)
    if expected and family == GAMMA:
        terms[2].fill(1.0)
    _weigh(y, eta, weights, terms, totals)


@kernel
def add_derivatives(
    family: int, x: tuple, sides: tuple, plane: tuple, sums: Floats, span: tuple, out: tuple
) -> None:
    """Add the rows in `span` to the sums, and their curvature to `out`.

    `sides` has the addresses of y, the weights and the offset, or 0 for those that are absent.
    """
    (center, level, slopes, expected), (start, stop, height) = plane, span
    space, terms = np.ones((3, height)), np.empty((3, height))
    own, columns, strip = workspace(x, height, out)
    for first in range(start, stop, height):
        count = min(height, stop - first)
        y, weights, eta = space[0, :count], space[1, :count], space[2, :count]
        _copy(sides[0], first, 0.0, 0.0, y)
        _copy(sides[1], first, 0.0, 1.0, weights)
        _copy(sides[2], first, level, level, eta)
        at = load(x, first, count, columns)
        add_products(own, at, center, slopes, eta)
        weighted_terms(family, expected, (y, eta, weights), terms, sums)
        add_gradient(own, at, center, terms[1, :count], sums[4:])
        if out[0].size or out[1].size:
            roots = terms[2, :count]
            for i in range(count):
                roots[i] = math.sqrt(roots[i])
            add_outer_products(own, at, center, roots, strip, out, first - start)


@lean_kernel
def _copy(address: int, first: int, shift: float, otherwise: float, out: Floats) -> None:
    if address:
        values = pointer(address + 8 * first, shift)
        for i in range(len(out)):
            out[i] = values[i] + shift
    else:
        for i in range(len(out)):
            out[i] = otherwise
