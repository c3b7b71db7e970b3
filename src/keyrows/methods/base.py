"""The base classes of the methods, and what a method returns."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from keyrows.arrays import Floats, Ints
from keyrows.models.base import Model
from keyrows.models.least_squares import LEAST_SQUARES
from keyrows.table.sample import Spreading
from keyrows.table.table import Table


class Chosen(NamedTuple):
    rows: Ints  # their numbers in the table; a row that was drawn twice is there twice
    weights: Floats | None = None  # for each of them, one over its chance


class Method(ABC):
    random: ClassVar[bool] = False  # a probability sample, which must have weights
    uses_response: ClassVar[bool] = False

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @property
    def biased(self) -> bool:
        """Whether it chooses rows by their responses, and has no weights that make up for that."""
        return self.uses_response and not self.random

    @property
    def takes_extremes(self) -> bool:
        """Whether its fit is right only if the model holds at the rows that it takes.

        A method that then returns weights is treated as a probability sample after all.
        """
        return not (self.random or self.uses_response)

    @abstractmethod
    def choose(self, table: Table, k: int, seed: int) -> Chosen:
        """At most k usable rows. The table may turn out to have fewer than k."""

    def most_rows(self, table: Table, k: int) -> int:
        """How many rows it may return, for a method that rounds k up."""
        return k

    def note(self, table: Table, k: int) -> str | None:
        """A sentence for the summary, if there is something to say of how the rows were chosen."""
        return None


class ModelMethod(Method):
    """A probability sample that looks at the residuals of the model that is to be fitted."""

    random = True
    uses_response = True

    @abstractmethod
    def choose_for(
        self, model: Model, table: Table, k: int, seed: int
    ) -> tuple[Chosen, Spreading | None]:
        """As `choose`, for any model, and with what the standard errors need to know."""

    def choose(self, table: Table, k: int, seed: int) -> Chosen:
        return self.choose_for(LEAST_SQUARES, table, k, seed)[0]
