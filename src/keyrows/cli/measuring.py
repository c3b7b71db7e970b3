"""select and plan. Each passes its flags to the function of the same name."""

import json
from typing import Annotated, Any

from typer import Option

import keyrows as kr
from keyrows.cli import options as o
from keyrows.cli.data_flags import with_data_flags
from keyrows.cli.output import draw, say, show
from keyrows.cli.own_methods import method_named
from keyrows.errors import OptionError

Predictors = Annotated[
    str | None,
    Option(
        "-f",
        "--formula",
        metavar="FORMULA",
        help='The model that you will fit, such as "y ~ a + b". The response need not exist yet.',
    ),
]


@with_data_flags(without=("clusters",))
def select(
    data: o.Data,
    k: Annotated[int, Option("-k", metavar="N", help="How many new rows to choose.")],
    formula: Predictors = None,
    measured: o.Measured = None,
    proxy: o.Proxy = None,
    focus: o.Focus = None,
    family: o.Family = "gaussian",
    quantile: o.Quantile = None,
    method: Annotated[str, Option(metavar="NAME", help=o.METHOD_HELP)] = "spread",
    seed: o.Seed = 0,
    output: o.Output = None,
    overwrite: o.Overwrite = False,
    as_json: o.Json = False,
    main_effects: o.MainEffects = False,
    efficiency: Annotated[
        bool,
        Option(
            "--efficiency",
            help="Also report the rows' D-efficiency, which is 1 for the best possible k rows.",
        ),
    ] = False,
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
    picked = kr.select(
        data,
        k,
        formula=formula,
        measured=measured or None,
        proxy=proxy,
        focus=focus or None,
        family=family,
        quantile=quantile,
        method=method_named(method),
        seed=seed,
        main_effects=main_effects,
        **options,
    )
    bound = {"efficiency": picked.efficiency()} if efficiency else {}
    if output or not as_json:
        picked.write(output or STANDARD_OUTPUT, overwrite=overwrite)
    if as_json:
        print(json.dumps(plain(picked.to_dict() | bound)))
    else:
        proof = f" Their D-efficiency is at least {bound['efficiency']:.4f}." if bound else ""
        say(f"{picked.summary()}{proof}")


@with_data_flags(without=("clusters",))
def plan(
    data: o.Data,
    formula: Predictors = None,
    k: Annotated[
        list[int] | None,
        Option(
            "-k",
            metavar="N",
            help="How many new rows to plan for. Repeatable.  [default: 100 to 2000]",
        ),
    ] = None,
    sd: Annotated[
        float | None,
        Option(
            metavar="NUMBER",
            help="Your guess at the residual standard deviation. It is estimated for you if you "
            "give --measured.",
        ),
    ] = None,
    precision: Annotated[
        list[str] | None,
        Option(
            metavar="[TERM=]ERROR",
            help="Find the k that gives this standard error. With no TERM, it applies to the "
            "--focus, or else to every slope. Repeatable.",
        ),
    ] = None,
    measured: o.Measured = None,
    proxy: o.Proxy = None,
    focus: o.Focus = None,
    family: o.Family = "gaussian",
    method: Annotated[
        str, Option(metavar="NAME", help="The method that select will use.")
    ] = "spread",
    seed: o.Seed = 0,
    as_json: o.Json = False,
    output: Annotated[
        str | None,
        Option("-o", "--output", metavar="FILE", help="Write the standard errors as a table."),
    ] = None,
    plot: Annotated[
        str | None, Option(metavar="FILE", help="Plot the standard errors against k.")
    ] = None,
    overwrite: o.Overwrite = False,
    **options: Any,
) -> None:
    """Forecast the standard errors from measuring k rows.

    \b
      keyrows plan sites.csv -f "~ depth + region" --sd 1.5 --precision depth=0.1
    """
    o.check_destinations([*data, *(measured or ())], overwrite, table=output, plot=plot)
    found = kr.plan(
        data,
        formula,
        k or None,
        sd=sd,
        precision=_wanted(precision or []),
        measured=measured or None,
        proxy=proxy,
        focus=focus or None,
        family=family,
        method=method_named(method),
        seed=seed,
        **options,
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
