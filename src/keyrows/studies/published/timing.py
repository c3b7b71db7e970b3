"""The runs of a study. Their times are those of choosing rows and fitting them."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from keyrows.api.options import DataOptions
from keyrows.api.runs import EXACT, RUN_COLUMNS
from keyrows.engines.blas import serial_blas
from keyrows.errors import KeyrowsWarning
from keyrows.methods import METHODS
from keyrows.models.least_squares import LEAST_SQUARES
from keyrows.studies.comparing.fit_call import FitCall
from keyrows.studies.comparing.simulated_tables import drawn, table_of
from keyrows.studies.comparing.trials import Trial
from keyrows.studies.comparison import compare
from keyrows.studies.simulation import Simulation

TIMING_REMARK = (
    "Every fit is timed with classical standard errors, which take no further pass over the rows."
)


def timed_runs(data: Any, formula: Any, k: Any, **options: Any) -> pd.DataFrame:
    """The runs of `compare`, with classical errors.

    Robust ones would cost the exact fit a second pass, and so flatter every method.
    """
    result = compare(data, formula, k, efficiency=False, cov_type="classical", **options)
    # Classical intervals are not meant for rows that were drawn with unequal chances.
    unequal = [label for label, own in result.methods.items() if own.random and label != "uniform"]
    runs = result.runs
    return runs.assign(coverage=runs.coverage.mask(runs.method.isin(unequal)))


class Contest(NamedTuple):
    """A formula, and the methods that are run with it."""

    formula: str
    methods: Sequence[str]
    suffix: str = ""  # of the methods' labels


@serial_blas()
def contest_runs(
    simulation: Simulation, contests: Sequence[Contest], k: int, repeats: int, seed: int
) -> pd.DataFrame:
    """As `timed_runs`, for several formulas. Each table is drawn once for all of them."""
    runs = []
    for own_seed in range(seed, seed + repeats):
        table = table_of(simulation, own_seed)
        with (
            drawn(table) as data,
            warnings.catch_warnings(action="ignore", category=KeyrowsWarning),
        ):
            for formula, names, suffix in contests:
                call = FitCall(data, formula, LEAST_SQUARES, DataOptions(), False, "classical")
                trial = Trial(call, own_seed, False, table)
                runs += [trial.on_sample(n + suffix, METHODS[n], k, own_seed) for n in names]
                runs.append(trial.exact(own_seed) | {"method": EXACT + suffix})
        del data, call, trial  # or two tables would be held at once
    return pd.DataFrame(runs, columns=RUN_COLUMNS)
