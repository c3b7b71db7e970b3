"""How values are spelt in a text file or a workbook, so that they read back as they were."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from keyrows.errors import DataError
from keyrows.sources.arrow_types import standard_column
from keyrows.sources.cell_text import guard
from keyrows.sources.printed import MIDNIGHT, iso_text, printed_numbers

_TYPED_DIGITS = 6  # any decimal with this many significant digits survives as a float32
_WORTH_IMPORTING = 10_000  # rows, so that a worksheet is written without Polars


def iso_durations(intervals: pa.Array) -> pa.Array:
    text = [
        own and f"P{own.months}M{own.days}DT{Decimal(own.nanoseconds) / 10**9:f}S"
        for own in intervals.to_pylist()
    ]
    return pa.array(text, pa.string())


def as_cells(name: str, column: pa.Array) -> pa.Array:
    """A column as text that reads back to the same values."""
    column = standard_column(column)
    if pa.types.is_dictionary(column.type):
        return as_cells(name, column.dictionary).take(column.indices)
    if pa.types.is_floating(column.type):
        # A float32 dose of 0.1 is written so. Longer ones keep every digit, and so their fit.
        column = printed_numbers(column) if _is_short_float32(column) else column.cast(pa.float64())
        return _as_digits(pc.if_else(pc.is_nan(column), None, column))
    if pa.types.is_timestamp(column.type):
        text = iso_text(column, keep_midnight=True)
        return iso_text(text) if pc.all(pc.ends_with(text, MIDNIGHT)).as_py() else text
    if pa.types.is_interval(column.type):
        return iso_durations(column)
    try:
        text = column.cast(pa.string())
    except pa.ArrowException:
        raise DataError(
            f"Column {name!r} holds {column.type}, which CSV cannot, nor Excel. Write to .parquet "
            "instead."
        ) from None
    return text if pa.types.is_integer(column.type) else guard(text)


def _as_digits(floats: pa.Array) -> pa.Array:
    """With as few digits as read back exactly."""
    if len(floats) < _WORTH_IMPORTING:
        return floats.cast(pa.string())
    import polars as pl  # which is over twice as quick at this, and needs none of its threads

    digits = pl.Series(floats).cast(pl.String).to_arrow().cast(pa.string())
    if (whole := pc.ends_with(digits, ".0")).true_count:
        return pc.if_else(
            whole, pc.binary_slice(digits.view(pa.binary()), 0, -2).view(pa.string()), digits
        )
    return digits


def _is_short_float32(column: pa.Array) -> bool:
    if column.type != pa.float32():
        return False
    digits = pc.replace_substring_regex(column.cast(pa.string()), r"e.*|[-.]", "")
    longest = pc.max(pc.binary_length(pc.ascii_trim(digits, "0"))).as_py()
    return (longest or 0) <= _TYPED_DIGITS
