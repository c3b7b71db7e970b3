"""A GLM's pilot: a weighted sample whose fit and curvature are close to those of all rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Array, Floats, Ints
from keyrows.hashing import round_bits, stream
from keyrows.jit import kernel
from keyrows.plane import Plane
from keyrows.reductions.base import Reduction, State, Together
from keyrows.reductions.block import Block
from keyrows.reductions.census import Moments
from keyrows.reductions.likelihood import plane_values
from keyrows.reductions.matrix import require_length
from keyrows.reductions.rules import DISTANCE, Rule
from keyrows.reductions.top import PRIORITY, Top
from keyrows.table.table import Table

_KEY = stream(0, "pilot")  # the pilot only sets the path to an exact answer, so it needs no seed
_USUAL_SIZE = 4.0  # the mean of (1 + D)(1 + E), if D and E are unrelated
_RARE = 0.1  # a reference level with less of a column's even share of the rows needs help
_CROWDED = 10.0  # when usual rows are this much less likely than planned, the guess was poor


def draw_pilot(table: Table, size: int, beside: Reduction[State]) -> tuple[Table, State]:
    """A priority sample that leans to rare levels, rare events and far rows, in one pass.

    The same pass runs `beside`. The sizes rest on guessed moments, and only a guess that lets a
    part of the table crowd out the rest, as in a sorted file, costs a second pass.
    """
    sizes = _Sizes.of(table, table.guess_moments() or table.moments)
    race = Top(sizes, size + 1, _KEY, PRIORITY, carry=not table.random_access)
    leaders, state = table.scan(Together(race, beside))
    if leaders.floor > _CROWDED * _USUAL_SIZE * table.moments.weight / size:
        sizes = _Sizes.of(table, table.moments)
        leaders = table.top(sizes, size + 1, _KEY, PRIORITY)
    if leaders.floor == -np.inf:
        return table.stand_in(table.take(leaders.rows)), state
    rows = table.take(np.delete(leaders.rows, leaders.scores.argmin()))
    chances = np.minimum(round_bits(sizes(rows.block()) / leaders.floor), 1.0)
    return table.stand_in(rows.selected_with(1 / chances)), state


@dataclass(frozen=True)
class _Sizes:
    """w (1 + D)(1 + E), for the mean square D of the standardised x, and the square E of y's."""

    distance: Rule
    references: list[tuple[Ints, float]]  # dummies, and what a row adds to D if all of them are 0
    y_mean: float
    y_precision: float

    @classmethod
    def of(cls, table: Table, moments: Moments) -> "_Sizes":
        moments, rows, width = moments.rounded(), table.size, max(table.width, 1)
        y_mean, y_variance = round_bits(np.array([moments.y_mean, moments.y_spread]))
        variances = np.append(moments.variance, y_variance / moments.weight)
        # What has not been seen to vary is taken for a dummy that is 1 in a single row.
        precision = 1 / np.where(variances > 0, variances, 1 / rows)
        distance = Rule(DISTANCE, moments.mean, precision[:-1] / width)
        references = [
            (columns, 1 / max(share, 1 / rows) / width)
            for columns, share in _reference_levels(table, moments)
            if share * width < _RARE
        ]
        return cls(distance, references, y_mean, precision[-1])

    def __call__(self, block: Block) -> Floats:
        sizes = block.scores(self.distance)
        for columns, distance in self.references:
            absent = Plane(np.zeros(len(columns)), np.append(1.0, -np.ones(len(columns))))
            sizes += distance * (plane_values(Block(0, block.x.select(columns)), absent) == 1)
        require_length(block.response, len(sizes))
        _combine(sizes, block.response, self.y_mean, self.y_precision)
        if (weights := block.weights) is not None:
            sizes *= weights
        return sizes


def _reference_levels(table: Table, moments: Moments) -> Iterator[tuple[Ints, float]]:
    """Each factor's dummies, and the share of its reference level, which no one column shows."""
    terms, mean = np.asarray(table.design.term_of_column, np.int64), moments.mean
    dummy = np.isclose(moments.variance, mean * (1 - mean), rtol=0.05, atol=1e-6)
    for term in np.flatnonzero(np.bincount(terms) > 1):
        if dummy[columns := np.flatnonzero(terms == term)].all():
            yield columns, 1 - float(mean[columns].sum())


@kernel
def _combine(distances: Floats, y: Array, mean: float, precision: float) -> None:
    for i in range(len(distances)):
        size = (1 + distances[i]) * (1 + (y[i] - mean) ** 2 * precision)
        distances[i] = 1e100 if size > 1e100 else size  # such a row is certain, and stays finite
