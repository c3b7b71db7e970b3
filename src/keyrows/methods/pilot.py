"""A rough first fit, from which a method learns what each row would add to the model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from keyrows.arrays import Floats, Mask, distinct
from keyrows.hashing import draw_rows, stream
from keyrows.methods.scores import Score, equal
from keyrows.models.base import Model, Solution
from keyrows.models.families import Binomial, Poisson
from keyrows.models.glm import GLM
from keyrows.plane import Plane
from keyrows.reductions.base import Together
from keyrows.reductions.block import Block
from keyrows.reductions.likelihood import linear_predictor
from keyrows.reductions.responses import SumResponses
from keyrows.reductions.rows import Rows
from keyrows.reductions.top import ARRIVAL, Leaders, Top
from keyrows.table.table import Table

_ROWS, _ROWS_PER_TERM = 2000, 10
_BEYOND = 3.0  # how far η may go past the pilot's range before exp(η) is no longer believed


def has_events(model: Model) -> bool:
    """Whether the response may be rare, so that the rows differ in curvature and may separate."""
    return isinstance(model, Binomial | Poisson)


class Class(NamedTuple):
    """Random rows from among the events, the other rows, or all rows."""

    leaders: Leaders  # of a lottery in which every row of the class has the score 1
    key: int

    @property
    def size(self) -> int:
        """How many rows the whole class has."""
        return round(self.leaders.total)


def classes_of(table: Table, model: Model, size: int, seed: int) -> list[Class]:
    """Up to `size` rows of each class, in a pass that also checks the range of the response.

    Where the model has events, the classes are the rows with y = 0 and those with y > 0.
    """
    scores: list[Score] = [_InClass(False), _InClass(True)] if has_events(model) else [equal]
    races = [
        Top(score, size, stream(seed, f"pilot {at}"), ARRIVAL, carry=not table.random_access)
        for at, score in enumerate(scores)
    ]
    checks = [SumResponses(model.code)] if isinstance(model, GLM) else []
    states = table.scan(Together(*races, *checks))
    if checks and states[-1].faults:
        model.solve(table)  # raises the error that names the row
    return [Class(leaders, race.ties) for leaders, race in zip(states, races, strict=False)]


@dataclass(frozen=True)
class _InClass:
    events: bool

    def __call__(self, block: Block) -> Floats:
        return np.where(is_event(block) == self.events, equal(block), np.nan)


class Pilot(NamedTuple):
    rows: Rows  # with selection weights, if they differ
    counts: list[int]  # of the table's rows in each class, if a pass has counted them


def draw_pilot(table: Table, model: Model, seed: int) -> Pilot:
    """Uniform rows, or where the model has events, as many of those as of other rows."""
    size = max(_ROWS, _ROWS_PER_TERM * (table.width + 1))
    if not isinstance(model, GLM):  # in memory, these rows cost no pass
        numbers = distinct(draw_rows(stream(seed, "pilot"), size, table.size))
        rows = table.taker(numbers)(numbers).usable()
        if 2 * len(rows) > len(numbers):
            return Pilot(rows, [])
    classes = classes_of(table, model, size // (1 + has_events(model)), seed)
    pieces = [
        table.take(own.leaders.rows).selected_with(np.full(count, own.size / count))
        for own in classes
        if (count := len(own.leaders.rows))
    ]
    return Pilot(Rows.join(pieces).sorted(), [own.size for own in classes])


@dataclass(frozen=True)
class Guess:
    """A fit that is only used to choose rows. It is finite in every row, however far out."""

    model: Model
    plane: Plane
    whitener: Floats  # of its curvature, about the plane's center
    limits: tuple[float, float] = (-np.inf, np.inf)  # of η

    @classmethod
    def fitted(
        cls, model: Model, table: Table, rows: Rows, ridge: float = 1.0, start: Plane | None = None
    ) -> Guess:
        """The fit to these rows, with a ridge as strong as `ridge` rows if they may separate."""
        if isinstance(model, Binomial | Poisson):
            return cls.of(model.solve_shrunk(table.of(rows), ridge), rows)
        return cls.of(model.solve(table.of(rows), start), rows)

    @classmethod
    def of(cls, solution: Solution, rows: Rows) -> Guess:
        if not isinstance(solution.model, GLM):
            return cls(solution.model, solution.plane, solution.basis.whitener)
        eta = linear_predictor(rows.block(), solution.plane)
        limits = (eta.min() - _BEYOND, eta.max() + _BEYOND)
        return cls(solution.model, solution.plane, solution.basis.whitener, limits)

    @np.errstate(invalid="ignore", over="ignore")  # in rows that are not usable
    def eta(self, block: Block) -> Floats:
        eta = linear_predictor(block, self.plane)
        return eta if self.limits[1] == np.inf else np.clip(eta, *self.limits, out=eta)

    @np.errstate(invalid="ignore", over="ignore")
    def residual(self, block: Block) -> Floats:
        return self.model.residual(block.response, self.eta(block))

    def curvature(self, block: Block) -> Floats:
        """1 in every row, unless the model has events."""
        if not has_events(self.model):
            return np.ones(block.size)
        curvature = self.model.curvature(block.response, self.eta(block))
        assert curvature is not None
        return curvature


def is_event(rows: Rows | Block) -> Mask:
    return rows.response > 0
