"""NumPy's .npy files, mapped into memory."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from keyrows.arrays import Array
from keyrows.errors import DataError, FileError
from keyrows.sources.arrays import MatrixBatch, as_matrix, column_names
from keyrows.sources.base import Batch, Expect, Reading, Source, Workers
from keyrows.sources.locations import File

_PARTITION_BYTES = 32 << 20


@dataclass(frozen=True)
class MappedPartition:
    """Maps its file anew on each pass, so that pages already read do not stay resident."""

    start: int
    size: int
    file: File
    first: int  # the row of the file at which it starts

    def batches(self) -> Iterator[Batch]:
        yield MatrixBatch(_mapped(self.file)[self.first : self.first + self.size])


class NpySource(Source):
    named = False

    def __init__(self, files: Sequence[File]) -> None:
        width = _mapped(files[0]).shape[1]
        self.names = list(column_names(width))
        self._partitions = []
        step, start = max(_PARTITION_BYTES // (8 * max(width, 1)), 1), 0
        for file in files:
            rows, columns = _mapped(file).shape
            if columns != width:
                raise DataError(
                    f"{file.name} has {columns} columns, but {files[0].name} has {width}."
                )
            for first in range(0, rows, step):
                size = min(step, rows - first)
                self._partitions.append(MappedPartition(start + first, size, file, first))
            start += rows

    def read(
        self, columns: Sequence[str], workers: Workers, expect: Mapping[str, Expect] | None = None
    ) -> Reading:
        return Reading(dict.fromkeys(columns, pa.float64()), self._partitions)


def _mapped(file: File) -> Array:
    if not file.local:
        raise FileError(f"Cannot map {file.name} into memory: copy it to a local disk first.")
    file.require_unchanged()  # to touch a page past the end of a shortened file is fatal
    try:
        array = np.lib.format.open_memmap(file.path, mode="r")
    except (OSError, ValueError) as error:
        raise FileError(f"Cannot read {file.name} as an array of numbers: {error}") from error
    return as_matrix(array)
