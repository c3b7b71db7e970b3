"""A result laid out for people: plain text that is also a table in a notebook."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Mapping, Sequence
from html import escape

_WIDTH = 100
# Controls, marks that reverse the direction of text, and halves of surrogate pairs.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Report(str):
    """Facts, a table whose first column is names, and notes."""

    _html: str

    def __new__(
        cls,
        facts: Mapping[str, str],
        header: Sequence[str],
        rows: Sequence[Sequence[str]],
        notes: Sequence[str],
    ) -> Report:
        report = super().__new__(cls, _text(facts, header, rows, notes))
        report._html = _html(facts, header, rows, notes)
        return report

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return str, (str(self),)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


def printable(text: str) -> str:
    """With control characters spelt out, so that a name cannot steer a terminal."""
    return _UNPRINTABLE.sub(lambda match: repr(match[0])[1:-1], text)


def _text(
    facts: Mapping[str, str],
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    notes: Sequence[str],
) -> str:
    indent = max(map(len, facts), default=0) + 2
    head = [_wrapped(name.ljust(indent), value) for name, value in facts.items()]
    cells = [[printable(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    table = [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
        for name, *rest in cells
    ]
    parts = (head, table if rows else [], [_wrapped("- ", note) for note in notes])
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def _wrapped(lead: str, text: str) -> str:
    return textwrap.fill(
        printable(text),
        _WIDTH,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _html(
    facts: Mapping[str, str],
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    notes: Sequence[str],
) -> str:
    def tagged(tag: str, texts: Sequence[str]) -> str:
        return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)

    head = "<br>".join(
        f"{tagged('strong', [name])} {escape(value)}" for name, value in facts.items()
    )
    body = "".join(f"<tr>{tagged('th', row[:1])}{tagged('td', row[1:])}</tr>" for row in rows)
    # The classes keep notebooks from reading $x$ in a name as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p>{head}</p>'
        f"<table><thead><tr>{tagged('th', header)}</tr></thead><tbody>{body}</tbody></table>"
        f"<ul>{tagged('li', notes)}</ul></div>"
    )
