"""Spots columns that are stored otherwise than the user supposes, and says so in words."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from itertools import islice
from typing import Any

from keyrows.design.terms import Factor, quoted
from keyrows.errors import DataError, listing

_MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_DATE = re.compile(
    r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    rf"|{_MONTH} \d\d?,? \d{{4}}|\d\d?[- ]{_MONTH}[- ]\d{{4}})([ T].*)?"
)
_NUMERAL = re.compile(r"[-+−$€£¥₹\s]*[.,]?\d[\d.,\s]*(?:[eE][-+]?\d+)?[%$€£¥₹]?")
_PLAIN_NUMBER = re.compile(r"\s*[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?\s*")
_DATES_TRIED = 20


def look_like_dates(labels: Iterable[Any]) -> bool:
    sample = list(islice(labels, _DATES_TRIED))
    return bool(sample) and all(isinstance(v, str) and _DATE.fullmatch(v) for v in sample)


def look_like_numbers(labels: Collection[Any]) -> bool:
    numerals = sum(isinstance(v, str) and bool(_NUMERAL.fullmatch(v)) for v in labels)
    return 2 * numerals > len(labels)


def numerals_as_text(name: str, labels: Iterable[str]) -> str:
    """Why a column is not numeric, with the values that would stop its conversion."""
    ordered = sorted(labels)
    if strays := [label for label in ordered if not _PLAIN_NUMBER.fullmatch(label)]:
        evidence = f"and holds {listing([stray[:40] for stray in strays], 3)}"
    else:
        evidence = f"though its values, such as {ordered[0][:40]!r}, look like numbers"
    return f"Column {name!r} is stored as text, {evidence}."


def numerals_advice(factor: Factor, labels: Iterable[str]) -> str:
    return (
        f"{numerals_as_text(factor.label, labels)} For a slope, convert it to numbers. "
        f"If its numbers are labels, write C({factor.code})."
    )


def id_error(factor: Factor, evidence: str) -> DataError:
    code = factor.code
    return DataError(
        f"Column {factor.label!r} is text with {evidence}, like an ID. "
        f'Leave it out with ". - {code}", or name it to use it as a factor: ". + {code}".'
    )


def rounded_ids_error(name: str, test: str) -> DataError:
    return DataError(
        f"{name!r} holds numbers of 16 digits or more as floats, which have lost the last digits "
        f"that {test} needs. Store them as integers or text. To match IDs in a text file, put "
        "them in quotes."
    )


def lost_order_error(factor: Factor, column: str) -> DataError:
    return DataError(
        f"Column {column!r} is an ordered factor, but the data does not keep the order of its "
        f"levels, which {factor.label} needs. List them in order, as in "
        f'C({quoted(column)}, levels=["low", "high"]).'
    )


def date_error(factor: Factor) -> DataError:
    code = factor.code
    return DataError(
        f'Column {factor.label!r} holds dates or times. Leave it out with ". - {code}", and to '
        f"use it add days({code}) for a trend, or C(month({code})) or C({code}) for a factor."
    )
