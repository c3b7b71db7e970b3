"""The function that a GLM minimises on a table, and the rank of its curvature."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy.linalg import lapack

from keyrows.arrays import Floats, Mask
from keyrows.layout import INTERCEPT, ONE_AND_X
from keyrows.linalg import Basis, decompose
from keyrows.plane import Plane
from keyrows.reductions.base import Reduction, State, Together
from keyrows.reductions.block import Block
from keyrows.reductions.gram import Gram
from keyrows.reductions.likelihood import Derivatives, Differentiate, Movement
from keyrows.reductions.separated_rows import Excluding, moved_by
from keyrows.table.table import Table

_MOST_INFLATION = 20.0  # single precision then leaves about six digits of a standard error
_SINGLE_RANGE = (1e-20, 1e30)  # of a sum of squares
_FEWEST_FOR_SINGLE = 20  # columns; with fewer, the cross products are a small part of a pass


def suits_single_precision(curvature: Floats, slack: float = 1.0) -> bool:
    """Whether it is so well conditioned, and of such a size, that float32 can sum it."""
    squares, (least, most) = np.diag(curvature), _SINGLE_RANGE
    if len(squares) < _FEWEST_FOR_SINGLE or not ((least < squares) & (squares < most)).all():
        return False
    roots = np.sqrt(squares)
    factor, failed = lapack.dpotrf(curvature / roots / roots[:, None])
    return not failed and bool(np.diag(lapack.dpotri(factor)[0]).max() <= slack * _MOST_INFLATION)


@dataclass(frozen=True)
class Ridge:
    """Adds (β - prior)ᵀ matrix (β - prior) / 2 to the loss."""

    prior: Floats
    matrix: Floats


@dataclass(frozen=True)
class Span:
    """The column space of some rows, whatever their curvature."""

    basis: Basis
    lengths: Floats  # of the columns (1, x - center)


@dataclass
class Objective:
    """The weighted loss of the rows that none of the `separating` directions moves."""

    family: int
    table: Table
    separating: tuple[Plane, ...] = ()
    ridge: Ridge | None = None
    try_single: bool = False  # whether the first curvature is tried in single precision
    known_span: Span | None = None  # of these rows, once it has been found
    estimable: Mask | None = None  # the columns that all rows keep, once some are separated
    _aliased: Mask | None = field(default=None, init=False)  # once a curvature has shown any

    def __post_init__(self) -> None:
        if self.ridge is not None:  # whose rounding would otherwise pass for rank
            self._note_aliased()

    def scan(self, reduction: Reduction[State]) -> State:
        if self.separating:
            reduction = Excluding(reduction, partial(moved_by, self.separating))
        return self.table.scan(reduction)

    def slope(self, plane: Plane) -> Derivatives:
        """The loss and its gradient."""
        return self._penalised(self.scan(Differentiate(self.family, plane)), plane)

    def bend(self, plane: Plane, step: Floats | None, expected: bool) -> tuple[Derivatives, float]:
        """With the curvature too. The same pass finds the movement of the step that led here."""
        curved = Differentiate(self.family, plane, curved=True, expected=expected)
        if step is None:
            return self._penalised(self._first_curvature(curved), plane), np.inf
        derivatives, moved = self.scan(Together(curved, Movement(plane + -step, step)))
        return self._penalised(derivatives, plane), float(moved[0])

    def _first_curvature(self, curved: Differentiate) -> Derivatives:
        if self.try_single and not self.separating:
            derivatives = self.scan(replace(curved, precision=np.float32))
            if suits_single_precision(derivatives.products, slack=2.0):
                return derivatives
        return self.scan(curved)

    def movement(self, plane: Plane, step: Floats, negligible: float = 0.0) -> float:
        return float(self.scan(Movement(plane, step, negligible))[0])

    def basis(self, plane: Plane, derivatives: Derivatives, expected: bool) -> Basis:
        """Of the curvature. Columns that are known to be aliased cost no second pass."""

        def products(turn: Floats | None) -> Floats:
            if turn is None:
                own = np.zeros((len(plane.coefficients) + 1,) * 2)  # with no response
                own[ONE_AND_X, ONE_AND_X] = derivatives.products
                if self._aliased is not None:
                    own[:-1][self._aliased] = own.T[:-1][self._aliased] = 0.0
                return own
            turn = turn[ONE_AND_X]
            own = self.scan(Differentiate(self.family, plane, True, expected, turn)).products
            return own if self.ridge is None else own + turn.T @ self.ridge.matrix @ turn

        return self._factored(products)[0]

    def has_full_rank(self, basis: Basis) -> bool:
        return basis.rank == self.table.width + self.table.intercept

    def has_faded(self, basis: Basis) -> bool:
        """Whether the curvature has vanished along some direction that the rows span."""
        if self.has_full_rank(basis):
            return False
        self._note_aliased()
        return basis.rank < self.span.basis.rank

    def _note_aliased(self) -> None:
        self._aliased = ~self.span.basis.kept
        self._aliased[INTERCEPT] = False

    @property
    def span(self) -> Span:
        if self.known_span is None:
            self.known_span = self.span_without(None) if self.separating else self._span_of_table()
        return self.known_span

    def _span_of_table(self) -> Span:
        basis, moments = self.table.basis, self.table.moments
        squares = np.append(1.0, moments.mean_squares(self.table.origin.x))
        return Span(basis, np.sqrt(moments.weight * squares))

    def span_without(self, excluded: Callable[[Block], Mask] | None) -> Span:
        def products(turn: Floats | None) -> Floats:
            gram = Gram(self.table.origin, turn)
            return self.scan(gram if excluded is None else Excluding(gram, excluded))

        return Span(*self._factored(products))

    def _factored(self, products: Callable[[Floats | None], Floats]) -> tuple[Basis, Floats]:
        plain = products(None)
        intercept = self.table.intercept and plain[0, 0] > 0  # false if no rows are left
        basis = decompose(
            lambda turn: plain if turn is None else products(turn), self.table.origin.x, intercept
        )
        return basis, np.sqrt(np.diag(plain)[ONE_AND_X])

    def _penalised(self, derivatives: Derivatives, plane: Plane) -> Derivatives:
        if self.ridge is not None:
            gap = plane.coefficients - self.ridge.prior
            pull = self.ridge.matrix @ gap
            derivatives.penalise(float(gap @ pull) / 2, pull, self.ridge.matrix)
        return derivatives
