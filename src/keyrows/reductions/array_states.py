"""Reductions whose state is one array, of sums or of maxima."""

import numpy as np

from keyrows.arrays import Floats
from keyrows.reductions.base import Reduction


class Summed(Reduction[Floats]):
    """A reduction whose state is an array that adds up."""

    any_order = True

    @np.errstate(all="ignore")
    def merge(self, earlier: Floats, later: Floats) -> Floats:
        return earlier + later


class Largest(Summed):
    """A reduction whose state is an array of maxima."""

    label = "Fitting"

    def merge(self, earlier: Floats, later: Floats) -> Floats:
        return np.maximum(earlier, later)
