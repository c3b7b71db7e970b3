"""The call of `fit` that a comparison repeats and times."""

import time
from dataclasses import dataclass
from typing import Any

from keyrows.api.fit_result import Fit
from keyrows.api.fitting import fit
from keyrows.api.options import DataOptions
from keyrows.api.problem import Problem
from keyrows.errors import KeyrowsError, RankError
from keyrows.inference.cluster_errors import OneClusterError
from keyrows.methods import Method
from keyrows.models.base import Model


@dataclass(frozen=True)
class FitCall:
    """What a user would pass to `fit`, apart from k, the method and the seed."""

    data: Any
    formula: Any
    model: Model
    options: DataOptions
    main_effects: bool
    cov_type: str | None

    def problem(self) -> Problem:
        return Problem.open(self.data, self.formula, self.options, self.model)

    def exact(self) -> tuple[Fit, float]:
        """The fit to all rows, and the seconds that it took."""
        start = time.perf_counter()
        return self._fit(None), time.perf_counter() - start

    def on_sample(self, method: Method, k: int, seed: int) -> tuple[Fit | KeyrowsError, float]:
        """The fit, or the error with which `fit` refused the chosen rows, and the seconds."""
        result: Fit | KeyrowsError
        start = time.perf_counter()
        try:
            result = self._fit(k, method=method, seed=seed, main_effects=self.main_effects)
        except (RankError, OneClusterError) as refusal:
            result = refusal.with_traceback(None)  # whose frames would keep the table in memory
        return result, time.perf_counter() - start

    def _fit(self, k: int | None, **choice: Any) -> Fit:
        shared = {"family": self.model, "cov_type": self.cov_type, **vars(self.options)}
        return fit(self.data, self.formula, k, **choice, **shared)
