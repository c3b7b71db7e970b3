"""Each row's part in a model's estimating equations, from which every sandwich is made."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from keyrows.arrays import Floats
from keyrows.models.base import Model
from keyrows.plane import Plane
from keyrows.reductions.block import Block, Tile, as_slice
from keyrows.reductions.roles import REPRESENTING, Carrier, Role
from keyrows.reductions.sweep import Center

# A residual shows nothing of the error along a direction whose leverage is this close to 1.
FULL_LEVERAGE = 1 - 1e-9


class Middle(NamedTuple):
    """The middle of a sandwich, in coordinates that make the curvature the identity."""

    meat: Floats
    unseen: Floats  # projects on the directions of leverage 1
    df: Floats | None = None  # for each contrast that was asked about; zero if it has no error


class Scored(NamedTuple):
    """A tile of unweighted rows z. A row's score is `residual` times z."""

    tile: Tile
    residual: Floats  # the model's, times the row's weight
    curvature: Floats  # likewise
    represented: Floats  # the product of the sampling and selection weights
    copies: Floats  # how many independent observations share the row's weight

    def figures(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.residual, self.curvature, self.represented, self.copies


@dataclass(frozen=True)
class Scores:
    model: Model
    plane: Plane
    whitener: Floats  # turns the rows (1, x - plane.center) into those coordinates

    @property
    def rank(self) -> int:
        return self.whitener.shape[1]

    def tiles(self, block: Block, by_rows: bool = False) -> Iterator[Scored]:
        weights, ones = block.weights, np.ones(0)
        represented, copies = block.product_of(REPRESENTING), independent_copies(block)
        for tile in block.tiles(Center(self.plane.center, 0.0), by_rows, weighted=False):
            own, size = as_slice(tile.positions), len(tile.positions)
            ones = ones[:size] if len(ones) else np.ones(size)  # the first tile is the tallest
            eta = tile.z @ self.plane.coefficients
            if block.offset is not None:
                eta += block.offset[own]
            y = block.response[own]
            residual = self.model.residual(y, eta)
            curvature = self.model.curvature_at(tile.z, y, eta)
            if weights is not None:
                residual = residual * weights[own]
                curvature = weights[own] if curvature is None else curvature * weights[own]
            figures = (
                residual,
                ones if curvature is None else curvature,
                ones if represented is None else represented[own],
                ones if copies is None else copies[own],
            )
            yield Scored(tile, *map(_for_kernels, figures))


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


def _for_kernels(values: Floats) -> Floats:
    """One type for every source, so that each kernel is compiled once."""
    flags = values.flags
    ready = flags.c_contiguous and flags.writeable and values.dtype == np.float64
    return values if ready else np.array(values, np.float64)
