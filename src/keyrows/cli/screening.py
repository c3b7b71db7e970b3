"""screen, which passes its flags to the function of the same name."""

from typing import Any

import keyrows as kr
from keyrows.cli import options as o
from keyrows.cli.data_flags import with_data_flags
from keyrows.cli.output import draw, show
from keyrows.cli.parsing import command, files, flag, repeatable, switch


@command
@files()
@o.formula
@flag("-g", "N", "How many subsamples to fit a lasso on, or auto.", default="50")
@flag(
    "--subsample-size",
    "N",
    "Rows in each subsample. By default, 1.1 times the columns, and at least 1,000.",
    type=int,
)
@flag(
    "--penalty",
    "RULE",
    "How each lasso chooses its penalty: bic, or cv for cross-validation.",
    default="bic",
)
@repeatable("--keep", "TERM", "Keep this term whatever its votes. Repeatable.")
@switch(
    "--confirm/--no-confirm",
    "Test the chosen terms on all rows, and correct the choice.  [default: on]",
    default=True,
)
@o.seed
@o.as_json
@flag("--plot", "FILE", "Plot each term's votes.")
@o.overwrite
@with_data_flags()
def screen(
    data: list[str],
    g: str,
    keep: list[str] | None,
    as_json: bool,
    plot: str | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """Choose which variables belong in a linear model.

    A lasso is fitted to each of many small random subsamples, and votes for the terms that it
    keeps. Tests on all rows then confirm or correct the choice.

    \b
      keyrows screen wide.parquet -f "y ~ ."
    """
    o.check_destinations(data, overwrite, plot=plot)
    found = kr.screen(data, g=int(g) if g.isdecimal() else g, keep=keep or (), **options)
    draw(found, plot, overwrite)
    show(found, as_json)
