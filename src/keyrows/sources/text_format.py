"""What a delimited text file cannot say about itself."""

from collections.abc import Sequence
from dataclasses import dataclass

from keyrows.errors import OptionError

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class TextFormat:
    """How CSV and TSV files are written. The defaults suit most files.

    Attributes:
        separator: The character between cells, or "tab". By default, whichever of comma,
            semicolon, tab and bar divides the header.
        decimal: "." or ",". By default, the one that the first rows show.
        encoding: Any text encoding that Python knows. It is never guessed.
        missing: The marks of a missing value, in place of NA, #N/A and the like. A blank cell
            is always missing.
    """

    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    missing: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.separator is not None:
            mark = _SEPARATOR_NAMES.get(str(self.separator), str(self.separator))
            if len(mark) != 1 or not mark.isascii() or mark.isalnum() or mark in '"\r\n':
                raise OptionError(
                    f"The separator must be one ASCII mark, not {self.separator!r}: "
                    f"for example {option('separator', ';')}."
                )
            object.__setattr__(self, "separator", mark)
        if self.decimal not in (None, ".", ","):
            raise OptionError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")
        try:
            "".encode(self.encoding)
        except (LookupError, TypeError, ValueError):
            raise OptionError(
                f"{self.encoding!r} is not a text encoding. "
                f"Try one such as {option('encoding', 'cp1252')}."
            ) from None
        if self.missing is not None:
            marks = [self.missing] if isinstance(self.missing, str | int | float) else self.missing
            object.__setattr__(self, "missing", tuple(str(mark).strip() for mark in marks))


def option(field: str, value: str) -> str:
    """One setting for a message, as the command and as Python spell it."""
    in_python = [value] if field == "missing" else value
    return f"--{field} {value!r} (in Python, text=kr.TextFormat({field}={in_python!r}))"
