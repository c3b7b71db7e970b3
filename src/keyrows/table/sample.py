"""Rows of a table that were chosen, and how."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from keyrows.arrays import Array, Floats, Ints


@dataclass(frozen=True)
class Spreading:
    """How a sample was spread over a pool, so that like rows were seldom drawn together."""

    chance: Floats  # that each row had of being drawn from the pool
    order: Ints  # the positions in the sample of the rows that chance drew, like rows side by side


@dataclass(frozen=True)
class Sample:
    rows: Ints  # ascending; a row that was drawn twice is there twice
    weights: Floats | None  # one over each row's chance, or None if chance had no part
    method: str
    spreading: Spreading | None = None  # if the standard errors can allow for it; no row repeats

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
