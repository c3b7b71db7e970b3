"""How much chosen rows say about the coefficients, as the determinant of their information."""

from __future__ import annotations

from functools import partial

import numpy as np

from keyrows.api.fit_result import Fit
from keyrows.api.selection import Selection
from keyrows.linalg import Basis
from keyrows.methods.optimal import efficiency_of, log_det_bound
from keyrows.methods.reweighting import with_curvature
from keyrows.models.glm import GLM
from keyrows.table.table import Table


class Information:
    """log det XᵀWX of the chosen rows, and their D-efficiency against the best possible k rows.

    Under a GLM, W includes each row's curvature at the exact fit. If that fit is separated, the
    curvature is singular for any rows, and nothing is measured.
    """

    def __init__(self, table: Table, exact: Fit, seed: int, with_efficiency: bool) -> None:
        self._singular = bool(exact.estimate.unbounded.any())
        self._seed, self._with_efficiency = seed, with_efficiency and not self._singular
        self._bounds: dict[int, float] = {}
        self._table, self._reweigh = table, None
        if isinstance(exact.model, GLM):
            self._reweigh = partial(with_curvature, exact.model, exact.estimate.plane)
            self._table = table.map(self._reweigh)

    @property
    def log_det(self) -> float:
        """log det XᵀWX of all rows."""
        return np.nan if self._singular else self._table.basis.log_det

    def of(self, selection: Selection, full_rank: bool) -> dict[str, float]:
        count = len(selection.design_rows)
        if self._singular:
            return {"rows": count}
        if not full_rank:
            efficiency = 0.0 if self._with_efficiency else np.nan
            return {"rows": count, "efficiency": efficiency, "log_det": -np.inf}
        # Taken afresh, so that they lack the method's weights.
        rows = selection.problem.table.take(selection.design_rows.index)
        basis = self._table.of(rows.map(self._reweigh) if self._reweigh else rows).basis
        efficiency = self._efficiency(basis, max(selection.k, count))
        return {"rows": count, "efficiency": efficiency, "log_det": basis.log_det}

    def _efficiency(self, basis: Basis, k: int) -> float:
        if not self._with_efficiency:
            return np.nan
        if k not in self._bounds:
            self._bounds[k] = log_det_bound(self._table, k, self._seed)
        return efficiency_of(basis, self._bounds[k])
