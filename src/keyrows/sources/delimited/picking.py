"""Chosen rows of text files, with their cells as they were typed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count

import pyarrow as pa
import pyarrow.compute as pc

from keyrows.arrays import Ints
from keyrows.progress import task
from keyrows.sources.base import within
from keyrows.sources.cell_text import matches, text_field
from keyrows.sources.delimited.cells import NUMBERS, TEXT, Cells, Spelling
from keyrows.sources.delimited.findings import Findings
from keyrows.sources.delimited.layout import Layout, is_unnamed
from keyrows.sources.delimited.parser import Parser
from keyrows.sources.delimited.totals import data_chunks
from keyrows.sources.matching import all_names

_IDENTIFIER = r"[0+]\d+|\d{19,}"  # digits that would not survive as a number


def pick_cells(layouts: Sequence[Layout], rows: Ints, types: Mapping[str, pa.DataType]) -> pa.Table:
    """Every column of these rows as a `text_field`. `types` holds those already known."""
    layouts = [replace(layout, names=_distinct(layout.names), doubtful={}) for layout in layouts]
    files = list(_fetch(layouts, rows))
    # Marks that were given are blanked, since whoever reads the output will not be given them.
    marks_left = Spelling(None, None if layouts[0].text.missing is None else ())
    fields, columns = [], []
    for name in all_names([*layout.names, *layout.file.keys] for layout in layouts):
        pieces = [
            Cells(texts.get(name, pa.nulls(size, TEXT)), spelling)
            for spelling, size, texts in files
        ]
        kind = types[name] if name in types else _kind(pieces)
        labels = types.get(name) == TEXT
        column = pa.chunked_array(
            [cells.as_typed(kind in NUMBERS, labels) for cells in pieces], TEXT
        )
        if not is_unnamed(name) or column.null_count < len(column):  # else a trailing separator
            fields.append(text_field(name, kind, marks_left.marks(kind)))
            columns.append(column)
    return pa.Table.from_arrays(columns, schema=pa.schema(fields))


def _fetch(
    layouts: Sequence[Layout], rows: Ints
) -> Iterator[tuple[Spelling, int, dict[str, pa.Array]]]:
    """For each file that holds some of the rows: its spelling, how many, and their text."""
    start = 0
    with task("Fetching rows", len(rows)) as advance:
        for layout in layouts:
            if not len(rows) or start > rows[-1]:
                return
            names = [*layout.names, *layout.file.keys]
            parser, first, parts = Parser(layout, names, {}), start, []
            for chunk in data_chunks(layout):
                if len(share := within(rows, start, chunk.size)):
                    parts.append(chunk.take(share - start).text())
                    advance(len(share))
                start += chunk.size
                if start > rows[-1]:
                    break
            if size := len(within(rows, first, start - first)):
                yield parser.spelling, size, parser.cells(b"".join(parts), size)


def _kind(pieces: Sequence[Cells]) -> pa.DataType:
    """The type of a column that only the chosen rows have been read of."""
    found = Findings()
    for cells in pieces:
        if (
            cells.kind == TEXT
            or cells.merges()
            or pc.any(matches(cells.distinct, _IDENTIFIER)).as_py()
        ):
            return TEXT
        found.kinds.add(cells.kind)
    return found.kind


def _distinct(names: Sequence[str]) -> list[str]:
    """A name that comes again is numbered, as by pandas: x, x.1, x.2."""
    distinct: dict[str, None] = {}
    for name in names:
        numbered = (f"{name}.{i}" if i else name for i in count())
        distinct[next(each for each in numbered if each not in distinct)] = None
    return list(distinct)
