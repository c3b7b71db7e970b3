"""The settings of the thesis's second chapter, each as a function that gives its runs."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import pandas as pd

from keyrows.studies.published.timing import Contest, contest_runs, timed_runs
from keyrows.studies.simulation import Simulation

Measure = Callable[..., pd.DataFrame]

K, P = 1000, 50
RIVALS = ("ssda", "iboss")


def true_model(n: int, distribution: str, correlation: float = 0.5, **options: Any) -> pd.DataFrame:
    return _runs(Simulation(n, P, distribution, correlation=correlation), **options)


def timed(n: int, p: int, **options: Any) -> pd.DataFrame:
    """Runs for timing. As in the thesis, they all use one table."""
    return _runs(*Simulation(n, p).arrays(), **options)


def time_quartiles(runs: pd.DataFrame) -> pd.DataFrame:
    times = runs.groupby(["n", "p", "method"], sort=False).seconds
    shares = {"least": 0, "lower quartile": 0.25, "median": 0.5, "upper quartile": 0.75, "most": 1}
    columns = {name: 1000 * times.quantile(share) for name, share in shares.items()}
    return pd.DataFrame(columns).reset_index()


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
    true = Contest(simulation.formula, ["ssda"], ", true variables")
    return contest_runs(simulation, [Contest(formula, [*RIVALS, "uniform"]), true], K, **options)


def _runs(data: Any, formula: Any = None, **options: Any) -> pd.DataFrame:
    return timed_runs(data, formula, K, methods=RIVALS, **options)
