"""Tells separation that a sample has by chance from separation that the whole table has."""

from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Floats, Mask
from keyrows.models.base import Solution
from keyrows.plane import Plane
from keyrows.reductions.array_states import Summed
from keyrows.reductions.block import Block
from keyrows.reductions.likelihood import linear_predictor, plane_values
from keyrows.table.table import Table

_AT_LIMIT = 1e-12  # a residual this small is that of a row which is predicted perfectly
_ROUNDING = 1e-9


def unbounded_in_sample_alone(table: Table, solution: Solution) -> tuple[Mask, Solution | None]:
    """The coefficients that are infinite in a sample's solution, and finite on all rows.

    Also the fit to all rows, if it took that to tell. Usually one pass shows that the sample's
    directions of separation separate the table too, as for a level without events.
    """
    unbounded = solution.unbounded
    if unbounded is None or (
        solution.basis.rank and not table.scan(_CountUnseparated(solution))[0]
    ):
        return np.zeros(table.width + 1, bool), None
    exact = solution.model.solve(table)
    return unbounded if exact.unbounded is None else unbounded & ~exact.unbounded, exact


@dataclass(frozen=True)
class _CountUnseparated(Summed):
    """Counts the rows that bear on an infinite coefficient, yet are not predicted perfectly."""

    solution: Solution
    label = "Checking separation"

    def start(self) -> Floats:
        return np.zeros(1)

    @np.errstate(invalid="ignore", over="ignore")  # in rows that are not usable
    def add(self, state: Floats, block: Block) -> Floats:
        model, plane = self.solution.model, self.solution.plane
        usable = block.usable()
        residual = model.residual(block.response, linear_predictor(block, plane))
        unexplained = usable[~(np.abs(residual[usable]) < _AT_LIMIT)]
        for null in self.solution.basis.null.T:
            along = np.abs(plane_values(block, Plane(plane.center, null)))
            state += np.count_nonzero(along[unexplained] > _ROUNDING * np.abs(null).max())
        return state
