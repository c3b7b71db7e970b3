"""Reports the progress of long work. Nothing is shown unless a caller listens."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[[float], None]
Listener = Callable[[str, float | None], AbstractContextManager[Advance]]

COMPILING = "Compiling kernels for this machine, which happens only once"

_listeners: list[Listener] = []


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send every task, from any thread, to `listener`."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextmanager
def task(description: str, total: float | None = None) -> Iterator[Advance]:
    """Announce some work, and yield the function that reports each further amount done."""
    if _listeners:
        with _listeners[-1](description, total) as advance:
            yield advance
    else:
        yield lambda amount: None
