"""How far a fit is from what it aims at: the fit to all rows, or a simulation's true model."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular

from keyrows.api.fit_result import Fit
from keyrows.api.selection import Selection
from keyrows.arrays import Floats
from keyrows.layout import INTERCEPT, SLOPES
from keyrows.linalg import Basis
from keyrows.methods.optimal import efficiency_of, log_det_bound
from keyrows.plane import Plane
from keyrows.reductions.rows import Rows
from keyrows.reductions.sweep import Center
from keyrows.table.table import Table

_NO_RESIDUAL = 1e-14  # of the sum of squares: what is left is rounding
_NULL = 1e-9  # of the largest singular value, in whitened coordinates


class Target(ABC):
    """What a fit aims at."""

    params: Floats
    noise: float  # the mean squared error that even the target makes

    def __init__(self, table: Table) -> None:
        self.table, self.origin = table, table.origin.x

    @abstractmethod
    def prediction_error(self, plane: Plane) -> float:
        """The mean squared difference from the target's predictions."""

    def minimum_norm(self, rows: Rows, through_means: bool) -> Plane:
        """A fit for rows that lack rank: the shortest, in the whole table's whitened basis."""
        whitener, tile = self.table.basis.whitener, rows.block().tile(Center(self.origin, 0.0))
        shortest = np.linalg.lstsq(tile.z @ whitener, tile.y, rcond=_NULL)[0]
        plane, moments = Plane(self.origin, whitener @ shortest), self.table.moments
        adjusted = through_means and self.table.intercept
        return plane.through(moments.mean, moments.y_mean) if adjusted else plane

    def errors(self, plane: Plane) -> dict[str, float]:
        slopes = (plane.slopes - self.params[SLOPES])[~self.table.basis.aliased]
        intercept = plane(np.zeros(self.table.width)) - self.params[INTERCEPT]
        error = self.prediction_error(plane)
        return {
            "excess_error": error / self.noise if self.noise else np.nan,
            "prediction_error": error,
            "slope_error": slopes @ slopes,
            "intercept_error": intercept**2,
        }

    def coverage(self, fit: Fit) -> float:
        """The share of the slopes' 95% intervals that hold the target's slope."""
        lower, upper = fit.conf_int().to_numpy()[self.table.intercept :].T
        holds = ((lower <= self.params[SLOPES]) & (self.params[SLOPES] <= upper))[~np.isnan(lower)]
        return holds.mean() if len(holds) else np.nan


class ExactFit(Target):
    """Errors are averaged over all rows, through their cross products and with no further pass."""

    def __init__(self, table: Table, exact: Fit) -> None:
        super().__init__(table)
        basis = table.basis
        self.params, self._own = exact.estimate.params, exact.estimate.plane.about(self.origin)
        perfect = basis.rss <= _NO_RESIDUAL * (basis.effects @ basis.effects)
        self.noise = 0.0 if perfect else basis.rss / table.moments.weight

    def prediction_error(self, plane: Plane) -> float:
        basis = self.table.basis
        difference = plane.about(self.origin).coefficients - self._own.coefficients
        gap = solve_triangular(basis.whitener[basis.kept], difference[basis.kept])
        return gap @ gap / self.table.moments.weight


class TrueModel(Target):
    """Errors are averaged over `fresh` rows, whose response has no noise."""

    def __init__(self, table: Table, truth: dict[str, float], noise: float, fresh: Rows) -> None:
        super().__init__(table)
        named = pd.Series(truth).rename(canonical)
        names = ["Intercept", *map(canonical, table.design.names)]
        self.params = named.reindex(names, fill_value=0.0).to_numpy()
        self.noise, self._fresh = noise**2, fresh

    def prediction_error(self, plane: Plane) -> float:
        gap = plane(self._fresh.x) - self._fresh.response
        return float(gap @ gap) / len(gap)


def canonical(term: str) -> str:
    """One name for a:b and b:a."""
    return ":".join(sorted(term.split(":")))


class Information:
    """log det XₛᵀXₛ of chosen rows, and its distance from the most that any k rows can reach."""

    def __init__(self, table: Table, seed: int, with_efficiency: bool) -> None:
        self._table, self._seed, self._with_efficiency = table, seed, with_efficiency
        self._bounds: dict[int, float] = {}

    def of(self, selection: Selection, full_rank: bool) -> dict[str, float]:
        rows = selection.design_rows
        if not full_rank:
            return {
                "rows": len(rows),
                "efficiency": 0.0 if self._with_efficiency else np.nan,
                "log_det": -np.inf,
            }
        unweighted = selection.problem.table.take(rows.index)  # without the method's weights
        basis = self._table.of(unweighted).basis
        efficiency = self._efficiency(basis, max(selection.k, len(rows)))
        return {"rows": len(rows), "efficiency": efficiency, "log_det": basis.log_det}

    def _efficiency(self, basis: Basis, k: int) -> float:
        if not self._with_efficiency:
            return np.nan
        if k not in self._bounds:
            self._bounds[k] = log_det_bound(self._table, k, self._seed)
        return efficiency_of(basis, self._bounds[k])
