"""What a GLM needs of the responses alone: their range, and the constants of its likelihood."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, xlogy

from keyrows.arrays import Array, Floats, Mask
from keyrows.jit import kernel
from keyrows.reductions.array_states import Summed
from keyrows.reductions.base import Reduction
from keyrows.reductions.block import Block
from keyrows.reductions.glm_kernels import BINOMIAL, POISSON
from keyrows.reductions.likelihood import row_terms
from keyrows.reductions.roles import WEIGHTS, Role

_COUNTS = np.arange(256.0)  # those whose logarithms are looked up
_COUNT_TERMS = np.column_stack([_COUNTS - xlogy(_COUNTS, _COUNTS), -gammaln(_COUNTS + 1)])


@dataclass
class ResponseSums:
    """Over the usable rows, with their weights w, responses y and offsets o."""

    faults: int  # how many responses are out of range
    first_fault: float
    sums: Floats

    @property
    def total(self) -> float:
        """Σ w y."""
        return float(self.sums[0])

    @property
    def least_loss(self) -> float:
        """That of the saturated model, whose means are the responses."""
        return float(self.sums[1])

    @property
    def constant(self) -> float:
        """The terms of the log-likelihood that have no parameter in them. Not for gamma."""
        return float(self.sums[2])

    @property
    def exposure(self) -> float:
        """Σ w exp(o), or under gamma Σ w y exp(-o). Zero if there is no offset."""
        return float(self.sums[3])

    @property
    def offset_total(self) -> float:
        """Σ w y o under Poisson, and otherwise Σ w o."""
        return float(self.sums[4])


@dataclass(frozen=True)
class SumResponses(Reduction[ResponseSums]):
    family: int
    label = "Fitting"
    any_order = True

    def start(self) -> ResponseSums:
        return ResponseSums(0, math.inf, np.zeros(5))

    @np.errstate(all="ignore")  # a response out of range is reported once the pass is over
    def add(self, state: ResponseSums, block: Block) -> ResponseSums:
        usable = block.usable_mask()
        y, weights = _among(block.response, usable), _weights(block, usable)
        faults, first = _add_responses(self.family, y, weights, state.sums)
        if faults:
            first = block.start + (first if usable is None else int(np.flatnonzero(usable)[first]))
            state.faults, state.first_fault = state.faults + faults, min(state.first_fault, first)
        if block.offset is not None:
            offset, w = _among(block.offset, usable), weights if len(weights) else np.ones(len(y))
            if self.family == POISSON:
                state.sums[3:] += w @ np.exp(offset), (w * y) @ offset
            else:
                state.sums[3:] += (w * y) @ np.exp(-offset), w @ offset
        return state

    def merge(self, earlier: ResponseSums, later: ResponseSums) -> ResponseSums:
        first = min(earlier.first_fault, later.first_fault)
        return ResponseSums(earlier.faults + later.faults, first, earlier.sums + later.sums)


@dataclass(frozen=True)
class NullTerms(Summed):
    """The weighted sums of the loss, residual and curvature where η is a level plus the offset."""

    family: int
    level: float
    label = "Fitting"

    def start(self) -> Floats:
        return np.zeros(3)

    @np.errstate(over="ignore")  # at a level that is far off
    def add(self, state: Floats, block: Block) -> Floats:
        usable = block.usable_mask()
        y, weights = _among(block.response, usable), _weights(block, usable)
        offset = np.zeros(len(y)) if block.offset is None else _among(block.offset, usable)
        terms = row_terms(self.family, y, offset + self.level)
        return state + np.array([own @ weights if len(weights) else own.sum() for own in terms])


@dataclass(frozen=True)
class GammaShapes(Summed):
    """Σ f (shape_term(w / dispersion) - log y), for frequency weights f and other weights w."""

    dispersion: float
    label = "Fitting"

    def start(self) -> Floats:
        return np.zeros(1)

    def add(self, state: Floats, block: Block) -> Floats:
        usable, weights = block.usable_mask(), block.product_of(WEIGHTS - {Role.FREQUENCY})
        assert weights is not None
        terms = shape_term(_among(weights, usable) / self.dispersion)
        terms -= np.log(_among(block.response, usable))
        if (frequency := block.values.get(Role.FREQUENCY)) is not None:
            terms *= _among(frequency, usable)
        return state + terms.sum()


def shape_term(shape: Array) -> Floats:
    """k log k - k - log Γ(k). For large k its terms cancel, and Stirling's series is exact."""
    stirling = np.log(shape / (2 * np.pi)) / 2 - 1 / (12 * shape)
    return np.where(shape > 1e4, stirling, shape * (np.log(shape) - 1) - gammaln(shape))


def _among(values: Array, usable: Mask | None) -> Floats:
    return np.ascontiguousarray(values if usable is None else values[usable], np.float64)


def _weights(block: Block, usable: Mask | None) -> Floats:
    """Empty if all are 1."""
    weights = block.weights
    return np.empty(0) if weights is None else _among(weights, usable)


@kernel
def _add_responses(family: int, y: Floats, weights: Floats, sums: Floats) -> tuple[int, int]:
    """Add to the first three sums. Returns the count of those out of range, and the first."""
    total = least = constant = 0.0
    faults, first = 0, 0
    for i in range(len(y)):
        value, w = y[i], weights[i] if len(weights) else 1.0
        total += w * value
        if family == BINOMIAL:
            if value * (1 - value) == 0:
                continue
            if 0 < value < 1:
                least -= w * (value * math.log(value) + (1 - value) * math.log1p(-value))
                constant -= w * (math.lgamma(1 + value) + math.lgamma(2 - value))
                continue
        elif family == POISSON:
            if 0 <= value < len(_COUNTS) and value == int(value):
                least += w * _COUNT_TERMS[int(value), 0]
                constant += w * _COUNT_TERMS[int(value), 1]
                continue
            if value > 0:
                least += w * value * (1 - math.log(value))
                constant -= w * math.lgamma(1 + value)
                continue
        elif value > 0:
            least += w * (1 + math.log(value))
            continue
        faults, first = faults + 1, first if faults else i
    sums[0], sums[1], sums[2] = sums[0] + total, sums[1] + least, sums[2] + constant
    return faults, first
