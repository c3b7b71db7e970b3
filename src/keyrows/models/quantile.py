"""Quantile regression (Koenker and Bassett 1978), exact on a table of any height."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from numbers import Real
from typing import ClassVar

import numpy as np

from keyrows.arrays import Array, Floats
from keyrows.errors import OptionError
from keyrows.models.base import Model, Solution
from keyrows.models.least_squares import without_offset
from keyrows.plane import Plane
from keyrows.reductions.block import Block
from keyrows.reductions.window import Window
from keyrows.table.table import Table


@dataclass(frozen=True)
class Quantile(Model):
    """Minimises Σ w ρ(y - η), where ρ(r) = r (τ - [r < 0]) and τ is the quantile.

    The loss has no second derivative. Its expected one is the density of the response at η, which
    a solution's model estimates with a kernel (Powell 1991).
    """

    quantile: float
    window: Window | None = field(default=None, compare=False, repr=False)
    tied_score: float = field(default=0.0, compare=False, repr=False)
    name: ClassVar[str] = "quantile"

    def __post_init__(self) -> None:
        if not (isinstance(self.quantile, Real) and 0 < self.quantile < 1):
            raise OptionError(
                f"quantile must be a number strictly between 0 and 1, not {self.quantile!r}. "
                "The median is 0.5."
            )
        object.__setattr__(self, "quantile", float(self.quantile))

    def solve(self, table: Table, start: Plane | None = None) -> Solution:
        from keyrows.models.quantile_passes import Search

        optimum = Search(without_offset(table), self.quantile, start).run()
        return Solution(
            model=replace(self, window=optimum.window, tied_score=optimum.tied_score),
            plane=optimum.plane,
            basis=optimum.basis,
            deviance=optimum.loss,
            null_deviance=optimum.null_loss,
            dispersion=self.quantile * (1 - self.quantile),
            log_likelihood=np.nan,
        )

    def residual(self, y: Array, eta: Floats) -> Floats:
        """τ above the plane, and τ - 1 below. The rows on it share what makes the sum zero."""
        r = y - eta
        scores: Floats = np.subtract(self.quantile, r < 0, dtype=np.float64)
        if self.window:
            scores[self.window.on_plane(r, y)] = self.tied_score
        return scores

    def curvature(self, y: Array, eta: Floats) -> Floats:
        return self._fitted_window(y - eta)

    def derivatives(self, block: Block, eta: Floats) -> tuple[Floats, Floats]:
        """A row of a rare level has a larger bandwidth, so that the level has some rows in it."""
        y = block.response
        return self.residual(y, eta), self._fitted_window.over(block, y - eta)

    @property
    def _fitted_window(self) -> Window:
        if self.window is None:
            raise ValueError("Only the model of a solution has a bandwidth.")
        return self.window

    def mean(self, eta: Floats) -> Floats:
        return eta
