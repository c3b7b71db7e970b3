"""Codes for labels that are too many to be listed first, as those of clusters and absorbed factors.

A label has the same code in every batch and container. A whole number is its own code, and any
other label gets a hash of its text. A label that is missing gets NO_GROUP.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from keyrows.arrays import Array, Ints
from keyrows.design import values
from keyrows.jit import kernel
from keyrows.reductions.roles import NO_GROUP
from keyrows.sources.arrow_types import is_text
from keyrows.sources.base import Column
from keyrows.sources.columns import type_of

_MINUS_ONE = -(2**63)  # the code of the label -1, since -1 itself is NO_GROUP


def identities(column: Column) -> Ints:
    if isinstance(column, pa.DictionaryArray):
        if len(column.dictionary) > len(column):
            return identities(column.dictionary_decode())
        return np.append(identities(column.dictionary), NO_GROUP).take(values.codes_of(column))
    if is_text(kind := type_of(column)):
        return _text_identities(column)
    numeric = pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64())
    if numeric and (found := _whole_numbers(column)) is not None:
        return found
    codes, labels = values.labels(column)
    return np.append(identities_of_labels(labels), NO_GROUP)[codes]


def identities_of_labels(labels: Sequence[Any]) -> Ints:
    """The codes of labels that are Python values."""
    labels = [int(own) if isinstance(own, float) and own.is_integer() else own for own in labels]
    whole = np.array([isinstance(own, int) and abs(own) < 2**63 for own in labels], bool)
    numbers = np.array([own for own, is_whole in zip(labels, whole, strict=True) if is_whole], int)
    text = [str(own) for own, is_whole in zip(labels, whole, strict=True) if not is_whole]
    found = np.empty(len(labels), np.int64)
    found[whole] = np.where(numbers == NO_GROUP, _MINUS_ONE, numbers)
    found[~whole] = _text_identities(pa.array(text, pa.large_string()))
    return found


def combined(parts: Sequence[Ints]) -> Ints:
    """One code for each row's combination of codes."""
    found, *others = parts
    for codes in others:
        found, earlier = np.empty(len(codes), np.int64), found
        _combine(earlier, codes, found)
    return found


def _whole_numbers(column: Column) -> Ints | None:
    """The codes of whole numbers, stored as integers or as floats. None if any is not whole."""
    missing = values.gaps(column)
    if not isinstance(column, np.ndarray):
        column = (column.fill_null(0) if column.null_count else column).to_numpy()
    if column.dtype == np.int64 and missing is None and column.min(initial=0) >= 0:
        return np.ascontiguousarray(column)
    with np.errstate(invalid="ignore"):
        found = column.astype(np.int64)
    whole = found == column
    if values.is_float32(column):  # a larger one is printed with zeros for its last digits
        whole &= np.abs(column) <= 2**24
    found[found == NO_GROUP] = _MINUS_ONE
    if missing is not None:
        found[missing], whole[missing] = NO_GROUP, True
    return found if whole.all() else None


def _text_identities(column: pa.Array) -> Ints:
    found = np.empty(len(column), np.int64)
    if len(column):
        _, offsets, text = (column := column.cast(pa.large_binary())).buffers()
        ends = np.frombuffer(offsets, np.int64, len(column) + 1, 8 * column.offset)
        _hash_text(ends, np.frombuffer(text or b"", np.uint8), found)
    if column.null_count:
        found[column.is_null().to_numpy(zero_copy_only=False)] = NO_GROUP
    return found


@kernel
def _as_code(z: np.uint64) -> int:
    """The bits mixed well, and made a number below NO_GROUP."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return NO_GROUP - 1 - int(np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(2)))


@kernel
def _hash_text(ends: Ints, text: Array, found: Ints) -> None:
    """FNV-1a. Empty text is how a missing label comes back from most tools."""
    for i in range(len(found)):
        z = np.uint64(0xCBF29CE484222325)
        for at in range(np.uint64(ends[i]), np.uint64(ends[i + 1])):
            z = (z ^ text[at]) * np.uint64(0x100000001B3)
        found[i] = _as_code(z) if ends[i] < ends[i + 1] else NO_GROUP


@kernel
def _combine(first: Ints, second: Ints, found: Ints) -> None:
    for i in range(len(found)):
        code = _as_code(np.uint64(_as_code(np.uint64(first[i]))) + np.uint64(second[i]))
        found[i] = NO_GROUP if first[i] == NO_GROUP or second[i] == NO_GROUP else code
