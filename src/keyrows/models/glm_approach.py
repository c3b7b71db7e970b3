"""From a pilot to near the minimum on all rows, at less cost than Newton's method there."""

from dataclasses import replace

import numpy as np

from keyrows.arrays import Floats
from keyrows.models.glm_objective import Objective, suits_single_precision
from keyrows.models.glm_search import flat_decrement, tolerance, without_faded
from keyrows.models.glm_steps import Iterate, Point, bfgs, newton_steps
from keyrows.plane import Plane
from keyrows.reductions.glm_kernels import GAMMA
from keyrows.reductions.separated_rows import Verdict
from keyrows.table.table import Table

_PILOT_PASSES = 40
_MARGIN = 0.4  # BFGS aims inside the tolerance, since to miss it costs a pass for the curvature
_LONG_STEP = 0.3  # in η. Near a finite minimum, Newton's steps soon become shorter


def approach(
    objective: Objective, pilot: Table, known: Point, start: Plane
) -> tuple[Objective, Point, Plane]:
    """Fit the pilot, and where a gradient costs only a read, go on with BFGS on all rows.

    Returns the objective without any rows that proved to be separated, the best point that was
    seen, and the plane to try next.
    """
    table, rough = objective.table, Objective(objective.family, pilot)
    # The pilot's own error is a row's worth for each term. To stop there also keeps finite a level
    # that is separated only in the pilot.
    enough = table.moments.weight / pilot.size * min(1.0, max(table.moments.y_mean, 1e-3))
    null_loss = rough.slope(known.plane).loss
    if (last := _fit(rough, Point(known.plane, null_loss), start, enough)) is None:
        return objective, known, start
    # If the terms explain next to nothing, the pilot's fit loses on all rows about what it seems to
    # gain over the null model. It is a good start all the same.
    gain = max(null_loss - last.derivatives.loss + last.decrement / 2, 0.0)
    known = Point(known.plane, known.loss + min(4 * gain, 0.1 * last.derivatives.loss_size))
    flat = flat_decrement(objective) / 8
    if found := _separation(rough, last, flat, enough):
        rest, direction = found[0], found[0].separating[0]
        harms, moves, _ = objective.scan(Verdict(objective.family, last.plane, direction))
        if moves and not harms:
            objective, (rough, last) = replace(rest, table=table), found
    plane, whitener = last.plane + last.step, last.basis.whitener
    if not table.resident:
        return objective, known, plane
    objective.try_single = suits_single_precision(last.derivatives.products)

    def size(plane: Plane, step: Floats) -> float:
        """The pilot holds the far rows, so its movement is nearly that of all rows."""
        return rough.movement(plane, step) / (_MARGIN * tolerance(objective.family))

    return objective, *bfgs(objective, known, plane, whitener, size, flat)


def _fit(rough: Objective, known: Point, start: Plane, enough: float) -> Iterate | None:
    last = None
    for last in newton_steps(rough, known, start, _PILOT_PASSES):
        if last.decrement <= enough:
            break
    return last


def _separation(
    rough: Objective, last: Iterate, flat: float, enough: float
) -> tuple[Objective, Iterate] | None:
    """If some of the pilot's rows are separated: its objective without them, and the fit of that.

    Each step then moves those rows by about 1, and divides the decrement by e. So after two such
    steps, one leap goes as far as the decrement `flat`.
    """
    # What the pilot shows of the rank holds for all rows only if it has every direction.
    if rough.family == GAMMA or not rough.has_full_rank(last.basis):
        return None
    for leaping in (False, False, True):
        if last.decrement <= flat or rough.movement(last.plane, last.step) < _LONG_STEP:
            return None
        leap = last.step * (np.log(last.decrement / flat) if leaping else 1.0)
        known = Point(last.plane, last.derivatives.loss)
        if (reached := next(newton_steps(rough, known, last.plane + leap, 1), None)) is None:
            return None
        last = reached
    if (found := without_faded(rough, last)) is None:
        return None
    rest, plane = found
    fit = _fit(rest, Point(plane, np.inf), plane, enough)
    return (rest, fit) if fit else None
