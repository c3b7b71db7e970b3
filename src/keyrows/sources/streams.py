"""Arrow streams, which give their rows only once."""

from __future__ import annotations

from collections.abc import Collection, Generator, Sequence
from typing import Any
from weakref import WeakSet

import pyarrow as pa

from keyrows.errors import DataError
from keyrows.sources.arrow_types import register_pandas_types
from keyrows.sources.columnar import without_index
from keyrows.sources.queries import QuerySource, in_even_tables, query_errors

# A call that was interrupted leaves a reader with some of its rows, and it cannot say so itself.
_begun: WeakSet[pa.RecordBatchReader] = WeakSet()


class StreamSource(QuerySource):
    subject = "Arrow stream"

    def __init__(self, stream: Any, wanted: Collection[str]) -> None:
        register_pandas_types()
        with query_errors(self.subject):
            own = isinstance(stream, pa.RecordBatchReader)
            self._reader = stream if own else pa.RecordBatchReader.from_stream(stream)
        super().__init__(self._reader.schema, runs_once=True)
        self.names = without_index(self._schema, wanted)

    def _chunks(self, columns: Sequence[str], height: int) -> Generator[pa.Table]:
        empty = True
        if self._reader not in _begun:
            _begun.add(self._reader)
            with query_errors(self.subject):
                for table in in_even_tables(self._reader, height):
                    empty = False
                    yield table
        if empty:
            raise DataError(
                "The Arrow stream is empty, or has been read already. A stream can be read only "
                "once, so open a new one for each call, or keep its rows with read_all()."
            )
