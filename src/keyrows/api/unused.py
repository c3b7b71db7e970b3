"""Arguments of `fit` that are harmless in a call, but can have no effect on it."""

from keyrows.api.choice import Choice
from keyrows.api.options import DataOptions
from keyrows.models.base import Model
from keyrows.models.least_squares import LEAST_SQUARES


def unused_arguments(
    choice: Choice | None,
    model: Model,
    options: DataOptions,
    *,
    seed: int,
    screen: bool,
    refine: bool,
    adjust_intercept: bool | None,
    check: bool | None,
) -> dict[str, str]:
    """Each such argument, with the reason. A step that is turned off is always obeyed."""
    reasons = {}
    if seed and not (choice or screen):
        reasons["seed"] = "this fit makes no random choice"
    if refine and not choice:
        reasons["refine"] = "with no k, the fit is exact"
    if not (choice and choice.method.takes_extremes) or refine:
        switches = {"adjust_intercept": adjust_intercept, "check": check}
        reason = "it is for methods that take extreme rows, such as iboss"
        reasons |= {name: reason for name, asked in switches.items() if asked}
    elif adjust_intercept and (model != LEAST_SQUARES or options.cluster_columns):
        reasons["adjust_intercept"] = "it is for least squares without clusters"
    return reasons
