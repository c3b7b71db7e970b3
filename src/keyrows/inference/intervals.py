"""Confidence and prediction intervals for new rows, on the scale of the linear predictor."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from keyrows.arrays import Floats, Mask
from keyrows.errors import OptionError
from keyrows.inference.estimate import Estimate, critical_value
from keyrows.inference.fitted import FittedModel
from keyrows.layout import INTERCEPT, SLOPES
from keyrows.plane import shifted
from keyrows.reductions.block import Block, as_slice
from keyrows.reductions.products import add_scores
from keyrows.reductions.rules import DISTANCE, Rule
from keyrows.reductions.sweep import Center

_MANY_DF = 1000  # from here on, the critical value is within about a thousandth of the normal one
_GRID = 257  # of critical values, between which each row's own is interpolated


@dataclass(frozen=True)
class Intervals:
    estimate: Estimate
    for_new_rows: bool  # a prediction interval, which adds a new row's own error
    scale: float
    inverse_df: Floats  # ascending; only one if every row has the same
    critical: Floats
    coded_columns: Mask

    @classmethod
    def of(cls, fitted: FittedModel, interval: str | None, alpha: float) -> Intervals | None:
        gaussian, estimate = fitted.model.name == "gaussian", fitted.estimate
        if fitted.absorbed and interval in ("confidence", "prediction"):
            raise OptionError(
                "Absorbed effects have no standard errors, so predictions have no intervals. For "
                "those, write the factors as ordinary terms: y ~ x + C(firm)."
            )
        if interval == "auto" and fitted.absorbed:
            interval = None
        elif interval == "auto":
            interval = "prediction" if gaussian else "confidence"
        if interval not in (None, "confidence", "prediction"):
            raise OptionError(f'interval must be "confidence" or "prediction", not {interval!r}.')
        if interval == "prediction" and not gaussian:
            raise OptionError(
                'Only least squares has a prediction interval. Give interval="confidence".'
            )
        fewest = estimate.df[estimate.kept].min() if estimate.kept.any() else estimate.df_resid
        df = np.array([fewest])
        if not estimate.has_common_df and fewest < _MANY_DF:
            df = np.geomspace(_MANY_DF**2, fewest, _GRID)
        critical = critical_value(df, alpha)
        if interval is None:
            return None
        inverse = np.divide(1, df, out=np.zeros(len(df)), where=df > 0)
        scale, coded = fitted.goodness.scale, fitted.design.coded_columns
        return cls(estimate, interval == "prediction", scale, inverse, critical, coded)

    def margins(self, block: Block, weights: Floats) -> Floats:
        """Half the width of each row's interval. A new row's own variance is scale / its weight."""
        estimate, varies = self.estimate, len(self.critical) > 1
        fitted, center = np.full(block.size, np.nan), estimate.plane.center
        for tile in block.compact_tiles(Center(np.where(self.coded_columns, 0.0, center), 0.0)):
            fitted[as_slice(tile.positions)] = tile.quadratic(self._covariance)
        with np.errstate(divide="ignore", invalid="ignore"):
            total = np.maximum(fitted + (self.scale / weights if self.for_new_rows else 0.0), 0)
            if not varies:
                return self.critical[0] * np.sqrt(total)
            share = np.where(total > 0, fitted / total, 1.0)
            own = estimate.mean_inverse_df(partial(self._squares_times, block), centered=True)
            inverse_df = share**2 * own + (1 - share) ** 2 / estimate.df_resid
            return np.interp(inverse_df, self.inverse_df, self.critical) * np.sqrt(total)

    @cached_property
    def _covariance(self) -> Floats:
        """About the plane's center, but with zeros there for the coded columns."""
        shift = np.where(self.coded_columns, -self.estimate.plane.center, 0.0)
        return np.ascontiguousarray(shifted(shifted(self.estimate.covariance, shift).T, shift).T)

    def _squares_times(self, block: Block, vector: Floats) -> Floats:
        """The squares of the rows (1, x - center), times a vector."""
        totals = np.full(block.size, vector[INTERCEPT])
        add_scores(block.x, Rule(DISTANCE, self.estimate.plane.center, vector[SLOPES]), totals)
        return totals
