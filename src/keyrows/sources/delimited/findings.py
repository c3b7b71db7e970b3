"""What the chunks of a column have shown it to hold, and the type that follows from that."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from enum import Enum, auto

import pyarrow as pa

from keyrows.sources.delimited.cells import NUMBERS, TEXT
from keyrows.sources.delimited.na_codes import NaEvidence


class Use(Enum):
    """How to read a column that holds labels."""

    LABELS = auto()  # as numbers where that loses nothing, and otherwise as they are spelt
    CODES = auto()  # as they are spelt, but missing wherever a column of numbers would be
    TEXT = auto()
    QUOTED_NA = auto()  # as text, in which NA is a label where it is in quotes


@dataclass
class Findings:
    """What a column holds, in one chunk or in many."""

    kinds: set[pa.DataType] = field(default_factory=set)
    numerals: int = 0  # cells that are meant as numbers
    words: int = 0
    stray: tuple[str, str] | None = None  # the first cell that is no number: its place and text
    na: NaEvidence = field(default_factory=NaEvidence)
    has_codes: bool = False  # whether some labels are numbers that would lose their spelling
    # For each file, whether its labels write whole numbers as 1.0, as 1, or in both ways.
    whole_styles: set[tuple[str, bool]] = field(default_factory=set)

    @property
    def kind(self) -> pa.DataType:
        """The type that holds every chunk. A column that is all blank is taken as numbers."""
        kinds = self.kinds - {pa.null()}
        if self.has_codes:
            return TEXT
        if len(kinds) == 1:
            return kinds.pop()
        return pa.float64() if kinds <= NUMBERS else TEXT

    @property
    def second_reading(self) -> Use | None:
        """How to read the column again, if its chunks were not all read in the same way."""
        kinds = self.kinds - {pa.null()}
        if self.na.is_code:
            return Use.QUOTED_NA
        if not kinds <= NUMBERS:
            return Use.TEXT if len(kinds) + self.has_codes > 1 else None
        both_styles = len(self.whole_styles) > len({file for file, _ in self.whole_styles})
        return Use.CODES if both_styles or (self.has_codes and kinds) else None

    def add(self, later: Findings) -> None:
        self.kinds |= later.kinds
        self.numerals += later.numerals
        self.words += later.words
        self.stray = self.stray or later.stray
        self.na.add(later.na)
        self.has_codes |= later.has_codes
        self.whole_styles |= later.whole_styles


@dataclass
class Survey:
    """What one chunk or many have shown of all their columns."""

    findings: dict[str, Findings] = field(default_factory=dict)
    # Columns of plain numbers need only a count of their cells, which matters in a wide file.
    plain: dict[pa.DataType, Counter[str]] = field(default_factory=dict)
    totals: list[str] = field(default_factory=list)  # where rows of totals were left out

    def add(self, later: Survey) -> None:
        for name, found in later.findings.items():
            self.findings.setdefault(name, Findings()).add(found)
        for kind, counts in later.plain.items():
            self.plain.setdefault(kind, Counter()).update(counts)
        self.totals += later.totals

    def of_column(self, name: str) -> Findings:
        found = Findings()
        found.add(self.findings.get(name, Findings()))
        for kind, counts in self.plain.items():
            if name in counts:
                found.add(Findings({kind}, numerals=counts[name]))
        return found
