"""Checks that a query which was run again gave the rows that it gave before."""

import hashlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from keyrows.arrays import Ints
from keyrows.sources.base import Batch

_FINGERPRINT_ROWS = 64
_LAST_BITS = np.uint64(16)  # of a float64, which may differ with the order of a sum


def spaced_rows(size: int, count: int) -> Ints:
    """At most `count` row numbers, evenly spread from the first to the last."""
    return np.linspace(0, size - 1, min(size, count)).astype(np.int64)


def fingerprint(batch: Batch, columns: Sequence[str]) -> bytes:
    """A digest of the size and of rows from all over. It costs too little to skip on any pass."""
    rows = spaced_rows(batch.size, _FINGERPRINT_ROWS)
    digest = hashlib.blake2b(str(batch.size).encode(), digest_size=16)
    for name in columns:
        values = batch.columns[name].take(rows)
        if not isinstance(values, np.ndarray):
            digest.update(repr(_decoded(values).to_pylist()).encode())
        elif values.dtype.kind == "f":
            digest.update((values.astype(np.float64).view(np.uint64) >> _LAST_BITS).tobytes())
        else:
            digest.update(values.tobytes())
    return digest.digest()


def same_rows(one: pa.Table, other: pa.Table) -> bool:
    """Whether the tables agree in the columns that both have, but for rounding."""
    shared = set(one.column_names) & set(other.column_names)
    return all(_same(_decoded(one[name]), _decoded(other[name])) for name in shared)


def _same(one: pa.ChunkedArray, other: pa.ChunkedArray) -> bool:
    if len(one) != len(other):
        return False
    if not (pa.types.is_floating(one.type) and pa.types.is_floating(other.type)):
        # As text, since NaN inside a list equals nothing.
        return one.equals(other) or repr(one.to_pylist()) == repr(other.to_pylist())
    left, right = one.to_numpy(), other.to_numpy()
    finite, eps = left[np.isfinite(left)].astype(np.float64), float(np.finfo(left.dtype).eps)
    # A column such as x - mean(x) carries the rounding of a sum whose order varies.
    with np.errstate(over="ignore"):
        spread = finite.std() if len(finite) else 0.0
    slack = np.sqrt(eps) * spread if np.isfinite(spread) else 0.0
    return np.allclose(left, right, rtol=256 * eps, atol=slack, equal_nan=True)


def _decoded(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
