"""How a row is scored: as a sum over its cells, given two numbers a and b for each column."""

from typing import NamedTuple

from keyrows.arrays import Floats
from keyrows.jit import fast_kernel
from keyrows.plane import Plane

DISTANCE = 0  # b (x - a)²
OUTSIDE = 1  # how far x lies outside [a, b]
LINEAR = 2  # b (x - a). The score is a fitted value, and a sweep's sums are of residuals.


class Rule(NamedTuple):
    mode: int
    a: Floats
    b: Floats
    base: float = 0.0  # is added to the sum
    weighted: bool = False  # whether the whole is then multiplied by the row's weight

    @classmethod
    def linear(cls, plane: Plane) -> "Rule":
        """The score is the plane's value less its level."""
        return cls(LINEAR, plane.center, plane.slopes)

    @property
    def sums_residuals(self) -> bool:
        return self.mode == LINEAR


@fast_kernel
def cell_score(mode: int, x: float, a: float, b: float) -> float:
    if mode == DISTANCE:
        return (x - a) * (x - a) * b
    if mode == LINEAR:
        return (x - a) * b
    return abs(x - min(max(x, a), b))
