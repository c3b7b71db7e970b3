"""The flags that describe a simulation, which `simulate` and `compare` share."""

import functools
import inspect
import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import keyrows as kr
from keyrows.cli.data_flags import Command, declared
from keyrows.errors import FileError, OptionError

_ONE = "1, or what suits the family"


def _flag(kind: Any, text: str, default: Any = None, metavar: str | None = None) -> Any:
    shown = text if default is None else f"{text}  [default: {default}]"
    return Annotated[kind | None, Option(help=shown, metavar=metavar)], None


_FLAGS = {
    "distribution": _flag(
        str,
        "The simulated predictors: normal, lognormal, uniform, mixture, or a t such as t2.",
        "normal",
    ),
    "covariance": _flag(
        str,
        "How the predictors are correlated: independent, equicorrelated or autoregressive.",
        "equicorrelated",
    ),
    "correlation": _flag(
        float,
        "The correlation of all pairs of predictors, or of neighbours if autoregressive.",
        0.5,
    ),
    "covariance_file": _flag(
        str, "Your own covariance matrix, as p lines of p numbers with commas.", metavar="FILE"
    ),
    "mean": _flag(float, "Add this to every predictor.", 0),
    "coefficients": _flag(str, "One slope for all true variables, or one each: 1,0.5,2.", _ONE),
    "intercept": _flag(float, "The true intercept.", _ONE),
    "false_variables": _flag(int, "How many of the predictors have a slope of 0.", 0),
    "interaction": _flag(list[str], "Add the product xI·xJ to y. Repeatable.", metavar="I:J"),
    "interaction_coefficient": _flag(float, "The slope of those products.", _ONE),
    "noise": _flag(
        float,
        "The errors' standard deviation, or the scale of t errors; 3 by default. Under gamma it "
        "is relative to the mean, and 0.5 by default.",
    ),
    "error_distribution": _flag(str, "normal, or a t such as t3 for heavy tails.", "normal"),
    "heteroscedasticity": _flag(
        float,
        "Multiply each error by 1 + H times the root mean square of the row's predictors.",
        0,
        "H",
    ),
    "curvature": _flag(
        float, "Let each predictor act through arcsinh(Cx)/C, which flattens beyond 1/C.", 0, "C"
    ),
    "outliers": _flag(float, "The share of rows that are recorded wrongly, such as 0.01.", 0),
    "outliers_in": _flag(str, "Where the outliers are: response or predictors.", "response"),
    "outlier_size": _flag(
        float,
        "An outlying response moves by this times the noise; a predictor is multiplied by it.",
        10,
    ),
}


def with_simulation_flags(command: Command) -> Command:
    """Give a command these flags. It gets those that were given, as the dict `described`."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        flags = {name: arguments.pop(name) for name in _FLAGS}
        command(**arguments, described={n: own for n, own in flags.items() if own is not None})

    own = inspect.signature(command).parameters.values()
    return declared(run, (each for each in own if each.name != "described"), _FLAGS)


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
