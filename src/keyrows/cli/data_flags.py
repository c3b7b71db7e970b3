"""The flags that say how to read and weigh the data, declared once for every command."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from keyrows.cli.parsing import Decorator, Run, flag, repeatable, switch, with_flags
from keyrows.errors import OptionError
from keyrows.extras import require

_COLUMNS = {
    "where": flag(
        "--where",
        "CONDITION",
        "Use only the rows that meet a condition, such as \"year >= 2020 and state == 'OH'\".",
    ),
    "weights": flag(
        "--weights", "COLUMN", "Precision weights, in inverse proportion to each row's variance."
    ),
    "sampling_weights": flag(
        "--sampling-weights",
        "COLUMN",
        "Survey weights: how many rows of a population each row stands for.",
    ),
    "frequency_weights": flag(
        "--frequency-weights", "COLUMN", "Counts: how many identical rows each row stands for."
    ),
    "clusters": repeatable(
        "--clusters",
        "COLUMN",
        "Cluster the standard errors by this column. Give it twice for two-way clusters.",
    ),
}
_TEXT = {
    "separator": flag(
        "--separator",
        "CHARACTER",
        "The character between the cells of a text file, or tab. By default, it is detected.",
    ),
    "decimal": flag(
        "--decimal",
        "MARK",
        'The decimal mark of a text file, "." or ",". By default, it is detected.',
    ),
    "encoding": flag(
        "--encoding",
        "NAME",
        "The encoding of a text file, such as cp1252 or utf-16.",
        default="utf-8",
    ),
    "missing": repeatable(
        "--missing",
        "TEXT",
        "Text that means a missing value, such as -999. It replaces the usual marks, such as NA. "
        "Repeatable.",
    ),
    "date_format": flag(
        "--date-format",
        "FORMAT",
        "How dates that are stored as text are written, such as %d/%m/%Y.",
    ),
    "quoting": switch(
        "--quoting/--no-quoting",
        "Whether double quotes enclose cells, or are ordinary characters. This is needed only if "
        "an error asks for it.",
        default=None,
    ),
    "sheet": flag(
        "--sheet",
        "NAME",
        "The tab to read from an Excel workbook. By default, the one with the formula's columns.",
    ),
}
_WORKERS = {
    "threads": flag(
        "--threads", "N", "How many threads to use. By default, one for each core.", type=int
    ),
    "scheduler": flag(
        "--scheduler",
        "ADDRESS",
        "Run on the Dask cluster at this address. Its workers read the files.",
    ),
}


def with_data_flags(*, without: tuple[str, ...] = ()) -> Decorator:
    """Give a command these flags. It gets them as the keywords that the Python functions take."""
    flags = [own for name, own in (_COLUMNS | _TEXT | _WORKERS).items() if name not in without]

    def decorate(command: Run) -> Run:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            from keyrows.sources.text_format import TextFormat

            text = TextFormat(**{name: arguments.pop(name) for name in _TEXT})
            with _client(arguments.pop("scheduler", None)) as client:
                command(**arguments, text=text, **client)

        return with_flags(run, *flags)

    return decorate


@contextmanager
def _client(scheduler: str | None) -> Iterator[dict[str, Any]]:
    if scheduler is None:
        yield {}
        return
    distributed = require("distributed", "dask")
    try:
        client = distributed.Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise OptionError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from error
    with client:
        yield {"client": client}
