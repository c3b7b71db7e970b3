"""fit and predict. Each passes its flags to the function of the same name."""

from dataclasses import asdict
from typing import Any

import click

import keyrows as kr
from keyrows.cli import options as o
from keyrows.cli.data_flags import with_data_flags
from keyrows.cli.output import draw, show_json
from keyrows.cli.own_methods import method_named
from keyrows.cli.parsing import command, files, flag, repeatable, switch


@command
@files()
@o.formula
@flag("-k", "N", "Fit on this many chosen rows. By default, on all rows.", type=int)
@o.family
@o.quantile
@o.measured
@o.proxy
@repeatable("--focus", "TERM", "Refused, with advice.", hidden=True)
@flag("--method", "NAME", f"{o.METHOD_HELP}  [default: spread for least squares, else influence]")
@o.seed
@switch("--refine", "Start from the k rows, and iterate to the coefficients of all rows.")
@switch("--screen", "First choose the variables, as `keyrows screen` does.")
@o.as_json
@o.alpha
@repeatable(
    "--test", "HYPOTHESIS", 'A Wald test of a term, or of restrictions like "a = b". Repeatable.'
)
@flag("-o --output", "FILE", "Write the coefficients as a table.")
@flag("--save", "FILE", "Save the model as JSON, for `keyrows predict`.")
@flag("--plot", "FILE", "Plot the coefficients, to a .png, .pdf or .svg file.")
@o.overwrite
@o.main_effects
@flag(
    "--cov-type",
    "KIND",
    "The standard errors. robust allows for unequal variances. classical, HC1, HC3 "
    "and cluster are the textbook formulas.",
    default="robust",
)
@switch(
    "--adjust-intercept/--no-adjust-intercept",
    "After a method that takes extreme rows, such as iboss, set the intercept so that "
    "the fit passes through the means of all rows.  [default: on]",
    default=None,
)
@switch(
    "--check/--no-check",
    "After such a method, test the fit on other, random rows.  [default: on]",
    default=None,
)
@with_data_flags()
def fit(
    data: list[str],
    measured: list[str] | None,
    method: str | None,
    as_json: bool,
    alpha: float,
    test: list[str] | None,
    output: str | None,
    save: str | None,
    plot: str | None,
    overwrite: bool,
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
    model = kr.fit(data, measured=measured, method=method_named(method), **options)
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


@command
@click.argument("model")
@files()
@o.output
@o.overwrite
@flag(
    "--interval",
    "KIND",
    "prediction (for a new response), confidence (for the mean) or none. auto is "
    "prediction for least squares, and confidence for other models.",
    default="auto",
)
@o.alpha
@repeatable("--keep", "COLUMN", "Copy this column to the output. Repeatable.")
@with_data_flags(
    without=("where", "sampling_weights", "frequency_weights", "clusters", "scheduler")
)
def predict(
    model: str,
    data: list[str],
    output: str | None,
    overwrite: bool,
    interval: str,
    keep: list[str] | None,
    **options: Any,
) -> None:
    """Predict each row's response from a saved model.

    \b
      keyrows predict model.json new.csv --keep id -o predicted.csv

    MODEL is a file from `keyrows fit --save`.
    """
    from keyrows.sources.writing import STANDARD_OUTPUT

    o.check_destinations([model, *data], overwrite, table=output)
    kr.load(model).predict_to(
        output or STANDARD_OUTPUT,
        data,
        interval=None if interval == "none" else interval,
        overwrite=overwrite,
        keep=keep or (),
        **options,
    )
