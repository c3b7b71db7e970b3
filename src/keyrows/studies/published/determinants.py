"""Figures 2.7 and 2.8 of the thesis: the chosen rows' determinant against its bound."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from keyrows.api.options import DataOptions
from keyrows.api.problem import Problem
from keyrows.api.selecting import select
from keyrows.arrays import Floats
from keyrows.engines.blas import serial_blas
from keyrows.studies.comparing.simulated_tables import table_of
from keyrows.studies.published.study import by_distribution
from keyrows.studies.published.thesis_runs import RIVALS, K, P
from keyrows.studies.simulation import Simulation

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def ratios(n: int, distribution: str, correlation: float, repeats: int, seed: int) -> pd.DataFrame:
    """Each method's log determinant, and how far that is below its upper bound.

    The thesis also shifts the predictors by 1, which changes no determinant and no choice.
    """
    simulation, runs = Simulation(n, P, distribution, correlation=correlation), []
    for own_seed in range(seed, seed + repeats):
        x, _ = table_of(simulation, own_seed).arrays()
        bound = min(_log_det(x), range_bound(x))
        for method in RIVALS:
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
