"""The partitions of a Dask collection, and what one pass over them finds out."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from keyrows.errors import DataError
from keyrows.extras import require
from keyrows.sources.arrays import MatrixBatch, as_matrix
from keyrows.sources.base import Batch, Workers
from keyrows.sources.columns import as_column, type_of
from keyrows.sources.frames import pandas_batch
from keyrows.sources.identity import fingerprint
from keyrows.sources.indexes import Numbering

# The tasks that deal rows out among partitions, and those that gather them again.
_DEALS = re.compile(r"zpartd-|(shuffle|hash-join)-transfer-|split-\w+shuffle-|inter-broadcastjoin-")
_GATHERS = re.compile(r"(disk|p2p|task|simple)shuffle-|hashjoinp2p-|broadcastjoin-")


@dataclass(frozen=True)
class DaskPartition:
    start: int
    size: int
    task: Any  # computes a HeldPartition

    def batches(self) -> Iterator[Batch]:
        return self.task.compute().batches()

    def then(self, start: int, size: int, change: Callable[[Any], Any]) -> DaskPartition:
        """The partition that a function makes of this one, wherever this one is computed."""
        return DaskPartition(start, size, require("dask", "dask").delayed(change)(self.task))


@dataclass(frozen=True)
class Conversion:
    """How a computed piece becomes a batch."""

    columns: Sequence[str]
    vector: bool = False  # whether it is one column that was given apart, such as the response

    def batch(self, piece: Any) -> Batch:
        if self.vector:
            return Batch({self.columns[0]: as_column(self.columns[0], piece)}, len(piece))
        if isinstance(piece, pd.DataFrame):
            return pandas_batch(piece, self.columns)
        return MatrixBatch(as_matrix(piece))


@dataclass(frozen=True)
class Expected:
    """What a piece must be like, each time that it is computed."""

    size: int
    fingerprint: bytes | None = None

    def batch(self, conversion: Conversion, piece: Any) -> Batch:
        batch = conversion.batch(piece)
        if batch.size != self.size or (
            self.fingerprint and self.fingerprint != fingerprint(batch, conversion.columns)
        ):
            raise DataError(
                "The data changed: a Dask partition gave other rows when it was computed again. "
                "If its files were rewritten, start again. If it is random, call persist() first."
            )
        return batch


@dataclass(frozen=True)
class Pieces:
    """A collection's partitions, and what is known of them."""

    tasks: list[Any]
    expected: list[Expected]
    types: dict[str, pa.DataType]
    numbered: bool = False  # whether its index only counts the rows, and so labels none

    @property
    def sizes(self) -> list[int]:
        return [each.size for each in self.expected]


def survey(collection: Any, pieces: list[Any], conversion: Conversion, workers: Workers) -> Pieces:
    """Each piece's rows, which a frame does not know, and the columns' true types."""
    if is_array(collection) and not np.isnan(collection.shape[0]):
        numeric = not conversion.vector or collection.dtype.kind in "fiub"
        types = dict.fromkeys(conversion.columns, pa.float64() if numeric else pa.string())
        return Pieces(pieces, list(map(Expected, collection.chunks[0])), types)
    found = workers.map(partial(_describe, conversion), [DaskPartition(0, 0, p) for p in pieces])
    types = dict.fromkeys(conversion.columns, pa.null())
    for _, own, _ in found:
        types |= {name: kind for name, kind in own.items() if not pa.types.is_null(kind)}
    numbered = Numbering.is_unbroken([numbering for each, _, numbering in found if each.size])
    return Pieces(pieces, [each for each, _, _ in found], types, numbered)


def _describe(
    conversion: Conversion, piece: Any
) -> tuple[Expected, dict[str, pa.DataType], Numbering | None]:
    batch = conversion.batch(piece)
    types = {name: type_of(batch.columns[name]) for name in conversion.columns}
    return Expected(batch.size, fingerprint(batch, conversion.columns)), types, Numbering.of(piece)


def is_array(collection: Any) -> bool:
    return hasattr(type(collection), "numblocks")


def pieces_of(collection: Any, optimize: bool = True) -> list[Any]:
    """A delayed task for each run of whole rows."""
    if not is_array(collection):
        return collection.to_delayed(optimize_graph=optimize)
    if split := {axis: -1 for axis, count in enumerate(collection.numblocks) if axis and count > 1}:
        collection = collection.rechunk(split)
    return list(collection.to_delayed(optimize_graph=optimize).ravel())


def shuffles(collection: Any) -> frozenset[str]:
    """The names of the shuffles in a collection's graph, as after merge, sort_values or set_index.

    A shuffle gives a partition's rows in the order in which they arrive.
    """
    names = {str(key[0] if isinstance(key, tuple) else key) for key in collection.__dask_graph__()}
    if not (deals := frozenset(filter(_DEALS.match, names))):
        return deals
    # Optimizing may have fused the gathering tasks with others, under another name.
    return frozenset(filter(_GATHERS.match, names)) or deals
