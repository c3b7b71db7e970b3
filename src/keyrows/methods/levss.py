"""The rows of largest leverage."""

from dataclasses import dataclass

from keyrows.hashing import stream
from keyrows.methods.base import Chosen, Method
from keyrows.methods.highest_leverage import highest_leverage
from keyrows.methods.scores import Leverage
from keyrows.table.table import Table


@dataclass(frozen=True)
class LevSS(Method):
    """The k rows of largest leverage h = w xᵀ(XᵀWX)⁻¹x. Unlike `Lev`, it draws nothing."""

    def choose(self, table: Table, k: int, seed: int) -> Chosen:
        leverage = Leverage(table.origin.x, table.basis.whitener)
        return Chosen(highest_leverage(table, leverage, k, stream(seed, "ties")).rows)
