"""Each coefficient's standard error as a function of k, and the k that reaches a wanted one."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Floats, Ints
from keyrows.measuring.forecast import Forecast
from keyrows.measuring.rounds import Round, next_rows
from keyrows.measuring.study import Study
from keyrows.methods import Method, Spread, is_built_in
from keyrows.reductions.rows import Rows

_LARGEST_TRIED = 4000  # beyond so many rows, a variance is all but linear in 1/k
_ROWS_TO_AVERAGE, _MOST_DRAWS = 3000, 10


@dataclass(frozen=True)
class Curve:
    """The coefficients' variances for some k. The last k takes every row left."""

    k: Ints  # ascending
    variances: Floats  # a row for each k
    measured: int  # the rows that are in the fit before any new one

    def at(self, k: int) -> Floats:
        return self.variances[np.searchsorted(self.k, min(k, self.k[-1]))]

    def needed(self, place: int, variance: float) -> float:
        """The k at which a coefficient's variance falls this low; NaN if it never does.

        Between two of the k, the variance is taken to be linear in one over all rows measured.
        """
        own = self.variances[:, place]
        if not (reached := own <= variance).any():
            return np.nan
        last = int(reached.argmax())
        if not last or np.isinf(own[last - 1]):
            return float(self.k[last])
        pair = [last, last - 1]
        inverse = np.interp(variance, own[pair], 1 / (self.measured + self.k[pair]))
        return float(np.ceil(round(1 / inverse, 6)) - self.measured)


def trace_curve(
    study: Study, method: Method, ks: Sequence[int], wanted: Floats, sd: float | None, seed: int
) -> Curve:
    """Draw rows as `select` would for each k, and for others until the `wanted` variances are met.

    `wanted` is infinite for a coefficient of which nothing is asked.
    """
    largest = max([*ks, _LARGEST_TRIED if np.isfinite(wanted).any() else 1])
    spread = method if isinstance(method, Spread) else Spread()
    forecast = Forecast(Round.of(study, spread, largest, seed), sd)
    left, before = study.unchosen_count, len(study.counted_on or ())

    def mean_variances(k: int) -> Floats:
        # The rows that are already measured are the same in every draw, and add no noise.
        draws = min(math.ceil(_ROWS_TO_AVERAGE / (k + before)), _MOST_DRAWS) if k else 1
        samples = _samples(forecast.round, method, k, range(seed, seed + draws))
        variances = np.mean([forecast.variances(rows) for rows in samples], axis=0)
        return variances if k else np.where(study.unbounded, np.inf, variances)

    found = {k: mean_variances(k) for k in ks if k < left} | {left: forecast.of_all_rows()}
    wanted = np.where(found[left] <= wanted, wanted, np.inf)  # what no k can reach is given up
    k, step = (0, before // 2 + 1) if before else (2 * (study.long.width + 1), 0)
    while k < left and k <= _LARGEST_TRIED:
        if k not in found and _may_be_needed(k, found, wanted):
            found[k] = mean_variances(k)
        k = 2 * k or step
    order = sorted(found)
    return Curve(np.array(order), np.array([found[k] for k in order]), before)


def _may_be_needed(k: int, found: dict[int, Floats], wanted: Floats) -> bool:
    """Whether some wanted variance is first met between the nearest k on each side."""
    lower = max((own for own in found if own < k), default=None)
    upper = min(own for own in found if own > k)
    unmet = np.isfinite(wanted) if lower is None else found[lower] > wanted
    return bool((unmet & (found[upper] <= wanted)).any())


def _samples(round_: Round, method: Method, k: int, seeds: range) -> Iterator[Rows]:
    """One for each seed, or just one if the seed makes no difference."""
    yield (first := _in_the_fit(round_, method, k, seeds[0]))
    for seed in seeds[1:] if method.random or not is_built_in(method) else ():
        rows = _in_the_fit(round_, method, k, seed)
        if not method.random and np.array_equal(rows.index, first.index):
            return
        yield rows


def _in_the_fit(round_: Round, method: Method, k: int, seed: int) -> Rows:
    """The rows that would have a response after a round of k."""
    study = round_.study
    if not k and study.counted_on:
        return study.counted_on
    rows = round_.draw(k, seed) if method is round_.method else next_rows(study, method, k, seed)
    return study.without_blanks(rows)
