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
    Option("-f", "--formula", help='The predictors: "~ a + b", or "y ~ ." for all but y.'),
]


@with_data_flags(without=("clusters",))
def select(
    data: o.Data,
    k: Annotated[int, Option("-k", help="How many new rows to choose.")],
    formula: Predictors = None,
    measured: o.Measured = None,
    proxy: o.Proxy = None,
    focus: o.Focus = None,
    family: o.Family = "gaussian",
    quantile: o.Quantile = None,
    method: Annotated[str, Option(help=o.METHOD_HELP)] = "spread",
    seed: o.Seed = 0,
    output: o.Output = None,
    overwrite: o.Overwrite = False,
    as_json: o.Json = False,
    main_effects: o.MainEffects = False,
    efficiency: Annotated[
        bool, Option("--efficiency", help="Also prove a lower bound on the D-efficiency.")
    ] = False,
    **options: Any,
) -> None:
    """Choose the k most informative rows. No response is needed.

    The rows come with their original columns, and some that say how they were drawn. Fill in the
    responses and give that file to `keyrows fit`, which applies the weights. For another
    round, give it to --measured.
    """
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
        print(json.dumps(picked.to_dict() | bound))
    else:
        proof = f" Their D-efficiency is at least {bound['efficiency']:.4f}." if bound else ""
        say(f"{picked.summary()}{proof}")


@with_data_flags(without=("clusters",))
def plan(
    data: o.Data,
    formula: Predictors = None,
    k: Annotated[
        list[int] | None,
        Option("-k", help="New rows to measure. Repeatable.  [default: a few, 100 to 2000]"),
    ] = None,
    sd: Annotated[
        float | None, Option(help="Your guess at the sd of the response about the model.")
    ] = None,
    precision: Annotated[
        list[str] | None,
        Option(
            metavar="[TERM=]ERROR",
            help="Find the k for this standard error: of a term, or else of the focus or of every "
            "slope. Repeatable.",
        ),
    ] = None,
    measured: o.Measured = None,
    proxy: o.Proxy = None,
    focus: o.Focus = None,
    family: o.Family = "gaussian",
    method: Annotated[str, Option(help="As in select.")] = "spread",
    seed: o.Seed = 0,
    as_json: o.Json = False,
    output: Annotated[
        str | None, Option("-o", "--output", metavar="FILE", help="Write the errors as a table.")
    ] = None,
    plot: Annotated[str | None, Option(metavar="FILE", help="Draw the errors against k.")] = None,
    overwrite: o.Overwrite = False,
    **options: Any,
) -> None:
    """Show the standard errors to expect from measuring k rows."""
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
