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
from keyrows.studies.scoring import ExactFit, Information, Target, TrueModel, canonical
from keyrows.studies.simulation import Simulation
from keyrows.table.table import Table

Run = dict[str, Any]

IN_MEMORY_CELLS = 1 << 28  # a larger simulation goes to a temporary file
_FRESH_ROWS = 5000  # the thesis's test set


@dataclass(frozen=True)
class FitCall:
    """What a user would pass to `fit`, apart from k, the method and the seed."""

    data: Any
    model: Any
    options: DataOptions
    main_effects: bool

    def problem(self) -> Problem:
        return Problem.open(self.data, self.model, self.options)

    def exact(self) -> tuple[Fit, float]:
        start = time.perf_counter()
        return fit(self.data, self.model, **vars(self.options)), time.perf_counter() - start

    def on_sample(self, method: Method, k: int, seed: int) -> tuple[Fit | None, float]:
        """The fit, or None if the rows lost rank, and the seconds that it took to find out."""
        options = {"main_effects": self.main_effects, **vars(self.options)}
        start = time.perf_counter()
        try:
            result = fit(self.data, self.model, k, method=method, seed=seed, **options)
        except RankError:
            result = None
        return result, time.perf_counter() - start


class Trial:
    """One table, with all that its runs can share."""

    def __init__(
        self, call: FitCall, seed: int, efficiency: bool, truth: Simulation | None = None
    ) -> None:
        self.call, self.exact_fit = call, call.exact()[0]  # untimed, so it warms the timed one
        self.problem = call.problem()
        self._table = table = self.problem.table
        self.notes = list(self.exact_fit.notes)
        self._information, self._truth = Information(table, seed, efficiency), truth
        self._target = ExactFit(table, self.exact_fit) if truth is None else self._true(truth)

    def exact(self) -> Run:
        result, seconds = self.call.exact()
        table, target = self._table, self._target
        return {
            "seconds": seconds,
            **target.errors(result.estimate.plane),
            "coverage": np.nan if self._truth is None else target.coverage(result),
            "rows": result.nobs,
            "log_det": table.basis.log_det,
            "lost_rank": False,
        }

    def on_sample(self, method: Method, k: int, seed: int) -> Run:
        result, seconds = self.call.on_sample(method, k, seed)
        target = self._target
        if result is None:
            choice = Choice(k, method, seed, self.call.main_effects)
            selection = choice.make(self.problem, self._table)
            scores = target.errors(
                target.minimum_norm(selection.design_rows, method.takes_extremes)
            )
        else:
            assert result.selection is not None
            selection = result.selection
            scores = target.errors(result.estimate.plane)
            scores["coverage"] = target.coverage(result)
            scores["failed_check"] = float(result.check.failed) if result.check else np.nan
        information = self._information.of(selection, full_rank=result is not None)
        return {"seconds": seconds, **scores, **information, "lost_rank": result is None}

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
        seed = seed_of(simulation.seed, "fresh")
        fresh = _in_memory(replace(simulation, n=_FRESH_ROWS, noise=0.0, seed=seed), self.call)
        coded = Table.open(
            table.design, fresh.problem().reading.partitions, table.engine.in_process
        )
        rows = coded.take(np.arange(_FRESH_ROWS)).usable()
        return TrueModel(table, truth, simulation.noise, rows)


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
