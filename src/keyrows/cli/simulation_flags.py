"""The flags that describe a simulation, which `simulate` and `compare` share."""

import functools
import warnings
from pathlib import Path
from typing import Any

import keyrows as kr
from keyrows.cli.parsing import Decorator, Run, flag, repeatable, with_flags
from keyrows.errors import FileError, OptionError

_ONE = "1, or what suits the family"

# Each has a word for its value, its type and its help. Simulation has the defaults.
_FLAGS: dict[str, tuple[str, type, str]] = {
    "distribution": (
        "NAME",
        str,
        "The simulated predictors: normal, lognormal, uniform, mixture, or a t such as t2.  "
        "[default: normal]",
    ),
    "covariance": (
        "KIND",
        str,
        "How the predictors are correlated: independent, equicorrelated or autoregressive.  "
        "[default: equicorrelated]",
    ),
    "correlation": (
        "R",
        float,
        "The correlation of all pairs of predictors, or of neighbours if autoregressive.  "
        "[default: 0.5]",
    ),
    "covariance_file": (
        "FILE",
        str,
        "Your own covariance matrix, as p lines of p numbers with commas.",
    ),
    "mean": ("NUMBER", float, "Add this to every predictor.  [default: 0]"),
    "coefficients": (
        "NUMBERS",
        str,
        f"One slope for all true variables, or one each: 1,0.5,2.  [default: {_ONE}]",
    ),
    "intercept": ("NUMBER", float, f"The true intercept.  [default: {_ONE}]"),
    "false_variables": ("N", int, "How many of the predictors have a slope of 0.  [default: 0]"),
    "interaction": ("I:J", list, "Add the product xI·xJ to y. Repeatable."),
    "interaction_coefficient": (
        "NUMBER",
        float,
        f"The slope of those products.  [default: {_ONE}]",
    ),
    "noise": (
        "NUMBER",
        float,
        "The errors' standard deviation, or the scale of t errors; 3 by default. Under gamma it "
        "is relative to the mean, and 0.5 by default.",
    ),
    "error_distribution": (
        "NAME",
        str,
        "normal, or a t such as t3 for heavy tails.  [default: normal]",
    ),
    "heteroscedasticity": (
        "H",
        float,
        "Multiply each error by 1 + H times the root mean square of the row's predictors.  "
        "[default: 0]",
    ),
    "curvature": (
        "C",
        float,
        "Let each predictor act through arcsinh(Cx)/C, which flattens beyond 1/C.  [default: 0]",
    ),
    "outliers": (
        "SHARE",
        float,
        "The share of rows that are recorded wrongly, such as 0.01.  [default: 0]",
    ),
    "outliers_in": (
        "PLACE",
        str,
        "Where the outliers are: response or predictors.  [default: response]",
    ),
    "outlier_size": (
        "NUMBER",
        float,
        "An outlying response moves by this times the noise; a predictor is multiplied by it.  "
        "[default: 10]",
    ),
}


def with_simulation_flags(command: Run) -> Run:
    """Give a command these flags. It gets those that were given, as the dict `described`."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        flags = {name: arguments.pop(name) for name in _FLAGS}
        command(**arguments, described={n: own for n, own in flags.items() if own is not None})

    return with_flags(run, *(_declared(name, *own) for name, own in _FLAGS.items()))


def _declared(name: str, metavar: str, kind: type, text: str) -> Decorator:
    spelling = "--" + name.replace("_", "-")
    if kind is list:
        return repeatable(spelling, metavar, text)
    return flag(spelling, metavar, text, type=kind)


def files_in(described: dict[str, Any]) -> list[str]:
    """The files that these flags read, which no output may replace."""
    return [described["covariance_file"]] if "covariance_file" in described else []


def simulation_of(n: int, p: int, described: dict[str, Any], **options: Any) -> "kr.Simulation":
    options |= described
    if "coefficients" in options:
        advice = "--coefficients takes numbers, such as 1,0.5,2"
        slopes = _numbers(options["coefficients"], ",", float, advice)
        options["coefficients"] = slopes if slopes[1:] else slopes[0]
    advice = "--interaction takes two column numbers, such as 0:1"
    pairs = [_numbers(pair, ":", int, advice) for pair in options.pop("interaction", ())]
    if "covariance_file" in options:
        if "covariance" in options:
            raise OptionError("Give --covariance or --covariance-file, not both.")
        options["covariance"] = _matrix(options.pop("covariance_file"))
    return kr.Simulation(n, p, interactions=pairs, **options)


def _numbers(text: str, separator: str, kind: type, advice: str) -> Any:
    try:
        return [kind(part) for part in text.split(separator)]
    except ValueError:
        raise OptionError(f"{advice}, not {text!r}.") from None


def _matrix(path: str) -> Any:
    import numpy as np

    try:
        # An empty file gets NumPy's warning here, and then an error about its shape.
        with (
            Path(path).expanduser().open(encoding="utf-8-sig") as file,
            warnings.catch_warnings(action="ignore"),
        ):
            return np.loadtxt(file, delimiter=",", ndmin=2)
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise FileError(
            f"{path} must hold only lines of numbers with commas between them, and no header: "
            f"{error}"
        ) from error
