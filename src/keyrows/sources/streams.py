"""Arrow's streams, datasets and scanners."""

from __future__ import annotations

from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow import fs

from keyrows.errors import DataError
from keyrows.sources.arrow_types import register_pandas_types
from keyrows.sources.columnar import index_columns
from keyrows.sources.locations import local_files
from keyrows.sources.queries import QuerySource

# A call that was interrupted leaves a reader with some of its rows, and it cannot say so itself.
_begun: WeakSet[pa.RecordBatchReader] = WeakSet()


class StreamSource(QuerySource):
    subject = "Arrow stream"

    def __init__(self, stream: Any, wanted: Collection[str]) -> None:
        register_pandas_types()
        with failures(self.subject):
            own = isinstance(stream, pa.RecordBatchReader)
            self._reader = stream if own else pa.RecordBatchReader.from_stream(stream)
        super().__init__(self._reader.schema, runs_once=True)
        self.names = _without_index(self._schema, wanted)

    def _chunks(self, columns: Sequence[str], height: int) -> Generator[pa.Table]:
        empty = True
        if self._reader not in _begun:
            _begun.add(self._reader)
            with failures(self.subject):
                for table in evened(self._reader, height):
                    empty = False
                    yield table
        if empty:
            raise DataError(
                "The Arrow stream is empty, or has been read already. A stream can be read only "
                "once, so open a new one for each call, or keep its rows with read_all()."
            )


class ScannerSource(QuerySource):
    """Its columns are fixed, and it may itself be made from a stream."""

    subject = "Arrow scanner"

    def __init__(self, scanner: ds.Scanner, wanted: Collection[str]) -> None:
        super().__init__(scanner.projected_schema, runs_once=True)
        self._scanner, self.names = scanner, _without_index(self._schema, wanted)

    def _chunks(self, columns: Sequence[str], height: int) -> Generator[pa.Table]:
        with failures(self.subject):
            yield from evened(self._scanner.to_batches(), height)


class DatasetSource(QuerySource):
    subject = "Arrow dataset"

    def __init__(self, dataset: ds.Dataset, wanted: Collection[str]) -> None:
        super().__init__(dataset.schema, runs_once=False)
        self._dataset, self.names = dataset, _without_index(self._schema, wanted)
        if isinstance(getattr(dataset, "filesystem", None), fs.LocalFileSystem):
            self.files, self.knows_all_files = local_files(dataset.files), True

    def _chunks(self, columns: Sequence[str], height: int) -> Generator[pa.Table]:
        # As fields, since a name with a dot would be taken for a path into a struct.
        fields = {name: ds.field(name) for name in columns}
        # With threads, Arrow reads on whether or not its batches are taken, and holds them all.
        options = {"use_threads": False, "batch_readahead": 1, "fragment_readahead": 1}
        with failures(self.subject):
            yield from evened(
                self._dataset.to_batches(columns=fields, batch_size=height, **options), height
            )


def evened(batches: Iterable[pa.RecordBatch], height: int) -> Iterator[pa.Table]:
    """The rows in tables of about this height, however small or large their batches are."""
    waiting, count = [], 0
    for batch in batches:
        for first in range(0, len(batch), height):
            waiting.append(batch.slice(first, height))
            if 2 * (count := count + len(waiting[-1])) > height:
                yield pa.Table.from_batches(waiting)
                waiting, count = [], 0
    if waiting:
        yield pa.Table.from_batches(waiting)


@contextmanager
def failures(subject: str, *kinds: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, *kinds) as error:
        raise DataError(f"The {subject} could not be read: {error}") from error


def _without_index(schema: pa.Schema, wanted: Collection[str]) -> list[str]:
    index = set(index_columns(schema)) - set(wanted)
    return [name for name in schema.names if name not in index]
