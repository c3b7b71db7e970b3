"""NumPy arrays and memory maps."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from keyrows.arrays import Array, Ints
from keyrows.errors import DataError
from keyrows.sources.arrow_types import EXACT_INTEGERS
from keyrows.sources.base import Batch, Expect, HeldPartition, Reading, Source, Workers


@cache
def column_names(width: int) -> dict[str, int]:
    """The position of each of x0, x1, ..."""
    return {f"x{j}": j for j in range(width)}


class _Columns(Mapping[str, Array]):
    """Cuts a column from the matrix only when asked, since most work takes it whole."""

    def __init__(self, matrix: Array) -> None:
        self._matrix = matrix
        self._positions = column_names(matrix.shape[1])

    def __getitem__(self, name: str) -> Array:
        return self._matrix[:, self._positions[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)


class MatrixBatch(Batch):
    """Rows of a two-dimensional array, with the columns x0, x1, ..."""

    matrix: Array

    def __init__(self, matrix: Array) -> None:
        super().__init__(_Columns(matrix), len(matrix))
        self.matrix = matrix

    def __reduce__(self) -> tuple[Any, ...]:
        return MatrixBatch, (self.matrix,)

    def slice(self, start: int, stop: int) -> Batch:
        return MatrixBatch(self.matrix[start:stop])

    def take(self, positions: Ints) -> Batch:
        matrix = self.matrix  # `take` is quicker, but first copies all that is not contiguous
        return MatrixBatch(
            matrix.take(positions, 0) if matrix.flags.c_contiguous else matrix[positions]
        )

    def to_arrow(self) -> pa.Table:
        native = self.matrix.astype(arrow_dtype(self.matrix.dtype), copy=False)
        return pa.table(dict(_Columns(native)))


def arrow_dtype(kind: np.dtype[Any]) -> np.dtype[Any]:
    """The nearest numeric type that Arrow has: in the machine's byte order, and at most 64 bits."""
    return np.dtype(np.float64) if kind.itemsize > 8 else kind.newbyteorder("=")


def as_matrix(data: Any) -> Array:
    """`data` as rows and columns of real numbers, without a copy where it is that already."""
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(np.float64), np.nan)
    try:
        matrix = np.asarray(data)
        if matrix.dtype == object and matrix.ndim:
            matrix = matrix.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"The data is not a table of numbers: {error}") from error
    if matrix.ndim not in (1, 2):
        raise DataError(
            "Data must be an array of rows and columns, a data frame, a query or a path, "
            f"not {type(data).__name__} with {matrix.ndim} dimensions."
        )
    if matrix.dtype.kind not in "fiub":
        raise DataError(
            f"An array must hold real numbers, not {matrix.dtype}. For text, use a data frame."
        )
    return matrix[:, None] if matrix.ndim == 1 else matrix


class ArraySource(Source):
    named = False
    changes_in_place = True

    def __init__(self, data: Any) -> None:
        self.matrix = as_matrix(data)
        self.names = list(column_names(self.matrix.shape[1]))
        self._batch: Batch = MatrixBatch(self.matrix)
        masked_integers = isinstance(data, np.ma.MaskedArray) and data.dtype.kind in "iu"
        if masked_integers and (np.abs(self.matrix) >= EXACT_INTEGERS).any():
            # The matrix holds floats, in which long IDs would merge.
            whole = data.reshape(self.matrix.shape).astype(arrow_dtype(data.dtype))
            columns = {name: pa.array(whole[:, j]) for j, name in enumerate(self.names)}
            self._batch = Batch(columns, len(whole))

    def read(
        self, columns: Sequence[str], workers: Workers, expect: Mapping[str, Expect] | None = None
    ) -> Reading:
        types = dict.fromkeys(columns, pa.float64())
        return Reading(types, [HeldPartition(0, self._batch)])
