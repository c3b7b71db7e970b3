"""What a column of text cells holds: numbers, flags, labels or nothing."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keyrows.arrays import Ints, Mask
from keyrows.sources.arrow_types import EXACT_INTEGERS
from keyrows.sources.cell_text import blanked, matches, unguard
from keyrows.sources.delimited import numbers
from keyrows.sources.delimited.scan import LITERAL_QUOTE

MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")
# Among labels these are labels.
MISSING_NUMBER = (*MISSING, "None", "none", "na", "NAN", ".", "?")
TEXT = pa.string()
NUMBERS = {pa.int64(), pa.float64()}


@dataclass(frozen=True)
class Spelling:
    """How a file writes its values."""

    decimal: str | None  # None while no cell has shown it
    missing: Sequence[str] | None
    na_is_code: bool = False

    def marks(self, kind: pa.DataType) -> list[str]:
        """The cells that are missing in a column of this type."""
        usual = MISSING if kind == TEXT else MISSING_NUMBER
        marks = usual if self.missing is None else self.missing
        return ["", *(mark for mark in marks if not (mark == "NA" and self.na_is_code))]

    def without_codes(self, values: pa.Array) -> pa.Array:
        """A mark such as -999 is missing however it is spelt, also as -999.0."""
        if not self.missing or values.type not in NUMBERS:
            return values
        codes = numbers.plain_numbers(pa.array(self.missing), self.decimal).drop_null()
        coded = pc.is_in(values.cast(pa.float64(), safe=False), codes.cast(pa.float64()))
        return pc.if_else(coded, None, values)


class Cells:
    """A column of text. Each distinct cell is looked at once."""

    def __init__(self, column: pa.Array, spelling: Spelling) -> None:
        encoded = column.dictionary_encode()
        cells, self._codes = encoded.dictionary.cast(TEXT), encoded.indices
        if encoded.null_count:
            self._codes = self._codes.fill_null(len(cells))
            cells = pa.concat_arrays([cells, pa.array([""])])
        self._spelling, self._untrimmed = spelling, cells
        distinct = pc.utf8_trim_whitespace(cells)
        self.distinct = unguard(pc.replace_substring(distinct, chr(LITERAL_QUOTE), '"'))

    @property
    def kind(self) -> pa.DataType:
        return TEXT if self._values is None else self._values.type

    def values(self) -> pa.Array | None:
        """The column as numbers or flags, if every cell that is not missing is one."""
        return None if self._values is None else self._values.take(self._codes)

    def coded_values(self) -> pa.Array:
        """Like `values`, but as codes that a factor can use without a search of its own."""
        if self.kind not in NUMBERS:
            return self.values()
        return self._coded(self._spelling.without_codes(self._values))

    def labels(self, as_codes: bool = False) -> pa.DictionaryArray:
        """The column as text. Cells that differ only in the spaces around them are one level."""
        words = self.words
        if as_codes and self.kind != TEXT:
            words = pc.if_else(self._spelling.without_codes(self._values).is_null(), None, words)
        return self._coded(words)

    def whole_styles(self) -> set[bool] | None:
        """Whether whole numbers end in ".0", as some programs print them.

        None if some cell, such as 007, 8.10 or a long ID, is not just how its number is printed.
        """
        if self.kind not in NUMBERS:
            return set()
        values = self._spelling.without_codes(self._values)
        cells, values = self._numerals.filter(values.is_valid()), values.drop_null()
        if pc.any(matches(cells[:64], r"0\d+")).as_py():  # the usual codes show at once
            return None
        if self._spelling.decimal != "." and not pc.any(pc.match_substring(cells, ".")).as_py():
            cells = pc.replace_substring(cells, ",", ".")
        if values.type == pa.float64() and (pc.max(pc.abs(values)).as_py() or 0) >= EXACT_INTEGERS:
            return None
        pointed = pc.ends_with(cells, ".0")
        bare = pc.if_else(pointed, pc.utf8_slice_codeunits(cells, 0, -2), cells)
        printed = values.cast(TEXT)
        # Arrow and Python differ in when they print an exponent, and either way is plain.
        others = pc.not_equal(bare, printed)
        for cell, value in zip(bare.filter(others), values.filter(others), strict=True):
            if cell.as_py() != repr(value.as_py()).removesuffix(".0"):
                return None
        whole = pc.invert(pc.match_substring(bare, "."))
        return set(pointed.filter(whole).unique().to_pylist())

    def merges(self) -> bool:
        """Whether cells that are spelt differently, as 8.1 and 8.10 are, give the same number."""
        if self._values is None or self.kind not in NUMBERS:
            return False
        return len(self._values.drop_null().unique()) < len(self._numerals.drop_null().unique())

    def marks_if_plain(self) -> list[str] | None:
        """The marks of missing values here, if every other cell is a bare number or flag."""
        present = self._numerals
        bare = r"(?i:true|false|-?inf)|[-+\deE" + (self._spelling.decimal or ".") + "]+"
        if not pc.all(matches(present, bare), min_count=0).as_py():
            return None
        return [mark for mark in self.distinct.filter(present.is_null()).to_pylist() if mark]

    def has_padding(self) -> bool:
        """Whether spaces follow a cell or precede a mark, where Polars does not allow them."""
        marks = self._untrimmed.filter(self._numerals.is_null())
        tests = pc.ends_with(self._untrimmed, " "), pc.starts_with(marks, " ")
        return any(pc.any(test).as_py() for test in tests)

    def count_numerals(self) -> tuple[int, int]:
        """How many cells are meant as numbers, and how many are other words."""
        numeral = matches(self._numerals, numbers.NUMERIC)
        yes, no = (np.asarray(mask.fill_null(False)) for mask in (numeral, pc.invert(numeral)))
        return int(self.counts[yes].sum()), int(self.counts[no].sum())

    def first_stray(self) -> tuple[int, str]:
        """The position and text of the first cell that is neither a number nor missing."""
        present = self._numerals
        code = 0
        if not self._starts_with_word:
            unread = numbers.plain_numbers(present, self._spelling.decimal).is_null()
            code = pc.index(pc.and_(unread, present.is_valid()), True).as_py()
        return pc.index(self._codes, code).as_py(), present[code].as_py()

    def part(self, rows: slice) -> Cells:
        return Cells(self._untrimmed.take(self._codes[rows]), self._spelling)

    def rows_of(self, distinct: Mask) -> Mask:
        """Which rows hold one of these distinct cells."""
        return distinct.take(self._codes.to_numpy())

    def first_row_of(self, distinct: Mask) -> int:
        """The first row that holds the first of these distinct cells."""
        return pc.index(self._codes, distinct.argmax()).as_py()

    @cached_property
    def counts(self) -> Ints:
        """How many rows hold each distinct cell."""
        return np.bincount(self._codes.to_numpy(), minlength=len(self.distinct))

    def as_typed(self, numeric: bool, labels: bool) -> pa.Array:
        """The cells, changed only so that they read back alike with no options."""
        cells = blanked(self.distinct, ["", *(self._spelling.missing or ())])
        if numeric:
            plain = numbers.plain_numbers(cells, self._spelling.decimal)
            coded = self._spelling.without_codes(plain.cast(pa.float64())).is_null()
            cells = pc.if_else(plain.is_null(), cells, pc.if_else(coded, None, plain))
        elif not labels and self._spelling.decimal == "," and operator.gt(*self.count_numerals()):
            # Numbers with a stray among them, which someone may yet correct.
            plain = pc.coalesce(numbers.plain_numbers(cells, ","), cells)
            cells = pc.if_else(matches(cells, r".*[.,].*"), plain, cells)
        return cells.take(self._codes)

    def _coded(self, meanings: pa.Array) -> pa.DictionaryArray:
        """The column, given what each distinct cell means."""
        levels = meanings.dictionary_encode()
        one_each = len(levels.dictionary) == len(meanings)
        codes = self._codes.view(pa.int32()) if one_each else levels.indices.take(self._codes)
        return pa.DictionaryArray.from_arrays(codes, levels.dictionary, safe=False)

    @cached_property
    def _values(self) -> pa.Array | None:
        """The number or flag that each distinct cell stands for."""
        present = self._numerals
        if present.null_count == len(present):
            # A run of "None" may yet prove to be labels, so it must not pass for blank.
            blank = self.words.null_count == len(present)
            return pa.nulls(len(present), pa.null() if blank else pa.int64())
        if pc.all(matches(present.drop_null()[:1], "(?i:true|false)")).as_py():
            flags = pc.all(matches(present, "(?i:true|false)")).as_py()
            return present.cast(pa.bool_()) if flags else None
        plain = self._plain(present)
        return None if plain is None else _as_numbers(plain)

    @cached_property
    def _numerals(self) -> pa.Array:
        """The distinct cells, null where a column of numbers would be missing."""
        return blanked(self.distinct, self._spelling.marks(pa.float64()))

    @cached_property
    def words(self) -> pa.Array:
        """The distinct cells, null where a column of text would be missing."""
        return blanked(self.distinct, self._spelling.marks(TEXT))

    @cached_property
    def _starts_with_word(self) -> bool:
        """A quick test that spares most labels the work of being tried as numbers."""
        return not numbers.is_numeral(self._numerals[0].as_py() or "0")

    def _plain(self, present: pa.Array) -> pa.Array | None:
        """The cells as plain numbers, if all are numbers."""
        decimal = self._spelling.decimal
        if self._starts_with_word:
            return None
        if pc.all(pc.ascii_is_decimal(present)).as_py():
            return present
        if decimal != "," or not pc.any(pc.match_substring(present, ".")).as_py():
            plain = pc.replace_substring(present, ",", ".") if decimal == "," else present
            if pc.all(matches(plain, numbers.PLAIN)).as_py():
                return plain
        plain = numbers.plain_numbers(present, decimal)
        return plain if plain.null_count == present.null_count else None


def _as_numbers(plain: pa.Array) -> pa.Array:
    if pc.all(matches(plain.drop_null()[:8], r"-?\d+")).as_py():
        with suppress(pa.ArrowInvalid):
            return plain.cast(pa.int64())
    return plain.cast(pa.float64())
