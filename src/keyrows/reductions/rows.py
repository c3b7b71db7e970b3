"""Copies of some rows of the design, as a reduction keeps them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from keyrows.arrays import Floats, Ints, Mask
from keyrows.reductions.block import Block
from keyrows.reductions.matrix import Matrix
from keyrows.reductions.roles import Carrier, Groups, Role, Values


@dataclass(frozen=True, slots=True)
class Rows(Carrier):
    index: Ints  # their numbers in the table
    x: Floats
    values: Values = field(default_factory=dict)
    groups: Groups = field(default_factory=dict)

    @property
    def weights_or_ones(self) -> Floats:
        weights = self.weights
        return np.ones(len(self)) if weights is None else np.asarray(weights, np.float64)

    def __len__(self) -> int:
        return len(self.index)

    @classmethod
    def of(cls, block: Block, positions: Ints, out: Floats | None = None) -> Rows:
        """These rows of a block. The design is written into `out`, if that is given."""
        x = block.x.take(positions, out)
        return cls(positions + block.start, x, *block.each_carried(lambda own: own[positions]))

    @classmethod
    def join(cls, pieces: Sequence[Rows], x: Floats | None = None) -> Rows:
        """The pieces one after another. Give `x` if theirs are already its consecutive slices."""
        first = pieces[0]
        if len(pieces) == 1:
            return first
        return cls(
            np.concatenate([piece.index for piece in pieces]),
            np.concatenate([piece.x for piece in pieces]) if x is None else x,
            {role: np.concatenate([own.values[role] for own in pieces]) for role in first.values},
            {name: np.concatenate([own.groups[name] for own in pieces]) for name in first.groups},
        )

    @classmethod
    def among(cls, pieces: Sequence[Rows], kept: Mask) -> Rows:
        """Those of the pieces' rows that the mask keeps, with a single copy of each."""
        x, taken = np.empty((np.count_nonzero(kept), pieces[0].x.shape[1])), []
        room = x
        for piece in pieces:
            positions, kept = np.flatnonzero(kept[: len(piece)]), kept[len(piece) :]
            taken.append(piece.take(positions, room[: len(positions)]))
            room = room[len(positions) :]
        return cls.join(taken, x)

    def take(self, positions: Ints, out: Floats | None = None) -> Rows:
        index, carried = self.index[positions], self.each_carried(lambda own: own[positions])
        # The index has checked the positions. To check them again, NumPy would copy twice.
        return Rows(index, self.x.take(positions, axis=0, out=out, mode="wrap"), *carried)

    def find(self, rows: Ints) -> Rows:
        """The rows with these numbers, which must all be among the ascending ones here."""
        if np.array_equal(rows, self.index):
            return self
        return self.take(np.searchsorted(self.index, rows))

    def sorted(self) -> Rows:
        ascending = (self.index[1:] >= self.index[:-1]).all()
        return self if ascending else self.take(np.argsort(self.index))

    def selected_with(self, weights: Floats | None) -> Rows:
        """As a sample with these selection weights, which multiply those of an earlier draw."""
        if weights is None:
            return self
        weights = weights * self.values.get(Role.SELECTION, 1.0)
        return replace(self, values={**self.values, Role.SELECTION: weights})

    def without(self, role: Role) -> Rows:
        return replace(self, values={own: v for own, v in self.values.items() if own is not role})

    def block(self) -> Block:
        """The rows as a block, numbered afresh from 0."""
        return Block(0, Matrix.of(self.x), self.values, self.groups)

    def map(self, function: Callable[[Block], Block]) -> Rows:
        block = function(self.block())
        return replace(Rows.of(block, np.arange(len(self))), index=self.index)

    def usable(self) -> Rows:
        positions = self.block().usable()
        return self if len(positions) == len(self) else self.take(positions)
