"""The options that several commands share."""

import os

from keyrows.cli.parsing import flag, repeatable, switch
from keyrows.errors import OptionError

METHOD_NAMES = (
    "spread, influence, ssda, iboss, iboss-independent, optimal, levss, oss, uniform, lev, slev, "
    "bfslev, osmac or rbis"
)
METHOD_HELP = f"How to choose the rows: {METHOD_NAMES}; or your own, as module:function."


formula = flag(
    "-f --formula",
    "FORMULA",
    'The model, such as "log(y) ~ a + C(b)". "y ~ ." uses all other columns.',
    required=True,
)
seed = flag("--seed", "N", "The seed for every random choice.", default=0)
as_json = switch("--json as_json", "Print the result as one JSON object.")
overwrite = switch(
    "--overwrite",
    "Replace the output even if it is a worksheet that someone has filled in. An input "
    "is never replaced.",
)
main_effects = switch("--main-effects", "Leave interactions and powers out while choosing rows.")
family = flag(
    "--family",
    "NAME",
    "The kind of regression: gaussian (least squares), binomial (logistic), poisson or gamma.",
    default="gaussian",
)
quantile = flag(
    "--quantile", "Q", "Model this quantile of the response, such as 0.5, not its mean.", type=float
)
output = flag(
    "-o --output",
    "FILE",
    "The .csv, .tsv, .xlsx, .parquet or .arrow file to write. By default, CSV is printed.",
)
measured = repeatable(
    "--measured",
    "FILE",
    "The responses measured so far: a filled worksheet from select, or any table with "
    "_row and the response. Repeatable.",
)
proxy = flag(
    "--proxy",
    "TERMS",
    'Terms that are known for every row and predict the response, such as "log(guess)". '
    "They lower the standard errors of a study, and do not enter the model.",
)
focus = repeatable(
    "--focus",
    "TERM",
    "Choose rows to estimate this term more precisely, at the cost of the others. Repeatable.",
)
alpha = flag("--alpha", "LEVEL", "The significance level: 0.05 gives 95% intervals.", default=0.05)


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
