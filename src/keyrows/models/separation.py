"""Separation: a direction of the coefficients that lowers the loss of some rows and moves no other.

The estimate is then infinite. Its finite part is the fit to the rows that do not move (Geyer's
limiting model), and a term has an estimate only if those rows determine it.
"""

from dataclasses import replace

import numpy as np

from keyrows.arrays import Floats, Mask
from keyrows.layout import INTERCEPT, SLOPES
from keyrows.models.glm_objective import Objective, Span
from keyrows.models.glm_steps import Iterate
from keyrows.plane import Plane, shifted
from keyrows.reductions.separated_rows import Faded, Verdict

_LIMIT = 40.0  # the |η| at which a probability is 0 or 1 to rounding
_PART = 1e-7  # a column with less of a part in a null vector is there only by rounding
_MOST_GUESSES = 8


def without_separated(objective: Objective, here: Iterate, pull: float) -> Objective | None:
    """With one more direction that is proved, on every row, to separate. None if none is found.

    The guess is the part of the plane that only the faded rows determine. If it harms some rows,
    they no longer count as faded, and the next guess leaves them where they are.
    """
    plane, refuted = here.plane, list[Plane]()
    whole = here.basis if objective.has_full_rank(here.basis) else objective.span.basis
    estimable = whole.kept if objective.estimable is None else objective.estimable
    for _ in range(_MOST_GUESSES):
        rest = objective.span_without(Faded(objective.family, plane, pull, tuple(refuted)))
        free = _null_vectors(rest, whole.kept)
        if not free.shape[1]:
            return None
        # Least squares over all rows, in coordinates in which they are orthonormal.
        root = np.linalg.inv(whole.whitener[whole.kept])
        own = without_aliases(plane, whole.null, whole.kept).coefficients
        axes, triangle = np.linalg.qr(root @ free[whole.kept])
        amounts = np.linalg.solve(triangle, axes.T @ (root @ own[whole.kept]))
        direction = Plane(plane.center, free @ amounts)
        harms, moves, _ = objective.scan(Verdict(objective.family, plane, direction))
        if not harms:
            # If the rest lack only this direction, the rows that it leaves alone span the same.
            span, separating = rest if free.shape[1] == 1 else None, objective.separating
            found = replace(
                objective, separating=(*separating, direction), known_span=span, estimable=estimable
            )
            return found if moves else None
        refuted.append(direction)
    return None


def at_limit(objective: Objective, plane: Plane) -> Plane:
    """The plane, moved along each separating direction until the rows of that are at their limit.

    A direction may harm the rows of an earlier one, so the earlier ones come last.
    """
    for count, direction in reversed(list(enumerate(objective.separating))):
        earlier = replace(objective, separating=objective.separating[:count], known_span=None)
        *_, multiple = earlier.scan(Verdict(objective.family, plane, direction, _LIMIT))
        plane += multiple * direction.coefficients
    return plane


def unbounded_terms(objective: Objective, center: Floats) -> Mask:
    """Which coefficients, with the intercept at x = 0, only the separated rows could determine."""
    rest, estimable = objective.span, objective.estimable
    assert estimable is not None
    free = _null_vectors(rest, estimable)
    parts = np.abs(free) * rest.lengths[:, None]
    involved = (parts > _PART * parts.max(axis=0)) | ((free != 0) & ~rest.basis.kept[:, None])
    free = np.where(involved, free, 0.0)
    cancelling = np.abs(free[INTERCEPT]) + np.abs(center) @ np.abs(free[SLOPES])
    involved[INTERCEPT] = np.abs(shifted(free, -center)[INTERCEPT]) > _PART * cancelling
    return np.asarray(involved.any(axis=1) & estimable)


def without_aliases(plane: Plane, null: Floats, kept: Mask) -> Plane:
    """The same η in every row that `null` is null on, with zeros for the aliased columns."""
    return plane + -null @ plane.slopes[~kept[SLOPES]]


def _null_vectors(rest: Span, among: Mask) -> Floats:
    """One for each of these columns that the rest of the rows do not keep."""
    if not rest.basis.rank:  # there may be no rows, and then even the intercept is free
        return np.eye(len(among))[:, among]
    return rest.basis.null[:, among[SLOPES][rest.basis.aliased]]
