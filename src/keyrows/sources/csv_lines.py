"""Columns of text as the lines of a delimited file."""

import pyarrow as pa
import pyarrow.compute as pc

from keyrows.sources.cell_text import all_text, holds_any


def csv_lines(columns: list[pa.Array], separator: str) -> pa.Buffer:
    """Arrow's own writer quotes all text or none, so it would put quotes around picked numbers."""
    blank = '""' if len(columns) == 1 else ""  # an empty line would not count as a row
    last = pc.binary_join_element_wise(columns[-1].fill_null(blank), "", "\n")
    lines = pc.binary_join_element_wise(*columns[:-1], last, separator, null_handling="replace")
    return all_text(lines)


def quoted(cells: pa.Array, separator: str, na_is_label: bool = False) -> pa.Array:
    """The cells with quotes where they need them. Those around NA show that it is not missing."""
    # Spreadsheets in much of Europe also split at semicolons, which would expose a formula.
    marks = f'{separator};\t"\r\n'
    needed = pc.is_in(cells, pa.array(["", "NA"] if na_is_label else [""]))
    if holds_any(cells, marks):
        needed = pc.or_(needed, pc.match_substring_regex(cells, f"[{marks}]"))
    if not needed.true_count:
        return cells
    enclosed = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(needed, enclosed, cells)
