"""The flags that say how to read and weigh the data, declared once for every command."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any

from typer import Option

from keyrows.errors import OptionError
from keyrows.extras import require

Command = Callable[..., None]


def _flag(kind: Any, text: str, metavar: str | None = None, default: Any = None) -> tuple[Any, Any]:
    return Annotated[kind, Option(help=text, metavar=metavar)], default


_COLUMNS = {
    "where": _flag(
        str | None,
        "Use only the rows that meet a condition, such as \"year >= 2020 and state == 'OH'\".",
        "CONDITION",
    ),
    "weights": _flag(
        str | None, "Precision weights, in inverse proportion to each row's variance.", "COLUMN"
    ),
    "sampling_weights": _flag(
        str | None, "Survey weights: how many rows of a population each row stands for.", "COLUMN"
    ),
    "frequency_weights": _flag(
        str | None, "Counts: how many identical rows each row stands for.", "COLUMN"
    ),
    "clusters": _flag(
        list[str] | None,
        "Cluster the standard errors by this column. Give it twice for two-way clusters.",
        "COLUMN",
    ),
}
_TEXT = {
    "separator": _flag(
        str | None,
        "The character between the cells of a text file, or tab. By default, it is detected.",
        "CHARACTER",
    ),
    "decimal": _flag(
        str | None,
        'The decimal mark of a text file, "." or ",". By default, it is detected.',
        "MARK",
    ),
    "encoding": _flag(
        str, "The encoding of a text file, such as cp1252 or utf-16.", "NAME", "utf-8"
    ),
    "missing": _flag(
        list[str] | None,
        "Text that means a missing value, such as -999. It replaces the usual marks, such as NA. "
        "Repeatable.",
        "TEXT",
    ),
    "date_format": _flag(
        str | None, "How dates that are stored as text are written, such as %d/%m/%Y.", "FORMAT"
    ),
    "quoting": _flag(
        bool | None,
        "Whether double quotes enclose cells, or are ordinary characters. This is needed only if "
        "an error asks for it.",
    ),
    "sheet": _flag(
        str | None,
        "The tab to read from an Excel workbook. By default, the one with the formula's columns.",
        "NAME",
    ),
}
_WORKERS = {
    "threads": _flag(int | None, "How many threads to use. By default, one for each core.", "N"),
    "scheduler": _flag(
        str | None,
        "Run on the Dask cluster at this address. Its workers read the files.",
        "ADDRESS",
    ),
}


def with_data_flags(*, without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Give a command these flags. It gets them as the keywords that the Python functions take."""
    flags = {
        name: own for name, own in (_COLUMNS | _TEXT | _WORKERS).items() if name not in without
    }

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            from keyrows.sources.text_format import TextFormat

            text = TextFormat(**{name: arguments.pop(name) for name in _TEXT})
            with _client(arguments.pop("scheduler", None)) as client:
                command(**arguments, text=text, **client)

        *own, _ = inspect.signature(command).parameters.values()
        return declared(run, own, flags)

    return decorate


def declared(
    run: Command, own: Iterable[inspect.Parameter], flags: Mapping[str, tuple[Any, Any]]
) -> Command:
    """Show Typer these parameters, and these further flags, each with its type and default."""
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=kind, default=default)
        for name, (kind, default) in flags.items()
    ]
    parameters = sorted([*own, *added], key=lambda parameter: parameter.kind)
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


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
