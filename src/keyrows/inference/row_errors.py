"""The sandwich for independent rows of unequal variance, and its degrees of freedom."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from keyrows.arrays import Floats
from keyrows.inference.low_leverage import LeverageBound, low_factors, low_threshold
from keyrows.inference.row_shares import add_shares, degrees_of_freedom
from keyrows.inference.scores import Middle, Sandwich, Scored, Scores
from keyrows.inference.short_levels import ShortLevels
from keyrows.layout import INTERCEPT, SLOPES
from keyrows.models.absorbed import Absorbed
from keyrows.plane import shifted
from keyrows.reductions.base import Reduction, Together
from keyrows.reductions.block import Block
from keyrows.reductions.coded_tiles import CodedTile
from keyrows.reductions.panels import Panels
from keyrows.reductions.strips import scaled_products
from keyrows.reductions.sweep import Center
from keyrows.reductions.tiles import Tile
from keyrows.table.table import Table
from keyrows.triangular import is_sparse, mirrored, sandwiched, unwhitened, whitened


def row_middle(table: Table, scores: Scores, jackknife: bool) -> Middle:
    """Σ s sᵀ over the rows' scores s, each divided by 1 - its leverage if `jackknife` (HC3)."""
    scores = replace(scores.for_codes(table), leaves_out=jackknife)
    sums = table.scan(_RowSums(scores, table.coded, jackknife))
    raw = None if sums.raw is None else whitened(mirrored(sums.raw), scores.whitener)
    return Middle(_plus(sums.turned, raw), sums.unseen)


def adjusted_row_errors(table: Table, scores: Scores, absorbed: Absorbed | None) -> Sandwich:
    """HC3, with degrees of freedom for each coefficient."""
    summing = _adjusted_sums(table, scores)
    own = summing.scores
    if short := absorbed and ShortLevels.of(own, absorbed, table.moments.observations):
        sums, by_level = table.scan(Together(summing, short))
        sums.turned = _plus(sums.turned, unwhitened(short.missed_meat(by_level), own.whitener))
    else:
        sums = table.scan(summing)
    raw = None if sums.raw is None else _between_inverses(mirrored(sums.raw), own)
    covariance = _plus(sums.turned, raw)
    for side in (covariance, covariance.T):  # in place, since it may be large
        side[INTERCEPT] += (scores.plane.center - own.plane.center) @ side[SLOPES]
    return _sandwich(covariance, sums, summing, scores)


def with_row_degrees_of_freedom(covariance: Floats, table: Table, scores: Scores) -> Sandwich:
    """As `adjusted_row_errors`, for a covariance that was found in another way."""
    summing = replace(_adjusted_sums(table, scores), squaring=False)
    return _sandwich(covariance, table.scan(summing), summing, scores)


def _sandwich(covariance: Floats, sums: _Sums, summing: _RowSums, scores: Scores) -> Sandwich:
    unseen = shifted(sums.unseen.T, scores.plane.center - summing.scores.plane.center)
    return Sandwich(covariance, unseen, degrees_of_freedom(scores, sums.shares, sums.low_totals))


def _adjusted_sums(table: Table, scores: Scores) -> _RowSums:
    scores = scores.for_codes(table)
    bound = None if table.coded else LeverageBound.of(table, scores)
    return _RowSums(scores, table.coded, True, True, bound, low_threshold(table))


def _between_inverses(raw: Floats, scores: Scores) -> Floats:
    """H⁻¹ M H⁻¹. With many dummies, M is nearly all zeros."""
    if is_sparse(raw):
        return sandwiched(raw, scores.metric.form)
    return unwhitened(whitened(raw, scores.whitener), scores.whitener)


@dataclass
class _Sums:
    """Σ s sᵀ comes in two parts. One that is never added to stays None, to save memory."""

    turned: Floats | None  # of the rows that were whitened, or were turned into influences
    raw: Floats | None  # of the rows that were not
    unseen: Floats
    shares: Floats  # see `add_shares`
    low_totals: Floats

    def add_unseen(self, turned: Floats, curvature: Floats) -> None:
        self.unseen = np.vstack([self.unseen, turned * np.sqrt(curvature[:, None])])

    def raw_sums(self, side: int) -> Floats:
        if self.raw is None:
            self.raw = np.zeros((side, side))
        return self.raw


def _plus(a: Any, b: Any) -> Any:
    """The sum of two arrays, in the place of the first. None stands for zero."""
    return b if a is None else a if b is None else np.add(a, b, out=a)


@dataclass(frozen=True)
class _RowSums(Reduction[_Sums]):
    scores: Scores
    coded: bool
    jackknife: bool
    # Whether to find each row's influence H⁻¹z on the coefficients, and its shares in their
    # variances. The turned sums are then of those influences, and so are part of the covariance.
    influences: bool = False
    bound: LeverageBound | None = None
    threshold: float = -np.inf  # of the low leverages among coded rows
    squaring: bool = True  # whether the turned sums are wanted

    label = "Standard errors"
    any_order = True

    def start(self) -> _Sums:
        side, rank = self.scores.whitener.shape
        length = side if self.influences else rank
        sums = _Sums(None, None, np.zeros((0, length)), np.zeros((6, side)), np.zeros(3))
        # The part that is sure to be needed is there at once, so that the engine counts its memory.
        if self.bound is not None or (self.coded and self.scores.well_conditioned):
            sums.raw_sums(side)
        elif self.squaring:
            sums.turned = np.zeros((length, length))
        return sums

    def add(self, state: _Sums, block: Block) -> _Sums:
        scores = self.scores
        if self.bound is not None:
            raw, done = state.raw_sums(len(scores.whitener)), 0
            high, scored = self.bound.add_low_rows(block, scores, raw, state.low_totals)
            for own in block.tiles_at(high, Center(scores.plane.center, 0.0), weighted=False):
                figures = scored.at(np.arange(done, done := done + len(own.positions)))
                self._add_whitened(state, self._whitener.times(own.z), figures)
            return state
        for tile, scored in scores.tiles(block):
            if isinstance(tile, Tile):
                self._add_whitened(state, self._whitener.times(tile.z), scored)
            elif scores.well_conditioned:
                self._add_by_look_up(state, tile, scored)
            else:
                for rows, part in tile.parts(scores.rank):
                    self._add_whitened(state, part.times(scores.metric.transform), scored.at(rows))
        return state

    def _add_whitened(self, state: _Sums, u: Floats, scored: Scored) -> None:
        factor = scored.residual / np.sqrt(scored.copies)
        if self.jackknife:
            leverage = np.einsum("ij,ij->i", u, u) * scored.curvature / scored.copies
            lone = leverage > self.scores.full_leverage
            factor /= np.where(lone, np.inf, 1 - leverage)
            if self.influences:
                u = self._to_influences.times(u)
                add_shares(self.scores, u, (*scored[1:], leverage), state.shares)
            state.add_unseen(u[lone], scored.curvature[lone])
        if self.squaring:
            state.turned = _plus(state.turned, scaled_products(u.T, factor))

    def _add_by_look_up(self, state: _Sums, tile: CodedTile, scored: Scored) -> None:
        """For factors as codes. Only the rows of high leverage cost more as the levels grow."""
        if self.jackknife:
            leverage = tile.squared_lengths(self.scores.metric)
            factor = low_factors(scored, leverage, self.threshold, state.low_totals)
            high = np.flatnonzero(leverage > self.threshold)
            factor[high] = self._add_high(state, tile.take(high), scored.at(high), leverage[high])
        else:
            factor = scored.residual / np.sqrt(scored.copies)
        tile.scale(factor)
        tile.add_cross_products(state.raw_sums(len(self.scores.whitener)))

    def _add_high(self, state: _Sums, tile: CodedTile, scored: Scored, leverage: Floats) -> Floats:
        """Add these rows to every sum but the meat, and return each row's factor in the meat."""
        metric = self.scores.metric
        if len(lone := np.flatnonzero(leverage > self.scores.full_leverage)):
            turned = tile.take(lone).times(metric.form if self.influences else metric.transform)
            state.add_unseen(turned, scored.curvature[lone])
        for rows, influences in tile.products(metric.form) if self.influences else ():
            figures = tuple(own[rows] for own in (*scored[1:], leverage))
            add_shares(self.scores, influences, figures, state.shares)
        remaining = np.where(leverage > self.scores.full_leverage, np.inf, 1 - leverage)
        return scored.residual / np.sqrt(scored.copies) / remaining

    @cached_property
    def _whitener(self) -> Panels:
        return Panels(self.scores.whitener)

    @cached_property
    def _to_influences(self) -> Panels:
        return Panels(self.scores.whitener.T)

    def merge(self, earlier: _Sums, later: _Sums) -> _Sums:
        return _Sums(
            _plus(earlier.turned, later.turned),
            _plus(earlier.raw, later.raw),
            np.vstack([earlier.unseen, later.unseen]),
            earlier.shares + later.shares,
            earlier.low_totals + later.low_totals,
        )
