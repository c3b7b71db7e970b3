"""Finds, at O(p) a row, the rows whose leverage is too low to be worth computing.

Leverage costs twice what the sandwich itself does, and in a tall table nearly all of it is tiny.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Floats, Ints
from keyrows.inference.scores import Scored, Scores
from keyrows.jit import fast_kernel, pointer
from keyrows.reductions.block import Block, tile_height
from keyrows.reductions.matrix import require_length
from keyrows.table.table import Table

FEWEST_OBSERVATIONS = 20_000  # below this, every leverage is computed
# Below this leverage, HC3 changes a row's score by under half a per cent, and a coefficient that
# rests on such rows has over 200 degrees of freedom. A wide table may go up to the second figure.
_LOW, _HIGHEST_LOW = 0.005, 0.03
_HEADROOM = 2.5  # from the mean bound up to the threshold, so that few rows pass it
_SLACK = 2.2  # a bound that is within this factor of the leverage, on average, is tight enough
_MOST_CONDITION = 1e7  # beyond it, cross products of rows that are not whitened keep too few digits
_STRIP, _ROW_STRIP = 2048, 32  # rows that are worked on at a time, to stay in the nearest caches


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
        level, width = values[last], len(scores.whitener)
        # Correlated columns have one main direction, along which the bound would be far too high.
        loose = int(level / values[0] > max(rank / 4, 2))
        own = np.r_[:loose, last + 1 : rank]
        scales, directions = np.zeros(width), np.zeros((len(own), width))
        scales[kept], directions[:, kept] = level / lengths**2, vectors[:, own].T / lengths
        total = totals[last] - loose * (level / values[0] - 1)
        return cls(scales, directions, values[own] - level, threshold, rank / total)

    def add_low_rows(
        self, block: Block, scored: Scored, center: Floats, meat: Floats, totals: Floats
    ) -> Ints:
        """Add the low rows' HC3 scores to the meat, and return the positions of the other rows.

        A low row's leverage is taken as ĥ, its bound times the tightness. With s its weight as
        part of a sample, `totals` gains Σ ĥ, Σ s ĥ and Σ (s ĥ)².
        """
        x, width, by_rows = block.x, block.x.width + 1, block.tiles_by_rows
        require_length(center, x.width)
        require_length(self.scales, width)
        for figure in scored:
            require_length(figure, x.size)
        height, fill = tile_height(width), _along_rows if by_rows else _along_columns
        space, product = np.empty(min(height, x.size) * width), np.empty_like(meat)
        bound = (self.scales, self.directions, self.excess, self.threshold, self.tightness)
        design, bounds = (x.addresses, x.step, x.like, center), np.empty(x.size)
        for first in range(0, x.size, height):
            size = min(height, x.size - first)
            lines = space[: size * width].reshape((size, width) if by_rows else (width, size))
            fill(design, first, tuple(scored), bound, lines, bounds, totals)
            z = lines if by_rows else lines.T
            meat += np.matmul(z.T, z, out=product)
        return np.flatnonzero(bounds > self.threshold)


@fast_kernel
def _factors(
    first: int, scored: tuple, bound: tuple, bounds: Floats, factors: Floats, totals: Floats
) -> None:
    """Turn some rows' squared lengths into bounds, and find the factors of the low ones."""
    residual, curvature = scored[0][first:], scored[1][first:]
    represented, copies, (_, _, _, threshold, tightness) = (
        scored[2][first:],
        scored[3][first:],
        bound,
    )
    leverage = weighted = squares = 0.0
    for i in range(len(bounds)):
        each = 1 / copies[i]
        own = bounds[i] = bounds[i] * curvature[i] * each if residual[i] == residual[i] else np.nan
        low = own <= threshold
        h = own * tightness
        factors[i] = residual[i] * np.sqrt(each) / (1 - h) if low else 0.0
        leverage += h * copies[i] if low else 0.0
        weighted += h * copies[i] * represented[i] if low else 0.0
        squares += (h * represented[i]) ** 2 * copies[i] if low else 0.0
    totals[0] += leverage
    totals[1] += weighted
    totals[2] += squares


@fast_kernel
def _along_rows(
    design: tuple,
    first: int,
    scored: tuple,
    bound: tuple,
    z: Floats,
    bounds: Floats,
    totals: Floats,
) -> None:
    (addresses, step, like, center), (scales, directions, excess, _, _) = design, bound
    factors, x_scales = np.empty(_ROW_STRIP), scales[1:]
    for start in range(0, len(z), _ROW_STRIP):
        strip, at = z[start : start + _ROW_STRIP], first + start
        own = bounds[at : at + len(strip)]
        for i in range(len(strip)):
            row, target = pointer(addresses[0] + (at + i) * step, like), strip[i, 1:]
            strip[i, 0], total = 1.0, scales[0]
            for j in range(len(center)):
                target[j] = value = row[j] - center[j]
                total += x_scales[j] * value * value
            for k in range(len(directions)):
                along = 0.0
                for j in range(strip.shape[1]):
                    along += directions[k, j] * strip[i, j]
                total += excess[k] * along * along
            own[i] = total
        _factors(at, scored, bound, own, factors, totals)
        for i in range(len(strip)):
            factor = factors[i]
            for j in range(strip.shape[1]):
                strip[i, j] = strip[i, j] * factor if factor != 0 else 0.0


@fast_kernel
def _along_columns(
    design: tuple,
    first: int,
    scored: tuple,
    bound: tuple,
    z: Floats,
    bounds: Floats,
    totals: Floats,
) -> None:
    """`z` has a column of the tile in each of its rows."""
    (addresses, step, like, center), (scales, directions, excess, _, _) = design, bound
    factors = np.empty(_STRIP)
    for start in range(0, z.shape[1], _STRIP):
        at, stop = first + start, min(start + _STRIP, z.shape[1])
        own, ones = bounds[at : first + stop], z[0, start:stop]
        for i in range(len(own)):
            own[i], ones[i] = scales[0], 1.0
        for j in range(len(center)):
            base, shift, scale = addresses[j] + at * step, center[j], scales[j + 1]
            column, target = pointer(base, like), z[j + 1, start:stop]
            if step == like.itemsize:
                for i in range(len(own)):
                    target[i] = value = column[i] - shift
                    own[i] += scale * value * value
            else:
                for i in range(len(own)):
                    target[i] = value = pointer(base + i * step, like)[0] - shift
                    own[i] += scale * value * value
        for k in range(len(directions)):
            factors[:] = 0.0
            for j in range(len(z)):
                entry, target = directions[k, j], z[j, start:stop]
                for i in range(len(own)):
                    factors[i] += entry * target[i]
            for i in range(len(own)):
                own[i] += excess[k] * factors[i] * factors[i]
        _factors(at, scored, bound, own, factors, totals)
        for j in range(len(z)):
            target = z[j, start:stop]
            for i in range(len(own)):
                target[i] = target[i] * factors[i] if factors[i] != 0 else 0.0
