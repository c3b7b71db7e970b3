"""The two passes of orthogonal subsampling: the columns' ranges, and the rows' norms and signs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Array, Floats, Ints
from keyrows.hashing import round_bits
from keyrows.jit import fast_kernel
from keyrows.layout import X
from keyrows.methods.scores import Distance
from keyrows.reductions.base import Reduction
from keyrows.reductions.block import Block
from keyrows.reductions.rules import OUTSIDE, Rule
from keyrows.reductions.sweep import Center
from keyrows.reductions.top import SCORE_BITS, best
from keyrows.table.table import Table

_WORD = 64
_FIRST_X = X.start
_MIDDLE = 1e-9  # a scaled value this near zero has no sign, whatever rounding its units brought
_SLACK = 1e-6  # covers the rounding of norms


@dataclass(frozen=True)
class Cube:
    """The map z = (√w (x - center) - middle) · scale, which gives each column the range [-1, 1]."""

    center: Center
    middle: Floats
    scale: Floats  # zero for a constant column

    @classmethod
    def of(cls, table: Table) -> Cube:
        mean = table.moments.rounded().mean if table.weighted else np.zeros(table.width)
        low, high = table.scan(_Ranges(center := Center(mean, 0.0)))
        varies = (high > low) & (table.moments.variance > 0)
        scale = np.divide(2, high - low, out=np.zeros(table.width), where=varies)
        return cls(center, (low + high) / 2, scale)


@dataclass(frozen=True)
class _Ranges(Reduction[Floats]):
    """The least and the greatest √w (x - center) of each column. Without weights, center is 0."""

    center: Center
    label = "Finding ranges"
    first_rows = 1024

    def start(self) -> Floats:
        return np.outer([np.inf, -np.inf], np.ones(len(self.center.x)))

    def add(self, state: Floats, block: Block) -> Floats:
        if block.weights is None and np.isfinite(state).all():
            positions = np.flatnonzero(block.scores(Rule(OUTSIDE, state[0], state[1])) > 0)
        else:
            positions = block.usable()
        for tile in block.tiles_at(positions, self.center):
            state = self.merge(state, np.array([tile.x.min(axis=0), tile.x.max(axis=0)]))
        return state

    def merge(self, earlier: Floats, later: Floats) -> Floats:
        return np.array([np.minimum(earlier[0], later[0]), np.maximum(earlier[1], later[1])])


@dataclass(frozen=True)
class Candidates:
    """The norms and signs of some scaled rows, which are all that the method needs of them."""

    rows: Ints
    norms: Floats  # squared
    signs: Array  # by row and run of 64 columns, two words: the positive cells, and the negative
    floor: float = 0.0  # no row that was let go had a larger norm

    @classmethod
    def blank(cls, rows: Ints, width: int) -> Candidates:
        signs = np.empty((len(rows), -(-width // _WORD), 2), np.int64)
        return cls(rows, np.empty(len(rows)), signs)

    @classmethod
    def join(cls, pieces: Sequence[Candidates]) -> Candidates:
        return cls(
            np.concatenate([piece.rows for piece in pieces]),
            np.concatenate([piece.norms for piece in pieces]),
            np.concatenate([piece.signs for piece in pieces]),
            max(piece.floor for piece in pieces),
        )

    def take(self, positions: Ints, floor: float = 0.0) -> Candidates:
        signs = self.signs.take(positions, axis=0)
        return Candidates(self.rows[positions], self.norms[positions], signs, floor)


@dataclass(frozen=True)
class FindCandidates(Reduction[list[Candidates]]):
    """The `size` rows of largest norm, in pieces. The smaller hash wins a tie."""

    cube: Cube
    size: int
    ties: int
    label = "Choosing rows"

    def start(self) -> list[Candidates]:
        return [Candidates.blank(np.empty(0, np.int64), len(self.cube.scale))]

    def add(self, state: list[Candidates], block: Block) -> list[Candidates]:
        cube, floor = self.cube, state[0].floor
        if floor and block.weights is None:  # one read then spares most rows their copy
            norms = Distance(cube.middle, cube.scale**2)(block)
            positions = np.flatnonzero(norms >= floor * (1 - _SLACK))
        else:
            positions = block.usable()
        new, done = Candidates.blank(positions + block.start, len(cube.scale)), 0
        for tile in block.tiles_at(positions, cube.center, by_rows=True):
            _describe(tile.cells, cube.middle, cube.scale, new.norms[done:], new.signs[done:])
            done += len(tile.positions)
        new.norms[:] = round_bits(new.norms, SCORE_BITS)
        state.append(new)
        return self.finish(state) if sum(len(own.rows) for own in state) > 2 * self.size else state

    def merge(self, earlier: list[Candidates], later: list[Candidates]) -> list[Candidates]:
        return self.finish(earlier + later)

    def finish(self, state: list[Candidates]) -> list[Candidates]:
        joined = Candidates.join(state)
        if len(joined.rows) <= self.size:
            return [joined]
        positions, floor, _ = best(joined.norms, joined.rows, self.size, self.ties)
        return [joined.take(positions, floor)]


@fast_kernel
def _describe(cells: Floats, middle: Floats, scale: Floats, norms: Floats, signs: Array) -> None:
    """Write the squared norm and the signs of each row of a tile."""
    for i in range(len(cells)):
        norm = 0.0
        for word in range(signs.shape[1]):
            first, positive, negative = word * _WORD, 0, 0
            for bit in range(min(_WORD, len(scale) - first)):
                j = np.uint64(first + bit)  # unsigned, or the loop is not vectorised
                z = (cells[i, j + np.uint64(_FIRST_X)] - middle[j]) * scale[j]
                norm += z * z
                positive |= (z > _MIDDLE) << bit
                negative |= (z < -_MIDDLE) << bit
            signs[i, word, 0], signs[i, word, 1] = positive, negative
        norms[i] = norm
