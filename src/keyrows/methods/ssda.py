"""The squared scaled distance algorithm."""

from dataclasses import dataclass

from keyrows.hashing import stream
from keyrows.methods.base import Chosen, Method
from keyrows.methods.farthest import farthest
from keyrows.methods.scores import Distance
from keyrows.reductions.census import Moments
from keyrows.reductions.top import NO_LOTTERY
from keyrows.table.table import Table


@dataclass(frozen=True)
class SSDA(Method):
    """The k rows of largest D = Σⱼ ((xⱼ - meanⱼ) / sdⱼ)² (Zheng 2017, Algorithm 1).

    Under weights the moments are weighted, and the score is w (1 + D).
    """

    def choose(self, table: Table, k: int, seed: int) -> Chosen:
        def distance(moments: Moments) -> Distance:
            return Distance(moments.mean, moments.inverse_variance, base=float(table.weighted))

        return Chosen(farthest(table, k, stream(seed, "ties"), distance, NO_LOTTERY).rows)
