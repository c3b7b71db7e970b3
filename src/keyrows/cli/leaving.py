"""Ends the command without taking every module and library apart, which is slow."""

import atexit
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def leaving_quickly() -> Iterator[None]:
    """After a success, stop as soon as the threads have ended and the exit handlers have run."""
    atexit.register(_leave)  # the first to be registered is the last to run
    try:
        yield
    except BaseException as stop:
        if not (isinstance(stop, SystemExit) and stop.code == 0):
            leave_slowly()
        raise


def leave_slowly() -> None:
    """Keep Python's usual end, which closes any files that a user's code has left open."""
    atexit.unregister(_leave)


def _leave() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)
