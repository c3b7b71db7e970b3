"""What a delimited text file cannot say about itself."""

from collections.abc import Sequence
from dataclasses import dataclass

from keyrows.errors import OptionError

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class TextFormat:
    """How to read CSV, TSV and Excel files. The defaults suit most files.

    Attributes:
        separator: The character between cells, or "tab". By default, whichever of comma,
            semicolon, tab and bar divides the header.
        decimal: "." or ",". By default, the one that the first rows show.
        encoding: Any text encoding that Python knows. It is never guessed.
        missing: The marks of a missing value, in place of NA, #N/A and the like. A blank cell
            is always missing.
        date_format: How dates that are stored as text are written, in the codes of `strptime`,
            such as "%d/%m/%Y". It applies to text columns of any container.
        quoting: False makes a double quote an ordinary character, and True makes it enclose a
            cell. By default it encloses a cell, unless that cell seems to swallow whole rows.
        sheet: The name of the tab to read, if the data is an Excel workbook. By default, it is
            the visible tab that holds the formula's columns.
    """

    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    missing: Sequence[str] | None = None
    date_format: str | None = None
    quoting: bool | None = None
    sheet: str | None = None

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
        if self.date_format is not None and "%" not in str(self.date_format):
            raise OptionError(
                f"{self.date_format!r} is not a date format. Write it in the codes of strptime, "
                f"as in {option('date_format', '%d/%m/%Y')}."
            )
        if not isinstance(self.quoting, bool | None):
            raise OptionError(f"quoting must be True or False, not {self.quoting!r}.")
        if not isinstance(self.sheet, str | None):
            raise OptionError(f"sheet must be the name of a tab, as text, not {self.sheet!r}.")

    def refuse_sheet(self) -> None:
        """For data that is no workbook."""
        if self.sheet is not None:
            raise OptionError("sheet names a tab, but the data is not an Excel workbook.")


def option(field: str, value: str | bool) -> str:
    """One setting for a message, as the command and as Python spell it."""
    flag = field.replace("_", "-")
    flag = f"{flag} {value!r}" if isinstance(value, str) else flag if value else f"no-{flag}"
    in_python = [value] if field == "missing" else value
    return f"--{flag} (in Python, text=kr.TextFormat({field}={in_python!r}))"
