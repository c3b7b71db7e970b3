"""Rows of a table that were chosen, and how."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from keyrows.arrays import Array, Floats, Ints
from keyrows.reductions.rows import Rows


@dataclass(frozen=True)
class Spreading:
    """How a sample was drawn from its pool, as a record from which its variance can be summed.

    The draw was a series of duels, in which two like rows traded probability. To keep the record
    small, it has only some of the pool's rows, and the rivals that those met.
    """

    rows: Rows  # with the selection weights that they had in the pool
    chance: Floats  # of being drawn from the pool
    stands_for: Floats  # so many rows of the pool; zero for a row that is here only as a rival
    rival: Ints  # its position among these rows
    traded: Floats  # the variance of the probability that changed hands in the duel
    # Few rows estimate a quantile's curvature poorly, so it gets the pool's whitener, about x = 0.
    whitener: Floats | None = None


@dataclass(frozen=True)
class Sample:
    rows: Ints  # ascending; a row that was drawn twice is there twice
    weights: Floats | None  # one over each row's chance, if the rows were drawn at random
    method: str
    spreading: Spreading | None = None  # if the standard errors can allow for it

    def __len__(self) -> int:
        return len(self.rows)

    def merged(self) -> Sample:
        """Each row once, with its weights summed: however often it is drawn, it has one error."""
        if (self.rows[1:] > self.rows[:-1]).all():
            return self
        rows, position = np.unique(self.rows, return_inverse=True)
        weights: Array | None = None
        if self.weights is not None:
            weights = np.bincount(position, self.weights)
        return replace(self, rows=rows, weights=weights)
