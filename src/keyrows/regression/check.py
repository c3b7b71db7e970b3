"""Whether a fit to extreme rows also suits ordinary ones."""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from keyrows.arrays import Ints
from keyrows.design.table import Table
from keyrows.hashing import draw_rows, stream
from keyrows.linalg import decompose_rows
from keyrows.regression.estimate import Estimate

_ROWS, _CELLS = 4000, 400_000
_COLUMNS = 64  # more would cost as much as the selection
_LEVEL, _MATTERS = 0.01, 0.05


@dataclass(frozen=True)
class Check:
    """`excess` estimates the squared error beyond that of the fit to all rows, as a share of it."""

    excess: float
    pvalue: float

    @property
    def failed(self) -> bool:
        return self.pvalue < _LEVEL and self.excess > _MATTERS


def check_rows(table: Table, seed: int) -> Ints:
    count = min(_ROWS, _CELLS // (table.width + 1))
    return np.unique(draw_rows(stream(seed, "check"), max(count, 6 * _COLUMNS), table.size))


def check_fit(table: Table, estimate: Estimate, used: Ints, candidates: Ints) -> Check | None:
    """Regress the residuals of other, random rows on the design: a true model leaves only noise.

    That noise has two independent parts, the new rows' errors and the error of the estimate. A
    wide design is checked on its first columns and on the fitted values. None if rows are too few.
    """
    others = np.setdiff1d(candidates, used, assume_unique=False)
    if not len(others) or not np.isfinite(estimate.scale):
        return None
    rows = table.take(others).usable()
    assert rows.y is not None
    z = np.empty((len(rows), table.width + 1))
    z[:, 0] = 1.0
    np.subtract(rows.x, estimate.center, out=z[:, 1:])
    fitted = z @ estimate.coefficients
    probes = z if table.width <= _COLUMNS else np.column_stack([z[:, :_COLUMNS], fitted])
    probes = np.column_stack([probes, rows.y - fitted])
    if rows.weights is not None:
        probes *= np.sqrt(rows.weights)[:, None]
        z *= np.sqrt(rows.weights)[:, None]
    if len(rows) < 3 * probes.shape[1]:
        return None
    basis = decompose_rows(probes, np.zeros(probes.shape[1] - 2), table.intercept)
    df = len(rows) - basis.rank
    noise = basis.rss / df
    # An exact relation leaves only rounding, which is no evidence of anything.
    if not basis.rank or basis.effects @ basis.effects <= 1e-20 * (rows.y @ rows.y):
        return Check(0.0, 1.0)

    reach = basis.whitener.T @ (probes[:, :-1].T @ z)
    covariance = reach @ estimate.covariance @ reach.T + noise * np.eye(basis.rank)
    statistic = basis.effects @ np.linalg.solve(covariance, basis.effects) / basis.rank
    pvalue = fdtrc(basis.rank, min(df, estimate.df), statistic)
    excess = (basis.effects @ basis.effects - basis.rank * noise) / max(len(rows) * noise, 1e-300)
    return Check(max(float(excess), 0.0), float(pvalue))
