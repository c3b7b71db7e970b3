"""The thesis's third chapter: votes of small lassos against one lasso on all rows."""

import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from keyrows.api.screening import screen
from keyrows.arrays import Floats, Mask
from keyrows.errors import MissingExtraError, warn
from keyrows.extras import require
from keyrows.studies.comparing.simulated_tables import table_of
from keyrows.studies.simulation import Simulation

_TRUE_VARIABLES = 50

Chooser = Callable[[Floats, Floats, int], Mask]


def mistakes(
    n: int, distribution: str, covariance: str, false_variables: int, repeats: int, seed: int
) -> pd.DataFrame:
    simulation = Simulation(
        n,
        _TRUE_VARIABLES + false_variables,
        distribution,
        covariance=covariance,
        correlation=0.8,
        false_variables=false_variables,
    )
    true, runs = np.isin(simulation.columns, simulation.true_terms), []
    choosers = _choosers(simulation.p)
    for own_seed in range(seed, seed + repeats):
        x, y = table_of(simulation, own_seed).arrays()
        for method, choose in choosers.items():
            start = time.perf_counter()
            with warnings.catch_warnings(action="ignore"):  # LassoCV may not converge
                kept = choose(x, y, own_seed)
            seconds = time.perf_counter() - start
            runs.append((method, own_seed, (true & ~kept).sum(), (kept & ~true).sum(), seconds))
    return pd.DataFrame(runs, columns=["method", "seed", "missed", "false_kept", "seconds"])


def mean_mistakes(runs: pd.DataFrame) -> pd.DataFrame:
    groups = runs.groupby(["distribution", "false_variables", "method"], sort=False)
    return groups[["missed", "false_kept", "seconds"]].mean().reset_index()


def _choosers(p: int) -> dict[str, Chooser]:
    choosers: dict[str, Chooser] = {
        "votes on 1.1p rows": partial(_votes, size=round(1.1 * p), confirm=False),
        "votes": partial(_votes, size=None, confirm=False),
        "votes, confirmed": partial(_votes, size=None, confirm=True),
    }
    try:
        require("sklearn.linear_model", "sklearn")
    except MissingExtraError as error:
        warn(f"Tables 3.1 to 3.3 will lack LassoCV. {error}")
        return choosers
    return choosers | {"LassoCV on all rows": _lasso}


def _votes(x: Floats, y: Floats, seed: int, size: int | None, confirm: bool) -> Mask:
    return screen(x, y, subsample_size=size, confirm=confirm, seed=seed).kept


def _lasso(x: Floats, y: Floats, seed: int) -> Mask:
    lasso = require("sklearn.linear_model", "sklearn").LassoCV(
        precompute=True, selection="random", random_state=0
    )
    return lasso.fit((x - x.mean(axis=0)) / x.std(axis=0), y).coef_ != 0
