"""Finds, at O(p) a row, the rows whose leverage is too low to be worth computing.

Leverage costs twice what the sandwich itself does, and in a tall table nearly all of it is tiny.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Floats, Ints
from keyrows.inference.scores import Scored, Scores
from keyrows.jit import fast_kernel
from keyrows.layout import ONE_AND_X
from keyrows.table.table import Table

FEWEST_OBSERVATIONS = 20_000  # below this, every leverage is computed
# Below this leverage, HC3 changes a row's score by under half a per cent, and a coefficient that
# rests on such rows has over 200 degrees of freedom. A wide table may go up to the second figure.
_LOW, _HIGHEST_LOW = 0.005, 0.03
_HEADROOM = 2.5  # from the mean bound up to the threshold, so that few rows pass it
_SLACK = 2.2  # a bound that is within this factor of the leverage, on average, is tight enough
_MOST_CONDITION = 1e7  # beyond it, cross products of rows that are not whitened keep too few digits


@dataclass(frozen=True)
class LeverageBound:
    """A row z has leverage of at most its curvature times Σⱼ scalesⱼ zⱼ² + ‖z @ directions‖².

    With the columns standardised, the directions are those in which the inverse curvature is
    largest, and the scales are its largest eigenvalue across them.
    """

    scales: Floats  # with a zero for the tile's y, as in `directions`
    directions: Floats
    threshold: float
    tightness: float  # the mean leverage over the mean bound

    @classmethod
    def of(cls, table: Table, scores: Scores) -> LeverageBound | None:
        """None if every row's leverage should be computed."""
        moments, rank = table.moments, scores.rank
        threshold = max(_LOW, _HEADROOM * _SLACK * rank / moments.observations)
        if moments.observations < FEWEST_OBSERVATIONS or threshold > _HIGHEST_LOW or not rank:
            return None
        kept = np.flatnonzero(scores.whitener.any(axis=1))
        squares = (
            moments.variance * (1 - 1 / moments.count) + (moments.mean - scores.plane.center) ** 2
        )
        lengths = np.sqrt(np.append(1.0, squares)[kept])
        standard = scores.whitener[kept] * lengths[:, None]
        values, vectors = np.linalg.eigh(standard @ standard.T)
        if not values[-1] < _MOST_CONDITION * values[0]:
            return None
        # The bounds of all rows sum to Σₖ max(valueₖ, level) / valueₖ.
        totals = values * np.cumsum(1 / values) + np.arange(rank)[::-1]
        last = np.flatnonzero(_HEADROOM * totals <= threshold * moments.observations)[-1]
        level, width = values[last], len(scores.whitener) + 1
        scales, directions = np.zeros(width), np.zeros((width, rank - last - 1))
        scales[kept] = level / lengths**2
        excess = np.sqrt(values[last + 1 :] - level)
        directions[kept] = vectors[:, last + 1 :] * excess / lengths[:, None]
        return cls(scales, directions, threshold, rank / totals[last])

    def scale_low_rows(self, scored: Scored, totals: Floats) -> tuple[Ints, Floats]:
        """Turn the tile's low rows into their HC3 scores, and its other rows into zeros.

        Returns the other rows' places and design. With ĥ the bound times its tightness, and s the
        weight that a row has as part of a sample, `totals` gains Σ ĥ, Σ s ĥ and Σ (s ĥ)².
        """
        cells = scored.tile.cells
        if self.directions.shape[1]:
            along = cells @ self.directions
            bounds = np.einsum("ij,ij->i", along, along)
        else:
            bounds = np.zeros(len(cells))
        by_rows, factors = cells.flags.c_contiguous, np.empty(len(cells))
        lines = cells if by_rows else cells.T
        _add_squares(lines, by_rows, self.scales, bounds)
        limits = (self.threshold, self.tightness)
        count = _factors(scored.figures(), limits, bounds, factors, totals)
        high = np.flatnonzero(bounds > self.threshold) if count else np.empty(0, np.int64)
        z = cells[high, ONE_AND_X]
        scored.tile.scale(factors)
        return high, z


@fast_kernel
def _add_squares(lines: Floats, by_rows: bool, scales: Floats, bounds: Floats) -> None:
    """The lines are a tile's rows, or else its columns."""
    for at in range(len(lines)):
        line = lines[at]
        if by_rows:
            total = 0.0
            for j in range(len(line)):
                total += scales[j] * line[j] * line[j]
            bounds[at] += total
        else:
            scale = scales[at]
            for i in range(len(line)):
                bounds[i] += scale * line[i] * line[i]


@fast_kernel
def _factors(figures: tuple, limits: tuple, bounds: Floats, factors: Floats, totals: Floats) -> int:
    (residual, curvature, represented, copies), (threshold, tightness) = figures, limits
    leverage = weighted = squares = 0.0
    count = 0
    for i in range(len(bounds)):
        each = 1 / copies[i]
        bound = bounds[i] = bounds[i] * curvature[i] * each
        low = bound <= threshold
        h = bound * tightness if low else 0.0
        factors[i] = residual[i] * np.sqrt(each) / (1 - h) if low else 0.0
        leverage += h * copies[i]
        weighted += h * copies[i] * represented[i]
        squares += (h * represented[i]) ** 2 * copies[i]
        count += not low
    totals[0] += leverage
    totals[1] += weighted
    totals[2] += squares
    return count
