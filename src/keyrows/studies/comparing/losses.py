"""How much more loss one set of predictions has than another, under each model."""

from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Array, Floats
from keyrows.models.base import Model
from keyrows.models.glm import GLM
from keyrows.models.quantile import Quantile
from keyrows.plane import Plane
from keyrows.reductions.array_states import Summed
from keyrows.reductions.block import Block
from keyrows.reductions.likelihood import linear_predictor, row_terms

_OVERFLOW = 1e140  # the square of a larger error, summed over runs, would be out of range


@np.errstate(over="ignore", invalid="ignore")
def row_gaps(model: Model, y: Array, target: Floats, fitted: Floats) -> Floats:
    """For each row, the excess loss of the fitted η, and the squared gap between the predictions.

    Either is infinite where a mean overflows, or nearly does.
    """
    excess = _losses(model, y, fitted) - _losses(model, y, target)
    gaps = np.array([excess, (model.mean(fitted) - model.mean(target)) ** 2])
    return np.where(gaps < _OVERFLOW, gaps, np.inf)


def _losses(model: Model, y: Array, eta: Floats) -> Floats:
    """On the scale of the deviance, apart from a term in y alone."""
    if isinstance(model, GLM):
        return 2 * row_terms(model.code, y, eta).loss
    residual = y - eta
    if isinstance(model, Quantile):
        return residual * (model.quantile - (residual < 0))
    return residual**2


@dataclass(frozen=True)
class Gaps(Summed):
    """The weighted sums of `row_gaps` over the usable rows."""

    model: Model
    target: Plane
    fitted: Plane

    def start(self) -> Floats:
        return np.zeros(2)

    @np.errstate(over="ignore")
    def add(self, state: Floats, block: Block) -> Floats:
        usable, weights = block.usable(), block.weights
        etas = (linear_predictor(block, plane)[usable] for plane in (self.target, self.fitted))
        gaps = row_gaps(self.model, block.response[usable], *etas)
        return state + (gaps.sum(axis=1) if weights is None else gaps @ weights[usable])
