"""`--method module:function`. Only the command line can ask for an import, and never a file."""

import pkgutil
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

from keyrows.cli.leaving import leave_slowly
from keyrows.errors import KeyrowsError, OptionError, suggestion

_PACKAGE = Path(__file__).parents[1]
_STEPS = ("choose", "choose_for", "most_rows", "note")


def method_named(text: str | None) -> Any:
    """The name of a built-in method as it is, or else the method that it points to."""
    if text is None or ":" not in text:
        return text
    from keyrows.methods import Method
    from keyrows.methods.function import Function

    leave_slowly()
    found = _imported(text)
    if isinstance(found, type) and issubclass(found, Method):
        with _outside_code(text):
            found = found()
    if isinstance(found, Method):
        for step in filter(partial(hasattr, found), _STEPS):
            # On the object itself, which may be frozen, so that it keeps its class.
            object.__setattr__(found, step, _guarded(getattr(found, step), text))
        return found
    if not callable(found):
        raise OptionError(f"{text} is not a function, but a {type(found).__name__}.")
    name = Function.of(found, text.rpartition(":")[2]).name
    return Function(_guarded(found, text), name)


def methods_named(flags: list[str] | None) -> list[Any] | None:
    """The same for a flag that is repeated, or holds several names with commas between them."""
    names = dict.fromkeys(name.strip() for flag in flags or () for name in flag.split(","))
    return [method_named(name) for name in names] or None


def _imported(text: str) -> Any:
    place, _, name = text.rpartition(":")
    file = Path(place).expanduser() if place.endswith(".py") else None
    if file and not file.is_file():
        raise OptionError(f"There is no file {place!r}, which --method {text} names.")
    folder, module = (file.parent, file.stem) if file else (Path(), place)
    if not all(part.isidentifier() for part in [*module.split("."), name]):
        raise OptionError(f"Write --method as module:function or file.py:function, not {text!r}.")
    # The folder comes first for this import alone, so that later it hides none of our libraries.
    sys.path.insert(0, path := str(folder.resolve()))
    try:
        with _outside_code(f"Importing {place}"):
            names = vars(pkgutil.resolve_name(f"{module}:"))
    finally:
        sys.path.remove(path)
        sys.path.append(path)
    if name not in names:
        known = [own for own, value in names.items() if callable(value) and own[0] != "_"]
        where = names.get("__file__") or module
        advice = suggestion(name, known) if known else "It defines none."
        raise OptionError(f"{where} has no function {name!r}. {advice}")
    return names[name]


def _guarded(function: Callable[..., Any], text: str) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        with _outside_code(text):
            return function(*arguments)

    return call


@contextmanager
def _outside_code(what: str) -> Iterator[None]:
    """Keep its prints out of the results, and make one message of its exception."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (MemoryError, KeyrowsError):  # such as a fault in the data that a method scans
        raise
    except Exception as error:
        raise OptionError(
            f"{what} raised {type(error).__name__}: {error}{_last_own_line(error)}"
        ) from error


def _last_own_line(error: Exception) -> str:
    """Where the error was last in the first file that is neither ours nor Python's importer."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not Path(frame.filename).is_relative_to(_PACKAGE)
        and not any(part in frame.filename for part in ("contextlib", "importlib", "pkgutil"))
    ]
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    return f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
