"""The interface that every model has, and the solution that it returns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Protocol

from keyrows.arrays import Array, Floats, Mask
from keyrows.linalg import Basis
from keyrows.models.absorbed import Absorbed
from keyrows.plane import Plane
from keyrows.reductions.block import Block
from keyrows.table.table import Table


@dataclass(frozen=True)
class Solution:
    """Where a model's loss is least."""

    model: Model  # as fitted, with anything besides the coefficients that it learnt from the rows
    plane: Plane  # η less any offset, with zeros for the columns that the basis leaves out
    basis: Basis  # of the rows √(w · curvature) (1, x - plane.center)
    deviance: float  # for least squares, the weighted sum of squared residuals
    null_deviance: float  # of the intercept alone, or of no terms if the model has no intercept
    dispersion: float  # the classical covariance is this times the inverse of the curvature
    log_likelihood: float  # NaN where it has no meaning
    constant: Floats | None = None  # with no intercept: coefficients that give 1 in every row
    rests_on: Table | None = None  # a weighted sample, if the basis is only that sample's
    # Under separation, which of the usual coefficients (with the intercept at x = 0) have no finite
    # estimate. The plane is then far enough out to predict the separated rows at their limit, even
    # in columns that the basis, which is that of the other rows, leaves out.
    unbounded: Mask | None = None
    absorbed: Absorbed | None = None
    basis_error: float = 0.0  # the share by which its curvature may be off, beyond rounding


class Solver(Protocol):
    """A way to find a model's solution. Every model is one."""

    def solve(self, table: Table, start: Plane | None = None) -> Solution: ...


class Model(ABC):
    """A loss for each row, which depends on the response y and the linear predictor η.

    The fit minimises the weighted sum of the losses. Standard errors need only the loss's first two
    derivatives, so they are written once, for every model. A model is picklable and never changes.
    """

    name: ClassVar[str]
    dispersion_is_known: ClassVar[bool] = False  # if so, the textbook tests are normal, and not t

    @abstractmethod
    def solve(self, table: Table, start: Plane | None = None) -> Solution:
        """The fit to all rows of the table. An iterative model may begin at `start`."""

    @abstractmethod
    def residual(self, y: Array, eta: Floats) -> Floats:
        """Minus the derivative of each row's loss in η."""

    @abstractmethod
    def curvature(self, y: Array, eta: Floats) -> Floats | None:
        """The expected second derivative of each row's loss in η, or None if it is always 1."""

    def derivatives(self, block: Block, eta: Floats) -> tuple[Floats, Floats | None]:
        """Both of those, for a model that finds them together or also needs the columns.

        η is NaN in the unusable rows.
        """
        return self.residual(block.response, eta), self.curvature(block.response, eta)

    @abstractmethod
    def mean(self, eta: Floats) -> Floats:
        """The prediction, on the scale of the response."""
