"""The settings of the thesis's second chapter, each as a call of `compare`."""

from __future__ import annotations

from collections.abc import Callable
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from keyrows.studies.comparison import table_of
from keyrows.studies.published.study import by_distribution
from keyrows.studies.published.timing import timed_runs
from keyrows.studies.simulation import Simulation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Measure = Callable[..., pd.DataFrame]

K, P = 1000, 50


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


def determinants(n: int, distribution: str, correlation: float, **options: Any) -> pd.DataFrame:
    """The thesis also shifts the predictors by 1, which changes no determinant and no choice."""
    simulation = Simulation(n, P, distribution, correlation=correlation)
    runs = _runs(simulation, **options)
    whole = runs[runs.method == "exact"].set_index("seed").log_det
    bounds = {
        seed: min(own, range_bound(table_of(simulation, seed))) for seed, own in whole.items()
    }
    return runs.assign(log_det_ratio=runs.log_det - runs.seed.map(bounds))


def range_bound(simulation: Simulation) -> float:
    """log of k^(p+1)/4^p · Πⱼ rangeⱼ². The thesis's equation 1.5 lacks the square."""
    ends = [end for x, _ in simulation.blocks() for end in (x.min(axis=0), x.max(axis=0))]
    return float((simulation.p + 1) * np.log(K) + 2 * np.log(np.ptp(ends, axis=0) / 2).sum())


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


def _beside_the_true_model(simulation: Simulation, formula: str, **options: Any) -> pd.DataFrame:
    true = _runs(simulation, simulation.formula, methods=["ssda"], **options)
    true = true[true.method != "uniform"]
    labelled = true.assign(method=true.method + ", true variables")
    return pd.concat([_runs(simulation, formula, **options), labelled], ignore_index=True)


def _runs(data: Any, formula: Any = None, **options: Any) -> pd.DataFrame:
    options.setdefault("methods", ["ssda", "iboss"])
    return timed_runs(data, formula, K, **options)
