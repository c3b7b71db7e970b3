"""The options that several commands share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from typer import Argument, Option

from keyrows.errors import OptionError
from keyrows.extras import require

METHOD_NAMES = "spread, ssda, iboss, iboss-independent, optimal, uniform, lev, slev, bfslev or rbis"

Data = Annotated[
    list[str],
    Argument(
        metavar="DATA...", help="Parquet, CSV, TSV, Arrow or .npy files, folders or patterns."
    ),
]
Formula = Annotated[
    str, Option("-f", "--formula", help='Such as "log(y) ~ a + C(b)", or "y ~ ." for all columns.')
]
Seed = Annotated[int, Option(help="Fixes every random choice.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Overwrite = Annotated[
    bool,
    Option("--overwrite", help="Allow an existing file to be replaced, unless it is an input."),
]
MainEffects = Annotated[
    bool, Option("--main-effects", help="Choose rows without regard to interactions and powers.")
]
Weights = Annotated[
    str | None, Option(metavar="COLUMN", help="Precision weights: one over the variance.")
]
SamplingWeights = Annotated[
    str | None, Option(metavar="COLUMN", help="How many of a population each row stands for.")
]
Separator = Annotated[
    str | None, Option(help="Between the cells of a text file. By default, as in its header.")
]
Decimal = Annotated[str | None, Option(help="The decimal mark of a text file: . or ,")]
Encoding = Annotated[str, Option(help="Of a text file, such as cp1252 or utf-16.")]
Missing = Annotated[
    list[str] | None, Option(help="Text that marks a missing value, in place of NA. Repeatable.")
]
DateFormat = Annotated[
    str | None, Option(help="How dates that are stored as text are written, such as %d/%m/%Y.")
]
Quoting = Annotated[
    bool | None,
    Option(
        help="Whether double quotes enclose cells. By default they do, unless that is in doubt."
    ),
]
Threads = Annotated[int | None, Option(help="By default, one for each core.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler whose workers read the files.")
]


def check_destinations(
    data: list[str],
    overwrite: bool,
    *,
    table: str | None = None,
    model: str | None = None,
    plot: str | None = None,
) -> None:
    """Refuse, before any long work, a path that cannot be written or that is an input."""
    from keyrows.sources.inputs import Inputs
    from keyrows.sources.writing import check_output, destination

    if overwrite and not (table or model or plot):
        raise OptionError("--overwrite was given, but no file to write.")
    inputs = Inputs(tuple(map(os.path.expanduser, data)))
    if table:
        check_output(table, inputs, overwrite)
    if model:
        destination(model, inputs, overwrite)
    if plot:
        from keyrows.api import plots

        plots.check_output(plot, inputs, overwrite)


@contextmanager
def reading(
    separator: str | None,
    decimal: str | None,
    encoding: str,
    missing: list[str] | None,
    date_format: str | None,
    quoting: bool | None,
    threads: int | None,
    scheduler: str | None = None,
) -> Iterator[dict[str, Any]]:
    """The keywords that say how to read the data, with a client that lasts as long as the block."""
    from keyrows.sources.text_format import TextFormat

    options = {
        "text": TextFormat(separator, decimal, encoding, missing or None, date_format, quoting),
        "threads": threads,
    }
    if scheduler is None:
        yield options
        return
    distributed = require("distributed", "dask")
    try:
        client = distributed.Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise OptionError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from error
    with client:
        yield options | {"client": client}
