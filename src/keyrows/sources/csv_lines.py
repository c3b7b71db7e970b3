"""Columns of text as the lines of a delimited file."""

from collections.abc import Container

import pyarrow as pa
import pyarrow.compute as pc


def csv_lines(
    columns: list[pa.Array],
    separator: str,
    numeric: Container[int] = (),
    labels: Container[int] = (),
) -> pa.Buffer:
    """Arrow's own writer quotes all text or none, so it would put quotes around picked numbers.

    The columns whose positions are in `numeric` are known to need no quotes. In those of
    `labels`, NA gets them, to show that it is not a missing value.
    """
    blank = '""' if len(columns) == 1 else ""  # an empty line would not count as a row
    quoted = (
        own if j in numeric else _quoted(own, separator, j in labels)
        for j, own in enumerate(columns)
    )
    cells = [column.fill_null(blank) for column in quoted]
    lines = pc.binary_join_element_wise(pc.binary_join_element_wise(*cells, separator), "", "\n")
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer()


def _quoted(cells: pa.Array, separator: str, quotes_na: bool) -> pa.Array:
    # Spreadsheets in much of Europe also split at semicolons, which would expose a formula.
    needed = pc.match_substring_regex(cells, f'[{separator};\t"\r\n]|^$' + "|^NA$" * quotes_na)
    if not pc.any(needed).as_py():
        return cells
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(needed, quoted, cells)
