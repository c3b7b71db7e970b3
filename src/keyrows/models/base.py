"""What a model is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

from keyrows.arrays import Array, Floats, Ints, Mask
from keyrows.linalg import Basis
from keyrows.plane import Plane
from keyrows.reductions.block import Block
from keyrows.table.table import Table


class ClusterParts(NamedTuple):
    """Sums within each of some clusters, for orthonormal columns that span the absorbed effects."""

    scores: Floats
    with_columns: Floats  # their cross products with (1, x - center)
    curvatures: Floats  # and with each other


class SpanningEffects(Protocol):
    """Absorbed effects whose levels have rows in several clusters."""

    @property
    def width(self) -> int:
        """The most columns that it takes to span them."""

    def in_clusters(self, labels: Ints, plane: Plane) -> ClusterParts:
        """This takes a pass."""


@dataclass(frozen=True)
class Absorbed:
    """What standard errors need to know of the factors whose effects were taken out."""

    rank: int  # of their dummies together
    levels: Sequence[int]  # how many each has
    spanning: Mapping[str, Sequence[int]]  # for each column of clusters: those with rows in several
    effects: Mapping[str, SpanningEffects]  # for each column of clusters

    def not_nested(self) -> int:
        """The degrees of freedom of the factors that are nested in no clusters, as in fixest."""
        nested = [0 in counts for counts in zip(*self.spanning.values(), strict=True)]
        pairs = list(zip(self.levels, nested, strict=True))
        within = max((count for count, is_nested in pairs if is_nested), default=1)
        return min(
            sum(count - 1 for count, is_nested in pairs if not is_nested), self.rank - within
        )

    def across(self, clusters: str) -> int:
        """The degrees of freedom of the levels that span several of these clusters."""
        spanning = self.spanning[clusters]
        within = max(count - own for count, own in zip(self.levels, spanning, strict=True))
        return min(sum(spanning), self.rank - max(within, 1))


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

    def curvature_in(self, block: Block, eta: Floats) -> Floats | None:
        """The same, for a model that also needs the columns. η is NaN in the unusable rows."""
        return self.curvature(block.response, eta)

    @abstractmethod
    def mean(self, eta: Floats) -> Floats:
        """The prediction, on the scale of the response."""
