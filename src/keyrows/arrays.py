"""Names for array types, and quick set operations on row numbers."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


def ones(size: int) -> Floats:
    """Shared, so that a block's unit weights cost nothing. They must not be changed."""
    return _ones(1 << size.bit_length())[:size]


@cache
def _ones(size: int) -> Floats:
    return np.ones(size)


def distinct(rows: Ints) -> Ints:
    """The different values, ascending. Sorting is several times faster than np.unique's hashing."""
    rows = np.sort(rows)
    return rows[np.diff(rows, prepend=-1) > 0]


def contains(ascending: Ints, rows: Ints) -> Mask:
    """Which of the rows are among the ascending ones."""
    if not len(ascending):
        return np.zeros(len(rows), bool)
    return ascending.take(np.searchsorted(ascending, rows), mode="clip") == rows
