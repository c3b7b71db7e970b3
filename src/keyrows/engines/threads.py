"""The engine for one machine. Kernels and BLAS release the GIL, so threads are enough."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache, reduce
from threading import Event
from typing import Any

from keyrows import progress
from keyrows.engines.base import Engine, Folding, Prepare, even_runs, fold, prepared
from keyrows.engines.blas import blas_threads, lent_to_blas
from keyrows.engines.memory import states_that_fit
from keyrows.reductions.base import Reduction, State
from keyrows.sources.base import Item, Result

_UNEVEN = 1.2  # times a fair share, past which whole partitions are a poor way to divide the work
_MOST_THREADS = 16  # by default: memory is saturated by then, and each thread holds a batch
_WIDE = 1000  # from here on, BLAS's threads gain more than their spinning afterwards costs
# `active`: this thread is one of a set that keeps every core busy. `lent`: BLAS has those cores.
_sharing = threading.local()


class Threads(Engine):
    local = True

    def __init__(self, count: int | None = None) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.count = count or min(cores or 1, _MOST_THREADS)
        self.cores = min(self.count, cores or 1)

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return self._share(function, items, Event())

    @contextmanager
    def algebra(self, width: int) -> Iterator[None]:
        if width < _WIDE or getattr(_sharing, "active", False) or getattr(_sharing, "lent", False):
            yield
            return
        _sharing.lent = True
        try:
            with lent_to_blas(self.cores):
                yield
        finally:
            _sharing.lent = False

    def useful_workers(self, size: int, width: int) -> int:
        return 1 if getattr(_sharing, "active", False) else super().useful_workers(size, width)

    def scan(
        self, reduction: Reduction[State], partitions: Sequence[Any], prepare: Prepare, width: int
    ) -> State:
        size = sum(partition.size for partition in partitions)
        count = wanted = self.useful_workers(size, width)
        if wanted > 1:
            count = min(wanted, states_that_fit(reduction.start()))
        runs, stopped = even_runs(partitions, size, count), Event()
        # With several callers, OpenBLAS gives its threads to one at a time, so it gets every core.
        blas = self.cores if count < wanted else 1
        lent = getattr(_sharing, "lent", False) and count > 1
        limit = blas_threads(blas) if lent else lent_to_blas(blas)
        with progress.task(reduction.label, size) as advance, limit:

            def blocks(run: Sequence[Any]) -> Iterator[Any]:
                for block in prepared(run, prepare):
                    if stopped.is_set():
                        return
                    yield block
                    advance(block.size)

            longest = max(sum(partition.size for partition in run) for run in runs)
            if count > 1 and longest > _UNEVEN * size / count and reduction.any_order:
                return self._in_slices(reduction, _ahead(blocks(partitions)), count, blas)
            if len(runs) == 1:
                own = blocks(runs[0])
                return fold(reduction, _ahead(own) if wanted > 1 else own)
            return self._in_runs(reduction, list(map(blocks, runs)), stopped, blas)

    def _in_runs(
        self, reduction: Reduction[State], runs: list[Iterator[Any]], stopped: Event, blas: int
    ) -> State:
        """A thread for each run. A state that outgrows its share of memory waits for its turn."""
        count = len(runs)

        def begin(blocks: Iterator[Any]) -> tuple[Folding[State], bool]:
            folding, unwatched = Folding(reduction, blocks), 0

            def too_large(state: State) -> bool:
                nonlocal unwatched  # to measure a state takes as long as to sweep a narrow block
                if (unwatched := unwatched - 1) >= 0:
                    return False
                room = states_that_fit(state) // count
                unwatched = min(room // 16, 8)
                return not room

            return folding, folding.advance(None if reduction.keeps_all else too_large)

        waiting = deque(self._share(begin, runs, stopped, blas))
        merged: list[State] = []
        at_once = 1  # until a finished state has shown how large they get
        while waiting:
            turn = [waiting.popleft() for _ in range(min(at_once, len(waiting)))]
            if unfinished := [folding for folding, done in turn if not done]:
                with lent_to_blas(self.cores):
                    self._share(Folding.advance, unfinished, stopped, self.cores)
                at_once = min(states_that_fit(folding.state) for folding in unfinished)
                unfinished.clear()
            while turn:  # so that no state outlives its merge
                merged = [reduce(reduction.merge, [*merged, turn.pop(0)[0].state])]
        return merged[0]

    def _in_slices(
        self, reduction: Reduction[State], blocks: Iterator[Any], count: int, blas: int
    ) -> State:
        """For partitions too few to share out, such as one row group: share out each block."""
        states = [reduction.start() for _ in range(count)]
        retired: list[State] = []  # the states that memory had no room for, merged into one
        for block in blocks:
            height = -(-block.size // len(states))
            slices = [block.slice(at, at + height) for at in range(0, block.size, height)]
            states[: len(slices)] = self._share(
                lambda pair: reduction.add(*pair),
                list(zip(states, slices, strict=False)),
                Event(),
                blas,
            )
            while len(states) > states_that_fit(states[0]):
                retired = [reduce(reduction.merge, retired, reduction.finish(states.pop()))]
        return reduce(reduction.merge, [*map(reduction.finish, states), *retired])

    def _share(
        self, work: Callable[[Item], Result], items: Sequence[Item], stopped: Event, blas: int = 1
    ) -> list[Result]:
        """Work through the items, this thread included. An error or Ctrl-C sets `stopped`."""
        if len(items) == 1:
            return [work(items[0])]
        results: list[Any] = [None] * len(items)
        queue = iter(range(len(items)))

        def drain() -> None:
            outer = getattr(_sharing, "active", False)
            _sharing.active = outer or len(items) >= self.count
            try:
                while not stopped.is_set() and (at := next(queue, None)) is not None:
                    results[at] = work(items[at])
            except BaseException:
                stopped.set()
                raise
            finally:
                _sharing.active = outer

        pool, others = _pool(os.getpid()), min(self.count, len(items)) - 1
        helpers = [pool.submit(blas_threads(blas)(drain)) for _ in range(others)]
        try:
            drain()
            wait(helpers)
        except BaseException:
            stopped.set()
            wait(helpers)
            raise
        for helper in helpers:
            helper.result()
        return results


def _ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, each made by another thread while the one before is in use."""
    pool = _pool(os.getpid())
    coming = pool.submit(next, items, None)
    while (item := coming.result()) is not None:
        coming = pool.submit(next, items, None)
        yield item


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(256, thread_name_prefix="keyrows")
