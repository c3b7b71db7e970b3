"""The records that are parsed in one go. Each go costs some Python, so small files share one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from keyrows.arrays import Mask
from keyrows.sources.delimited.records import Chunk
from keyrows.sources.delimited.scan import mark_quoted


@dataclass(frozen=True)
class Bundle:
    """Chunks that follow one another, from files that one parser can read."""

    chunks: Sequence[Chunk]
    start: int = 0  # the number in the table of its first row

    @cached_property
    def size(self) -> int:
        return sum(chunk.size for chunk in self.chunks)

    def text(self) -> bytes:
        """The records, one after another."""
        return b"".join(run for chunk in self.chunks for run in chunk.runs())

    def spans(self) -> Iterator[tuple[Chunk, slice]]:
        """Each chunk, with the positions of its records among those of the bundle."""
        first = 0
        for chunk in self.chunks:
            yield chunk, slice(first, first := first + chunk.size)

    def locate(self, record: int) -> tuple[Chunk, int]:
        return next((own, record - span.start) for own, span in self.spans() if record < span.stop)

    def place(self, record: int) -> str:
        chunk, at = self.locate(record)
        return chunk.layout.place(chunk.lines[at])

    def quoted(self, name: str, among: Mask) -> Mask:
        """Which of these records have this column's cell in quotes.

        A folder's name counts as quoted, since folders have a mark of their own for no value.
        """
        found, layout = among.copy(), self.chunks[0].layout
        if name in layout.names:
            column, separator = layout.names.index(name), ord(layout.delimiter)
            for chunk, span in self.spans():
                mark_quoted(chunk.data, chunk.starts, separator, column, found[span])
        return found

    def folder_cells(self, name: str) -> pa.Array:
        """A column that the files' folders supply."""
        keys = pa.array([chunk.layout.file.keys[name] for chunk in self.chunks], pa.string())
        return keys.take(np.repeat(np.arange(len(keys)), [chunk.size for chunk in self.chunks]))
