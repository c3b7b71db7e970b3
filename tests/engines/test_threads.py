import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import keyrows as kr
from keyrows.engines import blas
from keyrows.engines.threads import Threads


def test_an_error_stops_the_other_threads():
    started = []

    def work(item):
        started.append(item)
        if item == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Threads(2).map(work, range(10**6))
    assert len(started) < 10**6


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture
def two_blas_threads():
    """Set by a thread that then ends, so that any other thread may change the number."""
    before = max(blas_threads())
    in_another_thread(lambda: threadpool_limits(2, "blas"))
    yield
    in_another_thread(lambda: threadpool_limits(before, "blas"))


def in_another_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@dataclass(frozen=True)
class Watching(kr.methods.Uniform):
    look: Callable

    def choose(self, table, k, seed):
        self.look(table)
        return super().choose(table, k, seed)


def test_blas_has_one_thread_until_the_last_of_two_overlapping_calls_ends(two_blas_threads):
    X, y = kr.simulate(500, 3)
    second_began, first_ended, seen = threading.Event(), threading.Event(), []

    def outlast(table):
        second_began.set()
        assert first_ended.wait(60)
        seen.append(blas_threads())

    with ThreadPoolExecutor(1) as pool:
        calls = []

        def start_the_second(table):
            seen.append(blas_threads())
            calls.append(pool.submit(kr.fit, X, y, 50, method=Watching(outlast)))
            assert second_began.wait(60)

        kr.fit(X, y, 50, method=Watching(start_the_second))
        first_ended.set()
        calls[0].result()
    assert seen == [{1}, {1}]
    assert blas_threads() == {2}


class PerThreadBlas(threading.local):
    """Stands in for MKL or OpenMP, in which each thread has a limit of its own."""

    threads = 4

    @contextmanager
    def limit(self, limits):
        before, self.threads = self.threads, limits
        yield
        self.threads = before


def test_a_limit_for_each_thread_reaches_the_workers_and_is_lifted(monkeypatch):
    library, seen, together = PerThreadBlas(), [], threading.Barrier(2)
    with blas.serial_blas():
        pass
    monkeypatch.setattr(blas._by_process[os.getpid()], "_controller", library)

    def limit_here(_):
        together.wait(60)  # so that each item has a thread of its own
        return library.threads

    look = Watching(lambda table: seen.extend(table.engine.map(limit_here, [0, 1])))
    kr.fit(*kr.simulate(500, 3), 50, method=look, threads=2)
    assert (seen, library.threads) == ([1, 1], 4)


def test_overlapping_calls_agree():
    X, y = kr.simulate(30_000, 8)
    expected = kr.fit(X, y, 200).params
    results = Threads(4).map(lambda _: kr.fit(X, y, 200).params, range(12))
    assert all(np.allclose(params, expected, rtol=1e-12) for params in results)
