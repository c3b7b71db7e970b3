"""What every source of rows offers: column names, and partitions that can be read again."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from keyrows.arrays import Array, Ints
from keyrows.errors import DataError
from keyrows.sources.arrow_types import to_frame
from keyrows.sources.cell_text import typed
from keyrows.sources.inputs import Inputs
from keyrows.sources.locations import File
from keyrows.sources.row_set import RowSet

if TYPE_CHECKING:
    import pandas as pd

Column: TypeAlias = "Array | pa.Array"
Item = TypeVar("Item")
Result = TypeVar("Result")
HEAD_ROWS = 100
_PIECE_ROWS = 1 << 17  # so that an ID column is refused after a bounded amount of work


class Workers(Protocol):
    """Where a source may run its own work."""

    count: int
    local: bool  # False on a cluster, whose workers see neither our memory nor our temporary files

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]: ...


class Expect(Enum):
    """What is known of a column's use, for formats that store no types."""

    NUMBER = auto()  # anything else is an error
    TEXT = auto()  # keep the text, even where it looks like a number
    LABEL = auto()  # numbers if all are numbers, else text; a mix of the two is no error
    NOTED = auto()  # as TEXT, with no doubt about NA, since a worksheet notes where it is a label


class Batch:
    """Some rows, as named columns of one length."""

    matrix: Array | None = None  # set where the columns x0, x1, ... are those of one array

    def __init__(self, columns: Mapping[str, Column], size: int) -> None:
        self.columns = columns
        self.size = size

    @classmethod
    def from_arrow(cls, batch: pa.RecordBatch) -> Batch:
        return cls(dict(zip(batch.schema.names, batch.columns, strict=True)), batch.num_rows)

    @classmethod
    def from_table(cls, table: pa.Table, size: int) -> Batch:
        """From a table whose columns, if it has any, are each in one chunk."""
        return cls.from_arrow(table.to_batches()[0]) if table.num_columns else cls({}, size)

    def only(self, names: Sequence[str]) -> Batch:
        return Batch({name: self.columns[name] for name in names}, self.size)

    def slice(self, start: int, stop: int) -> Batch:
        stop = min(stop, self.size)
        if (start, stop) == (0, self.size):
            return self
        return Batch({name: c[start:stop] for name, c in self.columns.items()}, stop - start)

    def take(self, positions: Ints) -> Batch:
        # NumPy's own `take` would first copy the whole of a column that is not contiguous.
        columns = {
            name: column[positions] if isinstance(column, np.ndarray) else column.take(positions)
            for name, column in self.columns.items()
        }
        return Batch(columns, len(positions))

    def to_arrow(self) -> pa.Table:
        return pa.table(dict(self.columns))


class Partition(Protocol):
    """The rows from `start` to `start + size`. Picklable when the workers are not local."""

    @property
    def start(self) -> int: ...

    @property
    def size(self) -> int: ...

    def batches(self) -> Iterator[Batch]:
        """The rows in order, a bounded amount at a time."""


@dataclass(frozen=True)
class HeldPartition:
    """Rows that are in memory, or mapped into it."""

    start: int
    batch: Batch

    @property
    def size(self) -> int:
        return self.batch.size

    def batches(self) -> Iterator[Batch]:
        yield self.batch

    def slice(self, start: int, stop: int) -> HeldPartition:
        return HeldPartition(self.start + start, self.batch.slice(start, stop))

    def only(self, columns: Sequence[str]) -> HeldPartition:
        return HeldPartition(self.start, self.batch.only(columns))


@dataclass(frozen=True)
class ConvertedPartition:
    """A partition whose batches pass through a function. That must accept any of their columns."""

    partition: Partition
    convert: Callable[[Batch], Batch]

    @property
    def start(self) -> int:
        return self.partition.start

    @property
    def size(self) -> int:
        return self.partition.size

    def batches(self) -> Iterator[Batch]:
        return map(self.convert, self.partition.batches())

    def only(self, columns: Sequence[str]) -> ConvertedPartition:
        return ConvertedPartition(narrowed(self.partition, columns), self.convert)


@dataclass(frozen=True)
class Reading:
    """Some columns of a source. The partitions follow one another from row 0."""

    types: dict[str, pa.DataType]
    partitions: Sequence[Partition]

    @property
    def size(self) -> int:
        return sum(partition.size for partition in self.partitions)

    def only(self, columns: Sequence[str]) -> Reading:
        types = {name: self.types[name] for name in columns}
        return Reading(types, [narrowed(partition, columns) for partition in self.partitions])


class Source(ABC):
    """A table, wherever it lies."""

    names: list[str]
    named = True  # False where the names are made up: x0, x1, ...
    extras: Mapping[str, Any] = MappingProxyType({})  # those of `names` that were given apart
    files: Sequence[File] = ()  # those known to be behind it, as they were when it was opened
    knows_all_files = True
    changes_in_place = False  # whether its owner can edit it without any file showing that
    parsed = False  # whether it is text, which is parsed once and kept for later readings

    @property
    def inputs(self) -> Inputs:
        """What to pass to whatever writes a file."""
        return Inputs(tuple(file.path for file in self.files if file.local), self.knows_all_files)

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Go back to the rows inside this block. It raises if the data has changed meanwhile."""
        for file in self.files:
            file.require_unchanged()
        yield
        for file in self.files:
            file.require_unchanged()

    def require_fixed_order(self, problem: str, remedy: str) -> None:  # noqa: B027
        """Raise an error with this problem and remedy if the order of the rows may vary."""

    @abstractmethod
    def read(
        self, columns: Sequence[str], workers: Workers, expect: Mapping[str, Expect] | None = None
    ) -> Reading:
        """Prepare these columns, all of them in `names`, for any number of passes."""

    def mixed_columns(
        self, columns: Sequence[str], workers: Workers, expect: Mapping[str, Expect]
    ) -> set[str]:
        """Those of the columns that some of their rows might give another type, or no error.

        Only text has such columns, since its types follow from its cells.
        """
        return set()

    def reading_only(self, rows: RowSet, columns: Collection[str]) -> Source:
        """A source that takes these mixed columns for blank outside these rows."""
        return self

    def head(self, name: str, workers: Workers) -> pa.Array:
        """The first few values of a column."""
        first = workers.map(_first_batch, self.read([name], workers).partitions[:1])
        return pa.table(dict(first[0].columns))[name].combine_chunks() if first else pa.nulls(0)

    def pick(self, rows: Ints, workers: Workers) -> pa.Table:
        """Every column of these rows (ascending, repeats allowed), to be written out."""
        return pick_rows(self.read(self.names, workers).partitions, rows, workers)

    def frame(self, rows: Ints, picked: pa.Table) -> pd.DataFrame:
        """The rows that `pick` gave, as a data frame that is indexed by position."""
        return to_frame(typed(picked)).set_axis(rows)


def narrowed(partition: Any, columns: Sequence[str]) -> Partition:
    """The partition with at least these columns, and no others if that saves work."""
    return partition.only(columns) if hasattr(partition, "only") else partition


def in_pieces(batch: Batch, start: int) -> Iterator[HeldPartition]:
    """The batch as blocks for a reduction that works on the columns as they are."""
    whole = HeldPartition(start, batch)
    return (whole.slice(first, first + _PIECE_ROWS) for first in range(0, batch.size, _PIECE_ROWS))


def _first_batch(partition: Partition) -> Batch:
    return next(partition.batches()).slice(0, HEAD_ROWS)


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


def unordered(subject: str, problem: str, remedy: str) -> DataError:
    return DataError(
        f"{subject} may give its rows in another order on each run, so {problem}. {remedy}."
    )


def pick_rows(
    partitions: Sequence[Partition], rows: Ints, workers: Workers | None = None
) -> pa.Table:
    """These ascending rows. With no workers, this thread fetches them."""
    wanted = shares(partitions, rows)
    pieces = workers.map(pick_share, wanted) if workers else map(pick_share, wanted)
    tables = [table for piece in pieces for table in piece]
    return pa.concat_tables(tables or [pa.table({})], promote_options="permissive")


def shares(spans: Sequence[Any], rows: Ints) -> list[tuple[Any, Ints]]:
    """Pair each span (it has a `start` and a `size`) with those of the ascending rows in it."""
    held = ((span, within(rows, span.start, span.size)) for span in spans)
    return [(span, share) for span, share in held if len(share)]


def within(rows: Ints, start: int, size: int) -> Ints:
    """Those of the ascending rows that lie in a span."""
    first, last = np.searchsorted(rows, (start, start + size))
    return rows[first:last]


def pick_share(share: tuple[Partition, Ints]) -> list[pa.Table]:
    """The wanted rows of one partition, as `shares` pairs them."""
    partition, rows = share
    tables, start = [], partition.start
    for batch in partition.batches():
        if len(wanted := within(rows, start, batch.size)):
            tables.append(batch.take(wanted - start).to_arrow())
        start += batch.size
        if start > rows[-1]:
            break
    return tables
