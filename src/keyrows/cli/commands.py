"""select, fit, screen and predict. Each passes its flags to the function of the same name."""

import json
from dataclasses import asdict
from typing import Annotated, Any

from typer import Argument, Option

import keyrows as kr
from keyrows.cli import options as o
from keyrows.cli.data_flags import with_data_flags
from keyrows.cli.output import draw, say, show, show_json

Output = Annotated[
    str | None,
    Option(
        "-o", "--output", help="A .csv, .tsv, .parquet or .arrow file. By default, CSV on stdout."
    ),
]


@with_data_flags(without=("clusters",))
def select(
    data: o.Data,
    k: Annotated[int, Option("-k", help="How many rows to choose.")],
    formula: Annotated[
        str | None,
        Option("-f", "--formula", help='The predictors: "~ a + b", or "y ~ ." for all but y.'),
    ] = None,
    family: o.Family = "gaussian",
    quantile: o.Quantile = None,
    method: Annotated[str, Option(help=f"{o.METHOD_NAMES}.")] = "spread",
    seed: o.Seed = 0,
    output: Output = None,
    overwrite: o.Overwrite = False,
    as_json: o.Json = False,
    main_effects: o.MainEffects = False,
    efficiency: Annotated[
        bool, Option("--efficiency", help="Also prove a lower bound on the D-efficiency.")
    ] = False,
    **options: Any,
) -> None:
    """Choose the k most informative rows. No response is needed.

    The rows come with their original columns, and _row, _method and _weight. Fill in the
    responses and give that file to `keyrows fit`, which applies the weights.
    """
    from keyrows.sources.writing import STANDARD_OUTPUT

    o.check_destinations(data, overwrite, table=output)
    picked = kr.select(
        data,
        k,
        formula=formula,
        family=family,
        quantile=quantile,
        method=method,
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


@with_data_flags()
def fit(
    data: o.Data,
    formula: o.Formula,
    k: Annotated[int | None, Option("-k", help="How many rows to fit on. By default, all.")] = None,
    family: o.Family = "gaussian",
    quantile: o.Quantile = None,
    method: Annotated[
        str | None,
        Option(help=f"{o.METHOD_NAMES}.  [default: spread for least squares, else influence]"),
    ] = None,
    seed: o.Seed = 0,
    refine: Annotated[
        bool, Option("--refine", help="Go on to the coefficients of all rows.")
    ] = False,
    screen: Annotated[bool, Option("--screen", help="First choose the variables.")] = False,
    as_json: o.Json = False,
    alpha: o.Alpha = 0.05,
    test: Annotated[
        list[str] | None,
        Option(metavar="HYPOTHESIS", help='Test a term, or restrictions like "a = b". Repeatable.'),
    ] = None,
    output: Annotated[
        str | None,
        Option("-o", "--output", metavar="FILE", help="Write the coefficients as a table."),
    ] = None,
    save: Annotated[str | None, Option(metavar="FILE", help="Write the model, as JSON.")] = None,
    plot: Annotated[str | None, Option(metavar="FILE", help="Draw the coefficients.")] = None,
    overwrite: o.Overwrite = False,
    main_effects: o.MainEffects = False,
    cov_type: Annotated[
        str, Option(help="robust, or a textbook formula: classical, HC1, HC3 or cluster.")
    ] = "robust",
    adjust_intercept: Annotated[
        bool, Option(help="After ssda, iboss or optimal, pass through the means of all rows.")
    ] = True,
    check: Annotated[bool, Option(help="After those methods, test the fit on other rows.")] = True,
    **options: Any,
) -> None:
    """Fit a regression on k rows, or exactly on all of them."""
    from keyrows.inference.estimate import require_alpha
    from keyrows.plain import plain

    require_alpha(alpha)
    o.check_destinations(data, overwrite, table=output, model=save, plot=plot)
    model = kr.fit(
        data,
        formula,
        k,
        method=method,
        seed=seed,
        family=family,
        quantile=quantile,
        refine=refine,
        screen=screen,
        main_effects=main_effects,
        cov_type=cov_type,
        adjust_intercept=adjust_intercept,
        check=check,
        **options,
    )
    tests = {hypothesis: model.wald_test(hypothesis) for hypothesis in test or ()}
    if output:
        model.write(output, alpha, overwrite=overwrite)
    if save:
        model.save(save, overwrite=overwrite)
    draw(model, plot, overwrite, alpha=alpha)
    if as_json:
        tested = {"tests": {name: plain(asdict(own)) for name, own in tests.items()}}
        show_json(model.to_dict(alpha) | tested)
        return
    print(model.summary(alpha))
    if tests:
        print("", *(f"Test of {name!r}: {own}" for name, own in tests.items()), sep="\n")


@with_data_flags()
def screen(
    data: o.Data,
    formula: o.Formula,
    g: Annotated[str, Option("-g", help="How many lassos vote, or auto.")] = "50",
    subsample_size: Annotated[
        int | None, Option(help="Rows for each. By default 1.1 a column, and at least 1,000.")
    ] = None,
    penalty: Annotated[str, Option(help="How a lasso chooses its penalty: bic or cv.")] = "bic",
    keep: Annotated[
        list[str] | None, Option(metavar="TERM", help="A term that must stay. Repeatable.")
    ] = None,
    confirm: Annotated[bool, Option(help="Test the votes on all rows.")] = True,
    seed: o.Seed = 0,
    as_json: o.Json = False,
    plot: Annotated[str | None, Option(metavar="FILE", help="Draw the votes.")] = None,
    overwrite: o.Overwrite = False,
    **options: Any,
) -> None:
    """Choose variables by the votes of many small lassos."""
    o.check_destinations(data, overwrite, plot=plot)
    found = kr.screen(
        data,
        formula,
        g=int(g) if g.isdecimal() else g,
        subsample_size=subsample_size,
        penalty=penalty,
        keep=keep or (),
        confirm=confirm,
        seed=seed,
        **options,
    )
    draw(found, plot, overwrite)
    show(found, as_json)


@with_data_flags(without=("sampling_weights", "frequency_weights", "clusters", "scheduler"))
def predict(
    model: Annotated[str, Argument(metavar="MODEL", help="A file from `keyrows fit --save`.")],
    data: o.Data,
    output: Output = None,
    overwrite: o.Overwrite = False,
    interval: Annotated[
        str,
        Option(help="prediction, confidence or none. auto is the first that the model has."),
    ] = "auto",
    alpha: o.Alpha = 0.05,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Copy this to the output. Repeatable.")
    ] = None,
    **options: Any,
) -> None:
    """Predict from a saved model: one row out for each row in."""
    from keyrows.sources.writing import STANDARD_OUTPUT

    o.check_destinations([model, *data], overwrite, table=output)
    kr.load(model).predict_to(
        output or STANDARD_OUTPUT,
        data,
        interval=None if interval == "none" else interval,
        alpha=alpha,
        overwrite=overwrite,
        keep=keep or (),
        **options,
    )
