"""Sums over the rows that a GLM's solver needs at a plane."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from keyrows.arrays import Array, Floats, ones
from keyrows.plane import Plane
from keyrows.reductions import glm_kernels, strips
from keyrows.reductions.array_states import Largest
from keyrows.reductions.base import Reduction
from keyrows.reductions.block import Block
from keyrows.reductions.coded_matrix import CodedMatrix
from keyrows.reductions.coded_tiles import add_tile_products
from keyrows.reductions.matrix import address
from keyrows.reductions.products import add_scores, column_totals
from keyrows.reductions.rules import Rule
from keyrows.reductions.strips import contiguous, layout, vector
from keyrows.reductions.sweep import Center
from keyrows.triangular import mirrored

# Far from zero, η is known to fewer places and the curvature is spent, so changes count for less.
_FAR = 16.0


class Terms(NamedTuple):
    """For each row. The loss is minus the log-likelihood, less what depends on y alone."""

    loss: Floats
    residual: Floats
    curvature: Floats  # observed, not expected


def row_terms(family: int, y: Array, eta: Floats) -> Terms:
    terms = np.empty((3, len(eta)))
    glm_kernels.row_terms(family, vector(y, len(eta)), vector(eta, len(eta)), terms)
    return Terms(*terms)


def plane_values(block: Block, plane: Plane) -> Floats:
    """The plane at each row, without the offset. It is NaN where x is."""
    values = np.full(block.size, plane.level)
    add_scores(block.x, Rule.linear(plane), values)
    return values


def linear_predictor(block: Block, plane: Plane) -> Floats:
    values = plane_values(block, plane)
    return values if block.offset is None else values + block.offset


@dataclass
class Derivatives:
    sums: Floats
    products: Floats  # Σ w v zzᵀ, for the curvature v and z = (1, x - center), if asked for

    @property
    def loss(self) -> float:
        return float(self.sums[0])

    @property
    def loss_size(self) -> float:
        """Σ w |loss|, to which the rounding of the loss is in proportion."""
        return float(self.sums[1])

    @property
    def squared_residuals(self) -> float:
        return float(self.sums[2])

    @property
    def score(self) -> Floats:
        """Σ w r z for the residuals r, which is minus the gradient."""
        return self.sums[3:]

    def penalise(self, loss: float, gradient: Floats, curvature: Floats) -> None:
        self.sums[:2] += loss
        self.sums[3:] -= gradient
        if self.products.size:
            self.products += curvature


@dataclass(frozen=True)
class Differentiate(Reduction[Derivatives]):
    """The loss and its gradient in one read, and with `curved` its second derivative as well."""

    family: int
    plane: Plane
    curved: bool = False
    expected: bool = False  # whether the curvature is the expected one, or the observed
    transform: Floats | None = None  # by which z is multiplied before its cross products
    precision: type[np.floating] = np.float64  # of the cross products alone
    label = "Fitting"
    any_order = True

    def start(self) -> Derivatives:
        count = len(self.plane.coefficients)
        side = count if self.transform is None else self.transform.shape[1]
        return Derivatives(np.zeros(count + 3), np.zeros((side, side) if self.curved else (0, 0)))

    @np.errstate(all="ignore")  # a step that overflows has an infinite loss, and is shortened
    def add(self, state: Derivatives, block: Block) -> Derivatives:
        # The kernels see every other reason why a row is unusable.
        weights = block.present_weights()
        if isinstance(block.x, CodedMatrix):
            return self._add_coded(state, block, block.x, weights)
        x, size = contiguous(block.x), block.size
        given = (block.response, weights, block.offset)
        sides = [None if own is None else vector(own, size) for own in given]
        center, slopes = vector(self.plane.center, x.width), vector(self.plane.slopes, x.width)
        add = partial(
            glm_kernels.add_derivatives,
            self.family,
            layout(x),
            tuple(0 if own is None else address(own) for own in sides),
            (center, self.plane.level, slopes, self.expected),
            state.sums,
        )
        if self.curved:
            state.products += strips.cross_products(
                x, add, x.width + 1, self.transform, self.precision
            )
        else:
            strips.run(x, add)
        return state

    def _add_coded(
        self, state: Derivatives, block: Block, x: CodedMatrix, weights: Array | None
    ) -> Derivatives:
        """The kernel's steps one after another, each by look-up."""
        y, eta = vector(block.response, x.size), linear_predictor(block, self.plane)
        weights = ones(x.size) if weights is None else vector(weights, x.size)
        _, residual, curvature = terms = np.empty((3, x.size))
        glm_kernels.weighted_terms(self.family, self.expected, (y, eta, weights), terms, state.sums)
        state.sums[4:] += column_totals(x, self.plane.center, residual)
        if self.curved:
            center = Center(self.plane.center, 0.0)
            for tile in block.coded_tiles(center, np.flatnonzero(curvature), curvature):
                add_tile_products(tile, self.transform, state.products)
        return state

    def finish(self, state: Derivatives) -> Derivatives:
        return Derivatives(state.sums, mirrored(state.products))

    @np.errstate(all="ignore")
    def merge(self, earlier: Derivatives, later: Derivatives) -> Derivatives:
        return Derivatives(earlier.sums + later.sums, earlier.products + later.products)


@dataclass(frozen=True)
class Movement(Largest):
    """The most that a step from the plane changes η in a usable row, as |Δη| / (1 + |η| / 16)."""

    plane: Plane
    step: Floats
    negligible: float = 0.0  # a change that is smaller need not be divided, which saves a read

    def start(self) -> Floats:
        return np.zeros(1)

    @np.errstate(all="ignore")
    def add(self, state: Floats, block: Block) -> Floats:
        change = plane_values(block, Plane(self.plane.center, self.step))
        if (largest := np.abs(change, out=change).max(initial=0.0)) <= self.negligible:
            return np.maximum(state, largest)
        change /= 1 + np.abs(linear_predictor(block, self.plane)) / _FAR
        usable = block.usable_mask()
        return np.maximum(state, (change if usable is None else change[usable]).max(initial=0.0))
