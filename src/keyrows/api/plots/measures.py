"""The label, scale and ticks of an axis that shows a column of a comparison."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from keyrows.api.runs import REFUSALS
from keyrows.errors import OptionError, suggestion

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

NOMINAL_COVERAGE = 0.95
LABELS = {
    "k": "rows in the sample, k",
    "n": "rows in the table, n",
    "p": "columns, p",
    "seconds": "seconds for a whole fit",
    "excess_error": "excess squared error",
    "prediction_error": "mean squared prediction error",
    "slope_error": "squared error of the slopes",
    "intercept_error": "squared error of the intercept",
    "coverage": "coverage of 95% intervals",
    "efficiency": "lower bound on D-efficiency",
    "log_det": "log det XᵀX",
    "log_det_ratio": "log of determinant over bound",
    "lost_rank": "samples that lost rank",
    "separated": "samples that were separated",
    "one_cluster": "samples in a single cluster",
    "failed_check": "fits that failed the fit check",
    "rows": "distinct rows",
}
_SHARES = ("coverage", "efficiency", *REFUSALS, "failed_check")
_LINEAR = (*_SHARES, "log_det", "log_det_ratio")
_MOST_TICKS = 12
_CHARACTER_INCHES = 0.09  # the width of a digit in a tick's label


def require_measure(table: pd.DataFrame, name: str) -> None:
    if name not in (known := list(table.select_dtypes("number"))):
        raise OptionError(f"There is no measure {name!r}. {suggestion(str(name), known)}")


def is_logarithmic(table: pd.DataFrame, name: str) -> bool:
    return name not in _LINEAR and bool(table[name].between(0, np.inf, "neither").any())


def drawable(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """The rows whose value has a place on the axis, with the ends of their error bars."""
    logarithmic, values = is_logarithmic(table, name), table[name]
    error = table[f"{name}_se"].fillna(0) if f"{name}_se" in table else 0.0
    lower, upper = values - error, values + error
    if logarithmic:  # a bar that reached zero would stretch the axis without end
        lower = np.maximum(lower, values / 4)
    ended = table.assign(bar_lower=lower, bar_upper=upper)
    return ended[values.between(0 if logarithmic else -np.inf, np.inf, "neither")]


def show_measure(axes: Axes, side: str, table: pd.DataFrame, name: str, label: str = "") -> None:
    """Set up the "x" or "y" axis, once the values are drawn."""
    from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

    axis: Axis = getattr(axes, f"{side}axis")
    axis.set_label_text(label or LABELS.get(name, name))
    if name in _SHARES:
        lowest = 0.0
        if name == "coverage":  # which matters near 95%
            lowest = max(0.0, min([0.9, *drawable(table, name).bar_lower]))
        margin = 0.04 * (1 - lowest)
        axes.set(**{f"{side}lim": (lowest - margin, 1 + margin)})
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    elif is_logarithmic(table, name):
        axes.set(**{f"{side}scale": "log"})
        low, high = axis.get_view_interval()
        if high < 6 * low:
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        else:
            # Labels side by side need more room than labels one above another.
            steps = (1, 2, 5) if high < (100 if side == "x" else 300) * low else (1,)
            axis.set_major_locator(LogLocator(subs=steps, numticks=6 if side == "x" else None))
        axis.set_major_formatter(_percent if name == "excess_error" else _number)
        axis.set_minor_formatter(NullFormatter())


def tick_at(axes: Axes, values: pd.Series) -> None:
    """Put the x ticks at these values, if they are few. Labels that would collide are turned."""
    places = np.unique(values)
    if len(places) > _MOST_TICKS:
        return
    names = [_number(place) for place in places]
    across = axes.get_window_extent().width / axes.figure.dpi
    low, high = axes.get_xlim()
    spaced = axes.xaxis.get_transform().transform(np.array([low, *places, high]))
    gaps = np.diff(spaced)[1:-1] / np.ptp(spaced) * across
    lengths = _CHARACTER_INCHES * np.array([len(name) + 1.5 for name in names])
    crowded = (gaps < (lengths[1:] + lengths[:-1]) / 2).any()
    axes.set_xticks([], minor=True)
    axes.set_xticks(places, names, rotation=90 if crowded else 0)


def _percent(share: float, position: float | None = None) -> str:
    return f"{_number(100 * share)}%"


def _number(value: float, position: float | None = None) -> str:
    if value == 0 or 1e-4 <= abs(value) < 1e8:
        return f"{value:,.8g}"
    digits, power = f"{value:.3e}".split("e")
    factor = "" if float(digits) == 1 else rf"{float(digits):g} \times "
    return f"${factor}10^{{{int(power)}}}$"
