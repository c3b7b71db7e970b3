"""The engine for Dask. Workers read their own partitions, and only states travel."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial, reduce
from typing import Any
from uuid import uuid4

from keyrows import progress
from keyrows.engines.base import Engine, Prepare, even_runs, fold, prepared
from keyrows.engines.blas import blas_threads, lent_to_blas
from keyrows.engines.memory import states_that_fit
from keyrows.engines.threads import Threads
from keyrows.errors import OptionError
from keyrows.extras import require
from keyrows.reductions.base import Reduction, State
from keyrows.sources.base import Item, Result
from keyrows.sources.spill import Extent, ScratchFile

_FAN_IN = 8
_RUN_CELLS = 1 << 30  # each run costs a state, so runs are long; a lost worker loses no more


class Cluster(Engine):
    """Runs on a Dask client, or with none, on whatever scheduler Dask is set to use."""

    local = False

    def __init__(self, client: Any, in_process: Threads) -> None:
        self._dask = require("dask", "dask")
        if client is not None and not hasattr(client, "nthreads"):
            raise OptionError(f"client must be a distributed.Client, not {client!r}.")
        self._client, self._in_process = client, in_process
        self.count = (client and sum(client.nthreads().values())) or in_process.count
        self._keeps_rows_here = False

    @property
    def in_process(self) -> Engine:
        return self._in_process

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return self._compute([self._task(function, item) for item in items])

    def scan(
        self, reduction: Reduction[State], partitions: Sequence[Any], prepare: Prepare, width: int
    ) -> State:
        size = sum(partition.size for partition in partitions)
        if any(hasattr(partition, "task") for partition in partitions):
            runs = [[partition] for partition in partitions]  # each runs where its data is
        else:
            count = max(self.count, size * width // _RUN_CELLS)
            runs = even_runs(partitions, size, count)
        fitting = states_that_fit(reduction.start())
        # Threads here share one memory. The workers of a cluster have limits of their own.
        crowded = fitting < self._in_process.count and self._runs_here([self._dask.delayed(0)])
        blas = self._in_process.cores if crowded else 1
        level = [self._task(partial(_fold_run, reduction, prepare), run, blas) for run in runs]
        fan_in = min(max(fitting, 2), _FAN_IN)
        while len(level) > 1:
            groups = (level[at : at + fan_in] for at in range(0, len(level), fan_in))
            level = [self._delayed(_Merge(reduction), *group) for group in groups]
        with progress.task(reduction.label), lent_to_blas(blas):
            return self._compute(level, **({"num_workers": fitting} if crowded else {}))[0]

    def keep(self, tasks: list[Any]) -> list[Any]:
        """Compute the delayed tasks now, together, and return tasks that only fetch the results.

        Workers keep their own, and spill them as Dask sees fit. Threads have no such limit on
        their memory, so their results go to a temporary file.
        """
        if not self._runs_here(tasks):
            return list(self._dask.persist(*tasks, scheduler=self._scheduler))
        file = ScratchFile()
        with progress.task("Computing the Dask collection"):
            extents = self._compute([self._delayed(partial(_store, file), task) for task in tasks])
        self._keeps_rows_here = True
        return [self._delayed(partial(_fetch, file, extent)) for extent in extents]

    def _runs_here(self, tasks: list[Any]) -> bool:
        dask = self._dask
        scheduler = dask.base.get_scheduler(scheduler=self._scheduler, collections=tasks)
        return scheduler in (dask.threaded.get, dask.local.get_sync)

    def _task(self, function: Callable[[Any], Any], item: Any, blas: int = 1) -> Any:
        """A partition of a Dask collection has a `task`, whose result takes its place."""
        several = type(item) in (list, tuple)
        parts = list(item) if several else [item]
        tasks = {at: part.task for at, part in enumerate(parts) if hasattr(part, "task")}
        parts = [None if at in tasks else part for at, part in enumerate(parts)]
        return self._delayed(_Call(function, parts, list(tasks), several, blas), *tasks.values())

    def _delayed(self, function: Callable[..., Any], *arguments: Any) -> Any:
        key = f"keyrows-{uuid4().hex}"
        return self._dask.delayed(function, name=key, traverse=False)(
            *arguments, dask_key_name=key + "-0"
        )

    def _compute(self, tasks: list[Any], **options: Any) -> list[Any]:
        return list(self._dask.compute(*tasks, scheduler=self._scheduler, **options))

    @property
    def _scheduler(self) -> Any:
        # A result can outlive its client, and still be asked for its rows.
        closed = self._client is not None and self._client.status != "running"
        return "threads" if closed or self._keeps_rows_here else self._client


class _Call:
    """Hides its arguments from Dask, which would otherwise take them apart."""

    def __init__(
        self,
        function: Callable[[Any], Any],
        parts: list[Any],
        holes: list[int],
        several: bool,
        blas: int,
    ) -> None:
        self.blas = blas
        self.function, self.parts, self.holes, self.several = function, parts, holes, several

    def __call__(self, *computed: Any) -> Any:
        filled = dict(zip(self.holes, computed, strict=True))
        parts = [filled.get(at, part) for at, part in enumerate(self.parts)]
        with blas_threads(self.blas):
            return self.function(parts if self.several else parts[0])


class _Merge:
    def __init__(self, reduction: Reduction[Any]) -> None:
        self.reduction = reduction

    def __call__(self, first: Any, *rest: Any) -> Any:
        # Merging may change its first state, which Dask needs again if a worker is lost.
        return reduce(self.reduction.merge, rest, deepcopy(first))


def _store(file: ScratchFile, result: Any) -> Extent:
    return file.append(partial(pickle.dump, result, protocol=pickle.HIGHEST_PROTOCOL))


def _fetch(file: ScratchFile, extent: Extent) -> Any:
    return pickle.loads(file.read(extent))


def _fold_run(reduction: Reduction[State], prepare: Prepare, run: Sequence[Any]) -> State:
    return fold(reduction, prepared(run, prepare))
