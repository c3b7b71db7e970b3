"""The `keyrows` command. Heavy imports wait inside the commands, so that help is instant."""

import gc
import os
import signal
import sys
from pathlib import Path
from typing import Any

import click

import keyrows
from keyrows.cli import fitting, measuring, screening, studies
from keyrows.cli.leaving import leaving_quickly
from keyrows.cli.output import complain, talking
from keyrows.errors import KeyrowsError
from keyrows.importing import with_roomy_stack

_JOBS = (measuring.plan, measuring.select, fitting.fit, screening.screen, fitting.predict)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use, not of the alphabet

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # for which Click would exit with 1
            sys.exit(128 + signal.SIGINT)


@click.group(
    cls=_Commands,
    commands=[*_JOBS, studies.compare, studies.simulate, studies.reproduce],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(keyrows.__version__, message="keyrows %(version)s", help="Show the version.")
def app() -> None:
    """Regression on very tall tables: on all their rows, or on a few well-chosen ones.

    \b
    For example:
      keyrows fit sales.parquet -f "log(price) ~ . - id"
      keyrows select sites.csv -f "~ depth + region" -k 200 -o to_measure.csv
    """


def _terminate(number: int, frame: Any) -> None:
    signal.signal(number, signal.SIG_IGN)  # a closing terminal and its shell each send SIGHUP
    sys.exit(128 + number)  # as an exception, so that a half-written file is removed


def launch() -> None:
    """The entry point. Collecting garbage among the imports would be a tenth of a short run."""
    gc.set_threshold(500_000)
    with leaving_quickly():
        with_roomy_stack(main)


def main() -> None:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by the shell; print would fall back on the other
            setattr(sys, name, Path(os.devnull).open("w"))  # noqa: SIM115
    for name in ("SIGTERM", "SIGHUP"):
        # Windows has no SIGHUP, and nohup has asked for it to be ignored.
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _terminate)
    try:
        with talking():
            try:
                app(prog_name="keyrows")
            finally:
                sys.stdout.flush()
    except KeyrowsError as error:
        complain("error", error)
        sys.exit(2)
    except MemoryError:
        complain("error", "Out of memory. Try a smaller k, fewer terms or fewer --threads.")
        sys.exit(1)
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            complain("error", error)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would try to flush again
        sys.exit(1)
