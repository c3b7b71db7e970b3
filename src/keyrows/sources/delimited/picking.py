"""Chosen rows of text files, with their cells as they were typed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, groupby
from operator import itemgetter
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from keyrows.arrays import Ints
from keyrows.progress import task
from keyrows.sources.base import within
from keyrows.sources.cell_text import blanked, matches, text_field
from keyrows.sources.delimited.bundles import Bundle
from keyrows.sources.delimited.cells import NUMBERS, TEXT, Cells, Spelling
from keyrows.sources.delimited.findings import Findings
from keyrows.sources.delimited.layout import Layout, is_unnamed
from keyrows.sources.delimited.na_codes import NaEvidence, without_bare_na
from keyrows.sources.delimited.parser import Parser, Request, parsers_for
from keyrows.sources.delimited.records import Chunk
from keyrows.sources.delimited.totals import data_chunks
from keyrows.sources.matching import all_names

_IDENTIFIER = r"[0+]\d+|\d{19,}"  # digits that would not survive as a number


class Known(NamedTuple):
    """What a reading of a whole column has shown."""

    kind: pa.DataType
    na: NaEvidence


class _Picked(NamedTuple):
    """The chosen rows of neighbouring files that share a parser."""

    bundle: Bundle
    spelling: Spelling
    texts: dict[str, pa.Array]

    def text(self, name: str) -> pa.Array:
        return self.texts.get(name, pa.nulls(self.bundle.size, TEXT))


def pick_cells(layouts: Sequence[Layout], rows: Ints, known: Mapping[str, Known]) -> pa.Table:
    """Every column of these rows as a `text_field`."""
    layouts = [replace(layout, names=_distinct(layout.names), doubtful={}) for layout in layouts]
    names = all_names([*layout.names, *layout.file.keys] for layout in layouts)
    parts = []
    for parser, fetched in groupby(
        _fetch(parsers_for(layouts, Request(names)), rows), itemgetter(0)
    ):
        bundle = Bundle([chunk for _, chunk in fetched])
        parts.append(_Picked(bundle, parser.spelling, parser.texts(bundle)))
    has_own_marks = layouts[0].text.missing is not None
    fields, columns = [], []
    for name in names:
        field, column = _column(name, parts, known.get(name), has_own_marks)
        if not is_unnamed(name) or column.null_count < len(column):  # else a trailing separator
            fields.append(field)
            columns.append(column)
    return pa.Table.from_arrays(columns, schema=pa.schema(fields))


def _fetch(files: Sequence[tuple[Layout, Parser]], rows: Ints) -> Iterator[tuple[Parser, Chunk]]:
    chunks = ((parser, chunk) for layout, parser in files for chunk in data_chunks(layout))
    start = 0
    with task("Fetching rows", len(rows)) as advance:
        for parser, chunk in chunks if len(rows) else ():
            if len(share := within(rows, start, chunk.size)):
                yield parser, chunk.take(share - start).copied()
                advance(len(share))
            if (start := start + chunk.size) > rows[-1]:
                return


def _column(
    name: str, parts: Sequence[_Picked], known: Known | None, has_own_marks: bool
) -> tuple[pa.Field, pa.ChunkedArray]:
    pieces = [Cells(part.text(name), part.spelling) for part in parts]
    kind, in_picked = known.kind if known else _kind(pieces), NaEvidence()
    if kind == TEXT and not has_own_marks:
        for cells, part in zip(pieces, parts, strict=True):
            in_picked.add(NaEvidence.of(name, cells, part.bundle))
    na = known.na if known else in_picked
    if na.is_code:
        pieces = [without_bare_na(name, own.text(name), own.spelling, own.bundle) for own in parts]
    labels = known is not None and kind == TEXT
    column = pa.chunked_array([cells.as_typed(kind in NUMBERS, labels) for cells in pieces], TEXT)
    keeps_na = na.is_code or na.doubtful_place is not None
    if in_picked.among_codes and not keeps_na:  # it is missing, which its spelling would not show
        column = blanked(column, ["NA"])
    # Marks that were given are blanked, since whoever reads the output will not be given them.
    marks = Spelling(None, () if has_own_marks else None, keeps_na).marks(kind)
    return text_field(name, kind, marks, na_in_doubt=na.doubtful_place is not None), column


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
