"""The ways in which people and spreadsheets spell numbers."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from keyrows.sources.cell_text import UNSIGNED_NUMBER, matches
from keyrows.sources.text_format import option

PLAIN = rf"-?(?:{UNSIGNED_NUMBER}|(?i:inf|infinity|nan))"

_CURRENCY = "[$€£¥₹]"
_SPACE = "[ \u00a0\u202f]"
_GROUP_MARK = "[ \u00a0\u202f'’]"
_ANY_SPELLING = rf"(?:\d{{1,3}}(?:(?:[.,]|{_GROUP_MARK})\d{{3}})+|\d+)(?:[.,]\d+)?"
_SIGNS = rf"(?:[-+−(]|{_CURRENCY}|{_SPACE})*"
# Meant as a number, though not one that can be read without a guess. "36 months" is a label.
NUMERAL = (
    rf"{_SIGNS}{_ANY_SPELLING}(?:[-%)]|{_CURRENCY}|{_SPACE})*"
    rf"|{_SIGNS}\d+[.,]\d+{_SPACE}?[a-zA-Z°µ][a-zA-Z/²³]{{0,5}}"
    r"|[-+−]?\d*[.,]?\d+[.,]?(?:[eE][-+]?\d+)?|[０-９．，－]+"
)
NUMERIC = f"{PLAIN}|{NUMERAL}"


def is_numeral(cell: str) -> bool:
    """Whether a cell is meant as a number."""
    return re.fullmatch(NUMERIC, cell.strip()) is not None


def plain_numbers(cells: pa.Array, decimal: str | None) -> pa.Array:
    """Each cell as a plain number such as -1234.5, or null where it is not surely a number."""
    decimal = decimal or shown_decimal(cells)
    if decimal is None:
        return plain_numbers(pc.if_else(pc.match_substring(cells, ","), None, cells), ".")
    grouping = "," if decimal == "." else "."
    cells = pc.replace_substring_regex(pc.replace_substring(cells, "−", "-"), r"^\+([\d.,])", r"\1")
    signs = pc.extract_regex(cells, f"(?P<sign>{_CURRENCY})").drop_null().field("sign").unique()
    if len(signs) == 1:
        sign = re.escape(signs[0].as_py())
        cells = pc.replace_substring_regex(cells, f"^(-?){sign}{_SPACE}?|{_SPACE}?{sign}$", r"\1")
    mark = f"(?:[{grouping}]|{_GROUP_MARK})"
    grouped = matches(cells, rf"-?[1-9]\d{{0,2}}(?:{mark}\d{{3}})+(?:[{decimal}]\d*)?")
    cells = pc.if_else(grouped, pc.replace_substring_regex(cells, mark, ""), cells)
    plain = pc.replace_substring(cells, decimal, ".")
    readable = pc.and_not(matches(plain, PLAIN), pc.match_substring(cells, grouping))
    return pc.if_else(readable, plain, None)


def shown_decimal(cells: pa.Array) -> str | None:
    """The decimal mark that more cells show. One such as 1,234 or 1.234 shows neither."""
    cells = pc.utf8_trim(cells, " \u00a0-+−$€£¥₹%")
    cells = cells.filter(pc.invert(matches(cells, r"[1-9]\d{0,2}[.,]\d{3}")))
    points, commas = (
        pc.sum(matches(cells, _showing(decimal, grouping)), min_count=0).as_py()
        for decimal, grouping in (".,", ",.")
    )
    return None if points == commas else "." if points > commas else ","


def advice(cell: str, column: str) -> str:
    """Why a cell in a column of numbers is not one, and what to do."""
    labels = f"or, if the column holds labels, write C({column})."
    if not re.search(r"\d", cell):
        return (
            f"If it marks a missing value, give {option('missing', cell)}; if its line holds "
            f"units or a note, delete that; {labels}"
        )
    if "%" in cell:
        return f"With per cent signs, 12% could be 12 or 0.12. Save plain numbers; {labels}"
    if re.search(_CURRENCY, cell):
        return "Save the column as plain numbers, in one currency and without its sign."
    if re.fullmatch(r"\([\d.,]+\)|[\d.,]+-", cell):
        return "Write negative numbers with a minus sign in front."
    if re.fullmatch(r"[-+]?\d[\d.,]*[.,]\d+", cell):
        decimal = re.findall("[.,]", cell)[-1]
        return (
            "Its decimal mark is not the one used for the rest of the file. Correct it, or give "
            f"{option('decimal', decimal)}."
        )
    if re.fullmatch(r"[-+]?[\d.,]+\s?[^\d\s]{1,6}", cell):
        return f"Take units out of the cells; {labels}"
    return f"Correct it; {labels}"


def _showing(decimal: str, grouping: str) -> str:
    whole = rf"\d{{1,3}}(?:(?:[{grouping}]|{_GROUP_MARK})\d{{3}})+"
    return rf"(?:{whole}|\d*)[{decimal}]\d+(?:[eE][-+]?\d+)?"
