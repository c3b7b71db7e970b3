"""Whether the lines of a sheet are the rows of a table that their `_row` says they are."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from keyrows.arrays import Floats, Ints, Mask
from keyrows.design import values
from keyrows.design.mistakes import look_like_dates
from keyrows.errors import DataError, warn
from keyrows.sources.categories import value_type
from keyrows.storage.worksheet_marks import ROW

_CORRECTED_SHARE = 0.02  # of the lines; more that differ are not someone's corrections
_MOST_DECIMALS = 15


def require_same_rows(
    name: str, rows: Ints, sheet: Mapping[str, pa.Array], table: Mapping[str, pa.Array]
) -> None:
    """Both hold the same columns, for these rows. A few cells that differ are only a doubt."""
    unlike = {column: differing(own, table[column]) for column, own in sheet.items()}
    lines = np.flatnonzero(np.any(list(unlike.values()), axis=0))
    if not len(lines):
        return
    first = int(lines[0])
    column = next(column for column, own in unlike.items() if own[first])
    evidence = (
        f"{name} differs from the table in {len(lines):,} of its {len(rows):,} lines. Where {ROW} "
        f"is {rows[first]}, its {column!r} is {sheet[column][first].as_py()!r}, and the table's "
        f"is {table[column][first].as_py()!r}."
    )
    if len(lines) > _CORRECTED_SHARE * len(rows):
        raise DataError(
            f"{evidence} Either it came from another table, or the table was sorted or changed "
            f"since. Give the table as it was, with {ROW} counting its rows from 0. If only that "
            "column was changed on purpose, delete it from the sheet."
        )
    warn(f"{evidence} The table's values are used, so make any corrections there.")


def differing(sheet: pa.Array, table: pa.Array, rounded: bool = True) -> Mask:
    """Where both have a value, and not the same one in another spelling or with fewer digits."""
    (a, a_text), (b, b_text) = _meanings(sheet), _meanings(table)
    if rounded and (_holds_dates(sheet) or _holds_dates(table)):  # spreadsheets respell them
        return np.zeros(len(sheet), bool)
    slack = _half_of_last_digit(a) if rounded else 0.0
    close = np.isclose(a, b, rtol=1e-6 if rounded else 1e-12, atol=slack)
    return (a_text != "") & (b_text != "") & (a_text != b_text) & ~close


def _meanings(column: pa.Array) -> tuple[Floats, np.ndarray]:
    """Each cell as a number or NaN, and as text that is blank where it is missing."""
    codes, labels = values.labels(column)
    text = pd.Series([*map(str, labels), ""], dtype=object).str.strip()
    text = text.mask(text.str.lower() == "true", "1").mask(text.str.lower() == "false", "0")
    numbers = pd.to_numeric(text, errors="coerce").to_numpy(np.float64)
    return numbers[codes], text.to_numpy()[codes]


def _holds_dates(column: pa.Array) -> bool:
    if pa.types.is_temporal(value_type(column.type)):
        return True
    return values.is_label(column.type) and look_like_dates(values.labels(column)[1])


def _half_of_last_digit(numbers: Floats) -> float:
    """A spreadsheet saves text with the digits that it shows."""
    numbers = numbers[np.isfinite(numbers)]
    for decimals in range(_MOST_DECIMALS):
        if np.allclose(numbers.round(decimals), numbers, rtol=1e-14, atol=0):
            return 0.5 * 10.0**-decimals
    return 0.0
