"""Each row's part in a model's estimating equations, from which every sandwich is made."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from keyrows.arrays import Floats, Ints
from keyrows.models.base import Model
from keyrows.plane import Plane
from keyrows.reductions.block import BLOCK_ROWS, Block, Tile, as_slice
from keyrows.reductions.roles import REPRESENTING, Carrier, Role
from keyrows.reductions.strips import vector
from keyrows.reductions.sweep import Center, Rule

# A residual shows nothing of the error along a direction whose leverage is this close to 1.
FULL_LEVERAGE = 1 - 1e-9
_ONES = np.ones(BLOCK_ROWS)


class Middle(NamedTuple):
    """The middle of a sandwich, in coordinates that make the curvature the identity."""

    meat: Floats
    unseen: Floats  # projects on the directions of leverage 1
    df: Floats | None = None  # for each contrast that was asked about; zero if it has no error


class Scored(NamedTuple):
    """A figure for each row. Its score is `residual` times its unweighted (1, x - center)."""

    residual: Floats  # the model's, times the row's weight; NaN if the row is unusable
    curvature: Floats  # the model's, times the row's weight
    represented: Floats  # the product of the sampling and selection weights
    copies: Floats  # how many independent observations share the row's weight

    def at(self, positions: Ints) -> Scored:
        own = as_slice(positions)
        return Scored(*(figure[own] for figure in self))


@dataclass(frozen=True)
class Scores:
    model: Model
    plane: Plane
    whitener: Floats  # turns the rows (1, x - plane.center) into those coordinates

    @property
    def rank(self) -> int:
        return self.whitener.shape[1]

    @np.errstate(invalid="ignore", over="ignore")
    def of(self, block: Block) -> Scored:
        eta, sums = block.sweep(Rule.linear(self.plane), None)
        eta += self.plane.level
        if block.offset is not None:
            eta += block.offset
        residual = self.model.residual(block.response, eta)
        curvature, weights = self.model.curvature_in(block, eta), block.weights
        if weights is not None:
            residual = residual * weights
            curvature = weights if curvature is None else curvature * weights
        if sums.count < block.size:
            residual = np.where(np.isnan(eta), np.nan, residual)
        figures = (residual, curvature, block.product_of(REPRESENTING), independent_copies(block))
        ones = _ONES[: block.size] if block.size <= len(_ONES) else np.ones(block.size)
        return Scored(*(ones if own is None else vector(own, block.size) for own in figures))

    def tiles(self, block: Block, by_rows: bool = False) -> Iterator[tuple[Tile, Scored]]:
        """The usable rows, unweighted, each tile with its figures."""
        scored, center = self.of(block), Center(self.plane.center, 0.0)
        if not np.isnan(scored.residual).any():
            block = block.known_usable()
        for tile in block.tiles(center, by_rows, weighted=False):
            yield tile, scored.at(tile.positions)


def independent_copies(rows: Carrier) -> Floats | None:
    """For each row, the m such that its score's variance is its square over m. None means 1.

    A row of frequency f is f observations. If it was drawn with the weight s, its copies came in
    together, and the variance of the draw is added to theirs: (fs)²/m = fs + f²s(s - 1).
    """
    frequency, selection = rows.values.get(Role.FREQUENCY), rows.values.get(Role.SELECTION)
    if frequency is None or selection is None:
        return frequency
    selection = np.maximum(selection, 1.0)
    return frequency * selection / (1 + frequency * (selection - 1))
