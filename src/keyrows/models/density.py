"""The density of the residuals at zero, on which a quantile regression's errors depend."""

from __future__ import annotations

from functools import partial
from statistics import NormalDist

import numpy as np

from keyrows.arrays import Floats
from keyrows.linalg import ROUNDING
from keyrows.models.quantile_sample import SampleFit, weighted_quantiles
from keyrows.plane import shifted
from keyrows.reductions.roles import Role
from keyrows.reductions.window import Widening, Window

_FEWEST_IN_WINDOW = 30  # of the rows that a coefficient rests on
_LEAST_IN_WINDOW = 10  # even if the window must then reach far into the nearer tail
_ENOUGH_IN_WINDOW = 6000  # these give the density to 1.5%, and more would only cost time
_ENOUGH_PER_COEFFICIENT = 200
# Times the share of the rows beyond the quantile. A wider window reaches into the denser middle,
# and so overstates the density in a heavy tail.
_TAIL = 1.4
_WIDEST = 0.8  # as a share of all rows


def choose_window(fit: SampleFit) -> Window:
    """Its bandwidth takes in a set share of the rows that are off the plane."""
    sizes, quantile = np.abs(fit.exact_residuals), fit.setting.quantile
    rounding = max(fit.rounding + ROUNDING * abs(fit.setting.level), 1e-3 * fit.noise)
    if not (off := sizes > rounding).any():
        return Window(rounding, rounding)
    bandwidth = partial(weighted_quantiles, sizes[off], fit.weights[off])
    frequency = fit.rows.values.get(Role.FREQUENCY, 1.0)
    counts, weights = fit.counts * frequency, fit.own_weights / frequency / fit.setting.mean_weight
    rows = float((counts @ weights) ** 2 / (counts @ weights**2))  # Kish's effective number
    enough = max(_ENOUGH_IN_WINDOW, _ENOUGH_PER_COEFFICIENT * len(fit.z)) / rows
    usual = max(min(_hall_sheather(quantile, rows), enough), float(_needed(quantile, 1 / rows)))
    contrasts, mean_shares = _contrasts(fit, counts, weights)
    if not (weak := _needed(quantile, mean_shares) > usual).any():
        return Window(float(bandwidth(usual)), rounding)
    shares = np.geomspace(usual / _FEWEST_IN_WINDOW, _WIDEST / _LEAST_IN_WINDOW, 24)
    bandwidths = bandwidth(np.maximum(_needed(quantile, shares), usual))
    widening = Widening(fit.setting.center, contrasts.compress(weak, axis=1), shares, bandwidths)
    return Window(float(bandwidths[0]), rounding, widening)


def _hall_sheather(quantile: float, rows: float) -> float:
    """The share of the rows in the window, by Hall and Sheather's rule for 95% intervals.

    Their half-width in probability is n^(-1/3) z^(2/3) (1.5 φ(x)² / (2x² + 1))^(1/3), with x the
    normal quantile. A triangle needs 4/3 of a rectangle's width to have as small a variance.
    """
    normal = NormalDist()
    x, z = normal.inv_cdf(quantile), normal.inv_cdf(0.975)
    share = 8 / 3 * (z**2 * 1.5 * normal.pdf(x) ** 2 / (2 * x**2 + 1) / rows) ** (1 / 3)
    return min(float(share), _TAIL * min(quantile, 1 - quantile), _WIDEST)


def _needed(quantile: float, share: Floats | float) -> Floats:
    """The share of the rows in the window, if each carries this share of a coefficient."""
    wanted = np.minimum(_FEWEST_IN_WINDOW * share, _TAIL * min(quantile, 1 - quantile))
    return np.minimum(np.maximum(wanted, _LEAST_IN_WINDOW * share), _WIDEST)


def _contrasts(fit: SampleFit, counts: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """For each coefficient, the c for which (cᵀ(1, x - center))² is a row's share of its variance.

    Also Σ share², which is one over the number of rows that it rests on.
    """
    whitener = fit.setting.whitener
    directions = shifted(whitener, -fit.setting.center)
    lengths = np.linalg.norm(directions, axis=1)
    directions = directions[lengths > 0] / lengths[lengths > 0, None]
    along = directions @ fit.z
    total = np.maximum(np.square(along, out=along) @ (counts * weights), 1e-100)
    np.square(along, out=along)
    mean_shares = along @ (counts * weights**2) / total**2
    mean_squares = np.maximum(along @ (counts * weights) / total, 1e-100)
    return whitener @ directions.T * np.sqrt(mean_shares / mean_squares), mean_shares
