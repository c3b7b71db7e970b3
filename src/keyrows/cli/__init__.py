"""The `keyrows` command. Heavy imports wait inside the commands, so that help is instant."""

import gc
import os
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import keyrows
from keyrows.cli import fitting, measuring, screening, studies
from keyrows.cli.output import complain, talking
from keyrows.cli.parsing import Command
from keyrows.errors import KeyrowsError
from keyrows.importing import with_roomy_stack

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
_JOBS = (measuring.plan, measuring.select, fitting.fit, screening.screen, fitting.predict)
for command in (*_JOBS, studies.compare, studies.simulate, studies.reproduce):
    app.command(cls=Command, no_args_is_help=True)(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"keyrows {keyrows.__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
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
    """The entry point. Collecting garbage among the imports, and at exit, is a fifth of a run."""
    gc.set_threshold(500_000)
    try:
        with_roomy_stack(main)
    finally:
        gc.freeze()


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
