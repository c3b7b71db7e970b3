"""fit and predict. Each passes its flags to the function of the same name."""

from dataclasses import asdict
from typing import Annotated, Any

from typer import Argument, Option

import keyrows as kr
from keyrows.cli import options as o
from keyrows.cli.data_flags import with_data_flags
from keyrows.cli.output import draw, show_json
from keyrows.cli.own_methods import method_named


@with_data_flags()
def fit(
    data: o.Data,
    formula: o.Formula,
    k: Annotated[
        int | None,
        Option("-k", metavar="N", help="Fit on this many chosen rows. By default, on all rows."),
    ] = None,
    family: o.Family = "gaussian",
    quantile: o.Quantile = None,
    measured: o.Measured = None,
    proxy: o.Proxy = None,
    focus: Annotated[list[str] | None, Option(hidden=True)] = None,  # refused, with advice
    method: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help=f"{o.METHOD_HELP}  [default: spread for least squares, else influence]",
        ),
    ] = None,
    seed: o.Seed = 0,
    refine: Annotated[
        bool,
        Option(
            "--refine", help="Start from the k rows, and iterate to the coefficients of all rows."
        ),
    ] = False,
    screen: Annotated[
        bool, Option("--screen", help="First choose the variables, as `keyrows screen` does.")
    ] = False,
    as_json: o.Json = False,
    alpha: o.Alpha = 0.05,
    test: Annotated[
        list[str] | None,
        Option(
            metavar="HYPOTHESIS",
            help='A Wald test of a term, or of restrictions like "a = b". Repeatable.',
        ),
    ] = None,
    output: Annotated[
        str | None,
        Option("-o", "--output", metavar="FILE", help="Write the coefficients as a table."),
    ] = None,
    save: Annotated[
        str | None, Option(metavar="FILE", help="Save the model as JSON, for `keyrows predict`.")
    ] = None,
    plot: Annotated[
        str | None,
        Option(metavar="FILE", help="Plot the coefficients, to a .png, .pdf or .svg file."),
    ] = None,
    overwrite: o.Overwrite = False,
    main_effects: o.MainEffects = False,
    cov_type: Annotated[
        str,
        Option(
            metavar="KIND",
            help="The standard errors. robust allows for unequal variances. classical, HC1, HC3 "
            "and cluster are the textbook formulas.",
        ),
    ] = "robust",
    adjust_intercept: Annotated[
        bool | None,
        Option(
            help="After a method that takes extreme rows, such as iboss, set the intercept so that "
            "the fit passes through the means of all rows.  [default: on]"
        ),
    ] = None,
    check: Annotated[
        bool | None,
        Option(help="After such a method, test the fit on other, random rows.  [default: on]"),
    ] = None,
    **options: Any,
) -> None:
    """Fit a regression, on all rows or on k chosen ones.

    \b
      keyrows fit sales.parquet -f "log(price) ~ area + region" --clusters city
      keyrows fit flights.csv -f "late ~ hour + carrier" --family binomial -k 1000
      keyrows fit sites.csv -f "y ~ depth" --measured filled.csv --proxy guess
    """
    from keyrows.inference.estimate import require_alpha
    from keyrows.plain import plain

    require_alpha(alpha)
    o.check_destinations([*data, *(measured or ())], overwrite, table=output, model=save, plot=plot)
    model = kr.fit(
        data,
        formula,
        k,
        method=method_named(method),
        seed=seed,
        family=family,
        quantile=quantile,
        measured=measured or None,
        proxy=proxy,
        focus=focus or None,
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


@with_data_flags(
    without=("where", "sampling_weights", "frequency_weights", "clusters", "scheduler")
)
def predict(
    model: Annotated[str, Argument(metavar="MODEL", help="A file from `keyrows fit --save`.")],
    data: o.Data,
    output: o.Output = None,
    overwrite: o.Overwrite = False,
    interval: Annotated[
        str,
        Option(
            metavar="KIND",
            help="prediction (for a new response), confidence (for the mean) or none. auto is "
            "prediction for least squares, and confidence for other models.",
        ),
    ] = "auto",
    alpha: o.Alpha = 0.05,
    keep: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Copy this column to the output. Repeatable."),
    ] = None,
    **options: Any,
) -> None:
    """Predict each row's response from a saved model.

    \b
      keyrows predict model.json new.csv --keep id -o predicted.csv
    """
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
