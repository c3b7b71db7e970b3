"""The options that several commands share."""

import os
from typing import Annotated

from typer import Argument, Option

from keyrows.errors import OptionError

METHOD_NAMES = (
    "spread, influence, ssda, iboss, iboss-independent, optimal, levss, oss, uniform, lev, slev, "
    "bfslev, osmac or rbis"
)
METHOD_HELP = f"How to choose the rows: {METHOD_NAMES}; or your own, as module:function."

Data = Annotated[
    list[str],
    Argument(
        metavar="DATA",
        help="One or more Parquet, CSV, TSV, Excel, Arrow or .npy files, or folders of them.",
    ),
]
Formula = Annotated[
    str,
    Option(
        "-f",
        "--formula",
        metavar="FORMULA",
        help='The model, such as "log(y) ~ a + C(b)". "y ~ ." uses all other columns.',
    ),
]
Seed = Annotated[int, Option(metavar="N", help="The seed for every random choice.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Overwrite = Annotated[
    bool,
    Option(
        "--overwrite",
        help="Replace the output even if it is a worksheet that someone has filled in. An input "
        "is never replaced.",
    ),
]
MainEffects = Annotated[
    bool, Option("--main-effects", help="Leave interactions and powers out while choosing rows.")
]
Family = Annotated[
    str,
    Option(
        metavar="NAME",
        help="The kind of regression: gaussian (least squares), binomial (logistic), poisson or "
        "gamma.",
    ),
]
Quantile = Annotated[
    float | None,
    Option(metavar="Q", help="Model this quantile of the response, such as 0.5, not its mean."),
]
Output = Annotated[
    str | None,
    Option(
        "-o",
        "--output",
        metavar="FILE",
        help="The .csv, .tsv, .xlsx, .parquet or .arrow file to write. By default, CSV is printed.",
    ),
]
Measured = Annotated[
    list[str] | None,
    Option(
        metavar="FILE",
        help="The responses measured so far: a filled worksheet from select, or any table with "
        "_row and the response. Repeatable.",
    ),
]
Proxy = Annotated[
    str | None,
    Option(
        metavar="TERMS",
        help='Terms that are known for every row and predict the response, such as "log(guess)". '
        "They lower the standard errors of a study, and do not enter the model.",
    ),
]
Focus = Annotated[
    list[str] | None,
    Option(
        metavar="TERM",
        help="Choose rows to estimate this term more precisely, at the cost of the others. "
        "Repeatable.",
    ),
]
Alpha = Annotated[
    float,
    Option(metavar="LEVEL", help="The significance level: 0.05 gives 95% intervals."),
]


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
