"""Rules that hold for the flags of every command."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand, TyperOption

from keyrows.errors import OptionError


class Command(TyperCommand):
    """Refuses a flag that is given twice and is not repeatable. Typer would keep only the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for flag, count in Counter(given).items():
            if count > 1 and isinstance(flag, TyperOption) and not flag.multiple:
                names = " or ".join([*flag.opts, *flag.secondary_opts])
                raise OptionError(f"{names} was given {count} times. Give it only once.")
        return super().parse_args(ctx, args)
