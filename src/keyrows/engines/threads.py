"""The engine for one machine. Kernels and BLAS release the GIL, so threads are enough."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache, reduce
from typing import Any

from keyrows import progress
from keyrows.engines.base import Engine, Prepare, even_runs, fold, prepared
from keyrows.engines.blas import serial_blas
from keyrows.reductions.base import Reduction, State
from keyrows.sources.base import Item, Result

_UNEVEN = 1.2  # times a fair share, past which whole partitions are a poor way to divide the work
_MOST_THREADS = 16  # by default: memory is saturated by then, and each thread holds a batch
_NEVER = threading.Event()  # for work that no other thread can stop
_sharing = threading.local()  # whether this thread is one of a set that keeps every core busy


class Threads(Engine):
    local = True

    def __init__(self, count: int | None = None) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.count = count or min(cores or 1, _MOST_THREADS)

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return self._share(lambda item, _: function(item), items)

    def worth(self, size: int, width: int) -> int:
        return 1 if getattr(_sharing, "active", False) else super().worth(size, width)

    def scan(
        self, reduction: Reduction[State], partitions: Sequence[Any], prepare: Prepare, width: int
    ) -> State:
        size = sum(partition.size for partition in partitions)
        count = self.worth(size, width)
        runs = even_runs(partitions, size, count)
        with progress.task(reduction.label, size) as advance:

            def blocks(run: Sequence[Any], stopped: threading.Event) -> Iterator[Any]:
                for block in prepared(run, prepare):
                    if stopped.is_set():
                        return
                    yield block
                    advance(block.size)

            longest = max(sum(partition.size for partition in run) for run in runs)
            if count > 1 and longest > _UNEVEN * size / count and reduction.any_order:
                states = self._in_slices(reduction, _ahead(blocks(partitions, _NEVER)))
            elif count > 1 and len(runs) == 1:
                states = [fold(reduction, _ahead(blocks(partitions, _NEVER)))]
            else:
                states = self._share(lambda run, stop: fold(reduction, blocks(run, stop)), runs)
        return reduce(reduction.merge, states)

    def _in_slices(self, reduction: Reduction[State], blocks: Iterator[Any]) -> list[State]:
        """For partitions too few to share out, such as one row group: share out each block."""
        states = [reduction.start() for _ in range(self.count)]
        for block in blocks:
            height = -(-block.size // self.count)
            slices = [block.slice(at, at + height) for at in range(0, block.size, height)]
            pairs = list(zip(states, slices, strict=False))
            states[: len(pairs)] = self.map(lambda pair: reduction.add(*pair), pairs)
        return [reduction.finish(state) for state in states]

    def _share(
        self, work: Callable[[Item, threading.Event], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Work through the items, this thread included. An error or Ctrl-C stops them all."""
        if len(items) == 1:
            return [work(items[0], _NEVER)]
        results: list[Any] = [None] * len(items)
        queue, stopped = iter(range(len(items))), threading.Event()

        def drain() -> None:
            outer = getattr(_sharing, "active", False)
            _sharing.active = outer or len(items) >= self.count
            try:
                while not stopped.is_set() and (at := next(queue, None)) is not None:
                    results[at] = work(items[at], stopped)
            except BaseException:
                stopped.set()
                raise
            finally:
                _sharing.active = outer

        pool, others = _pool(os.getpid()), min(self.count, len(items)) - 1
        helpers = [pool.submit(serial_blas()(drain)) for _ in range(others)]
        try:
            drain()
            wait(helpers)
        finally:
            stopped.set()
            wait(helpers)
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
