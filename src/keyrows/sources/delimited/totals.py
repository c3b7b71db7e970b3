"""The records of a file, without a closing row of totals."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keyrows.arrays import Floats
from keyrows.sources.delimited.bundles import Bundle
from keyrows.sources.delimited.cells import MISSING_NUMBER, Cells
from keyrows.sources.delimited.layout import Layout, Position
from keyrows.sources.delimited.numbers import is_numeral, plain_numbers
from keyrows.sources.delimited.parser import Dialect, Parser, Request
from keyrows.sources.delimited.records import Chunk, cut_records, require_full

_LABEL = re.compile(r"((grand )?totals?|sum)[\s:]*", re.IGNORECASE)
_NEARBY_ROWS = 1000  # above the last, which are looked at before the whole file is
_GLANCED_ROWS, _BLANKS = 50, {"", *MISSING_NUMBER}
_FEWEST_TERMS = 3  # fewer numbers than this add up to the next one too easily


def data_chunks(layout: Layout, position: Position | None = None) -> Iterator[Chunk]:
    """The rows of data from the top, or from the position of an earlier chunk."""
    waiting: list[Chunk] = []  # the latest chunk that holds a value, and the blank ones after it
    last = -1
    for chunk in cut_records(layout, position):
        if (filled := _last_filled(chunk)) >= 0:
            yield from map(require_full, waiting)
            waiting, last = [], filled
        waiting.append(chunk)
        if chunk.followed:
            yield from map(require_full, waiting)
            waiting, last = [], -1
    if last >= 0 and _is_totals(waiting[0], last):
        others = waiting[0].take(np.delete(np.arange(waiting[0].size), last))
        waiting[0] = replace(others, totals=(layout.place(waiting[0].lines[last]),))
    yield from map(require_full, waiting)


def _last_filled(chunk: Chunk) -> int:
    """The last record that holds a value, or -1. A spreadsheet may save a million blank ones."""
    if not chunk.size or chunk.cells(-1):
        return chunk.size - 1
    text = chunk.data[: chunk.ends[-1]].tobytes().rstrip(chunk.layout.blank_bytes)
    return int(np.searchsorted(chunk.starts, len(text))) - 1


def _is_totals(chunk: Chunk, record: int) -> bool:
    """Whether the record has a label of its own, and says Total or holds the columns' sums."""
    layout = chunk.layout
    cells = chunk.cells(record)[: len(layout.names)]
    words = [j for j, cell in enumerate(cells) if cell and not is_numeral(cell)]
    if not (words or "" in cells):
        return False
    label = words[0] if words else cells.index("")
    line, just_above = chunk.lines[record], chunk.take(slice(max(record - _NEARBY_ROWS, 0), record))
    has_all_rows = chunk.position == layout.body and record <= _NEARBY_ROWS

    def label_occurs(chunks: Iterable[Chunk]) -> bool:
        columns = (each for (each,) in _columns(layout, chunks, line, [label]))
        return bool(words) and any(pc.index(c.distinct, cells[label]).as_py() >= 0 for c in columns)

    if (has_all_rows and not record) or len(layout.names) == 1:
        return False
    glanced = _split(just_above.take(slice(-_GLANCED_ROWS, None)))
    if words and any(row[label : label + 1] == [cells[label]] for row in glanced):
        return False  # as `label_occurs` would find, but more slowly
    says_so = _LABEL.fullmatch(cells[label]) and not any(cells[:label])
    if not says_so and _plainly_no_sums(cells, just_above, has_all_rows):
        return False
    if label_occurs([just_above]) or not (
        says_so or _holds_sums(cells, line, just_above, has_all_rows)
    ):
        return False
    return has_all_rows or not label_occurs(cut_records(layout))


def _plainly_no_sums(cells: list[str], just_above: Chunk, has_all_rows: bool) -> bool:
    """A quick test on plain numbers, since `_holds_sums` costs more than parsing a small file."""
    layout = just_above.layout
    if layout.decimal != "." or layout.text.missing:
        return False
    above = just_above if has_all_rows else just_above.take(slice(-_GLANCED_ROWS, None))
    if not (rows := _split(above)):
        return False
    with suppress(ValueError, IndexError):  # then the numbers are not plain
        for j in (j for j, cell in enumerate(cells) if is_numeral(cell) and cell not in _BLANKS):
            x = np.array([row[j] for row in rows if row[j] not in _BLANKS], float)
            x = x[np.isfinite(x)]
            claimed, largest = float(cells[j]), np.abs(x).max(initial=0)
            if has_all_rows and abs(x.sum() - claimed) > 1e-3 * (abs(claimed) + largest):
                return True
            if not (has_all_rows or abs(claimed) <= 2 * largest):
                return False
        return not has_all_rows
    return False


def _split(chunk: Chunk) -> list[list[str]]:
    """The cells of a few records, or none if Python's reader fails on them."""
    text = b"".join(chunk.runs()).decode(errors="replace")
    try:
        return list(csv.reader(io.StringIO(text), delimiter=chunk.layout.delimiter))
    except csv.Error:
        return []


def _holds_sums(cells: list[str], line: int, just_above: Chunk, has_all_rows: bool) -> bool:
    """Whether each number among the cells is the sum of its column, and hardly by chance."""
    layout = just_above.layout
    plain = plain_numbers(pa.array(cells), layout.decimal)
    if not (places := np.flatnonzero(plain.is_valid()).tolist()):
        return False
    claimed = plain.drop_null().cast(pa.float64()).to_numpy()
    sums, largest, terms = _add_up(layout, [just_above], line, places)
    if not has_all_rows:
        # A sum of many rows dwarfs them, so only such a line is worth another pass over the file.
        if not (np.abs(claimed) > 2 * largest).any():
            return False
        sums, _, terms = _add_up(layout, cut_records(layout), line, places)
    # The total and each of its terms may have been rounded to the decimals that it shows.
    decimals = np.array([len(cell.partition(".")[2]) for cell in plain.drop_null().to_pylist()])
    rounding = np.minimum(0.5 * 10.0**-decimals * (1 + np.sqrt(terms)), 1e-3 * np.abs(claimed))
    agree = np.abs(sums - claimed) <= np.where(decimals, rounding, 0) + 1e-9 * largest * terms
    telling = (terms >= _FEWEST_TERMS) & (claimed != 0)
    return bool(
        agree.all() and (telling.sum() > 1 or (telling & (np.abs(claimed) > largest)).any())
    )


def _add_up(
    layout: Layout, chunks: Iterable[Chunk], line: int, places: list[int]
) -> tuple[Floats, Floats, Floats]:
    """For each column above this line: its sum, its largest size, and how many are not zero."""
    sums, largest, terms = np.zeros((3, len(places)))
    for columns in _columns(layout, chunks, line, places):
        for j, cells in enumerate(columns):
            if (values := cells.values()) is not None:
                x = values.drop_null().cast(pa.float64(), safe=False).to_numpy()
                x = x[np.isfinite(x)]
                sums[j] += x.sum()
                largest[j] = np.abs(x).max(initial=largest[j])
                terms[j] += np.count_nonzero(x)
    return sums, largest, terms


def _columns(
    layout: Layout, chunks: Iterable[Chunk], line: int, places: list[int]
) -> Iterator[list[Cells]]:
    """These columns of the records above a line, a chunk at a time."""
    by_place = replace(layout, names=[str(j) for j in range(len(layout.names))], doubtful={})
    request = Request([str(j) for j in places])
    parser = Parser(Dialect.of(by_place, request), request)
    for chunk in chunks:
        if (above := require_full(chunk.take(np.flatnonzero(chunk.lines < line)))).size:
            texts = parser.texts(Bundle([above]))
            yield [Cells(texts[str(j)], parser.spelling) for j in places]
