"""Sums over the rows near a plane, for the proof of a quantile regression and for its errors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from keyrows.arrays import Floats, Ints, Mask, contains
from keyrows.jit import kernel
from keyrows.linalg import ROUNDING
from keyrows.reductions.base import Reduction
from keyrows.reductions.gram import Gram
from keyrows.reductions.roles import Role
from keyrows.reductions.rows import Rows
from keyrows.reductions.sides import Placed, jitter


@dataclass(frozen=True)
class Window:
    """The triangular kernel, max(0, 1 - |r|/h)/h, with the bandwidth h.

    It is continuous, so rounding cannot move a row's weight. If the residuals are whole numbers,
    so is h, and the estimate is a mean of the probabilities of the values near zero.
    """

    bandwidth: float
    rounding: float  # a row with no larger a residual lies on the plane

    def __call__(self, residuals: Floats) -> Floats:
        return np.maximum(1 - np.abs(residuals) / self.bandwidth, 0.0) / self.bandwidth

    def on_plane(self, residuals: Floats, y: Floats) -> Mask:
        return np.abs(residuals) <= self.rounding + ROUNDING * np.abs(y)


class Earlier(NamedTuple):
    """The plane of the pass before, where a row's residual was r + lift + extra, with jitter."""

    lift: float
    jitter: float
    drawn: Ints  # the rows that that pass kept, ascending


class WindowSums(NamedTuple):
    products: Floats  # with each row weighted by the window
    crossed: float  # Σ w |r| over the rows that were not drawn and have changed side
    tied: float  # Σ w over the rows on the plane
    tied_below: float  # the part of that which rounding put below it


@dataclass(frozen=True)
class SumWindow(Reduction[WindowSums]):
    gram: Gram
    window: Window
    earlier: Earlier | None

    def start(self) -> WindowSums:
        return WindowSums(self.gram.start(), 0.0, 0.0, 0.0)

    def add(self, state: WindowSums, placed: Placed) -> WindowSums:
        block, weights, residuals, moves = placed
        slack = self.earlier.jitter + abs(self.earlier.lift) if self.earlier else 0.0
        near = _near(weights, residuals, moves, self.window.bandwidth, slack)
        index, w, r, crossed = near + block.start, weights[near], residuals[near], 0.0
        if self.earlier:
            lift, size, drawn = self.earlier
            own = np.flatnonzero((r + lift + moves[near] + jitter(index, size) < 0) != (r < 0))
            own = own[~contains(drawn, index[own])]
            crossed = float(w[own] @ np.abs(r[own]))
        rows = Rows(index, block.x.take(near), {Role.WORKING: w * self.window(r)})
        products = self.gram.add(self.gram.start(), rows.block().known_usable())
        tied = w * self.window.on_plane(r, block.response[near])
        return self.merge(state, WindowSums(products, crossed, tied.sum(), float(tied @ (r < 0))))

    def merge(self, earlier: WindowSums, later: WindowSums) -> WindowSums:
        return WindowSums._make(a + b for a, b in zip(earlier, later, strict=True))  # type: ignore[operator]


@kernel
def _near(weights: Floats, residuals: Floats, moves: Floats, width: float, slack: float) -> Ints:
    """The usable rows that are within the width, or that may have changed side."""
    positions, count = np.empty(len(weights), np.int64), 0
    for i in range(len(weights)):
        if abs(residuals[i]) <= max(width, slack + abs(moves[i])) and weights[i] > 0:
            positions[count] = i
            count += 1
    return positions[:count]
