"""How much memory a reduction's states take, so that threads need not multiply it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import fields, is_dataclass
from itertools import islice
from typing import Any

import numpy as np

BUDGET = 512 << 20  # bytes, for all the threads of a pass
_WITH_SCRATCH = 2  # adding a block to a state may take as much again
_LOOKED_AT = 16  # items of a collection, which stand for the rest


def states_that_fit(state: Any) -> int:
    """How many threads may each work on a state of this size. At least one."""
    return max(BUDGET // (_WITH_SCRATCH * array_bytes(state) + 1), 1)


def array_bytes(value: Any) -> int:
    """The size of the arrays in a state that is made of collections and dataclasses."""
    if isinstance(value, np.ndarray):
        return value.nbytes
    parts: Collection[Any] = ()
    if isinstance(value, list | tuple):
        parts = value
    elif isinstance(value, Mapping):
        parts = value.values()
    elif is_dataclass(value):
        return sum(array_bytes(getattr(value, field.name)) for field in fields(value))
    count = min(len(parts), _LOOKED_AT)
    return sum(map(array_bytes, islice(parts, count))) * len(parts) // max(count, 1)
