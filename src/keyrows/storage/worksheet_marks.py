"""The "marks", the four columns that make a table a worksheet, and the text in `_draw`."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote, unquote

ROW, METHOD, WEIGHT, DRAW = MARKS = ("_row", "_method", "_weight", "_draw")
OWN = " + "  # in `_draw`, between what all lines share and what is one line's own
_LONGEST_CONDITION = 300
_HEAD = re.compile(r"(\d+) of (\d+) id=(\w+)((?: \S+)*)")


def find_marks(names: Collection[str]) -> dict[str, str]:
    """What each mark that is there is called. R puts an X before all of them."""
    from_r = {mark: f"X{mark}" for mark in MARKS if f"X{mark}" in names}
    return (from_r if len(from_r) > 1 else {}) | {mark: mark for mark in MARKS if mark in names}


class Among(NamedTuple):
    """The rows that a sample was drawn from, if they were those that met a condition."""

    digest: str  # of their numbers
    condition: str = ""  # empty if it was given as values, or is too long to repeat in every line

    @classmethod
    def of(cls, digest: str, condition: str) -> Among:
        return cls(digest, condition if len(condition) <= _LONGEST_CONDITION else "")

    def within(self, other: Among) -> Among:
        both = f"({self.condition}) and ({other.condition})"
        return Among.of(other.digest, both if self.condition and other.condition else "")

    @property
    def argument(self) -> str:
        return f"where={self.condition!r}" if self.condition else "a condition in where"


@dataclass(frozen=True)
class Draw:
    """What every line of one worksheet says about the whole."""

    lines: int  # distinct rows
    table_size: int  # of the table that `_row` points into; 0 if that is not known
    id: str  # a hash of the rows and their weights
    weighted: bool = False
    repeats: int = 0  # further lines, for rows that were drawn more than once
    checksum: str = ""  # of the other cells as they were written
    whole: tuple[str, ...] = ()  # the factors that are known to have all their levels in the sheet
    # The columns that are factors, though their cells may not show it. "text" and "factor" say
    # whether the labels are text or numbers, and the levels are listed if they have an order.
    factors: Mapping[str, tuple[str, tuple[str, ...]]] = field(default_factory=dict)
    among: Among | None = None

    def __str__(self) -> str:
        words = [f"{self.lines} of {self.table_size} id={self.id}"]
        words += ["weighted"] * self.weighted + [f"repeats={self.repeats}"] * bool(self.repeats)
        words += [word("sum", [self.checksum])] * bool(self.checksum)
        words += [word("where", self.among)] if self.among else []
        words += [word("whole", self.whole)] * bool(self.whole)
        words += [word(kind, [name, *order]) for name, (kind, order) in self.factors.items()]
        return " ".join(words)

    @classmethod
    def parse(cls, text: str) -> Draw | None:
        """None if the text is no such thing. Words of later versions are passed over."""
        if not (head := _HEAD.fullmatch(text.partition(OWN)[0].strip())):
            return None
        found = list(words(head[4]))
        last = dict(found)
        repeats = last.get("repeats", ("0",))[0]
        return cls(
            lines=int(head[1]),
            table_size=int(head[2]),
            id=head[3],
            weighted="weighted" in last,
            repeats=int(repeats) if repeats.isdecimal() else 0,
            checksum=last.get("sum", ("",))[0],
            whole=last.get("whole", ()),
            factors={own[0]: (key, own[1:]) for key, own in found if key in ("text", "factor")},
            among=Among(*last["where"][:2]) if "where" in last else None,
        )


def word(key: str, values: Iterable[str]) -> str:
    """As in a URL, so that it holds no space, quote or separator for any program to trip on."""
    return f"{key}={'/'.join(quote(value, safe='') for value in values)}"


def words(text: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Undo `word` for each word of the text."""
    for each in text.split():
        key, _, values = each.partition("=")
        yield key, tuple(map(unquote, values.split("/")))
