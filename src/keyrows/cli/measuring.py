"""select and plan. Each passes its flags to the function of the same name."""

import json
from typing import Any

import keyrows as kr
from keyrows.cli import options as o
from keyrows.cli.data_flags import with_data_flags
from keyrows.cli.output import draw, say, show
from keyrows.cli.own_methods import method_named
from keyrows.cli.parsing import command, files, flag, repeatable, switch
from keyrows.errors import OptionError

_predictors = flag(
    "-f --formula",
    "FORMULA",
    'The model that you will fit, such as "y ~ a + b". The response need not exist yet.',
)


@command
@files()
@flag("-k", "N", "How many new rows to choose.", type=int, required=True)
@_predictors
@o.measured
@o.proxy
@o.focus
@o.family
@o.quantile
@flag("--method", "NAME", o.METHOD_HELP, default="spread")
@o.seed
@o.output
@o.overwrite
@o.as_json
@o.main_effects
@switch(
    "--efficiency", "Also report the rows' D-efficiency, which is 1 for the best possible k rows."
)
@with_data_flags(without=("clusters",))
def select(
    data: list[str],
    measured: list[str] | None,
    method: str,
    output: str | None,
    overwrite: bool,
    as_json: bool,
    efficiency: bool,
    **options: Any,
) -> None:
    """Choose which k rows to measure.

    This writes a worksheet: the chosen rows, a column for the response, and a few columns that say
    how the rows were drawn. Fill in the responses, and give the file to `keyrows fit`. To add
    another round of rows, give it to --measured.

    \b
      keyrows select sites.csv -f "y ~ depth + region" -k 200 -o to_measure.xlsx
    """
    from keyrows.plain import plain
    from keyrows.sources.writing import STANDARD_OUTPUT

    o.check_destinations([*data, *(measured or ())], overwrite, table=output)
    picked = kr.select(data, measured=measured, method=method_named(method), **options)
    bound = {"efficiency": picked.efficiency()} if efficiency else {}
    if output or not as_json:
        picked.write(output or STANDARD_OUTPUT, overwrite=overwrite)
    if as_json:
        print(json.dumps(plain(picked.to_dict() | bound)))
    else:
        proof = f" Their D-efficiency is at least {bound['efficiency']:.4f}." if bound else ""
        say(f"{picked.summary()}{proof}")


@command
@files()
@_predictors
@repeatable(
    "-k", "N", "How many new rows to plan for. Repeatable.  [default: 100 to 2000]", type=int
)
@flag(
    "--sd",
    "NUMBER",
    "Your guess at the residual standard deviation. It is estimated for you if you "
    "give --measured.",
    type=float,
)
@repeatable(
    "--precision",
    "[TERM=]ERROR",
    "Find the k that gives this standard error. With no TERM, it applies to the "
    "--focus, or else to every slope. Repeatable.",
)
@o.measured
@o.proxy
@o.focus
@o.family
@flag("--method", "NAME", "The method that select will use.", default="spread")
@o.seed
@o.as_json
@flag("-o --output", "FILE", "Write the standard errors as a table.")
@flag("--plot", "FILE", "Plot the standard errors against k.")
@o.overwrite
@with_data_flags(without=("clusters",))
def plan(
    data: list[str],
    precision: list[str] | None,
    measured: list[str] | None,
    method: str,
    as_json: bool,
    output: str | None,
    plot: str | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """Forecast the standard errors from measuring k rows.

    \b
      keyrows plan sites.csv -f "~ depth + region" --sd 1.5 --precision depth=0.1
    """
    o.check_destinations([*data, *(measured or ())], overwrite, table=output, plot=plot)
    wanted = _wanted(precision or [])
    found = kr.plan(
        data, precision=wanted, measured=measured, method=method_named(method), **options
    )
    if output:
        found.write(output, overwrite=overwrite)
    draw(found, plot, overwrite)
    show(found, as_json)


def _wanted(given: list[str]) -> float | dict[str, float] | None:
    """One number, or a number for each term."""
    usage = "Give --precision one number, or else TERM=NUMBER once for each term."
    try:
        parts = (own.rpartition("=") for own in given)
        errors = {term.strip(): float(error) for term, _, error in parts}
    except ValueError:
        raise OptionError(usage) from None
    if len(errors) < len(given) or ("" in errors and len(errors) > 1):
        raise OptionError(usage)
    return errors.get("", errors or None)
