"""The density of the residuals at zero, on which a quantile regression's errors depend."""

from __future__ import annotations

from statistics import NormalDist

import numpy as np

from keyrows.linalg import ROUNDING
from keyrows.models.quantile_sample import SampleFit, weighted_quantiles
from keyrows.plane import shifted
from keyrows.reductions.roles import Role
from keyrows.reductions.window import Window

_FEWEST_IN_WINDOW = 30  # of the rows that a coefficient rests on
_ENOUGH_IN_WINDOW = 2500  # these give the density to 2%, and more would only cost time
_WIDEST = 2.0  # times the share of the rows that lie beyond the quantile


def choose_window(fit: SampleFit) -> Window:
    """Its bandwidth takes in a set share of the rows that are off the plane."""
    sizes = np.abs(fit.exact_residuals)
    rounding = max(fit.rounding + ROUNDING * abs(fit.setting.level), 1e-3 * fit.noise)
    if not (off := sizes > rounding).any():
        return Window(rounding, rounding)
    share = _share(fit.setting.quantile, *_effective_rows(fit), len(fit.z))
    return Window(float(weighted_quantiles(sizes[off], fit.weights[off], share)), rounding)


def _share(quantile: float, rows: float, fewest: float, rank: int) -> float:
    """Hall and Sheather's rule for 95% intervals, widened if a coefficient rests on few rows.

    Their half-width in probability is n^(-1/3) z^(2/3) (1.5 φ(x)² / (2x² + 1))^(1/3), with x the
    normal quantile. A triangle needs 4/3 of a rectangle's width to have as small a variance.
    """
    normal = NormalDist()
    x, z = normal.inv_cdf(quantile), normal.inv_cdf(0.975)
    share = 8 / 3 * (z**2 * 1.5 * normal.pdf(x) ** 2 / (2 * x**2 + 1) / rows) ** (1 / 3)
    share = min(share, max(_ENOUGH_IN_WINDOW / fewest, 200 * rank / rows))
    widest = _WIDEST * min(quantile, 1 - quantile, 0.4)
    return max(min(max(share, _FEWEST_IN_WINDOW / fewest), widest), min(10 / rows, 0.8))


def _effective_rows(fit: SampleFit) -> tuple[float, float]:
    """Kish's (Σ s)²/Σ s², for the weights and at its least for a coefficient's variance."""
    frequency = fit.rows.values.get(Role.FREQUENCY, 1.0)
    counts, weights = fit.counts * frequency, fit.own_weights / frequency / fit.setting.mean_weight
    rows = float((counts @ weights) ** 2 / (counts @ weights**2))
    contrasts = shifted(fit.setting.whitener, -fit.setting.center)
    lengths = np.linalg.norm(contrasts, axis=1)
    shares = np.square((contrasts[lengths > 0] / lengths[lengths > 0, None]) @ fit.z) * weights
    each = (shares @ counts) ** 2 / np.maximum(np.square(shares) @ counts, 1e-300)
    return rows, max(float(each.min(initial=rows)), 1.0)
