"""Each row's score: its part in the gradient of a model's loss.

A robust covariance is the sandwich H⁻¹ M H⁻¹, where H is the loss's curvature and the "meat" M sums
the outer products of the scores. To "whiten" is to change coordinates so that H is the identity.
A "contrast" is the direction of one coefficient in those coordinates.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from keyrows.arrays import Floats, Ints, Mask, ones
from keyrows.layout import INTERCEPT
from keyrows.models.base import Model
from keyrows.models.least_squares import LEAST_SQUARES
from keyrows.plane import Plane, shifted
from keyrows.reductions.block import Block, as_slice
from keyrows.reductions.coded_tiles import AnyTile
from keyrows.reductions.roles import REPRESENTING, Carrier, Role
from keyrows.reductions.rules import Rule
from keyrows.reductions.strips import vector
from keyrows.reductions.sweep import Center
from keyrows.reductions.tiles import Metric
from keyrows.table.table import Table
from keyrows.triangular import unwhitened

# A residual shows nothing of the error along a direction whose leverage is this close to 1.
FULL_LEVERAGE = 1 - 1e-9


class Middle(NamedTuple):
    """The middle of a sandwich, in coordinates that make the curvature the identity."""

    meat: Floats
    unseen: Floats  # the directions of leverage 1, as rows of length 1
    df: Floats | None = None  # for each contrast that was asked about; zero if it has no error


class Sandwich(NamedTuple):
    """A `Middle` in the coordinates of the plane's coefficients."""

    covariance: Floats
    unseen: Floats  # a column for each direction
    df: Floats | None = None


def positive_part(meat: Floats) -> Floats:
    """With its negative eigenvalues set to zero."""
    values, vectors = np.linalg.eigh(meat)
    return meat if values.min(initial=0) >= 0 else vectors * np.maximum(values, 0) @ vectors.T


class Scored(NamedTuple):
    """A figure for each row. Its score is `residual` times its unweighted (1, x - center)."""

    residual: Floats  # the model's, times the row's weight; NaN if the row is unusable
    curvature: Floats  # the model's, times the row's weight
    represented: Floats  # the product of the sampling and selection weights
    copies: Floats  # how many independent observations share the row's weight

    def at(self, positions: Ints) -> Scored:
        own = as_slice(positions)
        return Scored(*(figure[own] for figure in self))


@dataclass(frozen=True)
class Scores:
    model: Model
    plane: Plane
    whitener: Floats  # turns the rows (1, x - plane.center) into those coordinates
    well_conditioned: bool = False  # whether sums of rows may be whitened after they are taken
    leaves_out: bool = False  # whether the leverage of absorbed factors counts twice, as in HC3
    error: float = 0.0  # the share by which the curvature behind the whitener may be off

    @property
    def full_leverage(self) -> float:
        return min(FULL_LEVERAGE, 1 - self.error)

    @property
    def rank(self) -> int:
        return self.whitener.shape[1]

    @cached_property
    def metric(self) -> Metric:
        return Metric(self.whitener)

    @cached_property
    def kept(self) -> Mask:
        """Which coefficients have an estimate."""
        return self.inverse_lengths > 0

    @cached_property
    def at_zero(self) -> Floats:
        """Turns the plane's coefficients into the usual intercept, which is at x = 0."""
        return np.append(1.0, -self.plane.center)

    @cached_property
    def inverse_lengths(self) -> Floats:
        """Of the usual coefficients' directions, or 0 for one that has no estimate."""
        squares = np.einsum("ij,ij->i", self.whitener, self.whitener)
        squares[INTERCEPT] = np.square(self.at_zero @ self.whitener).sum() * (
            squares[INTERCEPT] > 0
        )
        return np.divide(1, np.sqrt(squares), out=np.zeros(len(squares)), where=squares > 0)

    def contrasts(self) -> Floats:
        """A row of length 1 for each coefficient that has an estimate."""
        directions = shifted(self.whitener, -self.plane.center)
        return directions[self.kept] * self.inverse_lengths[self.kept, None]

    def sandwich(self, middle: Middle) -> Sandwich:
        unseen = self.whitener @ middle.unseen.T
        return Sandwich(unwhitened(middle.meat, self.whitener), unseen, middle.df)

    def for_codes(self, table: Table) -> Scores:
        """The same scores, about a center at which the table's factors can stay codes."""
        if not table.coded:
            return self
        center = np.where(table.design.coded_columns, table.origin.x, self.plane.center)
        whitener = shifted(self.whitener, center - self.plane.center)
        return replace(self, plane=self.plane.about(center), whitener=whitener)

    @np.errstate(invalid="ignore", over="ignore")
    def of(self, block: Block) -> Scored:
        eta, sums = block.sweep(Rule.linear(self.plane), None)
        eta += self.plane.level
        if block.offset is not None:
            eta += block.offset
        (residual, curvature), weights = self.model.derivatives(block, eta), block.weights
        if weights is not None:
            residual = residual * weights
            curvature = weights if curvature is None else curvature * weights
        if sums.count < block.size:
            residual = np.where(np.isnan(eta), np.nan, residual)
        if self.leaves_out and (free := block.values.get(Role.FREE)) is not None:
            residual = residual / np.sqrt(free)
        return _scored(block, residual, curvature)

    def for_kernel(self, block: Block) -> tuple[Scored, Floats]:
        """As `of`, for a kernel that reads the rows anyway, and so can find a plane's values.

        Each residual is still to be lessened by the row's curvature times the line, if that has
        any coefficients. They are those of (1, x - plane.center).
        """
        if self.model != LEAST_SQUARES or self.leaves_out or not block.all_usable:
            return self.of(block), np.empty(0)
        y, weights = block.response, block.weights
        y = y if block.offset is None else y - block.offset
        line = vector(self.plane.coefficients, block.x.width + 1)
        return _scored(block, y if weights is None else y * weights, weights), line

    def tiles(self, block: Block, among: Mask | None = None) -> Iterator[tuple[AnyTile, Scored]]:
        """The usable rows, unweighted, each tile with its figures."""
        scored, center = self.of(block), Center(self.plane.center, 0.0)
        usable = ~np.isnan(scored.residual)
        positions = np.flatnonzero(usable if among is None else usable & among)
        for tile in block.compact_tiles(center, positions, weighted=False):
            yield tile, scored.at(tile.positions)


def _scored(block: Block, residual: Floats, curvature: Floats | None) -> Scored:
    copies, size = independent_copies(block), block.size
    if (free := block.values.get(Role.FREE)) is not None:
        # As in HC2: the residual's variance is short by that of the row's absorbed effects.
        copies = free if copies is None else copies * free
    figures = (residual, curvature, block.product_of(REPRESENTING), copies)
    return Scored(*(ones(size) if own is None else vector(own, size) for own in figures))


def independent_copies(rows: Carrier) -> Floats | None:
    """For each row, the m such that its score's variance is its square over m. None means 1.

    A row of frequency f is f observations. If it was drawn with the weight s, its copies came in
    together, and the variance of the draw is added to theirs: (fs)²/m = fs + f²s(s - 1).
    """
    frequency, selection = rows.values.get(Role.FREQUENCY), rows.values.get(Role.SELECTION)
    if frequency is None or selection is None:
        return frequency
    selection = np.maximum(selection, 1.0)
    return frequency * selection / (1 + frequency * (selection - 1))
