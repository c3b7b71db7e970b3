"""Dask arrays and data frames. Each partition is computed anew on every pass, unless shuffled."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any, Protocol, cast

import numpy as np
import pandas as pd
import pyarrow as pa

from keyrows.arrays import Ints
from keyrows.errors import DataError, KeyrowsError
from keyrows.extras import require
from keyrows.sources.arrays import column_names
from keyrows.sources.attached import JoinedBatch, check_length
from keyrows.sources.base import (
    Batch,
    Expect,
    HeldPartition,
    Reading,
    Source,
    Workers,
    is_dask,
    pick_rows,
    unordered,
)
from keyrows.sources.columns import as_column, type_of
from keyrows.sources.dask_pieces import (
    Conversion,
    DaskPartition,
    Expected,
    Pieces,
    is_array,
    pieces_of,
    shuffles,
    survey,
)
from keyrows.sources.forks import require_dask_threads
from keyrows.sources.frames import distinct_names
from keyrows.sources.identity import same_rows
from keyrows.sources.indexes import has_index, is_numbered, require_same_index
from keyrows.sources.locations import changed

dask = require("dask", "dask")


class DaskWorkers(Workers, Protocol):
    def keep(self, tasks: list[Any]) -> list[Any]:
        """Compute the delayed tasks now, together, and return tasks that only fetch the results."""


class DaskSource(Source):
    """A collection that holds a shuffle is computed once, with all its columns, and kept."""

    knows_all_files = False

    def __init__(self, data: Any, extras: Mapping[str, Any] | None = None) -> None:
        require_dask_threads()
        self.named = not is_array(data)
        if data.ndim == 1:
            data = data.to_frame() if self.named else data[:, None]
        if data.ndim != 2:
            raise DataError(f"Data must have rows and columns, not {data.ndim} dimensions.")
        self.data, self.extras = data, dict(extras or {})
        own = distinct_names(list(data.columns)) if self.named else column_names(data.shape[1])
        self._own = list(own)
        self.names = [*own, *self.extras]
        self._kept: dict[str | None, list[Any]] = {}  # the data's pieces are under None
        self._readings: list[Reading] = []

    def attach(self, extras: Mapping[str, Any]) -> DaskSource:
        """Rows can be paired if nothing is shuffled, or if all come out of the same shuffles."""
        attached = DaskSource(self.data, extras)
        for name, values in extras.items():
            if (shuffles(values) if is_dask(values) else frozenset()) != attached._shuffles:
                raise unpairable(name)
        return attached

    def require_fixed_order(self, problem: str, remedy: str) -> None:
        if self._shuffles:
            raise unordered("This Dask collection", problem, f"{remedy}, or call persist() first")

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Its files are unknown, but each pass checks its rows, and it has been computed before."""
        try:
            with super().unchanged():
                yield
        except KeyrowsError:
            raise
        except (OSError, ValueError, CancelledError, pa.ArrowException) as error:
            raise DataError(
                "The Dask collection can no longer be computed. Either the data changed since "
                f"keyrows first read it, or the client that held it has been closed: {error}"
            ) from error

    def read(
        self, columns: Sequence[str], workers: Workers, expect: Mapping[str, Expect] | None = None
    ) -> Reading:
        self._readings.append(self._read(columns, workers))
        return self._readings[-1]

    def pick(self, rows: Ints, workers: Workers) -> pa.Table:
        """Dask plans each choice of columns anew, so the rows are compared with those scored."""
        every = set(self._own)
        whole = next((each for each in self._readings if every <= set(each.types)), None)
        whole = whole or self._read(self._own, workers)
        others = [each for each in self._readings if each is not whole]
        if all(each.size == whole.size for each in others):
            picked = pick_rows(whole.partitions, rows, workers)
            if all(same_rows(picked, pick_rows(e.partitions, rows, workers)) for e in others):
                return picked.select(self._own)
        raise changed("The Dask collection gave other rows when it was computed again")

    @cached_property
    def _shuffles(self) -> frozenset[str]:
        return shuffles(self.data)

    def _read(self, columns: Sequence[str], workers: Workers) -> Reading:
        if self._shuffles and not self._kept:
            self._keep(cast(DaskWorkers, workers))
        conversion = Conversion(
            [name for name in columns if name not in self.extras] or self._own[:1]
        )
        main = survey(self.data, self._pieces(conversion.columns), conversion, workers)
        extras = [self._extra(name, main, workers) for name in columns if name in self.extras]
        labelled = {each.name: not (each.numbered and main.numbered) for each in extras}
        partitions, start = [], 0
        for at, (piece, expected) in enumerate(zip(main.tasks, main.expected, strict=True)):
            if expected.size:
                hold = dask.delayed(partial(_hold, start, conversion, expected, labelled))
                task = hold(piece, *(each.shares[at] for each in extras))
                partitions.append(DaskPartition(start, expected.size, task))
            start += expected.size
        return Reading(main.types | {each.name: each.kind for each in extras}, partitions)

    def _keep(self, workers: DaskWorkers) -> None:
        # Optimizing would give the data and each extra a shuffle of its own.
        collections: dict[Any, Any] = {None: self.data, **self.extras}
        pieces = {name: pieces_of(each, not self.extras) for name, each in collections.items()}
        kept = iter(workers.keep([piece for own in pieces.values() for piece in own]))
        self._kept = {name: [next(kept) for _ in own] for name, own in pieces.items()}

    def _pieces(self, columns: Sequence[str]) -> list[Any]:
        if self._kept:
            return self._kept[None]
        if not self.named:
            return pieces_of(self.data)
        labels = dict(zip(self._own, self.data.columns, strict=True))
        return pieces_of(self.data[[labels[name] for name in columns]])

    def _extra(self, name: str, main: Pieces, workers: Workers) -> _Extra:
        values, spans = self.extras[name], _spans(main.sizes)
        if is_dask(values):
            conversion = Conversion([name], vector=True)
            own = survey(values, self._kept.get(name) or pieces_of(values), conversion, workers)
            check_length(name, sum(own.sizes), sum(main.sizes))
            return _Extra(name, own.types[name], own.numbered, _cut_anew(own, conversion, spans))
        column = as_column(name, values)
        check_length(name, len(column), sum(main.sizes))
        rows = values.iloc if has_index(values) else column
        shares = [dask.delayed(rows[start:stop], traverse=False) for start, stop in spans]
        return _Extra(name, type_of(column), is_numbered(values), shares)


def computed(name: str, values: Any) -> Any:
    """A Dask vector that goes beside other data, in memory."""
    require_dask_threads()
    if shuffles(values):
        raise unpairable(name)
    return values.compute()


def unpairable(name: str) -> DataError:
    return unordered(
        "A Dask collection that is shuffled, merged or sorted",
        f"the rows of the data cannot be paired with those of {name}",
        "Take both from one Dask frame, or call persist() on that frame first",
    )


@dataclass(frozen=True)
class _Extra:
    """A column that was given apart, cut into a share for each of the data's pieces."""

    name: str
    kind: pa.DataType
    numbered: bool
    shares: list[Any]


def _spans(sizes: Sequence[int]) -> list[tuple[int, int]]:
    return list(pairwise(accumulate(sizes, initial=0)))


def _cut_anew(
    vector: Pieces, conversion: Conversion, spans: Sequence[tuple[int, int]]
) -> list[Any]:
    """A task for each span of the vector's rows, whatever its own pieces are."""
    bounds, shares = np.cumsum([0, *vector.sizes]), []
    for start, stop in spans:
        first, last = np.searchsorted(bounds, start, "right") - 1, np.searchsorted(bounds, stop)
        held = [at for at in range(first, last) if vector.expected[at].size]
        rows = [slice(max(start - bounds[at], 0), stop - bounds[at]) for at in held]
        join = partial(_join, conversion, [vector.expected[at] for at in held], rows)
        shares.append(dask.delayed(join)(*(vector.tasks[at] for at in held)))
    return shares


def _join(
    conversion: Conversion, expected: Sequence[Expected], rows: Sequence[slice], *pieces: Any
) -> Any:
    for each, piece in zip(expected, pieces, strict=True):
        each.batch(conversion, piece)
    labelled = has_index(pieces[0])
    parts = [(p.iloc if labelled else p)[own] for p, own in zip(pieces, rows, strict=True)]
    if len(parts) == 1:
        return parts[0]
    if labelled:
        return pd.concat(parts)
    return (np.ma if any(map(np.ma.isMA, parts)) else np).concatenate(parts)


def _hold(
    start: int,
    conversion: Conversion,
    expected: Expected,
    labelled: Mapping[str, bool],
    piece: Any,
    *extras: Any,
) -> HeldPartition:
    """`labelled` names the extras, and says of each whether its index must be the piece's."""
    batch, beside = expected.batch(conversion, piece), {}
    for name, values in zip(labelled, extras, strict=True):
        if labelled[name]:
            require_same_index(name, values, piece)
        beside[name] = as_column(name, values)
    return HeldPartition(start, JoinedBatch(batch, Batch(beside, batch.size)) if beside else batch)
