"""compare, simulate and reproduce."""

import json
from typing import Annotated, Any

from typer import Argument, Option

import keyrows as kr
from keyrows.cli import options as o
from keyrows.cli.data_flags import with_data_flags
from keyrows.cli.output import draw, say, show
from keyrows.errors import OptionError

_DISTRIBUTIONS = "normal, lognormal, uniform, mixture, or a t such as t2"
_ONE = "[default: 1, or what suits the family]"


@with_data_flags()
def compare(
    data: Annotated[
        list[str] | None,
        Argument(metavar="DATA...", help="Files, folders or patterns. Or simulate: -n and -p."),
    ] = None,
    formula: Annotated[
        str | None, Option("-f", "--formula", help='Such as "y ~ .". A simulation needs none.')
    ] = None,
    k: Annotated[
        list[int] | None, Option("-k", help="Rows to fit on. Repeatable.  [default: 1000]")
    ] = None,
    family: o.Family = "gaussian",
    quantile: o.Quantile = None,
    method: Annotated[
        list[str] | None,
        Option(help=f"{o.METHOD_NAMES}. Repeatable.  [default: all that suit the model]"),
    ] = None,
    repeats: Annotated[int, Option(help="Runs of each method at each k.")] = 10,
    seed: o.Seed = 0,
    precision: Annotated[
        float, Option(help="Find the k for this excess error. 0.01 is 1%.")
    ] = 0.01,
    as_json: o.Json = False,
    output: Annotated[
        str | None, Option("-o", "--output", metavar="FILE", help="Write the whole table.")
    ] = None,
    plot: Annotated[str | None, Option(metavar="FILE", help="Draw error by time and k.")] = None,
    overwrite: o.Overwrite = False,
    efficiency: Annotated[bool, Option(help="Prove a lower bound on each D-efficiency.")] = True,
    n: Annotated[int | None, Option("-n", help="Simulate tables of this many rows.")] = None,
    p: Annotated[int | None, Option("-p", help="And of this many predictors.")] = None,
    distribution: Annotated[
        str | None, Option(help=f"Of those: {_DISTRIBUTIONS}.  [default: normal]")
    ] = None,
    main_effects: o.MainEffects = False,
    cov_type: Annotated[
        str | None, Option(help="The standard errors of every fit, as for fit.  [default: robust]")
    ] = None,
    **options: Any,
) -> None:
    """Time and score methods on your table, or on a true model.

    Uniform sampling and the exact fit always take part.
    """
    source = _source(data, n, p, distribution, family)
    o.check_destinations(data or [], overwrite, table=output, plot=plot)
    result = kr.compare(
        source,
        formula,
        k or 1000,
        family=family,
        quantile=quantile,
        methods=[name.strip() for names in method for name in names.split(",")] if method else None,
        repeats=repeats,
        seed=seed,
        precision=precision,
        efficiency=efficiency,
        main_effects=main_effects,
        cov_type=cov_type,
        **options,
    )
    if output:
        result.write(output, overwrite=overwrite)
    draw(result, plot, overwrite)
    show(result, as_json)


def _source(
    data: list[str] | None, n: int | None, p: int | None, distribution: str | None, family: str
) -> Any:
    if data and n is None and p is None and distribution is None:
        return data
    if data or n is None or p is None:
        raise OptionError("Give either data files, or -n and -p for a simulation.")
    return kr.Simulation(n, p, distribution or "normal", family=family)


def simulate(
    n: Annotated[int, Option("-n", help="Rows.")],
    p: Annotated[int, Option("-p", help="Predictors, called x0, x1 and so on.")],
    output: Annotated[
        str, Option("-o", "--output", help="A .parquet, .csv, .tsv, .arrow or .xlsx file.")
    ],
    family: Annotated[
        str, Option(help="Of the response: gaussian, binomial, poisson or gamma.")
    ] = "gaussian",
    distribution: Annotated[str, Option(help=f"{_DISTRIBUTIONS}.")] = "normal",
    covariance: Annotated[
        str, Option(help="independent, equicorrelated or autoregressive.")
    ] = "equicorrelated",
    correlation: Annotated[float, Option(help="Between neighbouring predictors.")] = 0.5,
    mean: Annotated[float, Option(help="Added to every predictor.")] = 0.0,
    coefficients: Annotated[
        str | None, Option(help=f"One slope for all true variables, or one each: 1,0.5,2.  {_ONE}")
    ] = None,
    intercept: Annotated[float | None, Option(help=f"Of the true model.  {_ONE}")] = None,
    noise: Annotated[
        float | None,
        Option(
            help="The errors' standard deviation, 3 by default. Under gamma it is relative to the "
            "mean, and 0.5 by default."
        ),
    ] = None,
    false_variables: Annotated[int, Option(help="How many of the predictors have slope 0.")] = 0,
    interaction: Annotated[
        list[str] | None, Option(metavar="I:J", help="Add the product xI·xJ to y. Repeatable.")
    ] = None,
    interaction_coefficient: Annotated[
        float | None, Option(help=f"The slope of those products.  {_ONE}")
    ] = None,
    seed: o.Seed = 0,
    as_json: Annotated[bool, Option("--json", help="Print the true model as JSON.")] = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Write a table from a known model, of any size."""
    o.check_destinations([], overwrite, table=output)
    given: dict[str, Any] = {} if intercept is None else {"intercept": intercept}
    if coefficients is not None:
        slopes = _numbers(coefficients, ",", float, "--coefficients takes numbers, such as 1,0.5,2")
        given["coefficients"] = slopes if slopes[1:] else slopes[0]
    advice = "--interaction takes two column numbers, such as 0:1"
    simulation = kr.Simulation(
        n,
        p,
        distribution,
        seed,
        covariance=covariance,
        correlation=correlation,
        mean=mean,
        noise=noise,
        false_variables=false_variables,
        interactions=[_numbers(pair, ":", int, advice) for pair in interaction or ()],
        interaction_coefficient=interaction_coefficient,
        family=family,
        **given,
    )
    simulation.write(output, overwrite=overwrite)
    if as_json:
        truth = {"formula": simulation.formula, "coefficients": simulation.true_coefficients}
        errors = {"family": simulation.family, "noise": simulation.noise}
        print(json.dumps({"path": output, "rows": n, **errors, **truth}, indent=2))
    else:
        say(f"Wrote {n:,} rows of {p:,} predictors and y to {output}.")


def _numbers(text: str, separator: str, kind: type, advice: str) -> Any:
    try:
        return [kind(part) for part in text.split(separator)]
    except ValueError:
        raise OptionError(f"{advice}, not {text!r}.") from None


def reproduce(
    study: Annotated[
        str, Argument(metavar="STUDY", help="thesis (Zheng 2017) or slides (Liu 2020).")
    ],
    output: Annotated[str, Option("-o", "--output", metavar="FOLDER", help="Made if need be.")],
    full: Annotated[
        bool, Option("--full", help="Use the published table sizes and 100 repeats. Takes hours.")
    ] = False,
    repeats: Annotated[
        int | None, Option(help="How many tables to draw for each point of a figure.")
    ] = None,
    seed: o.Seed = 0,
    as_json: o.Json = False,
    overwrite: o.Overwrite = False,  # it reads no data, so its files may always be replaced
) -> None:
    """Rerun a published study: figures, CSV files and an HTML report.

    After an interruption, the same command goes on from where it stopped.
    """
    from keyrows.studies.published import reproduction

    report = reproduction.reproduce(study, output, full, seed, repeats)
    print(json.dumps({"report": str(report)}) if as_json else report)
