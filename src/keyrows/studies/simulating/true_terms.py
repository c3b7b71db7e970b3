"""The terms on which a simulated response depends."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Floats


@dataclass(frozen=True, eq=False)
class TrueTerms:
    """Σⱼ βⱼg(xⱼ) + γ Σ xᵢxⱼ, where g(x) is x, or arcsinh(cx)/c for a curvature c."""

    slopes: Floats
    pairs: Sequence[tuple[int, int]]
    product_slope: float
    curvature: float

    def __call__(self, x: Floats) -> Floats:
        bent = np.arcsinh(self.curvature * x) / self.curvature if self.curvature else x
        # Not BLAS, whose last bits depend on its number of threads.
        total: Floats = np.einsum("ij,j->i", bent, self.slopes)
        for i, j in self.pairs:
            total += self.product_slope * x[:, i] * x[:, j]
        return total

    @property
    def product_names(self) -> list[str]:
        return [f"I(x{i} ** 2)" if i == j else f"x{i}:x{j}" for i, j in self.pairs]

    @property
    def coefficients(self) -> dict[str, float]:
        """The slope of each term, under the name that a fit gives the term."""
        names = [f"x{j}" for j in range(len(self.slopes))]
        if c := float(self.curvature):
            names = [f"I(arcsinh({c} * {name}) / {c})" for name in names]
        slopes = dict(zip(names, self.slopes.tolist(), strict=True))
        return slopes | dict.fromkeys(self.product_names, self.product_slope)
