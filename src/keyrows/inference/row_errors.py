"""The sandwich for independent rows of unequal variance, and its degrees of freedom."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from keyrows.arrays import Floats
from keyrows.inference.low_leverage import LeverageBound, low_factors, low_threshold
from keyrows.inference.scores import FULL_LEVERAGE, Middle, Scored, Scores
from keyrows.inference.short_levels import ShortLevels
from keyrows.jit import fast_kernel
from keyrows.models.absorbed import Absorbed
from keyrows.reductions.base import Reduction, Together
from keyrows.reductions.block import Block
from keyrows.reductions.coded_tiles import CodedTile
from keyrows.reductions.panels import Panels
from keyrows.reductions.sweep import Center
from keyrows.reductions.tiles import Tile
from keyrows.table.table import Table
from keyrows.triangular import mirrored, times_whitener, whitened


def row_middle(table: Table, scores: Scores, jackknife: bool) -> Middle:
    """Σ s sᵀ over the rows' scores s, each divided by 1 - its leverage if `jackknife` (HC3)."""
    scores = replace(scores.for_codes(table), leaves_out=jackknife)
    sums = table.scan(_RowSums(scores, table.coded, jackknife, np.zeros((0, scores.rank))))
    return Middle(sums.whole_meat(scores), sums.unseen)


def adjusted_row_middle(
    table: Table, scores: Scores, contrasts: Floats, absorbed: Absorbed | None = None
) -> Middle:
    """HC3, with degrees of freedom for each of the contrasts, which are rows of length 1.

    If row i has the leverage hᵢ and carries the share aᵢ of a contrast's variance, then
    1/df = Σ a² + Σ aᵢhᵢ aⱼ²/(1 - hⱼ) / (1 - Σ a²), where the second sum is over pairs of different
    rows. That is Bell and McCaffrey's figure (2002), with the correlation of the residuals
    approximated. It is exact for the mean of a group.
    """
    scores = scores.for_codes(table)
    bound = None if table.coded else LeverageBound.of(table, scores)
    summing = _RowSums(scores, table.coded, True, contrasts, bound, low_threshold(table))
    if short := absorbed and ShortLevels.of(scores, absorbed, table.moments.observations):
        sums, by_level = table.scan(Together(summing, short))
        sums.meat = _plus(sums.meat, short.missed_meat(by_level))
    else:
        sums = table.scan(summing)
    counted, total, squares, with_leverage, inflated, both = sums.by_contrast
    leverage, represented, represented_squares = sums.low_totals
    if leverage:
        # Rows of low leverage are taken to point in random directions.
        rest = np.maximum(1 - counted, 0) / leverage
        kurtosis = 3 * scores.rank / (scores.rank + 2)
        total, squares = (
            total + rest * represented,
            squares + kurtosis * rest**2 * represented_squares,
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        pairs = np.maximum(with_leverage * inflated - both, 0) / total**3
        df = 1 / (squares / total**2 + pairs / (1 - squares / total**2))
    return Middle(sums.whole_meat(scores), sums.unseen, np.fmax(df, 1.0))


@dataclass
class _Sums:
    """The meat is Σ s sᵀ. A part of it that is never added to stays None, to save memory."""

    meat: Floats | None
    raw_meat: Floats | None  # of the rows that were not whitened
    unseen: Floats
    by_contrast: Floats  # see `_add_shares`
    low_totals: Floats

    def whole_meat(self, scores: Scores) -> Floats:
        raw = None if self.raw_meat is None else whitened(mirrored(self.raw_meat), scores.whitener)
        meat = _plus(self.meat, raw)
        return np.zeros((scores.rank, scores.rank)) if meat is None else meat

    def raw(self, side: int) -> Floats:
        if self.raw_meat is None:
            self.raw_meat = np.zeros((side, side))
        return self.raw_meat


def _plus(a: Floats | None, b: Floats | None) -> Floats | None:
    return b if a is None else a if b is None else np.add(a, b, out=a)


@dataclass(frozen=True)
class _RowSums(Reduction[_Sums]):
    scores: Scores
    coded: bool
    jackknife: bool
    contrasts: Floats
    bound: LeverageBound | None = None
    threshold: float = -np.inf  # of the low leverages among coded rows

    label = "Standard errors"
    any_order = True

    def start(self) -> _Sums:
        unseen, by_contrast = np.zeros((0, self.scores.rank)), np.zeros((6, len(self.contrasts)))
        sums = _Sums(None, None, unseen, by_contrast, np.zeros(3))
        side, rank = self.scores.whitener.shape
        # The part that is sure to be needed is there at once, so that the engine counts its memory.
        if self.bound is not None or (self.coded and self.scores.well_conditioned):
            sums.raw(side)
        else:
            sums.meat = np.zeros((rank, rank))
        return sums

    def add(self, state: _Sums, block: Block) -> _Sums:
        scores = self.scores
        if self.bound is not None:
            scored, center = scores.of(block), scores.plane.center
            raw = state.raw(len(scores.whitener))
            high = self.bound.add_low_rows(block, scored, center, raw, state.low_totals)
            for own in block.tiles_at(high, Center(center, 0.0), weighted=False):
                self._add_whitened(state, self._whitener.times(own.z), scored.at(own.positions))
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
        residual, curvature, represented, copies = scored
        factor = residual / np.sqrt(copies)
        if self.jackknife:
            leverage = np.einsum("ij,ij->i", u, u) * curvature / copies
            lone = leverage > FULL_LEVERAGE
            state.unseen = np.vstack([state.unseen, u[lone] * np.sqrt(curvature[lone, None])])
            factor /= np.where(lone, np.inf, 1 - leverage)
            if len(self.contrasts):
                along = self._contrasts.times(u)
                _add_shares(along, curvature, represented, copies, leverage, state.by_contrast)
        u *= factor[:, None]
        state.meat = _plus(state.meat, u.T @ u)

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
        tile.add_cross_products(state.raw(len(self.scores.whitener)))

    def _add_high(self, state: _Sums, tile: CodedTile, scored: Scored, leverage: Floats) -> Floats:
        """Add these rows to every sum but the meat, and return each row's factor in the meat."""
        if len(lone := np.flatnonzero(leverage > FULL_LEVERAGE)):
            u = tile.take(lone).times(self.scores.metric.transform)
            state.unseen = np.vstack([state.unseen, u * np.sqrt(scored.curvature[lone, None])])
        for rows, part in tile.parts(len(self.contrasts)) if len(self.contrasts) else ():
            along = part.times(self._to_contrasts)
            _add_shares(along, *scored.at(rows)[1:], leverage[rows], state.by_contrast)
        remaining = np.where(leverage > FULL_LEVERAGE, np.inf, 1 - leverage)
        return scored.residual / np.sqrt(scored.copies) / remaining

    @cached_property
    def _whitener(self) -> Panels:
        return Panels(self.scores.whitener)

    @cached_property
    def _contrasts(self) -> Panels:
        return Panels(self.contrasts.T)

    @cached_property
    def _to_contrasts(self) -> Floats:
        return times_whitener(self.scores.whitener, self.contrasts.T)

    def merge(self, earlier: _Sums, later: _Sums) -> _Sums:
        return _Sums(
            _plus(earlier.meat, later.meat),
            _plus(earlier.raw_meat, later.raw_meat),
            np.vstack([earlier.unseen, later.unseen]),
            earlier.by_contrast + later.by_contrast,
            earlier.low_totals + later.low_totals,
        )


@fast_kernel
def _add_shares(
    along: Floats,
    curvature: Floats,
    represented: Floats,
    copies: Floats,
    leverage: Floats,
    sums: Floats,
) -> None:
    """Sum for each contrast its share of the curvature, a, a², a h, a²/(1 - h) and a³h/(1 - h)."""
    counted, total, squares = sums[0], sums[1], sums[2]
    with_leverage, inflated, both = sums[3], sums[4], sums[5]
    for i in range(len(along)):
        row, h, weight, each = along[i], leverage[i], represented[i], 1 / copies[i]
        inflation = 0.0 if h > FULL_LEVERAGE else each / (1 - h)
        for j in range(len(row)):
            own = curvature[i] * row[j] * row[j]
            share = own * weight
            counted[j] += own
            total[j] += share
            squares[j] += share * share * each
            with_leverage[j] += share * h
            inflated[j] += share * share * inflation
            both[j] += share * share * inflation * share * h * each
