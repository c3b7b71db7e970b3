"""How every command declares and reads its flags."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import click

from keyrows.errors import OptionError

Run = Callable[..., None]
Decorator = Callable[[Run], Run]

_DATA_HELP = (
    "DATA is one or more Parquet, CSV, TSV, Excel, Arrow or .npy files, or folders of them."
)


class _Command(click.Command):
    """Refuses a flag that is given twice and is not repeatable. Click would keep only the last."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for own, count in Counter(given).items():
            if count > 1 and isinstance(own, click.Option) and not own.multiple:
                names = " or ".join([*own.opts, *own.secondary_opts])
                raise OptionError(f"{names} was given {count} times. Give it only once.")
        return super().parse_args(ctx, args)

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_help_text(ctx, formatter)
        if any(own.name == "data" for own in self.params):
            formatter.write_paragraph()
            with formatter.indentation():
                formatter.write_text(_DATA_HELP)


def command(run: Run) -> click.Command:
    return click.command(cls=_Command, no_args_is_help=True)(run)


def flag(names: str, metavar: str, text: str, **settings: Any) -> Decorator:
    """A flag that takes a value. `names` are its spellings, with spaces between them."""
    return click.option(*names.split(), metavar=metavar, help=text, show_default=True, **settings)


def repeatable(names: str, metavar: str, text: str, **settings: Any) -> Decorator:
    """The command gets a list of this flag's values, or None."""
    return flag(names, metavar, text, multiple=True, callback=_as_list, **settings)


def switch(names: str, text: str, default: bool | None = False) -> Decorator:
    """A flag with no value. A pair is written --check/--no-check."""
    return click.option(*names.split(), help=text, is_flag=True, default=default)


def files(required: bool = True) -> Decorator:
    return click.argument("data", nargs=-1, required=required, callback=_as_list)


def with_flags(run: Run, *flags: Decorator) -> Run:
    """As if these decorators stood above it, in this order."""
    for own in reversed(flags):
        run = own(run)
    return run


def _as_list(context: Any, parameter: Any, values: tuple[Any, ...]) -> list[Any] | None:
    return list(values) or None
