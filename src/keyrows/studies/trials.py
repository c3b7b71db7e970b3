"""Timed runs of `fit` on one table, each scored."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from keyrows.api.choice import Choice
from keyrows.api.fit_result import Fit
from keyrows.api.fitting import fit
from keyrows.api.options import DataOptions
from keyrows.api.problem import Problem
from keyrows.errors import FormulaError, RankError, listing
from keyrows.methods import Method
from keyrows.methods.rank import lost_terms
from keyrows.models.base import Model
from keyrows.studies import fallback
from keyrows.studies.information import Information
from keyrows.studies.scoring import Target, TrueModel, canonical, exact_target
from keyrows.studies.simulation import Simulation
from keyrows.table.table import Table

Run = dict[str, Any]

IN_MEMORY_CELLS = 1 << 28  # a larger simulation goes to a temporary file
_FRESH_ROWS = 5000  # the thesis's test set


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
        start = time.perf_counter()
        return self._fit(None), time.perf_counter() - start

    def on_sample(self, method: Method, k: int, seed: int) -> tuple[Fit | None, float]:
        """The fit, or None if `fit` refuses the rows, and the seconds that it took to find out."""
        start = time.perf_counter()
        try:
            result = self._fit(k, method=method, seed=seed, main_effects=self.main_effects)
        except RankError:
            result = None
        return result, time.perf_counter() - start

    def _fit(self, k: int | None, **choice: Any) -> Fit:
        shared = {"family": self.model, "cov_type": self.cov_type, **vars(self.options)}
        return fit(self.data, self.formula, k, **choice, **shared)


class Trial:
    """One table, with all that its runs can share."""

    def __init__(
        self, call: FitCall, seed: int, efficiency: bool, truth: Simulation | None = None
    ) -> None:
        self.call, self.exact_fit = call, call.exact()[0]  # untimed, so it warms the timed one
        self.problem = call.problem()
        self._table = table = self.problem.table
        self.notes = list(self.exact_fit.notes)
        self._information, self._truth = Information(table, self.exact_fit, seed, efficiency), truth
        self._target = exact_target(table, self.exact_fit) if truth is None else self._true(truth)

    def exact(self) -> Run:
        result, seconds = self.call.exact()
        plane, target = result.estimate.plane, self._target
        if separated := self._is_separated(result):
            plane = fallback.shrunk(self._table, result.model)
        return {
            "seconds": seconds,
            **target.errors(plane),
            "coverage": np.nan if self._truth is None else target.coverage(result),
            "rows": self._table.counts.usable,
            "log_det": self._information.log_det,
            "lost_rank": False,
            "separated": separated,
        }

    def on_sample(self, method: Method, k: int, seed: int) -> Run:
        result, seconds = self.call.on_sample(method, k, seed)
        table, model = self._table, self.call.model
        run: Run = {"seconds": seconds}
        if result is None:
            choice = Choice.of(k, method, seed, self.call.main_effects, model)
            selection = choice.make(self.problem, table)
            lost_rank = bool(lost_terms(table, table.of(selection.design_rows)))
            separated = not lost_rank  # the other reason why `fit` refuses rows
        else:
            assert result.selection is not None
            selection, plane = result.selection, result.estimate.plane
            lost_rank, separated = False, self._is_separated(result)
            run["coverage"] = self._target.coverage(result)
            run["failed_check"] = float(result.check.failed) if result.check else np.nan
        rows = selection.design_rows
        if lost_rank:
            plane = fallback.minimum_norm(table, model, rows, method.takes_extremes)
        elif separated:
            plane = fallback.shrunk(table.of(rows), model)
        run |= {"lost_rank": lost_rank, "separated": separated}
        return run | self._target.errors(plane) | self._information.of(selection, not lost_rank)

    def _is_separated(self, result: Fit) -> bool:
        """Whether it lacks a finite estimate for a term that has one in the target."""
        return bool(np.isfinite(self._target.params[result.estimate.unbounded]).any())

    def _true(self, simulation: Simulation) -> Target:
        table = self._table
        response = table.design.formula.response
        if response is None or response.node != "y":
            raise FormulaError("A simulation's true model is of y, so the formula must be too.")
        truth = simulation.true_coefficients
        fitted = set(map(canonical, self.exact_fit.params.index))
        if absent := [term for term in truth if truth[term] and canonical(term) not in fitted]:
            self.notes.append(
                f"The formula lacks the true term(s) {listing(absent)}. The errors include any "
                "bias from that, and a term that is not in the true model has a true slope of 0."
            )
        fresh = replace(simulation, n=_FRESH_ROWS, seed=seed_of(simulation.seed, "fresh"))
        call = _in_memory(fresh, self.call)
        coded = Table.open(table.design, call.problem().reading.partitions, table.engine.in_process)
        rows = coded.take(np.arange(_FRESH_ROWS)).usable()
        eta = simulation.linear_predictor(call.data[simulation.columns].to_numpy())
        return TrueModel(table, self.call.model, simulation, rows, eta[rows.index])


def seed_of(*parts: int | str) -> int:
    """A seed that is unrelated to those of other parts."""
    return int(np.random.SeedSequence(list(repr(parts).encode())).generate_state(1)[0])


@contextmanager
def simulated(simulation: Simulation, call: FitCall) -> Iterator[FitCall]:
    """The call on a table that is drawn from the simulation, and lasts as long as the block."""
    if simulation.n * simulation.p <= IN_MEMORY_CELLS:
        yield _in_memory(simulation, call)
        return
    with TemporaryDirectory(prefix="keyrows-") as folder:
        simulation.write(path := Path(folder) / "simulated.parquet")
        yield replace(call, data=path)


def _in_memory(simulation: Simulation, call: FitCall) -> FitCall:
    x, y = simulation.arrays()
    frame = pd.DataFrame(x, columns=simulation.columns, copy=False)
    frame["y"] = y
    return replace(call, data=frame)
