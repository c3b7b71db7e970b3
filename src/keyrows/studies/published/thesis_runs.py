"""The settings of the thesis's second chapter, each as a function that gives its runs."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from keyrows.api.options import DataOptions
from keyrows.api.problem import Problem
from keyrows.api.selecting import select
from keyrows.arrays import Floats
from keyrows.engines.blas import serial_blas
from keyrows.errors import KeyrowsWarning
from keyrows.methods import METHODS
from keyrows.models.least_squares import LEAST_SQUARES
from keyrows.studies.comparison_result import RUN_COLUMNS
from keyrows.studies.fit_call import FitCall
from keyrows.studies.published.study import by_distribution
from keyrows.studies.published.timing import timed_runs
from keyrows.studies.simulated_tables import drawn, table_of
from keyrows.studies.simulation import Simulation
from keyrows.studies.trials import EXACT, Trial

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Measure = Callable[..., pd.DataFrame]

K, P = 1000, 50
_METHODS = ("ssda", "iboss")
_TRUE = ", true variables"


def race(n: int, distribution: str, correlation: float = 0.5, **options: Any) -> pd.DataFrame:
    return _runs(Simulation(n, P, distribution, correlation=correlation), **options)


def timed(n: int, p: int, **options: Any) -> pd.DataFrame:
    """On one table throughout, as in the thesis."""
    return _runs(*Simulation(n, p).arrays(), **options)


def time_quartiles(runs: pd.DataFrame) -> pd.DataFrame:
    times = runs.groupby(["n", "p", "method"], sort=False).seconds
    shares = {"least": 0, "lower quartile": 0.25, "median": 0.5, "upper quartile": 0.75, "most": 1}
    columns = {name: 1000 * times.quantile(share) for name, share in shares.items()}
    return pd.DataFrame(columns).reset_index()


def determinants(
    n: int, distribution: str, correlation: float, repeats: int, seed: int
) -> pd.DataFrame:
    """The thesis also shifts the predictors by 1, which changes no determinant and no choice."""
    simulation, runs = Simulation(n, P, distribution, correlation=correlation), []
    for own_seed in range(seed, seed + repeats):
        x, _ = table_of(simulation, own_seed).arrays()
        bound = min(_log_det(x), range_bound(x))
        for method in _METHODS:
            log_det = _log_det(x[select(x, K, method=method, seed=own_seed).rows])
            runs.append((method, own_seed, log_det, log_det - bound))
    return pd.DataFrame(runs, columns=["method", "seed", "log_det", "log_det_ratio"])


def range_bound(x: Floats) -> float:
    """log of k^(p+1)/4^p · Πⱼ rangeⱼ². The thesis's equation 1.5 lacks the square."""
    return float((x.shape[1] + 1) * np.log(K) + 2 * np.log(np.ptp(x, axis=0) / 2).sum())


@serial_blas()
def _log_det(x: Floats) -> float:
    """log det XᵀX, with a column of ones for the intercept."""
    return Problem.open(x, None, DataOptions(), needs_response=False).table.basis.log_det


def median_ratios(method: str, runs: pd.DataFrame) -> pd.DataFrame:
    groups = runs[runs.method == method].groupby(["distribution", "correlation", "n"], sort=False)
    return groups.log_det_ratio.median().reset_index()


def draw_ratios(table: pd.DataFrame) -> Figure:
    labelled = table.assign(line=table.correlation.map("correlation {:g}".format))
    return by_distribution("n", ["log_det_ratio"], labelled, "line")


def some_products(n: int, distribution: str, **options: Any) -> pd.DataFrame:
    products = [*((0, j) for j in range(20)), *((1, j) for j in range(10, 20))]
    simulation = Simulation(n, 20, distribution, interactions=products)
    return _runs(simulation, main_effects=True, **options)


def all_pairs(n: int, distribution: str, **options: Any) -> pd.DataFrame:
    simulation = Simulation(n, 10, distribution, interactions=list(combinations(range(10), 2)))
    return _runs(simulation, main_effects=True, **options)


def omitted_variable(n: int, distribution: str, **options: Any) -> pd.DataFrame:
    return _beside_the_true_model(Simulation(n, P, distribution), "y ~ . - x0", **options)


def false_variables(n: int, distribution: str, **options: Any) -> pd.DataFrame:
    simulation = Simulation(n, P + 200, distribution, false_variables=200)
    return _beside_the_true_model(simulation, "y ~ .", **options)


@serial_blas()
def _beside_the_true_model(
    simulation: Simulation, formula: str, repeats: int, seed: int
) -> pd.DataFrame:
    """Each table is fitted with the wrong formula, and then with the true one."""
    contests = [(formula, "", [*_METHODS, "uniform"]), (simulation.formula, _TRUE, ["ssda"])]
    runs = []
    for own_seed in range(seed, seed + repeats):
        truth = table_of(simulation, own_seed)
        with (
            drawn(truth) as data,
            warnings.catch_warnings(action="ignore", category=KeyrowsWarning),
        ):
            for own_formula, ending, names in contests:
                call = FitCall(data, own_formula, LEAST_SQUARES, DataOptions(), False, "classical")
                trial = Trial(call, own_seed, False, truth)
                runs += [trial.on_sample(n + ending, METHODS[n], K, own_seed) for n in names]
                runs.append(trial.exact(own_seed) | {"method": EXACT + ending})
        del data, call, trial  # or two tables would be held at once
    return pd.DataFrame(runs, columns=RUN_COLUMNS)


def _runs(data: Any, formula: Any = None, **options: Any) -> pd.DataFrame:
    return timed_runs(data, formula, K, methods=_METHODS, **options)
