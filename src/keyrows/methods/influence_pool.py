"""The first phase of influence: a pool that leans to far rows with large residuals, in O(np)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Floats
from keyrows.hashing import round_bits, stream
from keyrows.jit import kernel
from keyrows.methods.pilot import Guess, is_event
from keyrows.methods.pool import Pool, pool_of
from keyrows.methods.reweighting import curvature_floor
from keyrows.models.families import Gamma
from keyrows.models.quantile import Quantile
from keyrows.reductions.block import Block
from keyrows.reductions.rows import Rows
from keyrows.reductions.rules import DISTANCE, Rule
from keyrows.reductions.top import PRIORITY
from keyrows.table.table import Table

_RESIDUAL_FLOOR = 0.3  # of the mean residual: the pilot is rough, and every row adds curvature
_ROUNDING = 1e-7  # of the responses' size: residuals below this are taken for an exact fit
CERTAIN = 1e30  # a size that no other row comes near


def influence_pool(
    table: Table, guess: Guess, pilot: Rows, size: int, kept: bool | None, seed: int
) -> Pool:
    """A pool that has every event if `kept` is True, and every other row if it is False."""
    sizes, key = _Sizes.of(guess, pilot, kept), stream(seed, "pool")
    return pool_of(table, table.top(sizes, size + 1, key, PRIORITY), sizes, key)


def usual_residual(guess: Guess, rows: Rows, residuals: Floats, weights: Floats) -> float:
    """The mean of |e|, which is positive and repeats to the bit even if the fit is exact."""
    unitless = isinstance(guess.model, Gamma | Quantile)
    unit = 1.0 if unitless else np.abs(rows.response - rows.response[0]).mean()
    mean = max(np.average(np.abs(residuals), weights=weights), _ROUNDING * unit)
    return float(round_bits(np.asarray(mean))) or 1.0


@dataclass(frozen=True)
class _Sizes:
    """w (|e|/mean + 0.3) √(1 + D), where D is SSDA's distance under the pilot's curvature."""

    guess: Guess
    distance: Rule
    usual_residual: float
    kept: bool | None
    farthest: float

    @classmethod
    def of(cls, guess: Guess, pilot: Rows, kept: bool | None) -> _Sizes:
        block, weights = pilot.block(), pilot.weights_or_ones
        shares = weights * (guess.curvature(block) + curvature_floor(guess, pilot))
        shares /= shares.sum()
        shifted = pilot.x - pilot.x[0]  # so that a constant column has no variance at all
        mean = shares @ shifted
        variance = round_bits(shares @ np.square(shifted - mean))
        # What has not been seen to vary is taken for a dummy that the pilot has just missed.
        precision = 1 / np.where(variance > 1e-300, variance, 1 / len(pilot))
        distance = Rule(DISTANCE, pilot.x[0] + mean, precision)
        usual = usual_residual(guess, pilot, guess.residual(block), weights)
        # Rows of a kind that the pilot missed are few, and a cap keeps them from filling the pool.
        return cls(guess, distance, usual, kept, farthest=len(pilot) ** 2 * (1.0 + len(mean)))

    def __call__(self, block: Block) -> Floats:
        sizes = block.scores(self.distance)
        _combine(sizes, self.guess.residual(block), 1 / self.usual_residual, self.farthest)
        if (weights := block.weights) is not None:
            sizes *= weights
        if self.kept is not None:
            sizes[is_event(block) == self.kept] *= CERTAIN
        return sizes


@kernel
def _combine(distances: Floats, residuals: Floats, scale: float, farthest: float) -> None:
    for i in range(len(distances)):
        distance = farthest if distances[i] > farthest else distances[i]  # NaN stays
        distances[i] = (abs(residuals[i]) * scale + _RESIDUAL_FLOOR) * np.sqrt(1 + distance)
