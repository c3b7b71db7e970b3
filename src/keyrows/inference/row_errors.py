"""The sandwich for independent rows of unequal variance, and its degrees of freedom."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from keyrows.arrays import Floats
from keyrows.inference.low_leverage import LeverageBound
from keyrows.inference.scores import FULL_LEVERAGE, Middle, Scored, Scores
from keyrows.jit import fast_kernel
from keyrows.reductions.base import Reduction
from keyrows.reductions.block import Block
from keyrows.reductions.sweep import Center
from keyrows.table.table import Table


def row_middle(table: Table, scores: Scores, jackknife: bool) -> Middle:
    """Σ s sᵀ over the rows' scores s, each divided by 1 - its leverage if `jackknife` (HC3)."""
    sums = table.scan(_RowSums(scores, jackknife, np.zeros((0, scores.rank)), None))
    return Middle(sums.meat, sums.unseen)


def adjusted_row_middle(table: Table, scores: Scores, contrasts: Floats) -> Middle:
    """HC3, with degrees of freedom for each of the contrasts, which are rows of length 1.

    If row i has the leverage hᵢ and carries the share aᵢ of a contrast's variance, then
    1/df = Σ a² + Σ aᵢhᵢ aⱼ²/(1 - hⱼ) / (1 - Σ a²), where the second sum is over pairs of different
    rows. That is Bell and McCaffrey's figure (2002), with the correlation of the residuals
    approximated. It is exact for the mean of a group.
    """
    bound = LeverageBound.of(table, scores)
    sums = table.scan(_RowSums(scores, True, contrasts, bound))
    counted, total, squares, with_leverage, inflated, both = sums.by_contrast
    meat, (leverage, represented, represented_squares) = sums.meat, sums.low_totals
    if leverage:
        # Rows of low leverage are taken to point in random directions.
        meat = meat + scores.whitener.T @ sums.low_meat @ scores.whitener
        rest = np.maximum(1 - counted, 0) / leverage
        kurtosis = 3 * scores.rank / (scores.rank + 2)
        total, squares = (
            total + rest * represented,
            squares + kurtosis * rest**2 * represented_squares,
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        pairs = np.maximum(with_leverage * inflated - both, 0) / total**3
        df = 1 / (squares / total**2 + pairs / (1 - squares / total**2))
    return Middle(meat, sums.unseen, np.fmax(df, 1.0))


@dataclass
class _Sums:
    meat: Floats
    unseen: Floats
    by_contrast: Floats  # see `_add_shares`
    low_meat: Floats  # of the rows of low leverage, which are not whitened
    low_totals: Floats


@dataclass(frozen=True)
class _RowSums(Reduction[_Sums]):
    scores: Scores
    jackknife: bool
    contrasts: Floats
    bound: LeverageBound | None

    label = "Standard errors"
    any_order = True

    def start(self) -> _Sums:
        rank, low = self.scores.rank, len(self.scores.whitener) if self.bound else 0
        shapes = [(rank, rank), (rank, rank), (6, len(self.contrasts)), (low, low), (3,)]
        return _Sums(*map(np.zeros, shapes))

    def add(self, state: _Sums, block: Block) -> _Sums:
        if self.bound is None:
            for tile, scored in self.scores.tiles(block):
                self._add_exactly(state, tile.z, scored)
            return state
        scored, center = self.scores.of(block), self.scores.plane.center
        high = self.bound.add_low_rows(block, scored, center, state.low_meat, state.low_totals)
        for tile in block.tiles_at(high, Center(center, 0.0), weighted=False):
            self._add_exactly(state, tile.z, scored.at(tile.positions))
        return state

    def _add_exactly(self, state: _Sums, z: Floats, scored: Scored) -> None:
        residual, curvature, represented, copies = scored
        u, factor = z @ self.scores.whitener, residual / np.sqrt(copies)
        if self.jackknife:
            leverage = np.einsum("ij,ij->i", u, u) * curvature / copies
            if (lone := leverage > FULL_LEVERAGE).any():
                state.unseen += (u[lone].T * curvature[lone]) @ u[lone]
            factor /= np.where(lone, np.inf, 1 - leverage)
            if len(self.contrasts):
                along = u @ self.contrasts.T
                _add_shares(along, curvature, represented, copies, leverage, state.by_contrast)
        u *= factor[:, None]
        state.meat += u.T @ u

    def merge(self, earlier: _Sums, later: _Sums) -> _Sums:
        names = [field.name for field in fields(_Sums)]
        return _Sums(*(getattr(earlier, name) + getattr(later, name) for name in names))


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
