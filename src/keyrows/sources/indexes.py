"""What pandas indexes say about whether two tables' rows belong together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from keyrows.errors import DataError


class Numbering(NamedTuple):
    """An index that counts up by one. It may start again at 0, as Dask's does in each file."""

    first: int
    last: int

    @classmethod
    def of(cls, table: Any) -> Numbering | None:
        if not (has_index(table) and len(index := table.index)):
            return None
        if isinstance(index, pd.RangeIndex):
            counts = index.step == 1 or len(index) == 1
        elif counts := isinstance(index.dtype, np.dtype) and index.dtype.kind == "i":
            values = index.to_numpy()
            counts = bool(((np.diff(values) == 1) | (values[1:] == 0)).all())
        return cls(index[0], index[-1]) if counts else None

    @staticmethod
    def is_unbroken(pieces: Sequence[Numbering | None]) -> bool:
        """Whether pieces that follow one another are numbered in this way, from 0."""
        following = 0
        for piece in pieces:
            if piece is None or piece.first not in (0, following):
                return False
            following = piece.last + 1
        return True


def has_index(table: Any) -> bool:
    return isinstance(table, pd.Series | pd.DataFrame)


def is_numbered(table: Any) -> bool:
    return Numbering.is_unbroken([Numbering.of(table)])


def require_same_index(name: str, values: Any, table: Any) -> None:
    """A difference in length is left for another check to report."""
    comparable = has_index(values) and has_index(table) and len(values) == len(table)
    if comparable and not values.index.equals(table.index):
        raise DataError(
            f"The data and {name} have different indexes, so their rows may not match. "
            "Align them, or pass plain arrays to match rows by position."
        )
