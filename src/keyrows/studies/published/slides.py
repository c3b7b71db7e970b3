"""Liu (2020): the picture of the algorithms, the initial simulation, and simulations 1 to 4."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from keyrows.api import plots
from keyrows.api.selecting import select
from keyrows.api.selection import Selection
from keyrows.methods import METHODS, BFSLev
from keyrows.studies.published.study import Exhibit, Experiment, Study, figure
from keyrows.studies.published.timing import TIMING_REMARK, timed_runs
from keyrows.studies.simulation import Simulation

_SLOPES = (1, 1, 1, 1, 1, 0.5, 0.5, 0.5, 0.5, 0)
_PROMISING = {name: name for name in ("iboss-independent", "rbis", "iboss", "spread")}
_ALL = {name: own for name, own in METHODS.items() if name != "osmac"}  # which is for GLMs
_ALL["bfslev, dense"] = BFSLev(dense=True)
_PICTURED = ("uniform", "slev", "iboss-independent", "rbis")
_SHOWN = ("seconds", "slope_error", "rows", "lost_rank")


@dataclass(frozen=True)
class Size:
    repeats: int
    initial_rows: tuple[int, ...]
    widths: tuple[int, ...]
    sample_sizes: tuple[int, ...]
    n: int = 50_000


QUICK = Size(3, (5000, 20_000, 50_000), (50, 200, 500), (1000, 2000, 5000))
FULL = Size(
    repeats=100,
    initial_rows=(5000, 20_000, 50_000, 200_000),
    widths=(50, 100, 200, 300, 400, 500),
    sample_sizes=(750, 1000, 2000, 3000, 5000, 10_000),
)


def study(full: bool, seed: int, repeats: int | None = None) -> Study:
    size = FULL if full else QUICK
    if repeats:
        size = replace(size, repeats=repeats)
    n, p, measure = size.n, max(size.widths), partial(_runs, repeats=size.repeats, seed=seed)
    picture = Experiment("picture", partial(_pictured_rows, seed), {})
    initial = Experiment(
        "initial",
        partial(measure, p=50, k=200, methods=_ALL),
        {"distribution": ("normal", "t5", "t1"), "n": size.initial_rows},
    )
    by_p = Experiment("by-p", partial(measure, n=n), {"distribution": ["normal"], "p": size.widths})
    by_k = partial(measure, n=n, p=p, k=size.sample_sizes)
    exhibits = [
        Exhibit(
            "Algorithms",
            "What four methods choose, for k = 100, from 5,000 rows of two t(5) predictors.",
            picture,
            pd.DataFrame.copy,
            lambda _: plots.chosen_rows(_pictured(seed)),
        ),
        figure("Initial simulation", "Every method, at p = 50 and k = 200.", initial, _SHOWN[:2]),
        figure(
            "Simulation 1",
            f"n = {n:,} and k = 1.5p. Methods that take a row from both ends of every column use "
            "up to 2p rows.",
            by_p,
            _SHOWN,
            "p",
        ),
    ]
    for number, distribution in enumerate(("normal", "t1", "t5"), 2):
        experiment = Experiment(f"by-k-{distribution}", by_k, {"distribution": [distribution]})
        caption = f"n = {n:,} and p = {p}."
        exhibits.append(figure(f"Simulation {number}", caption, experiment, _SHOWN, "k"))
    remarks = [
        "As in the slides, p counts the intercept and the errors have variance 0.25. Their r is k "
        "here, and their IBOSS is iboss-independent. The initial simulation has every method of "
        "keyrows for least squares, and the others add iboss and spread.",
        "The slides' text gives no covariance, exact slopes or grid of sizes. Here the correlation "
        "is 0.5^|i − j|, and of every ten slopes five are 1, four are 0.5 and one is 0.",
        f"A point is the mean of {size.repeats} tables, or for time their median. A bar is one "
        "standard error each way. Rows that lose rank are scored by the minimum-norm fit.",
        TIMING_REMARK,
    ]
    return Study("Subsampling in true time (Liu 2020), measured with keyrows", remarks, exhibits)


def _simulation(n: int, p: int, distribution: str, seed: int = 0) -> Simulation:
    slopes = np.resize(_SLOPES, p - 1)
    return Simulation(
        n, p - 1, distribution, seed, covariance="autoregressive", coefficients=slopes, noise=0.5
    )


def _runs(n: int, p: int, distribution: str, k: Any = None, **options: Any) -> pd.DataFrame:
    options.setdefault("methods", _PROMISING)
    simulation = _simulation(n, p, distribution)
    return timed_runs(simulation, None, k or round(1.5 * p), **options)


def _pictured(seed: int) -> list[Selection]:
    x, y = _simulation(5000, 3, "t5", seed).arrays()
    table = pd.DataFrame({"x0": x[:, 0], "x1": x[:, 1], "y": y})
    return [select(table, 100, formula="y ~ .", method=name, seed=seed) for name in _PICTURED]


def _pictured_rows(seed: int) -> pd.DataFrame:
    return pd.concat(
        each.table()[["x0", "x1", "y"]].assign(method=each.method, row=each.rows)
        for each in _pictured(seed)
    )
