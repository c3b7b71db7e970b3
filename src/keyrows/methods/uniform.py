"""A simple random sample."""

from dataclasses import dataclass

import numpy as np

from keyrows.hashing import stream
from keyrows.methods.base import Chosen, Method
from keyrows.methods.scores import equal
from keyrows.table.table import Table


@dataclass(frozen=True)
class Uniform(Method):
    """k rows without replacement, each of weight n/k."""

    random = True

    def choose(self, table: Table, k: int, seed: int) -> Chosen:
        rows = table.top(equal, k, stream(seed, "uniform")).rows  # all tie, so the hash decides
        return Chosen(rows, np.full(len(rows), table.counts.usable / len(rows)))
