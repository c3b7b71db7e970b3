"""The passes that lead from a pilot to the exact quantile regression. See docs/quantile.md."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from keyrows.arrays import Floats
from keyrows.errors import DataError
from keyrows.layout import INTERCEPT, ONE_AND_X, SLOPES
from keyrows.linalg import Basis, decompose
from keyrows.models.density import choose_window
from keyrows.models.quantile_band import Distance, next_band
from keyrows.models.quantile_pilot import Pilot
from keyrows.models.quantile_sample import SampleFit
from keyrows.plane import Plane
from keyrows.reductions.band import Drawn
from keyrows.reductions.base import Reduction, Together
from keyrows.reductions.bracket import Bracket
from keyrows.reductions.sides import Sides
from keyrows.reductions.window import Earlier, SumWindow, Window
from keyrows.table.table import Table
from keyrows.triangular import mirrored

_GAP = 1e-12  # of the loss: what may remain between it and the lower bound, besides rounding
_OVERSHOT = 1.1  # times the last loss. A smaller rise is a few levels astray, which a round mends
_QUICK_ROUNDS = 4  # after these, leverage is computed in full
_PATIENT_ROUNDS = 8  # after these, each sample is half as large again as the last
_MOST_ROUNDS = 60


@dataclass(frozen=True)
class Optimum:
    plane: Plane
    loss: float
    null_loss: float
    window: Window
    tied_score: float  # for the rows on the plane: what makes the sum of all rows' scores zero
    basis: Basis  # of the rows weighted by the window


class Search:
    """Each round draws a sample about the plane, and solves it with the exact gradient."""

    def __init__(self, table: Table, quantile: float, start: Plane | None) -> None:
        self.table, self.pilot = table, Pilot(table, quantile)
        self.setting, self.start = self.pilot.setting, start
        self.null: Bracket | float = self.pilot.null()

    def run(self) -> Optimum:
        fit = self.pilot.fit(self.start)
        optimum = self._on_all_rows(fit) if self.pilot.whole else self._in_rounds(fit)
        if optimum is None:
            raise DataError(
                "The quantile regression did not reach its optimum. Look for columns that are "
                "nearly collinear, and for weights or values that differ by many powers of ten."
            )
        return optimum

    def _on_all_rows(self, fit: SampleFit) -> Optimum | None:
        for _ in range(_PATIENT_ROUNDS):
            if fit.vertex.optimal and self._is_negligible(fit, fit.gap):
                return self._proved(fit, None)
            fit = SampleFit(self.setting, fit.drawn, fit.plane, fit.noise / 100)
        return None

    def _in_rounds(self, fit: SampleFit) -> Optimum | None:
        table, quantile, size = self.table, self.setting.quantile, self.pilot.size
        rows, noise, moments = table.moments.count, self.pilot.noise_after(fit), table.moments
        level = self.setting.level
        distance = Distance.of(moments.mean_squares(self.setting.center))
        quick = self.pilot.full_rank and distance.suits(fit)
        displacement = rows * (quantile * (1 - quantile) * len(fit.z) / len(fit.rows)) ** 0.5
        plane, best, least = fit.plane, fit.plane, np.inf
        for done in range(_MOST_ROUNDS):
            size = size if done < _PATIENT_ROUNDS else size * 3 // 2
            measure = distance if quick and done < _QUICK_ROUNDS else None
            band = next_band(fit, measure, displacement, size, rows, done)
            sides = Sides(quantile, plane, level, noise, distance.squares, summing=True)
            sums, (found,) = self._scan(sides, band)
            drawn = Drawn.join(found.pieces).sorted()
            found.pieces.clear()
            if sums[-1] > least * _OVERSHOT + noise * moments.weight:
                # The step went too far. The next is taken as it comes, so that this cannot stall.
                plane, least = best + (plane.coefficients - best.coefficients) / 8, np.inf
                quick = False
                continue
            best, least = plane, sums[-1]
            if not len(drawn.rows):
                continue
            fit = SampleFit(self.setting, drawn, plane, noise, sums)
            if fit.settled and not self._is_negligible(fit, fit.gap):
                noise /= 100  # the jitter was not small beside the residuals
            elif fit.settled and (optimum := self._proved(fit, plane)):
                return optimum
            plane, displacement = fit.plane, fit.displacement
        return None

    def _is_negligible(self, fit: SampleFit, gap: float) -> bool:
        """Whether a duality gap is negligible, beside a loss in which outliers count for little."""
        losses = self.setting.loss(fit.exact_residuals)
        usual = fit.weights @ np.minimum(losses, self.pilot.spread)
        tied = fit.weights @ (np.abs(fit.exact_residuals) <= fit.rounding + 1e-3 * fit.noise)
        return bool(gap <= _GAP * usual + tied * (fit.rounding + 1e-6 * fit.noise))

    def _proved(self, fit: SampleFit, start: Plane | None) -> Optimum | None:
        """The optimum, if a pass finds that the rows which were not drawn stayed on their sides.

        `start` is the plane about which the others were drawn. The pass also sums the curvature.
        """
        plane, window, origin = fit.exact_plane, choose_window(fit), self.table.origin
        step = plane.coefficients - (start or plane).coefficients
        earlier = Earlier(float(step[INTERCEPT]), fit.noise, fit.rows.index) if start else None
        sides = Sides(self.setting.quantile, plane, self.setting.level, slopes=step[SLOPES])
        sums, (found,) = self._scan(sides, SumWindow(origin.x, None, window, earlier))
        if not self._is_negligible(fit, fit.gap + found.crossed):
            return None
        known = self.pilot.basis

        def products(turn: Floats | None) -> Floats:
            if turn is None:  # with the same columns aliased, and with no response
                return np.pad(mirrored(found.products) * np.outer(known.kept, known.kept), (0, 1))
            again = SumWindow(origin.x, turn[ONE_AND_X], window, None)
            return self._scan(sides, again)[1][0].products

        basis = decompose(products, origin.x, self.table.intercept)
        if (basis.kept == known.kept).all():
            basis = replace(basis, null=known.null)
        while isinstance(self.null, Bracket):
            self._scan(sides)
        tied_score, quantile = 0.0, self.setting.quantile
        if found.tied and self.table.intercept:
            tied_score = quantile - (found.tied_below + sums[INTERCEPT]) / found.tied
        plane += np.append(self.setting.level, np.zeros(self.table.width))
        return Optimum(plane, float(sums[-1]), self.null, window, float(tied_score), basis)

    def _scan(self, sides: Sides, *parts: Reduction[Any]) -> tuple[Floats, list[Any]]:
        """A pass about a plane. Until it is known, the null loss is sought in the same pass."""
        null = [self.null] if isinstance(self.null, Bracket) else []
        sums, states = self.pilot.table.scan(replace(sides, parts=Together(*parts, *null)))
        if null:
            self.null = null[0].narrowed(states.pop(), self.setting.quantile)
        return sums, states
