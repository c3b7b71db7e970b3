"""Timed runs of `fit` on one table, each with its errors."""

from collections.abc import Iterable
from copy import copy
from typing import Any

import numpy as np
import pandas as pd

from keyrows.api.choice import Choice
from keyrows.api.fit_result import Fit
from keyrows.api.runs import EXACT, REFUSALS, RUN_COLUMNS
from keyrows.api.selection import Selection
from keyrows.inference.cluster_errors import OneClusterError
from keyrows.methods import Chosen, Method, is_built_in, name_of
from keyrows.methods.checking import as_chosen
from keyrows.methods.rank import lost_terms
from keyrows.plane import Plane
from keyrows.studies.comparing import fallback
from keyrows.studies.comparing.fit_call import FitCall
from keyrows.studies.comparing.information import Information
from keyrows.studies.comparing.scoring import exact_target
from keyrows.studies.comparing.truth import true_target
from keyrows.studies.simulation import Simulation
from keyrows.table.table import Table

Run = dict[str, Any]


class Trial:
    """One table, with its exact fit and the target from which errors are measured."""

    def __init__(
        self, call: FitCall, seed: int, efficiency: bool, simulation: Simulation | None = None
    ) -> None:
        self._call = call
        self.exact_fit, seconds = call.exact()
        # That fit serves as the first timed run, unless its time may include loading code.
        self._unreported_seconds: float | None = seconds
        assert self.exact_fit.problem is not None
        self.problem = self.exact_fit.problem
        self._table = table = self.problem.table
        self._information = Information(table, self.exact_fit, seed, efficiency)
        truth, notes = true_target(simulation, call, self.problem) if simulation else (None, [])
        notes += [str(table.where)] if table.where else []
        self.has_truth, self.notes = truth is not None, [*self.exact_fit.notes, *notes]
        self.weighted: set[str] = set()  # the labels of the methods that have returned weights
        self._noted: set[tuple[str, int]] = set()
        self._target = truth or exact_target(table, self.exact_fit)

    def warm_up(self, methods: Iterable[Method], k: int, seed: int) -> None:
        """Run each method once, so that no reported time includes loading its code."""
        self._unreported_seconds = None
        for method in methods:
            self._call.on_sample(method, k, seed)

    def exact(self, seed: int) -> Run:
        seconds = self._unreported_seconds or self._call.exact()[1]
        self._unreported_seconds = None
        result, rows = self.exact_fit, self._table.counts.usable
        separated = self._is_separated(result)
        plane = fallback.shrunk(self._table, result.model) if separated else result.estimate.plane
        return {
            "method": EXACT,
            "k": rows,
            "seed": seed,
            "seconds": seconds,
            **self._target.errors(plane),
            "coverage": self._target.coverage(result) if self.has_truth else np.nan,
            "rows": rows,
            "log_det": self._information.log_det,
            **_flags("separated" if separated else None),
        }

    def on_sample(self, label: str, method: Method, k: int, seed: int) -> Run:
        if not is_built_in(method):  # rows that `fit` refuses are asked for again below
            method = _answering_once(method)
        result, seconds = self._call.on_sample(method, k, seed)
        run: Run = {"method": label, "k": k, "seed": seed, "seconds": seconds}
        if isinstance(result, Fit):
            assert result.selection is not None
            selection = result.selection
            refusal = "separated" if self._is_separated(result) else None
            plane = self._fallback(refusal, selection, method) if refusal else result.estimate.plane
            run["coverage"] = self._target.coverage(result)
            run["failed_check"] = float(result.check.failed) if result.check else np.nan
        else:
            choice = Choice.of(k, method, seed, self._call.main_effects, self._call.model)
            selection = choice.make(self.problem, self._table)
            refusal = self._reason_for(result, selection)
            plane = self._fallback(refusal, selection, method)
        self._remember(label, selection)
        information = self._information.of(selection, full_rank=refusal != "lost_rank")
        return run | _flags(refusal) | self._target.errors(plane) | information

    def _remember(self, label: str, selection: Selection) -> None:
        """Keep the notes of one run for each method and k, since others differ only in figures."""
        if selection.weights is not None:
            self.weighted.add(label)
        if selection.notes and (label, selection.k) not in self._noted:
            self._noted.add((label, selection.k))
            self.notes += [note for note in selection.notes if note not in self.notes]

    def _reason_for(self, error: Exception, selection: Selection) -> str:
        if isinstance(error, OneClusterError):
            return "one_cluster"
        lost = lost_terms(self._table, self._table.of(selection.design_rows))
        return "lost_rank" if lost else "separated"

    def _fallback(self, refusal: str, selection: Selection, method: Method) -> Plane:
        """Coefficients to score, for rows that `fit` refuses."""
        table, model, rows = self._table, self._call.model, selection.design_rows
        if refusal == "lost_rank":
            took_extremes = method.takes_extremes and selection.weights is None
            return fallback.minimum_norm(table, model, rows, took_extremes)
        if refusal == "separated":
            return fallback.shrunk(table.of(rows), model)
        return model.solve(table.of(rows)).plane  # one cluster spoils only the standard errors

    def _is_separated(self, result: Fit) -> bool:
        """Whether it lacks a finite estimate for a term that has one in the target."""
        return bool(np.isfinite(self._target.params[result.estimate.unbounded]).any())


def runs_table(runs: list[Run]) -> pd.DataFrame:
    """Under a filter, simulated tables differ in size, so the exact fit's k is their mean."""
    table = pd.DataFrame(runs, columns=RUN_COLUMNS)
    is_exact = table.method == EXACT
    table.loc[is_exact, "k"] = round(table.k[is_exact].mean())
    return table


def _answering_once(method: Method) -> Method:
    """A copy that repeats its first answer, which a method that ignores its seed would not."""
    once = copy(method)
    answers: list[Chosen] = []
    choose = once.choose

    def first_answer(table: Table, k: int, seed: int) -> Chosen:
        if not answers:
            answers.append(as_chosen(choose(table, k, seed), name_of(method), table.size))
        return answers[0]

    vars(once)["choose"] = first_answer
    return once


def _flags(refusal: str | None) -> dict[str, bool]:
    return {name: name == refusal for name in REFUSALS}
