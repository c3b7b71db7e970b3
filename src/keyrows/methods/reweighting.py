"""The design as a GLM sees it: each row weighted by the curvature of its loss."""

from dataclasses import dataclass

import numpy as np

from keyrows.hashing import round_bits
from keyrows.methods.pilot import Guess, draw_pilot
from keyrows.models.base import Model
from keyrows.models.glm import GLM
from keyrows.plane import Plane
from keyrows.reductions.block import Block
from keyrows.reductions.likelihood import linear_predictor
from keyrows.reductions.roles import Role
from keyrows.reductions.rows import Rows
from keyrows.table.table import Table

_FLOOR = 0.05  # of the mean curvature
_LEAST_CURVATURE = 1e-100  # a weight of zero would drop the row


def reweighted(table: Table, model: Model, seed: int) -> Table:
    """The table with a pilot's curvatures as its working weights."""
    rows = draw_pilot(table, model, seed).rows
    guess = Guess.fitted(model, table, rows)
    return table.map(WorkingWeights(guess, curvature_floor(guess, rows)))


def with_curvature(model: GLM, plane: Plane, block: Block) -> Block:
    """The block with each row's curvature at this fit as its working weight."""
    curvature = model.curvature(block.response, linear_predictor(block, plane))
    if curvature is None:
        return block
    return block.with_values({Role.WORKING: np.fmax(curvature, _LEAST_CURVATURE)})


def curvature_floor(guess: Guess, rows: Rows) -> float:
    """What to add to every curvature, so that a row that the pilot is wrongly sure of counts."""
    mean = np.average(guess.curvature(rows.block()), weights=rows.weights_or_ones)
    return max(_FLOOR * float(round_bits(np.asarray(mean))), _LEAST_CURVATURE)


@dataclass(frozen=True)
class WorkingWeights:
    """Gives each row its curvature plus a positive floor, which keeps it usable."""

    guess: Guess
    floor: float

    def __call__(self, block: Block) -> Block:
        return block.with_values({Role.WORKING: self.guess.curvature(block) + self.floor})
