"""Turns text columns that lie in memory into codes once, so that no later pass hashes them."""

from functools import partial

import numpy as np
import pyarrow.compute as pc

from keyrows.design.expressions import DATE_PARTS, Call, is_call, walk
from keyrows.design.terms import Formula
from keyrows.design.values import repeats
from keyrows.engines.base import Engine
from keyrows.sources.arrow_types import is_text
from keyrows.sources.base import Batch, HeldPartition, Reading

_FEWEST_ROWS, _PIECE_ROWS = 20_000, 1 << 19


def with_codes(reading: Reading, formula: Formula, engine: Engine) -> Reading:
    """The reading with its text factors and dates as dictionaries. Its `types` still say text."""
    held = [own for own in reading.partitions if isinstance(own, HeldPartition)]
    if len(held) < len(reading.partitions) or reading.size < _FEWEST_ROWS:
        return reading
    calls = [part for node in formula.nodes for part in walk(node) if isinstance(part, Call)]
    columns = {own.arguments[0] for own in calls if is_call(own, "C", *DATE_PARTS)}
    names = [name for name in reading.types if name in columns and _repeats(held[0].batch, name)]
    if not names:
        return reading
    height = min(_PIECE_ROWS, -(-reading.size // engine.count))
    pieces = [own.slice(at, at + height) for own in held for at in range(0, own.size, height)]
    return Reading(reading.types, engine.map(partial(_encoded, names), pieces))


def _repeats(batch: Batch, name: str) -> bool:
    """Text that is nearly all distinct is not worth the work."""
    column = batch.columns[name]
    return not isinstance(column, np.ndarray) and is_text(column.type) and repeats(column)


def _encoded(names: list[str], piece: HeldPartition) -> HeldPartition:
    columns = dict(piece.batch.columns)
    for name in names:
        columns[name] = pc.dictionary_encode(columns[name])
    return HeldPartition(piece.start, Batch(columns, piece.size))
