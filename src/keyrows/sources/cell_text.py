"""Conventions for text cells that reading and writing must agree on."""

import json
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

UNSIGNED_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"

# A cell that already starts with apostrophes gains one too, which makes the guard reversible.
_FORMULA = r"'*[=+\-@\t\r]"
_MEANING, _NA_IN_DOUBT = b"keyrows.meaning", b"keyrows.na_in_doubt"


def guard(cells: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run."""
    if not holds_any(pc.binary_slice(cells.view(pa.binary()), 0, 1), "'=+-@\t\r"):
        return cells
    runs = pc.and_not(matches(cells, _FORMULA + "(?s:.*)"), matches(cells, "-" + UNSIGNED_NUMBER))
    return pc.if_else(runs, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)


def unguard(cells: pa.Array) -> pa.Array:
    """Undo `guard`."""
    if not pc.any(pc.starts_with(cells, "'")).as_py():
        return cells
    return pc.replace_substring_regex(cells, f"^'({_FORMULA})", r"\1")


def all_text(cells: pa.Array) -> pa.Buffer:
    """The bytes of an array of `pa.string()`, one cell after another."""
    _, offsets, text = cells.buffers()
    first, last = np.frombuffer(offsets, np.int32)[[cells.offset, cells.offset + len(cells)]]
    return text[first:last]


def holds_any(cells: pa.Array, characters: str) -> bool:
    """A quick look for some ASCII characters, which spares most columns a search of each cell."""
    text = all_text(cells).to_pybytes() if cells.null_count < len(cells) else b""
    return any(byte in text for byte in characters.encode())


def matches(cells: pa.Array, pattern: str) -> pa.Array:
    """Which cells match from end to end."""
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def blanked(cells: pa.Array, marks: Collection[str]) -> pa.Array:
    """The cells, with nulls in place of these marks."""
    return pc.if_else(pc.is_in(cells, pa.array(list(marks), cells.type)), None, cells)


def text_field(
    name: str, kind: pa.DataType, missing: Collection[str], na_in_doubt: bool = False
) -> pa.Field:
    """A column of cells as they were typed, which remembers what they mean."""
    meaning = {_MEANING: json.dumps([str(kind), list(missing)])}
    return pa.field(
        name, pa.string(), metadata=meaning | ({_NA_IN_DOUBT: ""} if na_in_doubt else {})
    )


def na_is_label(field: pa.Field) -> bool:
    """Whether the text NA in this column is known not to mean a missing value."""
    notes = field.metadata or {}
    is_mark = _MEANING in notes and "NA" in json.loads(notes[_MEANING])[1]
    return not is_mark and _NA_IN_DOUBT not in notes


def is_as_typed(field: pa.Field) -> bool:
    return _MEANING in (field.metadata or {})


def typed(table: pa.Table) -> pa.Table:
    """Turn each `text_field` into the values that it means."""
    for j, field in enumerate(table.schema):
        if meaning := (field.metadata or {}).get(_MEANING):
            kind, missing = json.loads(meaning)
            table = table.set_column(j, field.name, blanked(table.column(j), missing).cast(kind))
    return table
