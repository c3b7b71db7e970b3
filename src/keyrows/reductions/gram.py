"""Cross products of the design: whole, sketched, or only with the residuals."""

import numpy as np

from keyrows.arrays import Floats, Ints
from keyrows.hashing import uniform
from keyrows.jit import kernel
from keyrows.plane import Plane
from keyrows.reductions.base import Reduction
from keyrows.reductions.block import Block
from keyrows.reductions.sweep import Center, Rule


class Summed(Reduction[Floats]):
    """A reduction whose state is an array that adds up."""

    any_order = True

    @np.errstate(all="ignore")
    def merge(self, earlier: Floats, later: Floats) -> Floats:
        return earlier + later


class Gram(Summed):
    """ZᵀZ, where the rows of Z are √w (1, x - center, y - center), times `transform` if given."""

    label = "Fitting"

    def __init__(self, center: Center, transform: Floats | None = None) -> None:
        self.center, self.transform = center, transform

    def start(self) -> Floats:
        width = len(self.center.x) + 2 if self.transform is None else self.transform.shape[1]
        return np.zeros((width, width))

    def add(self, state: Floats, block: Block) -> Floats:
        product = np.empty_like(state)
        for _, cells in block.tiles(self.center):
            z = cells if self.transform is None else cells @ self.transform
            with np.errstate(all="ignore"):  # the census reports an overflow, by name
                state += np.matmul(z.T, z, out=product)
        return state


class Cross(Summed):
    """Some rows of ZᵀZ, at a cost in proportion to their number."""

    label = "Confirming"

    def __init__(self, center: Center, columns: Ints) -> None:
        self.center, self.columns = center, columns

    def start(self) -> Floats:
        return np.zeros((len(self.columns), len(self.center.x) + 2))

    def add(self, state: Floats, block: Block) -> Floats:
        for _, cells in block.tiles(self.center):
            state += cells[:, self.columns].T @ cells
        return state


class Gradient(Summed):
    """Σ w e (1, x - center, e), for the residuals e from a plane."""

    label = "Refining"

    def __init__(self, plane: Plane) -> None:
        self.rule, self.center = Rule.linear(plane), Center(plane.center, plane.level)

    def start(self) -> Floats:
        return np.zeros(len(self.center.x) + 2)

    def add(self, state: Floats, block: Block) -> Floats:
        _, sums = block.sweep(self.rule, self.center)
        return state + np.concatenate([[sums.t], sums.x, [sums.tt]])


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
