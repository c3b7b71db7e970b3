"""Numbers and dates as they are printed, so that they compare alike however they are stored."""

import pyarrow as pa
import pyarrow.compute as pc

ISO_DATE = r"\d{4}-\d\d-\d\d"
_ISO_SHORTENINGS = (
    (f"^({ISO_DATE})T", r"\1 "),
    (r"(?:\.0+|(\.\d*[1-9])0+)($|[-+Z])", r"\1\2"),
    (r"(:[\d.]+[-+]\d\d)(\d\d)$", r"\1:\2"),
    ("Z$", "+00:00"),
)
MIDNIGHT = " 00:00:00"


def printed_numbers(column: pa.Array) -> pa.Array:
    """The float64 nearest to each value as it is printed.

    A cast gives 0.10000000149 for the float32 0.1, and 0.35000000000000003 for the decimal 0.35.
    """
    return column.cast(pa.string()).cast(pa.float64())


def iso_text(times: pa.Array, keep_midnight: bool = False) -> pa.Array:
    """Dates and times, or their ISO text, in one spelling that does not depend on their unit."""
    text = times.cast(pa.string())
    for pattern, shorter in _ISO_SHORTENINGS:
        text = pc.replace_substring_regex(text, pattern, shorter)
    return text if keep_midnight else pc.replace_substring_regex(text, f"{MIDNIGHT}$", "")
