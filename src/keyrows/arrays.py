"""Names for array types, and set operations that exploit row numbers being sorted."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


def distinct(rows: Ints) -> Ints:
    """The different values, ascending. Sorting is several times faster than np.unique's hashing."""
    rows = np.sort(rows)
    return rows[np.diff(rows, prepend=-1) > 0]


def contains(ascending: Ints, rows: Ints) -> Mask:
    """Which of the rows are among the ascending ones."""
    if not len(ascending):
        return np.zeros(len(rows), bool)
    return ascending.take(np.searchsorted(ascending, rows), mode="clip") == rows
