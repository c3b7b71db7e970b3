"""Whether NA in a column of text is a missing value, or a code for Namibia or North America.

Among other codes, only quotes can tell: R and readr put them around the text "NA", and leave them
off a missing value.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keyrows.arrays import Mask
from keyrows.errors import DataError
from keyrows.sources.cell_text import matches
from keyrows.sources.delimited.bundles import Bundle
from keyrows.sources.delimited.cells import Cells, Spelling
from keyrows.sources.text_format import option

_NO_SIGN = "[A-Z]{3}|NO|NA"  # NA would not be one of USD and EUR, or of YES and NO


@dataclass
class NaEvidence:
    """What some cells of a column show."""

    pairs: int = 0  # cells such as US
    acronyms: int = 0  # such as EMEA
    words: int = 0  # that are no codes
    bare_codes: bool = False  # whether some of the codes have no quotes
    # The place of the first NA of each kind.
    bare: str | None = None
    quoted: str | None = None
    quoted_like_all: str | None = None  # in a row whose every cell is, so that quotes say nothing

    @classmethod
    def of(cls, name: str, cells: Cells, bundle: Bundle) -> NaEvidence:
        pairs, acronyms, no_sign = (
            _mask(matches(cells.words, own)) for own in ("[A-Z]{2}", "[A-Z]{4,5}", _NO_SIGN)
        )
        pairs &= ~no_sign
        words = _mask(cells.words.is_valid()) & ~(pairs | acronyms | no_sign)
        counts = cells.counts
        found = cls(counts[pairs].sum(), counts[acronyms].sum(), counts[words].sum())
        is_na = _mask(matches(cells.distinct, "NA"))
        if (codes := pairs | acronyms).any():
            first = cells.first_row_of(codes)
            found.bare_codes = not bundle.quoted(name, np.arange(bundle.size) == first)[first]
        if is_na.any():
            quoted = bundle.quoted(name, rows := cells.rows_of(is_na))
            for record in np.flatnonzero(rows & ~quoted)[:1]:
                found.bare = bundle.place(record)
            for record in np.flatnonzero(quoted)[:1]:
                chunk, at = bundle.locate(record)
                if name in chunk.layout.names and chunk.is_all_quoted(at):
                    found.quoted_like_all = bundle.place(record)
                else:
                    found.quoted = bundle.place(record)
        return found

    def add(self, later: NaEvidence) -> None:
        self.pairs += later.pairs
        self.acronyms += later.acronyms
        self.words += later.words
        self.bare_codes |= later.bare_codes
        self.bare = self.bare or later.bare
        self.quoted = self.quoted or later.quoted
        self.quoted_like_all = self.quoted_like_all or later.quoted_like_all

    @property
    def among_codes(self) -> bool:
        return self.pairs > self.words or (self.acronyms > 0 and not self.words)

    @property
    def is_code(self) -> bool:
        """Whether NA in quotes is a code. A bare one is then missing."""
        return self.among_codes and bool(self.quoted or (self.quoted_like_all and self.bare))

    @property
    def doubtful_place(self) -> str | None:
        """Where the first NA is that could be either."""
        if self.is_code or not self.among_codes:
            return None
        return self.quoted_like_all or (self.bare if self.bare_codes else None)

    def error(self, name: str) -> DataError | None:
        if not self.doubtful_place:
            return None
        return DataError(
            f"{self.doubtful_place}, column {name!r}: NA could be a missing value, or a code like "
            "the others in the column, as for Namibia or North America. If it is a code, give "
            f"{option('missing', '')}. If it is missing, give {option('missing', 'NA')}."
        )


def without_bare_na(name: str, column: pa.Array, spelling: Spelling, bundle: Bundle) -> Cells:
    """A column in which NA is a code. The rows where it has no quotes become blank."""
    spelling = replace(spelling, na_is_code=True)
    cells = Cells(column, spelling)
    rows = cells.rows_of(_mask(matches(cells.distinct, "NA")))
    bare = rows & ~bundle.quoted(name, rows)
    return Cells(pc.if_else(bare, None, column.cast(pa.large_string())), spelling)


def _mask(flags: pa.Array) -> Mask:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)
