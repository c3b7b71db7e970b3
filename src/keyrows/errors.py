"""The errors and the warning that keyrows raises, and helpers for wording them."""

import contextlib
import difflib
import os
import sys
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import FrameType


class KeyrowsError(Exception):
    """Base of every error that keyrows raises on purpose."""


class OptionError(KeyrowsError, ValueError):
    """An argument is out of range, or does not go with another."""


class DataError(KeyrowsError, ValueError):
    """The values in a table cannot be used."""


class FormulaError(KeyrowsError, ValueError):
    """A formula cannot be parsed, is not allowed, or does not suit the table."""


class LimitError(KeyrowsError, ValueError):
    """The input is past a stated limit."""


class RankError(KeyrowsError, ValueError):
    """The chosen rows cannot estimate terms that the whole table can."""


class FileError(KeyrowsError):
    """A file cannot be read or written."""


class MissingExtraError(KeyrowsError, ImportError):
    """A feature needs an optional dependency."""


class KeyrowsWarning(UserWarning):
    """A result was given, but there is a reason to doubt it."""


def warn(message: str) -> None:
    """Issue a KeyrowsWarning that points at the caller's own line."""
    ours = (str(Path(__file__).parent) + os.sep, contextlib.__file__)
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(ours):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, KeyrowsWarning, stacklevel=level)


def listing(names: Sequence[object], most: int = 8) -> str:
    """Names for a message, cut short when there are many."""
    shown = ", ".join(repr(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"There are: {listing(list(by_folded.values()), 20)}."
