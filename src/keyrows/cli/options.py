"""The options that several commands share."""

import os
from typing import Annotated

from typer import Argument, Option

from keyrows.errors import OptionError

METHOD_NAMES = (
    "spread, influence, ssda, iboss, iboss-independent, optimal, levss, oss, uniform, lev, slev, "
    "bfslev, osmac or rbis"
)
METHOD_HELP = f"{METHOD_NAMES}; or your own, as module:function."

Data = Annotated[
    list[str],
    Argument(
        metavar="DATA...", help="Parquet, CSV, TSV, Arrow or .npy files, folders or patterns."
    ),
]
Formula = Annotated[
    str, Option("-f", "--formula", help='Such as "log(y) ~ a + C(b)", or "y ~ ." for all columns.')
]
Seed = Annotated[int, Option(help="Fixes every random choice.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Overwrite = Annotated[
    bool,
    Option("--overwrite", help="Allow an existing file to be replaced, unless it is an input."),
]
MainEffects = Annotated[
    bool, Option("--main-effects", help="Choose rows without regard to interactions and powers.")
]
Family = Annotated[
    str,
    Option(help="gaussian (least squares), binomial (logistic), poisson or gamma."),
]
Quantile = Annotated[
    float | None, Option(help="Fit this quantile of the response, such as 0.5, and not its mean.")
]
Output = Annotated[
    str | None,
    Option(
        "-o",
        "--output",
        help="A .csv, .tsv, .xlsx, .parquet or .arrow file. By default, CSV on stdout.",
    ),
]
Measured = Annotated[
    list[str] | None,
    Option(
        metavar="FILE",
        help="A filled worksheet, or any table of _row and the response. Repeatable.",
    ),
]
Proxy = Annotated[
    str | None,
    Option(
        metavar="TERMS",
        help='What predicts the response and is known for every row, such as "log(guess)".',
    ),
]
Focus = Annotated[
    list[str] | None,
    Option(metavar="TERM", help="Favour this term, at the cost of the others. Repeatable."),
]
Alpha = Annotated[float, Option(help="0.05 gives 95% intervals, and 0.1 gives 90% intervals.")]


def check_destinations(
    data: list[str],
    overwrite: bool,
    *,
    table: str | None = None,
    model: str | None = None,
    plot: str | None = None,
) -> None:
    """Refuse, before any long work, a path that cannot be written or that is an input."""
    from keyrows.sources.destinations import destination
    from keyrows.sources.inputs import Inputs
    from keyrows.sources.writing import check_output

    if overwrite and not (table or model or plot):
        raise OptionError("--overwrite was given, but no file to write.")
    inputs = Inputs(tuple(map(os.path.expanduser, data)))
    if table:
        check_output(table, inputs, overwrite)
    if model:
        destination(model, inputs, overwrite)
    if plot:
        from keyrows.api import plots

        plots.check_output(plot, inputs, overwrite)
