"""What a method is."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from keyrows.arrays import Floats, Ints
from keyrows.table.table import Table


class Chosen(NamedTuple):
    rows: Ints  # ascending; a row that was drawn twice is there twice
    weights: Floats | None = None


class Method(ABC):
    random: ClassVar[bool] = False  # a probability sample: it has weights, and sandwich errors
    uses_response: ClassVar[bool] = False

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @property
    def takes_extremes(self) -> bool:
        """Whether its fit is right only if the model holds at the rows that it takes."""
        return not (self.random or self.uses_response)

    @abstractmethod
    def choose(self, table: Table, k: int, seed: int) -> Chosen:
        """At most k usable rows. The table may turn out to have fewer than k."""
