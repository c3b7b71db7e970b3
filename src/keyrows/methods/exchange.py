"""Maximises log det Σ wᵢ zᵢzᵢᵀ over rows in memory, by moving weight from row to row."""

import numpy as np
from scipy.linalg import lapack

from keyrows.arrays import Floats, Ints
from keyrows.hashing import round_bits
from keyrows.jit import fast_kernel

_SWEEPS = 200
_SHORTLIST = 400  # rows on each side that are tried for a swap


def inverse_root(z: Floats, weights: Floats, held: Floats) -> tuple[Floats, float]:
    """L with L Lᵀ = M⁻¹, and log det M, which is -inf if M is singular.

    M = Σ w z zᵀ + `held`, the cross products of any rows that are in the design for good.
    """
    support = np.flatnonzero(weights)
    scaled = z[support] * np.sqrt(weights[support])[:, None]
    root, failed = lapack.dpotrf(scaled.T @ scaled + held)
    if failed:
        return root, -np.inf
    return lapack.dtrtri(root)[0], 2 * float(np.log(np.diag(root)).sum())


def _gains(u: Floats) -> Floats:
    """Rounded, since trades leave rows level, and their order must not hang on the last bits."""
    return round_bits(np.einsum("ij,ij->i", u, u))


def relax(z: Floats, weights: Floats, k: int, tolerance: float, held: Floats) -> None:
    """Improve weights in [0, 1] that sum to k, until their efficiency is 1 - `tolerance`."""
    for _ in range(_SWEEPS):
        root = inverse_root(z, weights, held)[0]
        u = z @ root
        gains = _gains(u)
        order = np.argsort(-gains, kind="stable")
        if gains[order[:k]].sum() + np.vdot(root, held @ root) <= z.shape[1] * (1 + tolerance):
            return
        takers, givers = order[weights[order] < 1], order[weights[order] > 0][::-1]
        takers = takers[gains[takers] > gains[givers[0]]]
        givers = givers[gains[givers] < gains[takers[0]]]
        _trade(u, weights, takers, givers, gains[order[k - 1]] * (1 + 1e-6))


def polish(z: Floats, chosen: Ints, favoured: Floats, held: Floats) -> Ints:
    """Fedorov's exchanges: swap one row for another while that still pays."""
    inside = np.zeros(len(z))
    inside[chosen] = 1
    for _ in range(_SWEEPS):
        u = z @ inverse_root(z, inside, held)[0]
        gains = _gains(u)
        # Rows that the relaxation left undecided come first: rounding went wrong among those.
        order = np.lexsort((-gains, favoured == inside))
        takers = order[inside[order] == 0][:_SHORTLIST]
        order = np.lexsort((gains, favoured == inside))
        givers = order[inside[order] == 1][:_SHORTLIST]
        if not len(takers) or _swap(u, inside, takers, givers) < 1e-4 * z.shape[1]:
            break
    return np.flatnonzero(inside)


def _swap(u: Floats, inside: Floats, takers: Ints, givers: Ints) -> float:
    """Make the best swaps among these rows, each row once. Returns the gain in log det."""
    rows, count, gained = np.concatenate([takers, givers]), len(takers), 0.0
    v = u[rows]
    free = np.ones(len(rows), bool)
    for _ in range(min(count, len(givers))):
        d = np.where(free, np.einsum("ij,ij->i", v, v), np.nan)
        ratios = np.outer(1 + d[:count], 1 - d[count:]) + (v[:count] @ v[count:].T) ** 2
        taker, giver = divmod(int(np.nanargmax(ratios.astype(np.float32))), len(givers))
        if ratios[taker, giver] < 1 + 1e-5 * u.shape[1]:
            break
        gained += np.log(ratios[taker, giver])
        for at, sign in ((taker, 1.0), (count + giver, -1.0)):
            # Whiten again: (I ± vvᵀ)^(-1/2) is the identity but along v.
            row, length = v[at].copy(), v[at] @ v[at]
            v += np.outer(v @ row, row * ((1 + sign * length) ** -0.5 - 1) / max(length, 1e-300))
            inside[rows[at]] += sign
            free[at] = False
    return gained


@fast_kernel
def _product(inverse: Floats, row: Floats, out: Floats) -> float:
    """Set out = inverse @ row, and return row @ out."""
    total = 0.0
    for i in range(len(row)):
        entry = 0.0
        for j in range(len(row)):
            entry += inverse[i, j] * row[j]
        out[i] = entry
        total += entry * row[i]
    return total


@fast_kernel
def _trade(u: Floats, weights: Floats, takers: Ints, givers: Ints, price: float) -> None:
    """Walk down both lists, moving the best amount within each pair. The rows u are whitened."""
    q = u.shape[1]
    inverse, a, b = np.zeros((q, q)), np.empty(q), np.empty(q)
    for i in range(q):
        inverse[i, i] = 1.0
    t = g = 0
    while t < len(takers) and g < len(givers):
        taker, giver = takers[t], givers[g]
        high, low, both = _product(inverse, u[taker], a), _product(inverse, u[giver], b), 0.0
        if high <= low * (1 + 1e-9):  # earlier trades have spoilt one of the two: pass it over
            t, g = (t + 1, g) if price - high > low - price else (t, g + 1)
            continue
        for j in range(q):
            both += a[j] * u[giver, j]
        # The determinant is multiplied by 1 + s (high - low) - s² curve.
        curve, room, stock = (
            max(high * low - both * both, 1e-300),
            1 - weights[taker],
            weights[giver],
        )
        s = min((high - low) / (2 * curve), room, stock)
        weights[taker] = 1.0 if s == room else weights[taker] + s
        weights[giver] -= s
        step = s / (1 + s * (high - low) - s * s * curve)
        aa, ab, bb = step * (1 - s * low), step * s * both, -step * (1 + s * high)
        for i in range(q):
            along_a, along_b = aa * a[i] + ab * b[i], ab * a[i] + bb * b[i]
            for j in range(q):
                inverse[i, j] -= along_a * a[j] + along_b * b[j]
        level = s < room and s < stock  # the two now gain alike, so both are done
        t += level or s == room
        g += level or s == stock
