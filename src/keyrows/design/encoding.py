"""Turns text that lies in memory into codes once, which every later pass would otherwise repeat."""

from functools import partial

import numpy as np
import pyarrow.compute as pc

from keyrows.design.expressions import Call, is_call
from keyrows.design.terms import Formula
from keyrows.engines.base import Engine
from keyrows.sources.arrow_types import is_text
from keyrows.sources.base import Batch, HeldPartition, Reading

_FEWEST_ROWS, _PIECE_ROWS = 20_000, 1 << 19
_TRIED_ROWS = 1 << 13  # a column whose first rows are nearly all distinct is about to be refused


def with_codes(reading: Reading, formula: Formula, engine: Engine) -> Reading:
    """The reading with its factors of text as dictionaries. Its `types` still say text."""
    held = [own for own in reading.partitions if isinstance(own, HeldPartition)]
    if len(held) < len(reading.partitions) or reading.size < _FEWEST_ROWS:
        return reading
    calls = [own.node for own in formula.factors if is_call(own.node, "C")]
    columns = {call.arguments[0] for call in calls if isinstance(call, Call)}
    names = [name for name in reading.types if name in columns and _repeats(held[0].batch, name)]
    if not names:
        return reading
    height = min(_PIECE_ROWS, -(-reading.size // engine.count))
    pieces = [own.slice(at, at + height) for own in held for at in range(0, own.size, height)]
    return Reading(reading.types, engine.map(partial(_encoded, names), pieces))


def _repeats(batch: Batch, name: str) -> bool:
    column = batch.columns[name]
    if isinstance(column, np.ndarray) or not is_text(column.type):
        return False
    return len(column[:_TRIED_ROWS].unique()) < 0.9 * _TRIED_ROWS


def _encoded(names: list[str], piece: HeldPartition) -> HeldPartition:
    columns = dict(piece.batch.columns)
    for name in names:
        columns[name] = pc.dictionary_encode(columns[name])
    return HeldPartition(piece.start, Batch(columns, piece.size))
