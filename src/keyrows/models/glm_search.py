"""Newton's method to the end: to a minimum, or to a proof that some rows are separated."""

from dataclasses import dataclass, replace

import numpy as np

from keyrows.errors import DataError
from keyrows.linalg import Basis
from keyrows.models.glm_objective import Objective
from keyrows.models.glm_steps import Iterate, Point, newton_steps
from keyrows.models.separation import without_aliases, without_separated
from keyrows.plane import Plane
from keyrows.reductions.glm_kernels import GAMMA

# A step that moves no η by more than this changes no row's curvature by a larger share, and
# leaves an error of its square. Under separation, each step moves some η by about 1.
SETTLED = 1e-5
# An outlier of 1e150, the largest that a table may hold, takes 700 steps of 1 in η to fade.
MOST_PASSES = 1000
_STALLED = 0.02  # the movement of a step of 1 at |η| = 750, past which nothing is left to fade
_FLAT = 1e-3  # a decrement below this many rows' worth of loss calls for a look at separation
_LOOK_AGAIN = 1e-3  # and so does each further fall by this factor, while the steps stay long


@dataclass(frozen=True)
class Minimum:
    objective: Objective  # without the rows that proved to be separated
    plane: Plane
    basis: Basis  # of the expected curvature
    loss: float
    squared_residuals: float


def tolerance(family: int) -> float:
    """The movement allowed to the last step on a large table.

    Standard errors are off by at most half of it. Under gamma they are not, but a step on the
    expected curvature does not square the error, so the coefficients may be off by as much.
    """
    return 1e-6 if family == GAMMA else 1e-4


def search(objective: Objective, known: Point, start: Plane, near: bool = False) -> Minimum:
    """Minimise from `start`. If that is thought to be `near`, each step is tried as the last.

    Convergence is judged by how far a step moves η in any row. The decrement cannot tell, since it
    also vanishes under separation, and while one outlier holds all the curvature of a term.
    """
    table = objective.table
    # Newton's method squares the movement. From files, trusting that saves a pass.
    last_but_one = SETTLED if table.resident else SETTLED**0.5 / 2
    settled, flat, first = tolerance(objective.family), flat_decrement(objective), None
    for here in newton_steps(objective, known, start, MOST_PASSES):
        first = first or here
        faded = objective.has_faded(here.basis)
        moved, done = here.arrival, here.arrival <= last_but_one
        if near and not done:  # a read to measure this step is cheaper than the next curvature
            moved = objective.movement(here.plane, here.step, settled)
            done = moved <= settled
        if done and not faded:
            return _minimum(objective, here, first if objective.family == GAMMA else here)
        stalled = here.decrement <= flat and _STALLED < moved < np.inf
        if objective.family != GAMMA and objective.ridge is None and (faded or stalled):
            if found := without_faded(objective, here):
                rest, plane = found
                return search(rest, Point(plane, np.inf), plane, near)
            flat = _LOOK_AGAIN * here.decrement
        if faded and here.arrival <= SETTLED:
            break
    raise DataError(
        "The fit did not converge. Look for extreme values in the response, the predictors or the "
        "offset, and for terms that nearly repeat each other."
    )


def without_faded(objective: Objective, here: Iterate) -> tuple[Objective, Plane] | None:
    """If the rows near their limit prove to be separated: the rest, and a plane to begin from."""
    # The pulls of the separated rows add up to about the decrement.
    pull = max(10 * here.decrement, 1e-8 * _row_worth(objective))
    rest = without_separated(objective, here, pull)
    return (rest, here.plane + -rest.separating[-1].coefficients) if rest else None


def flat_decrement(objective: Objective) -> float:
    """Below this decrement the loss has all but stopped falling."""
    return _FLAT * _row_worth(objective)


def _row_worth(objective: Objective) -> float:
    """A weight that is usual for a row, less if the responses of a Poisson model are small."""
    moments = objective.table.moments
    largest = moments.y_squares(about_mean=False) / (moments.weight * moments.y_mean or np.inf)
    return moments.weight / moments.count * (min(largest, 1.0) or 1.0)


def _minimum(objective: Objective, last: Iterate, expected: Iterate) -> Minimum:
    plane, basis = last.plane + last.step, expected.basis
    if basis.aliased.any():
        span = objective.span.basis
        if (span.kept == basis.kept).all():
            basis = replace(basis, null=span.null)
        plane = without_aliases(plane, basis.null, basis.kept)
    loss = last.derivatives.loss - last.decrement / 2
    return Minimum(objective, plane, basis, loss, last.derivatives.squared_residuals)
