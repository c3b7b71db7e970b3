"""The part of each row's leverage that is due to the absorbed factors.

For a row of weight w it is w (1/W + (d - m)ᵀ V (d - m)). Here W is the weight of its large level,
d holds its dummies of the small levels, m is their mean in the large level, and V is the inverse
of the small levels' equations.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from keyrows.absorbing import meetings
from keyrows.absorbing.projection import Equations, by_large_levels
from keyrows.arrays import Array, Floats, Ints
from keyrows.engines.base import Engine
from keyrows.reductions.block import Block, as_slice
from keyrows.reductions.roles import Role

_LEAST_FREE = 1e-6  # a row that its levels fit exactly has no residual, and must not divide by 0
_SPARSE = 1 / 16  # with a smaller share of its cells in use, a table is worth turning into lists


@dataclass(frozen=True)
class Leverages:
    """Gives each row of a block the value `Role.FREE`, which is one less that leverage."""

    equations: Equations
    by_large: Floats  # 1/W + mᵀVm, which the rows of a large level have in common
    lists: tuple[Ints, Array, Floats] | None  # of the meetings, if those are sparse

    @classmethod
    def of(cls, equations: Equations, engine: Engine) -> Leverages:
        table, weights = equations.meetings, equations.weights
        forms, lists = np.empty(len(weights)), None

        def fill(own: slice) -> None:
            meetings.mean_forms(table[own], weights[own], equations.inverse, forms[own])

        by_large_levels(fill, table, engine)
        if (used := np.count_nonzero(table)) < _SPARSE * table.size:
            lists = (np.zeros(len(table) + 1, np.int64), np.empty(used, np.uint16), np.empty(used))
            meetings.list_met(table, *lists)
        return cls(equations, forms + 1 / weights, lists)

    def __call__(self, block: Block) -> Block:
        equations, rows = self.equations, as_slice(block.usable())
        large, small = equations.factors.numbers(block, rows)
        leverage, mixed = self.by_large[large], np.zeros(len(large))
        for own in small:
            if self.lists:
                meetings.products_with_lists(self.lists, equations.inverse, large, own, mixed)
            else:
                meetings.products_with_table(
                    equations.meetings, equations.inverse, large, own, mixed
                )
        if len(small):
            meetings.add_row_forms(equations.inverse, small, leverage)
            leverage -= 2 * mixed / equations.weights[large]
        if (weights := block.weights) is not None:
            leverage *= weights[rows]
        if (copies := block.values.get(Role.FREQUENCY)) is not None:
            leverage /= copies[rows]
        free = np.ones(block.size)
        free[rows] = np.maximum(1 - leverage, _LEAST_FREE)
        return block.with_values({Role.FREE: free})
