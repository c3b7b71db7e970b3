"""The design as a GLM sees it: each row weighted by the curvature of its loss."""

from dataclasses import dataclass

import numpy as np

from keyrows.hashing import round_bits
from keyrows.methods.pilot import Guess, draw_pilot, weights_of
from keyrows.models.base import Model
from keyrows.reductions.block import Block
from keyrows.reductions.roles import Role
from keyrows.table.table import Table

_FLOOR = 0.05  # of the mean curvature, so that a row that the pilot is wrongly sure of still counts


def reweighted(table: Table, model: Model, seed: int) -> Table:
    """The table with a pilot's curvatures as its working weights."""
    rows = draw_pilot(table, model, seed).rows
    guess = Guess.fitted(model, table, rows)
    mean = np.average(guess.curvature(rows.block()), weights=weights_of(rows))
    return table.map(WorkingWeights(guess, _FLOOR * float(round_bits(np.asarray(mean)))))


@dataclass(frozen=True)
class WorkingWeights:
    """Gives each row its curvature plus a positive floor, which keeps it usable."""

    guess: Guess
    floor: float

    def __call__(self, block: Block) -> Block:
        return block.with_values({Role.WORKING: self.guess.curvature(block) + self.floor})
