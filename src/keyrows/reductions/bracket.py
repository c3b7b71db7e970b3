"""The quantile loss of the best constant, from histograms that close in on the quantile of y."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Floats
from keyrows.jit import fast_kernel
from keyrows.reductions.base import Reduction
from keyrows.reductions.matrix import require_length
from keyrows.reductions.sides import Placed

_BINS = 4096
_WEIGHT, _SUM, _LEAST, _MOST = range(4)
_CLOSE_ENOUGH = 1e-13  # of the loss: as little as its rounding


@dataclass(frozen=True)
class Bracket(Reduction[Floats]):
    """A histogram of y - level between two bounds, with a bin more on each side for the rest.

    A bin holds its weight, its weighted sum, and its least and greatest value.
    """

    level: float
    low: float
    high: float
    fixed: bool = False  # whether the constant is `low` itself, as without an intercept

    def start(self) -> Floats:
        return np.tile([0.0, 0.0, np.inf, -np.inf], (_BINS + 2, 1))

    def add(self, state: Floats, placed: Placed) -> Floats:
        y = np.require(placed.block.response, np.float64, ["C", "A"])
        require_length(y, len(placed.weights))
        require_length(state[:, _WEIGHT], _BINS + 2)
        _count(y, placed.weights, self.level, self.low, self.high, state)
        return state

    def merge(self, earlier: Floats, later: Floats) -> Floats:
        earlier[:, :_LEAST] += later[:, :_LEAST]
        earlier[:, _LEAST] = np.minimum(earlier[:, _LEAST], later[:, _LEAST])
        earlier[:, _MOST] = np.maximum(earlier[:, _MOST], later[:, _MOST])
        return earlier

    def narrowed(self, histogram: Floats, quantile: float) -> Bracket | float:
        """The loss, if the histogram settles it, and otherwise the bin that holds the quantile."""
        if self.fixed:
            excess = histogram[:, _SUM] - histogram[:, _WEIGHT] * self.low
            return float(quantile * excess[-1] + (quantile - 1) * excess[0])
        weight, total, least, most = histogram[histogram[:, _WEIGHT] > 0].T
        cumulative = np.cumsum(weight)
        at = int(np.searchsorted(cumulative, quantile * cumulative[-1]))
        excess = total - weight * least[at]
        loss = quantile * excess[at:].sum() + (quantile - 1) * excess[:at].sum()
        # Within its bin, the loss changes no faster than the bin's weight.
        if weight[at] * (most[at] - least[at]) <= _CLOSE_ENOUGH * max(loss, 0.0):
            return max(float(loss), 0.0)
        return Bracket(self.level, float(least[at]), float(most[at]))


@fast_kernel
def _count(y: Floats, weights: Floats, level: float, low: float, high: float, bins: Floats) -> None:
    # The sides hold nearly every row, so they are summed apart, without branches.
    under = under_sum = over = over_sum = 0.0
    for i in range(len(y)):
        w, t = weights[i], y[i] - level
        is_under, is_over = (t < low) & (w > 0), (t > high) & (w > 0)
        under, under_sum = (
            under + (w if is_under else 0.0),
            under_sum + (w * t if is_under else 0.0),
        )
        over, over_sum = over + (w if is_over else 0.0), over_sum + (w * t if is_over else 0.0)
    least, most, span = bins[0, _LEAST], bins[-1, _MOST], high - low
    for i in range(len(y)):
        t = y[i] - level
        if ((t >= low) == (t <= high)) | (t < least) | (t > most) and weights[i] > 0:
            least, most = min(least, t), max(most, t)
            if low <= t <= high:
                own = bins[1 + min(int((t - low) / span * _BINS), _BINS - 1) if span else 1]
                own[_WEIGHT], own[_SUM] = own[_WEIGHT] + weights[i], own[_SUM] + weights[i] * t
                own[_LEAST], own[_MOST] = min(own[_LEAST], t), max(own[_MOST], t)
    bins[0, _WEIGHT], bins[0, _SUM] = bins[0, _WEIGHT] + under, bins[0, _SUM] + under_sum
    bins[-1, _WEIGHT], bins[-1, _SUM] = bins[-1, _WEIGHT] + over, bins[-1, _SUM] + over_sum
    bins[0, _LEAST], bins[0, _MOST], bins[-1, _LEAST], bins[-1, _MOST] = least, low, high, most
