"""`compare`, set up so that its times are those of choosing rows and fitting them."""

from typing import Any

import pandas as pd

from keyrows.studies.comparison import compare

TIMING_REMARK = (
    "Every fit is timed with classical standard errors, which take no further pass over the rows."
)


def timed_runs(data: Any, formula: Any, k: Any, **options: Any) -> pd.DataFrame:
    """Robust errors would cost the exact fit a second pass, and so flatter every method."""
    result = compare(data, formula, k, efficiency=False, cov_type="classical", **options)
    # Classical intervals are not meant for rows that were drawn with unequal chances.
    unequal = [label for label, own in result.methods.items() if own.random and label != "uniform"]
    runs = result.runs
    return runs.assign(coverage=runs.coverage.mask(runs.method.isin(unequal)))
