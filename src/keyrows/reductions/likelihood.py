"""Sums over the rows that a GLM's solver needs at a plane."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from keyrows.arrays import Array, Floats
from keyrows.plane import Plane
from keyrows.reductions import glm_kernels
from keyrows.reductions.base import Reduction
from keyrows.reductions.block import Block
from keyrows.reductions.gram import Summed
from keyrows.reductions.matrix import Matrix, address, require_length

_STRIP_CELLS = 1 << 14  # a strip is read twice, and the second read finds it in the cache
_TILE_CELLS, _TILE_ROWS = 1 << 16, 1024  # as for a block's tiles
_STRIP = 512  # rows at most
_FEW_COLUMNS = 100  # with more, BLAS takes the cross products
_NOTHING = np.empty((0, 0))
# Far from zero, η is known to fewer places and the curvature is spent, so changes count for less.
_FAR = 16.0


class Terms(NamedTuple):
    """For each row. The loss is minus the log-likelihood, less what depends on y alone."""

    loss: Floats
    residual: Floats
    curvature: Floats  # observed, not expected


def row_terms(family: int, y: Array, eta: Floats) -> Terms:
    terms = np.empty((3, len(eta)))
    glm_kernels.row_terms(family, _vector(y, len(eta)), _vector(eta, len(eta)), terms)
    return Terms(*terms)


def plane_values(block: Block, plane: Plane) -> Floats:
    """The plane at each row, without the offset. It is NaN where x is."""
    x, values = _contiguous(block.x), np.full(block.size, plane.level)
    center, slopes = _vector(plane.center, x.width), _vector(plane.slopes, x.width)
    glm_kernels.add_products(_layout(x), 0, center, slopes, values)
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
    label = "Fitting"
    any_order = True

    def start(self) -> Derivatives:
        count = len(self.plane.coefficients)
        side = count if self.transform is None else self.transform.shape[1]
        return Derivatives(np.zeros(count + 3), np.zeros((side, side) if self.curved else (0, 0)))

    @np.errstate(all="ignore")  # a step that overflows has an infinite loss, and is shortened
    def add(self, state: Derivatives, block: Block) -> Derivatives:
        x, size, weights = _contiguous(block.x), block.size, block.weights
        # The kernel sees every other reason why a row is unusable.
        if block.groups and (usable := block.usable_mask()) is not None:
            weights = np.where(usable, 1.0 if weights is None else weights, 0.0)
        sides = [_vector(own, size) for own in (block.response, weights, block.offset)]
        center, slopes = _vector(self.plane.center, x.width), _vector(self.plane.slopes, x.width)
        arguments = (
            self.family,
            _layout(x),
            tuple(0 if own is None else address(own) for own in sides),
            (center, self.plane.level, slopes, self.expected),
        )
        count = x.width + 1
        strip = min(max(_STRIP_CELLS // count // 16 * 16, 32), _STRIP) if x.by_rows else _STRIP
        if not self.curved or (self.transform is None and count <= _FEW_COLUMNS):
            upper = np.zeros((count + 3, count + 3)) if self.curved else _NOTHING
            glm_kernels.add_derivatives(*arguments, (0, size, strip), (state.sums, _NOTHING, upper))
            if self.curved:
                upper = upper[:count, :count]
                state.products += np.where(np.tri(count, dtype=bool), upper.T, upper)
            return state
        height = min(max(_TILE_ROWS, _TILE_CELLS // count), max(size, 1))
        space, product = np.empty(height * count), np.empty_like(state.products)
        for start in range(0, size, height):
            stop = min(start + height, size)
            tile = space[: (stop - start) * count].reshape(
                (-1, count) if x.by_rows else (count, -1)
            )
            glm_kernels.add_derivatives(
                *arguments, (start, stop, strip), (state.sums, tile, _NOTHING)
            )
            z = tile if x.by_rows else tile.T
            z = z if self.transform is None else z @ self.transform
            state.products += np.matmul(z.T, z, out=product)
        return state

    @np.errstate(all="ignore")
    def merge(self, earlier: Derivatives, later: Derivatives) -> Derivatives:
        return Derivatives(earlier.sums + later.sums, earlier.products + later.products)


class Largest(Summed):
    """A reduction whose state is an array of maxima."""

    label = "Fitting"

    def merge(self, earlier: Floats, later: Floats) -> Floats:
        return np.maximum(earlier, later)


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


def _contiguous(x: Matrix) -> Matrix:
    return x if x.contiguous else Matrix.of(x.take(np.arange(x.size)))


def _layout(x: Matrix) -> tuple[Any, ...]:
    return x.addresses, x.step, x.like, x.by_rows


def _vector(values: Array | None, length: int) -> Any:
    """As the one kind of array that the kernels are compiled for."""
    if values is None:
        return None
    require_length(values, length)
    ready = values.dtype == np.float64 and values.flags.carray
    return values if ready else np.array(values, np.float64)
