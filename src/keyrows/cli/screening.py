"""screen, which passes its flags to the function of the same name."""

from typing import Annotated, Any

from typer import Option

import keyrows as kr
from keyrows.cli import options as o
from keyrows.cli.data_flags import with_data_flags
from keyrows.cli.output import draw, show


@with_data_flags()
def screen(
    data: o.Data,
    formula: o.Formula,
    g: Annotated[
        str, Option("-g", metavar="N", help="How many subsamples to fit a lasso on, or auto.")
    ] = "50",
    subsample_size: Annotated[
        int | None,
        Option(
            metavar="N",
            help="Rows in each subsample. By default, 1.1 times the columns, and at least 1,000.",
        ),
    ] = None,
    penalty: Annotated[
        str,
        Option(
            metavar="RULE",
            help="How each lasso chooses its penalty: bic, or cv for cross-validation.",
        ),
    ] = "bic",
    keep: Annotated[
        list[str] | None,
        Option(metavar="TERM", help="Keep this term whatever its votes. Repeatable."),
    ] = None,
    confirm: Annotated[
        bool, Option(help="Test the chosen terms on all rows, and correct the choice.")
    ] = True,
    seed: o.Seed = 0,
    as_json: o.Json = False,
    plot: Annotated[str | None, Option(metavar="FILE", help="Plot each term's votes.")] = None,
    overwrite: o.Overwrite = False,
    **options: Any,
) -> None:
    """Choose which variables belong in a linear model.

    A lasso is fitted to each of many small random subsamples, and votes for the terms that it
    keeps. Tests on all rows then confirm or correct the choice.

    \b
      keyrows screen wide.parquet -f "y ~ ."
    """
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
