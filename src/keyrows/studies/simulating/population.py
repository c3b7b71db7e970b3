"""The distribution from which a simulation draws its rows, a block at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Floats
from keyrows.engines.threads import Threads
from keyrows.studies.simulating.noise import Noise
from keyrows.studies.simulating.outliers import Outliers
from keyrows.studies.simulating.predictors import Predictors
from keyrows.studies.simulating.responses import GAUSSIAN, RESPONSES
from keyrows.studies.simulating.true_terms import TrueTerms

# Each block has its own random stream, so changing these changes every simulated table.
_BLOCK_CELLS = 1 << 22
_BLOCK_ROWS = 1 << 16


@dataclass(frozen=True)
class Population:
    """The joint distribution of the predictors and the response."""

    predictors: Predictors
    shift: float  # added to every predictor
    terms: TrueTerms
    intercept: float
    family: str
    noise: Noise
    outliers: Outliers | None

    def linear_predictor(self, x: Floats) -> Floats:
        return self.terms(x) + self.intercept

    def arrays(self, n: int, seed: int) -> tuple[Floats, Floats]:
        x, y = np.empty((n, self.predictors.width)), np.empty(n)
        spans = list(self._spans(n))
        Threads().map(lambda rows: self._fill(x[rows], y[rows], seed, rows.start), spans)
        return x, y

    def blocks(self, n: int, seed: int) -> Iterator[tuple[Floats, Floats]]:
        for rows in self._spans(n):
            size = rows.stop - rows.start
            x, y = np.empty((size, self.predictors.width)), np.empty(size)
            self._fill(x, y, seed, rows.start)
            yield x, y

    def _spans(self, n: int) -> Iterator[slice]:
        step = max(1, min(_BLOCK_ROWS, _BLOCK_CELLS // self.predictors.width))
        return (slice(start, min(start + step, n)) for start in range(0, n, step))

    def _fill(self, x: Floats, y: Floats, seed: int, first_row: int) -> None:
        rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[first_row]))
        self.predictors.fill(x, rng)
        if self.shift:
            x += self.shift
        if self.family == GAUSSIAN:
            np.add(self.terms(x), self.noise.draw(self.intercept, x, rng), out=y)
        else:
            y[:] = RESPONSES[self.family].draw(self.linear_predictor(x), self.noise.scale, rng)
        if self.outliers:  # last, so that the other rows are those of the table without them
            self.outliers.spoil(x, y, rng)
