"""The columns of a comparison's runs, which `compare` fills and the plots read."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

EXACT = "exact"  # in the column "method", the fit to all rows
ERRORS = ["excess_error", "prediction_error", "slope_error", "intercept_error"]
REFUSALS = ["lost_rank", "separated", "one_cluster"]  # why `fit` may refuse the chosen rows
_WITH_STANDARD_ERRORS = ["seconds", *ERRORS, "coverage", "efficiency", "log_det"]
_OTHERS = ["rows", *REFUSALS, "failed_check"]
RUN_COLUMNS = ["method", "k", "seed", *_WITH_STANDARD_ERRORS, *_OTHERS]


def averaged(runs: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Means with their standard errors. For time it is the median, which one stall cannot move."""
    groups = runs.replace({"log_det": {-np.inf: np.nan}}).groupby(list(by), sort=False)
    means = groups[[*_WITH_STANDARD_ERRORS, *_OTHERS]].mean()
    errors = groups[_WITH_STANDARD_ERRORS].sem()
    means["seconds"] = groups.seconds.median()
    errors["seconds"] *= math.sqrt(math.pi / 2)  # that of a median, if times are normal
    order = [name + ending for name in _WITH_STANDARD_ERRORS for ending in ("", "_se")]
    return means.join(errors.add_suffix("_se"))[[*order, *_OTHERS]].reset_index()
