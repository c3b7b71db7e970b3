"""Confidence and prediction intervals for new rows, on the scale of the linear predictor."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Floats
from keyrows.errors import OptionError
from keyrows.inference.estimate import Estimate, critical_value
from keyrows.inference.fitted import FittedModel
from keyrows.reductions.block import Block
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

    @classmethod
    def of(cls, fitted: FittedModel, interval: str | None, alpha: float) -> Intervals | None:
        gaussian, estimate = fitted.model.name == "gaussian", fitted.estimate
        if interval == "auto":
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
        return cls(estimate, interval == "prediction", fitted.goodness.scale, inverse, critical)

    def margins(self, block: Block, weights: Floats) -> Floats:
        """Half the width of each row's interval. A new row's own variance is scale / its weight."""
        estimate, varies = self.estimate, len(self.critical) > 1
        fitted, inverse_df = np.full(block.size, np.nan), np.zeros(block.size)
        for tile in block.tiles(Center(estimate.plane.center, 0.0)):
            fitted[tile.positions] = np.einsum("ij,ij->i", tile.z @ estimate.covariance, tile.z)
            if varies:
                inverse_df[tile.positions] = estimate.inverse_df(tile.z, centered=True)
        with np.errstate(divide="ignore", invalid="ignore"):
            total = np.maximum(fitted + (self.scale / weights if self.for_new_rows else 0.0), 0)
            if not varies:
                return self.critical[0] * np.sqrt(total)
            share = np.where(total > 0, fitted / total, 1.0)
            inverse_df = share**2 * inverse_df + (1 - share) ** 2 / estimate.df_resid
            return np.interp(inverse_df, self.inverse_df, self.critical) * np.sqrt(total)
