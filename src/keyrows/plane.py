"""A linear function of the design's columns."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Floats
from keyrows.layout import INTERCEPT, SLOPES


@dataclass(frozen=True)
class Plane:
    """level + slopes · (x - center). A center near the data keeps large values precise."""

    center: Floats
    coefficients: Floats  # the level, and then the slopes

    @property
    def level(self) -> float:
        return float(self.coefficients[INTERCEPT])

    @property
    def slopes(self) -> Floats:
        return self.coefficients[SLOPES]

    def __call__(self, x: Floats) -> Floats:
        return self.level + (x - self.center) @ self.slopes

    def __add__(self, step: Floats) -> Plane:
        return Plane(self.center, self.coefficients + step)

    def about(self, center: Floats) -> Plane:
        """The same function, written about another center."""
        return Plane(center, shifted(self.coefficients, center - self.center))

    def through(self, x: Floats, y: float) -> Plane:
        """The parallel plane through this point."""
        return Plane(x, np.append(y, self.slopes))


def shifted(coefficients: Floats, shift: Floats) -> Floats:
    """Coefficients, or columns of them, once their center has moved by `shift`."""
    moved = coefficients.copy(order="K")
    moved[INTERCEPT] += shift @ coefficients[SLOPES]
    return moved
