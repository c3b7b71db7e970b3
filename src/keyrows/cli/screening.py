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
