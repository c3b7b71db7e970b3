"""Two ways down a convex loss: Newton's method, and BFGS for passes that take only the gradient."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Floats
from keyrows.linalg import Basis
from keyrows.models.glm_objective import Objective
from keyrows.plane import Plane
from keyrows.reductions.glm_kernels import GAMMA
from keyrows.reductions.likelihood import Derivatives

_LOSS_ROUNDING = 1e-11  # of the loss's size, with room for the cancellation in η itself
_TRUSTED_MOVEMENT = 4.0  # a step that failed is cut to this, or else halved
_LONGEST_STEP = 1e100  # any longer, and η could overflow and be taken for an unusable row's
_MOST_RETREATS = 2
_MOST_BFGS_STEPS = 25
_STALLED = 1000.0  # times the size at which the steps would end


@dataclass(frozen=True)
class Point:
    plane: Plane
    loss: float

    def admits(self, trial: Derivatives) -> bool:
        """Whether the loss has not risen by more than rounding."""
        return bool(trial.loss - _LOSS_ROUNDING * trial.loss_size <= self.loss)


@dataclass(frozen=True)
class Iterate:
    """A plane, with the Newton step from it."""

    plane: Plane
    derivatives: Derivatives
    basis: Basis
    step: Floats
    decrement: float  # gᵀH⁻¹g, which is twice the fall in loss that the step promises
    arrival: float  # the movement of the whole Newton step that led here, or infinity


def newton_steps(
    objective: Objective, known: Point, start: Plane, passes: int
) -> Iterator[Iterate]:
    """Newton's iterates from `start`, which is drawn back towards `known` if its loss is higher.

    The first has the expected curvature, and the others the observed. They differ only under
    gamma, whose expected curvature is the same everywhere but would converge slowly.
    """
    step, whole, first = start.coefficients - known.plane.coefficients, False, True
    for done in range(passes):
        plane = known.plane + step
        derivatives, moved = objective.bend(plane, step if done else None, expected=first)
        admitted = known.admits(derivatives) or not step.any()  # whose loss may round otherwise
        if not (admitted and np.isfinite(derivatives.products).all()):
            far = 2 * _TRUSTED_MOVEMENT < moved < np.inf
            step, whole = step * (_TRUSTED_MOVEMENT / moved if far else 0.5), False
            if first and done >= _MOST_RETREATS:  # `start` need not lie downhill from `known`
                step = np.zeros_like(step)
            continue
        basis = objective.basis(plane, derivatives, expected=first)
        score = derivatives.score @ basis.whitener
        step = basis.whitener @ score
        yield Iterate(
            plane, derivatives, basis, step, float(score @ score), moved if whole else np.inf
        )
        if not np.isfinite(longest := np.abs(step).max()):
            return
        whole = longest <= _LONGEST_STEP and not (first and objective.family == GAMMA)
        step = step * (_LONGEST_STEP / max(longest, _LONGEST_STEP))
        known, first = Point(plane, derivatives.loss), False


def bfgs(
    objective: Objective,
    known: Point,
    start: Plane,
    whitener: Floats,
    size: Callable[[Plane, Floats], float],
    flat: float,
) -> tuple[Point, Plane]:
    """Take BFGS steps from `start`, until the step after the next should have a `size` below 1.

    Returns the best point that was seen, and the plane that the next step leads to. The curvature
    is first taken to be the identity in the coordinates of `whitener`. It gives up if the steps
    stay long although their decrement is below `flat`.
    """
    here = objective.slope(start)
    if not known.admits(here):
        return known, start
    known, score = Point(start, here.loss), here.score @ whitener
    inverse = np.eye(len(score))
    step, last = score, np.inf
    for _ in range(_MOST_BFGS_STEPS):
        length = size(known.plane, whitener @ step)
        if length > _STALLED and float(score @ step) < flat:  # as under separation
            break
        # Each step is shorter than the last by about the same factor.
        if length * (min(length / last, 1.0) if last < np.inf else 1.0) <= 1:
            return known, known.plane + whitener @ step
        there = objective.slope(plane := known.plane + whitener @ step)
        if not known.admits(there):
            step, last = step / 4, np.inf
            continue
        change = score - there.score @ whitener
        if not (bend := float(step @ change)) > 0:
            break
        turned = inverse @ change
        half = (step * (1 + change @ turned / bend) / 2 - turned) / bend
        inverse += np.outer(half, step) + np.outer(step, half)
        known, score, last = Point(plane, there.loss), score - change, length
        step = inverse @ score
    return known, known.plane
