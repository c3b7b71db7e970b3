"""The first rows that a quantile regression is fitted to, and the scales that they give."""

from __future__ import annotations

from functools import partial

import numpy as np

from keyrows.arrays import distinct
from keyrows.hashing import draw_rows, stream
from keyrows.linalg import cross_products, decompose
from keyrows.models.quantile_band import pilot_size
from keyrows.models.quantile_sample import SampleFit, Setting, weighted_quantiles
from keyrows.plane import Plane
from keyrows.reductions.band import Drawn
from keyrows.reductions.block import Block
from keyrows.reductions.bracket import Bracket
from keyrows.reductions.gather import Gather
from keyrows.reductions.rows import Rows
from keyrows.table.table import Table

_WHOLE = 3  # a table of at most so many pilots is solved at once
# Jitter, as a share of the response's spread: ten million times its rounding, yet so small that
# its effect on the loss, which goes with its square, is nil.
_JITTER = 1e-9


class Pilot:
    """Uniform rows, or all of a small table. It costs one pass, which is also the census."""

    def __init__(self, table: Table, quantile: float) -> None:
        self.size = pilot_size(table.size, table.width)
        self.rows = self._draw(table)
        moments, origin = table.moments, table.origin
        self.whole = len(self.rows) == moments.count
        self.table = table.of(self.rows) if self.whole and not table.resident else table
        self.weights = self.rows.weights_or_ones
        self.y = np.asarray(self.rows.response, np.float64) - origin.y
        cells = self.rows.block().known_usable().tile(origin).cells
        self.basis = decompose(partial(cross_products, cells), origin.x, table.intercept)
        self.full_rank, weight = not self.basis.aliased.any(), self.weights.sum()
        if not (self.full_rank or self.whole):
            # Only all the rows can tell an aliased column from a level that the pilot lacks.
            self.basis, weight = table.basis, moments.weight
        whitener = self.basis.whitener * np.sqrt(weight)
        self.setting = Setting(
            quantile, origin.y, origin.x, whitener, moments.weight / moments.count
        )
        sizes = np.abs(self.y[self.y != 0])
        overall = (moments.y_spread / moments.weight) ** 0.5 if moments.y_spread > 0 else 0.0
        self.spread = float(np.median(sizes)) if len(sizes) else overall or abs(origin.y) or 1.0
        self.noise = float(np.ldexp(_JITTER, np.frexp(self.spread)[1]))

    def _draw(self, table: Table) -> Rows:
        rows = self._usable(table, self.size)
        table.validate()
        if 2 * len(rows) < min(self.size, table.moments.count):  # most rows are unusable
            rows = self._usable(table, self.size * table.size // table.moments.count)
        return rows

    def _usable(self, table: Table, size: int) -> Rows:
        if table.size <= _WHOLE * size:
            numbers = np.arange(table.size)
        else:
            numbers = distinct(draw_rows(stream(0, "pilot"), size, table.size))
        if table.random_access and size == self.size:
            return table.take(numbers).usable()
        return Rows.join(table.scan(_GatherUsable(numbers)))

    def fit(self, start: Plane | None) -> SampleFit:
        setting, count = self.setting, len(self.rows)
        plane = Plane(setting.center, np.zeros(len(setting.whitener)))
        if start is not None:
            # By least squares, so that a start never gives an aliased column a coefficient.
            wanted = start(self.rows.x) - setting.level
            plane += (
                setting.whitener
                @ np.linalg.lstsq(setting.whitened(self.rows.x - setting.center).T, wanted)[0]
            )
        chances = np.full(count, count / self.table.moments.count)
        return SampleFit(
            setting, Drawn(self.rows, chances, np.zeros(count, bool)), plane, self.noise
        )

    def noise_after(self, fit: SampleFit) -> float:
        """Less jitter where the plane explains nearly all of the response."""
        sizes = np.abs(fit.exact_residuals)
        sizes = sizes[sizes > 1000 * fit.rounding + 1e-6 * self.noise]
        if not len(sizes):
            return self.noise
        return min(self.noise, float(np.ldexp(100 * _JITTER, np.frexp(np.median(sizes))[1])))

    def null(self) -> Bracket | float:
        """The loss of the intercept alone, or bounds within which to seek its quantile."""
        quantile, level = self.setting.quantile, self.setting.level
        if not self.table.intercept:
            return Bracket(level, 0.0, 0.0, fixed=True)
        if self.whole:
            residuals = self.y - weighted_quantiles(self.y, self.weights, quantile)
            return float(self.weights @ self.setting.loss(residuals))
        error = np.linalg.norm(self.weights) / self.weights.sum()
        margin = 4 * error * ((quantile * (1 - quantile)) ** 0.5 + error)
        low, high = weighted_quantiles(self.y, self.weights, quantile + np.array([-margin, margin]))
        return Bracket(level, float(low), float(high))


class _GatherUsable(Gather):
    def add(self, state: list[Rows], block: Block) -> list[Rows]:
        return state + [rows.usable() for rows in super().add([], block)]
