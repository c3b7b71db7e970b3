"""Results go to stdout; progress, warnings and errors go to stderr."""

import json
import re
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from keyrows import progress
from keyrows.errors import KeyrowsWarning

_PATIENCE = 0.7  # seconds before work counts as long
_PATIENCE_IN_LOGS = 3.0


def show(result: Any, as_json: bool) -> None:
    if as_json:
        show_json(result.to_dict())
    else:
        print(result.summary())


def show_json(document: dict[str, Any]) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def draw(result: Any, path: str | None, overwrite: bool, **options: Any) -> None:
    if path:
        from keyrows.api import plots

        plots.save(result.plot(**options), path, overwrite=overwrite)


def say(message: str) -> None:
    # Messages quote users' text, which must not steer the terminal.
    print(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", message), file=sys.stderr, flush=True)


def complain(kind: str, message: object) -> None:
    say(f"keyrows: {kind}: {message}")


@contextmanager
def talking() -> Iterator[None]:
    """Show warnings as one line each, and the progress of long work."""
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings(), progress.listening(_Display().task):
        warnings.simplefilter("default", KeyrowsWarning)
        warnings.showwarning = lambda message, *_, **__: complain("warning", message)
        yield


class _Display:
    """Shows the outermost task once it has run for a while: as a bar, or in a log as a line."""

    def __init__(self) -> None:
        self._busy = threading.Lock()
        self._announced: set[str] = set()

    def _announce(self, description: str) -> None:
        if description not in self._announced:
            self._announced.add(description)
            say(f"keyrows: {description}...")

    @contextmanager
    def task(self, description: str, total: float | None) -> Iterator[progress.Advance]:
        if description == progress.COMPILING:
            self._announce(description)
        if description == progress.COMPILING or not self._busy.acquire(blocking=False):
            yield lambda amount: None
            return
        done, finished = [0.0], threading.Event()

        def watch() -> None:
            terminal = sys.stderr.isatty()
            if finished.wait(_PATIENCE if terminal else _PATIENCE_IN_LOGS):
                return
            if not terminal:
                self._announce(description)
                return
            from rich.console import Console
            from rich.markup import escape
            from rich.progress import Progress

            with Progress(
                console=Console(stderr=True), transient=True, redirect_stdout=False
            ) as bar:
                shown = bar.add_task(escape(description), total=total, completed=int(done[0]))
                while not finished.wait(0.1):
                    bar.update(shown, completed=done[0])

        def advance(amount: float) -> None:
            done[0] += amount

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield advance
        finally:
            finished.set()
            watcher.join()
            self._busy.release()
