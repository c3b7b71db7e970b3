"""Rows whose loss falls for ever in one direction of η, and what a direction does to them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Generic

import numpy as np

from keyrows.arrays import Array, Floats, Mask
from keyrows.plane import Plane
from keyrows.reductions.array_states import Largest
from keyrows.reductions.base import Reduction, State
from keyrows.reductions.block import Block
from keyrows.reductions.glm_kernels import BINOMIAL
from keyrows.reductions.likelihood import linear_predictor, plane_values, row_terms
from keyrows.reductions.roles import Role

# A direction is scaled like η, so it moves separated rows by about 10 and others only by rounding.
_UNMOVED = 1e-6


def limit_side(family: int, y: Array) -> Floats:
    """1 where the loss falls as η → ∞, -1 where it does as η → -∞, and otherwise 0."""
    return (y == 1) * float(family == BINOMIAL) - (y == 0)


def moved_by(directions: Sequence[Plane], block: Block) -> Mask:
    changes = (plane_values(block, own) for own in directions)
    return reduce(np.logical_or, (np.abs(own, out=own) > _UNMOVED for own in changes))


def _harmed_by(family: int, direction: Plane, block: Block) -> Mask:
    """The rows that the direction moves, but not towards a limit."""
    change = plane_values(block, direction)
    return (np.abs(change) > _UNMOVED) & (limit_side(family, block.response) * change <= 0)


@dataclass(frozen=True)
class Faded:
    """Finds the rows near their limit, apart from those that a `refuted` direction harms."""

    family: int
    plane: Plane
    pull: float  # the largest |w r| that counts as near, for the residual r
    refuted: Sequence[Plane]

    def __call__(self, block: Block) -> Mask:
        y, weights = block.response, block.weights
        pulls = np.abs(row_terms(self.family, y, linear_predictor(block, self.plane)).residual)
        faded = (pulls if weights is None else pulls * weights) <= self.pull
        for direction in self.refuted:
            faded &= ~_harmed_by(self.family, direction, block)
        return faded & (limit_side(self.family, y) != 0)


class Excluding(Reduction[State], Generic[State]):
    """Another reduction, to which some rows are unusable."""

    def __init__(self, inner: Reduction[State], excluded: Callable[[Block], Mask]) -> None:
        self.inner, self.excluded = inner, excluded
        self.label, self.any_order = inner.label, inner.any_order

    def start(self) -> State:
        return self.inner.start()

    def add(self, state: State, block: Block) -> State:
        with np.errstate(all="ignore"):  # in rows that are unusable already
            excluded = self.excluded(block)
        if not excluded.any():
            return self.inner.add(state, block)
        weights = np.where(excluded, 0.0, block.values.get(Role.WORKING, 1.0))
        values = {**block.values, Role.WORKING: weights}
        return self.inner.add(state, Block(block.start, block.x, values, block.groups))

    def merge(self, earlier: State, later: State) -> State:
        return self.inner.merge(earlier, later)

    def finish(self, state: State) -> State:
        return self.inner.finish(state)


@dataclass(frozen=True)
class Verdict(Largest):
    """Whether a direction harms any row, whether it moves any, and how much of it they need.

    That is the multiple of it which, added to the plane, takes them all past |η| = `limit`.
    """

    family: int
    plane: Plane
    direction: Plane
    limit: float = 0.0

    def start(self) -> Floats:
        return np.zeros(3)

    @np.errstate(all="ignore")
    def add(self, state: Floats, block: Block) -> Floats:
        change = plane_values(block, self.direction)
        if not (moved := np.abs(change) > _UNMOVED).any():
            return state
        if (usable := block.usable_mask()) is not None:
            moved &= usable
        side = limit_side(self.family, block.response[moved])
        gain = side * change[moved]
        need = (self.limit - side * linear_predictor(block, self.plane)[moved]) / gain
        return np.maximum(state, [(gain <= 0).any(), moved.any(), need.max(initial=0.0)])
