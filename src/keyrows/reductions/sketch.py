"""A random projection of the rows, from which leverages can be approximated."""

import numpy as np

from keyrows.arrays import Floats, Ints
from keyrows.hashing import uniform
from keyrows.jit import kernel
from keyrows.reductions.array_states import Summed
from keyrows.reductions.block import Block
from keyrows.reductions.sweep import Center


class Sketch(Summed):
    """ΠZ for Z as in Gram, where Π has `height` rows and holds random signs.

    A sparse Π has two signs in each column, which costs O(np).
    """

    label = "Sketching"

    def __init__(self, center: Center, height: int, key: int, dense: bool) -> None:
        self.center, self.height, self.key, self.dense = center, height, key, dense

    def start(self) -> Floats:
        return np.zeros((self.height, len(self.center.x) + 2))

    def add(self, state: Floats, block: Block) -> Floats:
        for positions, cells in block.tiles(self.center, by_rows=True):
            rows = positions + block.start
            if self.dense:
                signs = np.empty((len(rows), self.height))
                _fill_signs(rows, self.key, signs)
                state += signs.T @ cells
            else:
                _scatter(cells, rows, self.key, state)
        return state


@kernel
def _fill_signs(rows: Ints, key: int, signs: Floats) -> None:
    height = signs.shape[1]
    size = height**-0.5
    for i in range(len(rows)):
        for at in range(height):
            signs[i, at] = size if uniform(key, rows[i] * height + at) < 0.5 else -size


@kernel
def _scatter(tile: Floats, rows: Ints, key: int, sketch: Floats) -> None:
    half = len(sketch) // 2
    for i in range(len(rows)):
        for copy in range(2):
            draw = int(uniform(key, 2 * rows[i] + copy) * 2 * half)
            target, sign = sketch[copy * half + draw // 2], (draw % 2 - 0.5) * 2**0.5
            for j in range(tile.shape[1]):
                target[j] += sign * tile[i, j]
