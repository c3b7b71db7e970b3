"""Sums over the rows near a plane, for the proof of a quantile regression and for its errors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from keyrows.arrays import Floats, Ints, Mask, contains
from keyrows.jit import kernel
from keyrows.linalg import ROUNDING
from keyrows.reductions.base import Reduction
from keyrows.reductions.block import Block
from keyrows.reductions.coded_tiles import AnyTile, add_tile_products
from keyrows.reductions.sides import Placed, jitter
from keyrows.reductions.strips import vector
from keyrows.reductions.sweep import Center


@dataclass(frozen=True, eq=False)
class Widening:
    """Larger bandwidths for the rows on which a coefficient rests heavily, as in a rare level."""

    center: Floats
    contrasts: Floats  # the square of (1, x - center) times each is a row's share in a coefficient
    shares: Floats  # ascending
    bandwidths: Floats  # for those shares

    def __call__(self, tile: AnyTile) -> Floats:
        shares = np.empty(len(tile.positions))
        for rows, along in tile.products(self.contrasts):
            shares[rows] = np.square(along, out=along).max(axis=1)
        return np.interp(shares, self.shares, self.bandwidths)


@dataclass(frozen=True)
class Window:
    """The triangular kernel, max(0, 1 - |r|/h)/h, with the bandwidth h.

    It is continuous, so rounding cannot move a row's weight. If the residuals are whole numbers,
    so is h, and the estimate is a mean of the probabilities of the values near zero.
    """

    bandwidth: float
    rounding: float  # a row with no larger a residual lies on the plane
    widening: Widening | None = None

    def __call__(self, residuals: Floats, tile: AnyTile | None = None) -> Floats:
        """Without the rows themselves, all have the least bandwidth."""
        if tile is None or not self.widening:
            return _triangle(residuals, self.bandwidth)
        bandwidths = self.widening(tile)
        return _triangle(residuals / bandwidths, 1.0) / bandwidths

    def over(self, block: Block, residuals: Floats) -> Floats:
        """For each row of a block. Only the rows near the plane are read."""
        heights = self(residuals)
        if self.widening:
            near = np.flatnonzero(np.abs(residuals) <= self.widest)
            center = Center(self.widening.center, 0.0)
            for tile in block.compact_tiles(center, near, weighted=False):
                heights[tile.positions] = self(residuals[tile.positions], tile)
        return heights

    @property
    def widest(self) -> float:
        return float(self.widening.bandwidths[-1]) if self.widening else self.bandwidth

    def on_plane(self, residuals: Floats, y: Floats) -> Mask:
        return _within_rounding(residuals, vector(y, len(residuals)), self.rounding)


class Earlier(NamedTuple):
    """The plane of the pass before. A row's residual there was r + lift + its extra + jitter."""

    lift: float
    jitter: float
    drawn: Ints  # the rows that that pass kept, ascending


class WindowSums(NamedTuple):
    products: Floats  # their lower triangle, with each row weighted by the window
    crossed: float  # Σ w |r| over the rows that were not drawn and have changed side
    tied: float  # Σ w over the rows on the plane
    tied_below: float  # the part of that which rounding put below it


@dataclass(frozen=True)
class SumWindow(Reduction[WindowSums]):
    center: Floats
    transform: Floats | None  # of the rows (1, x - center), as `decompose` may ask
    window: Window
    earlier: Earlier | None

    def start(self) -> WindowSums:
        size = len(self.center) + 1 if self.transform is None else self.transform.shape[1]
        return WindowSums(np.zeros((size, size)), 0.0, 0.0, 0.0)

    def add(self, state: WindowSums, placed: Placed) -> WindowSums:
        block, weights, residuals, moves = placed
        slack = self.earlier.jitter + abs(self.earlier.lift) if self.earlier else 0.0
        near = _near(weights, residuals, moves, self.window.widest, slack)
        index, w, r, crossed = near + block.start, weights[near], residuals[near], 0.0
        if self.earlier:
            lift, size, drawn = self.earlier
            turned = np.flatnonzero((r + lift + moves[near] + jitter(index, size) < 0) != (r < 0))
            turned = turned[~contains(drawn, index[turned])]
            crossed = float(w[turned] @ np.abs(r[turned]))
        for tile in block.compact_tiles(Center(self.center, 0.0), near, weighted=False):
            heights = weights[tile.positions] * self.window(residuals[tile.positions], tile)
            tile.scale(np.sqrt(heights))
            add_tile_products(tile.take(np.flatnonzero(heights)), self.transform, state.products)
        tied = w * self.window.on_plane(r, block.response[near])
        return WindowSums(
            state.products,
            state.crossed + crossed,
            state.tied + tied.sum(),
            state.tied_below + float(tied @ (r < 0)),
        )

    def merge(self, earlier: WindowSums, later: WindowSums) -> WindowSums:
        return WindowSums(
            earlier.products + later.products,
            earlier.crossed + later.crossed,
            earlier.tied + later.tied,
            earlier.tied_below + later.tied_below,
        )


@kernel
def _within_rounding(residuals: Floats, y: Floats, rounding: float) -> Mask:
    within = np.empty(len(y), np.bool_)
    for i in range(len(y)):
        within[i] = abs(residuals[i]) <= rounding + ROUNDING * abs(y[i])
    return within


@kernel
def _triangle(residuals: Floats, bandwidth: float) -> Floats:
    heights, inverse = np.empty(len(residuals)), 1 / bandwidth
    for i in range(len(residuals)):
        heights[i] = max(1 - abs(residuals[i]) * inverse, 0.0) * inverse
    return heights


@kernel
def _near(weights: Floats, residuals: Floats, moves: Floats, width: float, slack: float) -> Ints:
    """The usable rows that are within the width, or that may have changed side."""
    positions, count = np.empty(len(weights), np.int64), 0
    for i in range(len(weights)):
        if abs(residuals[i]) <= max(width, slack + abs(moves[i])) and weights[i] > 0:
            positions[count] = i
            count += 1
    return positions[:count]
