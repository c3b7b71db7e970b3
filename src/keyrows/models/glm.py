"""The exact fit of a generalised linear model, reached from a sample. See docs/glm.md."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from keyrows.arrays import Array, Floats
from keyrows.errors import DataError, OptionError
from keyrows.layout import INTERCEPT
from keyrows.models.base import Model, Solution
from keyrows.models.glm_approach import approach
from keyrows.models.glm_objective import Objective, Ridge
from keyrows.models.glm_pilot import draw_pilot
from keyrows.models.glm_search import Minimum, search
from keyrows.models.glm_steps import Point
from keyrows.models.separation import at_limit, unbounded_terms
from keyrows.plane import Plane
from keyrows.reductions.block import Block
from keyrows.reductions.glm_kernels import GAMMA
from keyrows.reductions.likelihood import row_terms
from keyrows.reductions.responses import NullTerms, ResponseSums, SumResponses
from keyrows.reductions.roles import Role
from keyrows.table.counts import in_rows
from keyrows.table.table import Table

PILOT_ROWS, PILOT_ROWS_PER_TERM = 20_000, 30
_TALL, _PILOT_CELLS = 250_000, 4_000_000  # the rows past which a pilot grows, and how far
_FEWEST_PILOTS = 3  # a table with fewer rows than so many pilots is quicker to fit directly
_CURVATURE_ERROR = 5e-4  # on a large table, where it is taken before a last step that still moves η


@dataclass(frozen=True)
class GLM(Model):
    """Maximum likelihood. A family gives its link and range, and the kernels know its loss."""

    name: ClassVar[str]
    code: ClassVar[int]  # by which the kernels know it
    allowed: ClassVar[str]  # the range of the response, in words

    @abstractmethod
    def link(self, mean: float) -> float:
        """The η of this mean, which is infinite at the edge of the range."""

    def residual(self, y: Array, eta: Floats) -> Floats:
        return row_terms(self.code, y, eta).residual

    def curvature(self, y: Array, eta: Floats) -> Floats | None:
        return row_terms(self.code, y, eta).curvature

    def derivatives(self, block: Block, eta: Floats) -> tuple[Floats, Floats | None]:
        _, residual, curvature = row_terms(self.code, block.response, eta)
        return residual, None if self.code == GAMMA else curvature

    def solve(self, table: Table, start: Plane | None = None) -> Solution:
        objective, summing = Objective(self.code, table), SumResponses(self.code)
        size = _pilot_size(table)
        if table.size < _FEWEST_PILOTS * size:
            pilot, responses = None, table.scan(summing)
        else:
            pilot, responses = draw_pilot(table, size, summing)
        known, null_loss = self._null_model(table, responses)
        plane = known.plane if start is None else _about_origin(start, table)
        if pilot is not None:
            objective, known, plane = approach(objective, pilot, known, plane)
        minimum = search(objective, known, plane, near=pilot is not None and table.resident)
        error = 0.0 if pilot is None and table.resident else _CURVATURE_ERROR
        return replace(self._solution(minimum, responses, null_loss), basis_error=error)

    def solve_shrunk(self, table: Table, rows_worth: float) -> Solution:
        """The fit with a ridge on the whitened slopes, so that it is finite even under separation.

        The ridge has the curvature of `rows_worth` average rows under the null model. It is part of
        the solution's basis and deviance. This draws no pilot, so it is meant for a small table.
        """
        if not 0 < rows_worth < np.inf:
            raise OptionError(f"rows_worth must be a positive number, not {rows_worth!r}.")
        responses = table.scan(SumResponses(self.code))
        known, null_loss = self._null_model(table, responses)
        products = Objective(self.code, table).bend(known.plane, None, expected=True)[0].products
        # The level is left free, unless every response is at the same limit.
        if table.intercept and np.isfinite(self.link(responses.total / table.moments.weight)):
            level = products[INTERCEPT]
            products = products - np.outer(level, level) / level[INTERCEPT]
        share = rows_worth / table.moments.observations
        ridge = Ridge(known.plane.coefficients, share * products)
        minimum = search(Objective(self.code, table, ridge=ridge), known, known.plane)
        return self._solution(minimum, responses, null_loss)

    def _null_model(self, table: Table, responses: ResponseSums) -> tuple[Point, float]:
        """A finite plane with no slopes, and the least loss of such planes."""
        if responses.faults:
            name = table.design.value_factors[Role.RESPONSE].label
            where = in_rows(responses.faults, int(responses.first_fault), table.where)
            raise DataError(
                f"The {self.name} family needs a response that is {self.allowed}, "
                f"but {name} is not {where}."
            )
        moments, flat = table.moments, np.zeros(table.width + 1)
        mean = responses.total / moments.weight
        at_edge = table.intercept and not np.isfinite(self.link(mean))
        if at_edge:  # the intercept is infinite, so begin half a row from the edge
            mean = (mean * moments.count + 0.5) / (moments.count + 1)
        level = self.link(mean) if table.intercept else 0.0
        if Role.OFFSET not in table.roles:  # the loss is linear in y
            y = np.array([responses.total / moments.weight])
            loss = moments.weight * float(row_terms(self.code, y, np.array([level])).loss[0])
        elif table.intercept and not at_edge:
            level, loss = self._level_with_offset(table, responses, level)
        else:
            loss = float(table.scan(NullTerms(self.code, level))[0])
        flat[INTERCEPT] = level
        return Point(Plane(table.origin.x, flat), loss), responses.least_loss if at_edge else loss

    def _level_with_offset(
        self, table: Table, responses: ResponseSums, level: float
    ) -> tuple[float, float]:
        """The intercept of the null model and its loss, by Newton's method inside a bracket."""
        low, high, reach = -np.inf, np.inf, 2.0
        for _ in range(200):
            loss, residual, curvature = table.scan(NullTerms(self.code, level)).tolist()
            if abs(residual) < 1e-5 * curvature:  # the loss is then right to the cube of that
                return level + residual / curvature, loss - residual**2 / curvature / 2
            low, high = (level, high) if residual > 0 else (low, level)
            if high - low <= 1e-9:
                break
            step = residual / curvature if abs(residual) < curvature * 0.9 else np.inf
            if not low < level + step < high:
                step, reach = np.sign(residual) * min(reach, (high - low) / 2), 2 * reach
            level += step
        return level, loss

    def _solution(self, minimum: Minimum, responses: ResponseSums, null_loss: float) -> Solution:
        objective, plane, unbounded = minimum.objective, minimum.plane, None
        if objective.separating:
            plane = at_limit(objective, plane)
            unbounded = unbounded_terms(objective, plane.center)
        deviance, null_deviance = (
            max(2 * (loss - responses.least_loss), 0.0) for loss in (minimum.loss, null_loss)
        )
        dispersion, likelihood = self._dispersion_and_likelihood(minimum, responses, deviance)
        return Solution(
            self,
            plane,
            minimum.basis,
            deviance,
            null_deviance,
            dispersion,
            likelihood,
            unbounded=unbounded,
        )

    def _dispersion_and_likelihood(
        self, minimum: Minimum, responses: ResponseSums, deviance: float
    ) -> tuple[float, float]:
        return 1.0, responses.constant - minimum.loss


def _pilot_size(table: Table) -> int:
    """A larger pilot saves passes, which are worth more on a taller table."""
    terms, growth = table.width + 1, max(table.size / _TALL, 1.0) ** 0.5
    # Without random access, each thread holds several times the pilot while it is drawn.
    cells = _PILOT_CELLS if table.random_access else _PILOT_CELLS // 3
    grown = min(int(PILOT_ROWS * growth), max(cells // terms, PILOT_ROWS))
    return max(grown, PILOT_ROWS_PER_TERM * terms)


def _about_origin(plane: Plane, table: Table) -> Plane:
    """As a plane of this table's model, which has no level if it has no intercept."""
    plane = plane.about(table.origin.x)
    return plane if table.intercept else plane.through(plane.center, 0.0)
