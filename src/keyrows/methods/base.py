"""What a method is."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from keyrows.arrays import Floats, Ints
from keyrows.design.table import Table


class Chosen(NamedTuple):
    rows: Ints  # ascending; a row that was drawn twice is there twice
    weights: Floats | None = None


class Method(ABC):
    random: ClassVar[bool] = False  # a probability sample: it has weights, and sandwich errors
    uses_response: ClassVar[bool] = False

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @abstractmethod
    def choose(self, table: Table, k: int, seed: int) -> Chosen:
        """At most k usable rows. The table may turn out to have fewer than k."""
