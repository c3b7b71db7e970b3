"""The cross products of a few columns with all the others."""

import numpy as np

from keyrows.arrays import Floats, Ints
from keyrows.reductions import tile_kernels
from keyrows.reductions.array_states import Summed
from keyrows.reductions.block import Block
from keyrows.reductions.coded_tiles import CodedTile
from keyrows.reductions.sweep import Center


class SomeCrossProducts(Summed):
    """Some rows of the ZᵀZ that `Gram` sums, at a cost in proportion to their number.

    A factor that is held as codes costs as much as one column, however many levels it has.
    """

    label = "Confirming"

    def __init__(self, center: Center, rows: Ints) -> None:
        self.center, self.rows = center, rows

    def start(self) -> Floats:
        return np.zeros((len(self.rows), len(self.center.x) + 2))

    def add(self, state: Floats, block: Block) -> Floats:
        side = state.shape[1]
        among_factors = None  # a lower triangle
        for tile in block.compact_tiles(self.center):
            if isinstance(tile, CodedTile):
                among_factors = np.zeros((side, side)) if among_factors is None else among_factors
                self._add_coded(state, tile, among_factors)
            else:
                state += tile.cells[:, self.rows].T @ tile.cells
        if among_factors is not None:
            state += among_factors[self.rows] + among_factors[:, self.rows].T
            state[np.arange(len(state)), self.rows] -= among_factors[self.rows, self.rows]
        return state

    def _add_coded(self, state: Floats, tile: CodedTile, among_factors: Floats) -> None:
        columns, places = tile.columns, tile.places
        by_level = np.zeros((state.shape[1], len(places)))  # the coded columns times the others
        coded = tile.factor_places, tile.factor_cells
        tile_kernels.add_factor_products(columns, coded, by_level, among_factors)
        state[:, places] += by_level[self.rows]
        _, in_state, in_tile = np.intersect1d(self.rows, places, return_indices=True)
        state[in_state] += by_level[:, in_tile].T
        state[np.ix_(in_state, places)] += columns[in_tile] @ columns.T
