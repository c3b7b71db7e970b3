"""Finds, at O(p) a row, the rows whose leverage is too low to be worth computing.

Leverage costs twice what the sandwich itself does, and in a tall table nearly all of it is tiny.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from keyrows.arrays import Floats, Ints
from keyrows.inference.scores import Scored, Scores
from keyrows.jit import fast_lean_kernel, kernel
from keyrows.reductions.block import Block
from keyrows.reductions.matrix import Matrix
from keyrows.reductions.strip_kernels import (
    add_outer_products,
    add_products,
    add_squares,
    load,
    workspace,
)
from keyrows.reductions.strips import contiguous, cross_products, layout, vector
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
    """A row z has leverage of at most its curvature times Σⱼ scalesⱼ zⱼ² + Σₖ excessₖ (dₖ · z)².

    With the columns standardised, the directions d are eigenvectors of the inverse curvature, and
    the scales give its largest eigenvalue across them. The bound is exact along each d.
    """

    scales: Floats
    directions: Floats  # one in each row
    excess: Floats  # of each direction's eigenvalue over that of the scales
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
        lengths = np.sqrt(np.append(1.0, moments.mean_squares(scores.plane.center))[kept])
        standard = scores.whitener[kept] * lengths[:, None]
        values, vectors = np.linalg.eigh(standard @ standard.T)
        if not values[-1] < _MOST_CONDITION * values[0]:
            return None
        # The bounds of all rows sum to Σₖ max(valueₖ, level) / valueₖ.
        totals = values * np.cumsum(1 / values) + np.arange(rank)[::-1]
        last = np.flatnonzero(_HEADROOM * totals <= threshold * moments.observations)[-1]
        level, width = values[last], len(scores.whitener)
        # Correlated columns have one main direction, along which the bound would be far too high.
        loose = int(level / values[0] > max(rank / 4, 2))
        own = np.r_[:loose, last + 1 : rank]
        scales, directions = np.zeros(width), np.zeros((len(own), width))
        scales[kept], directions[:, kept] = level / lengths**2, vectors[:, own].T / lengths
        total = totals[last] - loose * (level / values[0] - 1)
        return cls(scales, directions, values[own] - level, threshold, rank / total)

    def add_low_rows(
        self, block: Block, scores: Scores, meat: Floats, totals: Floats
    ) -> tuple[Ints, Scored]:
        """Add the low rows' HC3 scores to the meat. Returns the other rows, and their figures.

        A low row's leverage is taken as ĥ, its bound times the tightness. With s its weight as
        part of a sample, `totals` gains Σ ĥ, Σ s ĥ and Σ (s ĥ)².
        """
        assert isinstance(block.x, Matrix)
        x, side = contiguous(block.x), block.x.width + 1
        scored, line = scores.for_kernel(block)
        plane = (vector(scores.plane.center, x.width), line)
        limits = (self.threshold, self.tightness)
        bound = (vector(self.scales, side), self.directions, self.excess, limits)
        high = found, positions, residuals = (
            np.zeros(1, np.int64),
            np.empty(x.size, np.int64),
            np.empty(x.size),
        )
        add = partial(_add_low_rows, layout(x), plane, tuple(scored), bound, high, totals)
        meat += cross_products(x, add, side)
        positions = positions[: found[0]]
        return positions, scored.at(positions)._replace(residual=residuals[: found[0]])


def low_threshold(table: Table) -> float:
    """The leverage up to which a row need not be looked at for each coefficient."""
    return _LOW if table.moments.observations >= FEWEST_OBSERVATIONS else -np.inf


def low_factors(scored: Scored, lengths: Floats, threshold: float, totals: Floats) -> Floats:
    """As `add_low_rows`, for rows whose whitened squared lengths are known.

    Those become leverages, in place. The result is what multiplies a low row in the meat.
    """
    figures, factors = tuple(vector(own, len(lengths)) for own in scored), np.empty(len(lengths))
    _factors(figures[0], 0, figures, (threshold, 1.0), lengths, factors, totals)
    return factors


@kernel
def _add_low_rows(
    x: tuple,
    plane: tuple,
    scored: tuple,
    bound: tuple,
    high: tuple,
    totals: Floats,
    span: tuple,
    out: tuple,
) -> None:
    """`high` is (how many rows have passed the threshold, their positions, their residuals)."""
    (center, line), (scales, directions, excess, limits) = plane, bound
    (start, stop, height), (found, positions, high_residuals) = span, high
    own, columns, strip = workspace(x, height, out)
    space = np.empty((3, height))
    for first in range(start, stop, height):
        count = min(height, stop - first)
        at, residuals = load(x, first, count, columns), scored[0][first:]
        bounds, along = space[0, :count], space[1, :count]
        if len(line):
            along.fill(line[0])
            add_products(own, at, center, line[1:], along)
            given, curvature, residuals = residuals, scored[1][first:], space[2]
            for i in range(count):
                residuals[i] = given[i] - curvature[i] * along[i]
        bounds.fill(scales[0])
        add_squares(own, at, center, scales[1:], bounds)
        for k in range(len(directions)):
            along.fill(directions[k, 0])
            add_products(own, at, center, directions[k, 1:], along)
            for i in range(count):
                bounds[i] += excess[k] * along[i] * along[i]
        factors = along
        any_high = _factors(residuals, first, scored, limits, bounds, factors, totals)
        add_outer_products(own, at, center, factors, strip, out, first - start)
        for i in range(count if any_high else 0):
            if bounds[i] > limits[0]:
                positions[found[0]], high_residuals[found[0]] = first + i, residuals[i]
                found[0] += 1


@fast_lean_kernel
def _factors(
    residual: Floats,
    first: int,
    scored: tuple,
    limits: tuple,
    bounds: Floats,
    factors: Floats,
    totals: Floats,
) -> int:
    """Turn some rows' squared lengths into bounds, and find the factors of the low ones.

    Returns how many are high.
    """
    curvature, represented, copies = scored[1][first:], scored[2][first:], scored[3][first:]
    (threshold, tightness), high = limits, 0
    leverage = weighted = squares = 0.0
    for i in range(len(bounds)):
        each = 1 / copies[i]
        own = bounds[i] = bounds[i] * curvature[i] * each if residual[i] == residual[i] else np.nan
        low = own <= threshold
        high, h = high + (own > threshold), own * tightness
        factors[i] = residual[i] * np.sqrt(each) / (1 - h) if low else 0.0
        leverage += h * copies[i] if low else 0.0
        weighted += h * copies[i] * represented[i] if low else 0.0
        squares += (h * represented[i]) ** 2 * copies[i] if low else 0.0
    totals[0] += leverage
    totals[1] += weighted
    totals[2] += squares
    return high
