"""Some of a reading's rows as a table of their own, numbered afresh from 0."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from keyrows.sources.base import Batch, HeldPartition, Partition, Reading, Workers, narrowed
from keyrows.sources.row_set import Bits, RowSet
from keyrows.sources.spill import MEMORY_BYTES

_PIECE_CELLS = 1 << 20  # copied at a time from rows that lie in memory
_FEWEST_ROWS, _MOST_ROWS = 1 << 16, 1 << 21  # that a thread looks through at a time


def filtered(reading: Reading, rows: RowSet, columns: Sequence[str], workers: Workers) -> Reading:
    """These columns of these rows. They are copied once if they are few, and else on each pass."""
    types = {name: reading.types[name] for name in columns}
    height = _PIECE_CELLS * rows.table_size // (len(rows) * len(columns) or 1)
    height = min(height, _MOST_ROWS, max(-(-rows.table_size // workers.count), _FEWEST_ROWS))
    pieces = [
        piece
        for partition in reading.partitions
        for piece in _pieces(partition, rows, columns, max(height, 1))
    ]
    ranks = rows.ranks(np.array([*(piece.start for piece in pieces), rows.table_size])).tolist()
    partitions = [
        _filtered(piece, start, stop - start, rows.bits.part(piece.start, piece.size), columns)
        for piece, start, stop in zip(pieces, ranks, ranks[1:], strict=False)
        if stop > start
    ]
    copied = sum(each.size for each in partitions if not isinstance(each, HeldPartition))
    if 0 < 8 * copied * len(columns) <= MEMORY_BYTES:
        partitions = [held for own in workers.map(_held, partitions) for held in own]
    return Reading(types, partitions)


def _pieces(partition: Any, rows: RowSet, columns: Sequence[str], height: int) -> list[Partition]:
    if not isinstance(partition, HeldPartition):
        return [narrowed(partition, columns)]
    start, size = partition.start, partition.size
    first, last = rows.ranks(np.array([start, start + size])).tolist()
    if first == last:
        return []
    low, high = rows.rows(np.array([first, last - 1])).tolist()
    if high - low == last - first - 1:  # as in a table that is sorted by what the condition tests
        return [partition.slice(low - start, high + 1 - start)]
    return [partition.slice(at, at + height) for at in range(0, size, height)]


def _filtered(piece: Any, start: int, size: int, bits: Bits, columns: Sequence[str]) -> Partition:
    if isinstance(piece, HeldPartition) and size == piece.size:
        return HeldPartition(start, piece.batch)
    if hasattr(piece, "task"):
        return piece.then(start, size, partial(_filtered_task, start, size, bits, columns))
    return _Filtered(start, size, piece, bits, columns)


@dataclass(frozen=True)
class _Filtered:
    start: int
    size: int
    partition: Partition
    bits: Bits
    columns: Sequence[str]

    def batches(self) -> Iterator[Batch]:
        start = self.partition.start
        for batch in self.partition.batches():
            positions = np.flatnonzero(self.bits.part(start, batch.size).mask())
            start += batch.size
            if len(positions):
                whole_rows = batch.matrix is not None and 2 * len(self.columns) > len(batch.columns)
                batch = batch if whole_rows else batch.only(self.columns)
                yield batch if len(positions) == batch.size else batch.take(positions)


def _filtered_task(
    start: int, size: int, bits: Bits, columns: Sequence[str], piece: HeldPartition
) -> HeldPartition:
    (batch,) = _Filtered(start, size, piece, bits, columns).batches()
    return HeldPartition(start, batch)


def _held(partition: Partition) -> list[HeldPartition]:
    held, start = [], partition.start
    for batch in partition.batches():
        held.append(HeldPartition(start, batch))
        start += batch.size
    return held
