"""Maximises log det M over rows in memory, where M = Σ wᵢ zᵢzᵢᵀ, by moving weight from row to row.

A row's gain is zᵀM⁻¹z, the rate at which log det M grows with its weight. A taker is a row that
can still receive weight, and a giver one that has some.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import lapack

from keyrows.arrays import Floats, Ints, Mask
from keyrows.engines.base import Engine
from keyrows.hashing import round_bits
from keyrows.jit import fast_kernel
from keyrows.reductions.panels import Panels
from keyrows.reductions.tiles import tile_height

_SWEEPS = 200
_SHORTLIST = 400  # rows on each side that are tried for a swap
_BATCH = 48  # rows on each side that trade between two updates of a wide M⁻¹


@dataclass(frozen=True)
class Exchange:
    z: Floats
    held: Floats  # the cross products of any rows that are in the design for good, a part of M
    engine: Engine

    def inverse_root(self, weights: Floats) -> tuple[Floats, float]:
        """L with L Lᵀ = M⁻¹, and log det M, which is -inf if M is singular."""
        support = np.flatnonzero(weights)

        def products(span: tuple[int, int]) -> Floats:
            scaled = self.z[own := support[slice(*span)]]
            scaled *= np.sqrt(weights[own])[:, None]
            return scaled.T @ scaled

        shares = self.engine.split(products, len(support), len(self.held))
        root, failed = lapack.dpotrf(sum(shares, self.held))
        if failed:
            return root, -np.inf
        return lapack.dtrtri(root)[0], 2 * float(np.log(np.diag(root)).sum())

    def relax(self, weights: Floats, k: int, tolerance: float) -> None:
        """Improve weights in [0, 1] that sum to k, until their efficiency is 1 - `tolerance`."""
        for _ in range(_SWEEPS):
            root = self.inverse_root(weights)[0]
            gains = self._gains(root)
            order = np.argsort(-gains, kind="stable")
            most = gains[order[:k]].sum() + np.vdot(root, self.held @ root)
            if most <= len(root) * (1 + tolerance):
                return
            takers, givers = order[weights[order] < 1], order[weights[order] > 0][::-1]
            takers = takers[gains[takers] > gains[givers[0]]]
            givers = givers[gains[givers] < gains[takers[0]]]
            price = gains[order[k - 1]] * (1 + 1e-6)
            if len(root) <= 3 * _BATCH:
                _trade(self.z, root @ root.T, weights, takers, givers, price)
            else:
                self._trade_in_batches(root @ root.T, weights, takers, givers, price)

    def polish(self, chosen: Ints, favoured: Floats) -> Ints:
        """Fedorov's exchanges: swap one row for another while that still pays."""
        inside, q = np.zeros(len(self.z)), self.z.shape[1]
        inside[chosen] = 1
        for _ in range(_SWEEPS):
            root = self.inverse_root(inside)[0]
            gains = self._gains(root)
            # Rows that the relaxation left undecided come first: rounding went wrong among those.
            order = np.lexsort((-gains, favoured == inside))
            takers = order[inside[order] == 0][:_SHORTLIST]
            order = np.lexsort((gains, favoured == inside))
            rows = np.concatenate([takers, order[inside[order] == 1][:_SHORTLIST]])
            whitened, swapped = self.z[rows] @ root, np.zeros(len(rows), bool)
            gained = _swap(whitened @ whitened.T, len(takers), 1 + 2e-6 * q, swapped)
            inside[rows[swapped]] = 1 - inside[rows[swapped]]
            if not gained or gained < 1e-4 * q:
                break
        return np.flatnonzero(inside)

    def _trade_in_batches(
        self, inverse: Floats, weights: Floats, takers: Ints, givers: Ints, price: float
    ) -> None:
        """As `_trade`, but a few rows at a time trade on their own small matrix of zᵀM⁻¹z.

        M⁻¹ then catches up by Woodbury's formula, which is all matrix products.
        """
        q = len(inverse)
        correction = (np.empty((q, 0)), np.empty((0, q)))
        while len(takers) and len(givers):
            # A row with some weight and some room can be on both sides.
            both = np.concatenate([takers[:_BATCH], givers[:_BATCH]])
            rows, places = np.unique(both, return_inverse=True)
            z, own = self.z[rows], weights[rows]
            shares = self.engine.split(partial(_corrected_times, inverse, correction, z), q, q)
            solved = np.concatenate(shares)
            products, sides = z @ solved, np.split(places, [len(takers[:_BATCH])])
            took, gave = _trade(np.eye(len(z)), products.copy(), own, sides[0], sides[1], price)
            moved = np.flatnonzero(own != weights[rows])
            change = np.diag((own - weights[rows])[moved])
            weights[rows], takers, givers = own, takers[took:], givers[gave:]
            if len(moved) < _BATCH // 2:  # the order is stale, and a new sweep will gain more
                return
            middle = np.eye(len(moved)) + change @ products[np.ix_(moved, moved)]
            correction = (solved[:, moved], np.linalg.solve(middle, change) @ solved[:, moved].T)

    def _gains(self, root: Floats) -> Floats:
        """Rounded, since trades leave rows level, and their order must not hang on last bits."""
        panels, height = Panels(root), tile_height(len(root) + 1)
        tiles = [self.z[first : first + height] for first in range(0, len(self.z), height)]
        return round_bits(np.concatenate(self.engine.map(panels.squared_lengths, tiles)))


def _corrected_times(
    inverse: Floats, correction: tuple[Floats, Floats], z: Floats, span: tuple[int, int]
) -> Floats:
    """Take the product of two factors from some rows of M⁻¹, and return those rows times zᵀ."""
    own = slice(*span)
    inverse[own] -= correction[0][own] @ correction[1]
    return inverse[own] @ z.T


@fast_kernel
def _trade(
    z: Floats, inverse: Floats, weights: Floats, takers: Ints, givers: Ints, price: float
) -> tuple[int, int]:
    """Walk down both lists, moving the best amount within each pair, and keep M⁻¹ up to date.

    `price` is about the gain of the last row to deserve weight. Returns how far down it got.
    """
    q = z.shape[1]
    a, b = np.empty(q), np.empty(q)
    t = g = 0
    while t < len(takers) and g < len(givers):
        taker, giver = takers[t], givers[g]
        high, low, both = _product(inverse, z[taker], a), _product(inverse, z[giver], b), 0.0
        if high <= low * (1 + 1e-9):  # earlier trades have spoilt one of the two: pass it over
            t, g = (t + 1, g) if price - high > low - price else (t, g + 1)
            continue
        for j in range(q):
            both += a[j] * z[giver, j]
        # To move the amount s multiplies the determinant by 1 + s (high - low) - s² curve.
        curve = max(high * low - both * both, 1e-300)
        room, stock = 1 - weights[taker], weights[giver]
        s = min((high - low) / (2 * curve), room, stock)
        weights[taker] = 1.0 if s == room else weights[taker] + s
        weights[giver] -= s
        _move(inverse, a, b, s, high, low, both)
        level = s < room and s < stock  # the two now gain alike, so both are done
        t += level or s == room
        g += level or s == stock
    return t, g


@fast_kernel
def _swap(products: Floats, takers: int, least: float, swapped: Mask) -> float:
    """Make the best swaps, each row at most once, and return the growth in log det M.

    `products` has zᵀM⁻¹z for every pair of rows, of which the first so many are takers. A swap must
    multiply the determinant by at least `least`.
    """
    size, gained = len(products), 0.0
    kept = np.empty(size - takers)
    while True:
        for g in range(takers, size):
            kept[g - takers] = -np.inf if swapped[g] else 1 - products[g, g]
        # Single precision compares them, so that the first of several equal swaps is made.
        best, taker, giver = np.float32(least), -1, -1
        for t in range(takers):
            grown, crossed = 1 + products[t, t], products[t, takers:]
            for g in range(0 if swapped[t] else len(kept)):
                ratio = np.float32(grown * kept[g] + crossed[g] * crossed[g])
                if ratio > best:
                    best, taker, giver = ratio, t, takers + g
        if taker < 0:
            return gained
        a, b = products[taker].copy(), products[giver].copy()
        _move(products, a, b, 1.0, a[taker], b[giver], a[giver])
        swapped[taker] = swapped[giver] = True
        gained += np.log(np.float64(best))


@fast_kernel
def _move(
    inverse: Floats, a: Floats, b: Floats, s: float, high: float, low: float, both: float
) -> None:
    """Update M⁻¹ for the amount s, given a = M⁻¹ taker and b = M⁻¹ giver, and their products."""
    step = s / (1 + s * (high - low) - s * s * (high * low - both * both))
    aa, ab, bb = step * (1 - s * low), step * s * both, -step * (1 + s * high)
    for i in range(len(a)):
        along_a, along_b = aa * a[i] + ab * b[i], ab * a[i] + bb * b[i]
        for j in range(len(a)):
            inverse[i, j] -= along_a * a[j] + along_b * b[j]


@fast_kernel
def _product(inverse: Floats, row: Floats, out: Floats) -> float:
    """Set out = inverse @ row for a symmetric matrix, and return row @ out."""
    out.fill(0.0)
    for i in range(len(row)):
        factor = row[i]
        for j in range(len(row) if factor else 0):
            out[j] += factor * inverse[i, j]
    total = 0.0
    for j in range(len(row)):
        total += out[j] * row[j]
    return total
