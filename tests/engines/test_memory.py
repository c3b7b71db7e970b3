"""Threads do not multiply the memory of large states, and the results stay the same."""

import threading
import weakref
from dataclasses import dataclass, field

import numpy as np
import pytest
from containers import assert_same_fit, sample
from threadpoolctl import threadpool_info

import keyrows as kr
from keyrows.engines import memory
from keyrows.engines.blas import serial_blas
from keyrows.engines.cluster import Cluster
from keyrows.engines.threads import Threads
from keyrows.reductions.base import Reduction
from keyrows.sources.base import Batch, HeldPartition

ROWS = 6400


@dataclass
class Seen:
    ballast: np.ndarray
    starts: list = field(default_factory=list)

    __hash__ = object.__hash__


class Heavy(Reduction):
    """Its state begins with `first` bytes, and gains 1,000 a block up to 8,000."""

    def __init__(self, first, any_order=False):
        self.first, self.any_order = first, any_order
        self.alive, self.peak, self.blas = weakref.WeakSet(), 0, set()
        self.lock = threading.Lock()

    def start(self):
        return Seen(np.zeros(self.first, np.uint8))

    def add(self, state, block):
        state.ballast = np.zeros(min(len(state.ballast) + 1000, 8000), np.uint8)
        state.starts.append(block.start)
        with self.lock:
            self.alive.add(state)
            self.peak = max(self.peak, sum(own.ballast.nbytes for own in self.alive))
        if block.start == 0:
            self.blas |= {
                own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas"
            }
        return state

    def merge(self, earlier, later):
        earlier.starts += later.starts
        return earlier


@dataclass
class Unsplittable:
    start = 0
    size = ROWS

    def batches(self):
        yield Batch({}, ROWS)


def pieces(batch, start):
    whole = HeldPartition(start, batch)
    return (whole.slice(at, at + 80) for at in range(0, batch.size, 80))


def scanned(reduction, engine, partition=None):
    with serial_blas():
        return engine.scan(reduction, [partition or HeldPartition(0, Batch({}, ROWS))], pieces, 99)


@pytest.fixture
def budget(monkeypatch):
    monkeypatch.setattr(memory, "BUDGET", 33_000)


@pytest.mark.parametrize("first", [0, 8000])
def test_states_stay_within_the_budget_and_merge_in_order(first, budget):
    heavy = Heavy(first)
    assert scanned(heavy, Threads(8)).starts == list(range(0, ROWS, 80))
    assert heavy.peak < 40_000  # of 64,000 for eight states


def test_states_that_share_out_each_block_stay_within_it_too(budget):
    heavy = Heavy(0, any_order=True)
    assert len({start // 80 for start in scanned(heavy, Threads(8), Unsplittable()).starts}) == 80
    assert heavy.peak <= 40_000


@pytest.mark.parametrize("engine", [Threads(8), Cluster(None, Threads(8))], ids=["threads", "dask"])
def test_blas_gets_the_cores_only_when_fewer_threads_scan(engine, budget):
    light, heavy = Heavy(0), Heavy(8000)
    light.merge = heavy.merge = lambda earlier, later: earlier
    for reduction in (light, heavy):
        scanned(reduction, engine)
    assert (light.blas, heavy.blas) == ({1}, {Threads(8).cores})


@pytest.mark.parametrize(
    "options",
    [{}, {"clusters": "firm"}, {"k": 300}, {"k": 300, "method": "iboss"}, {"family": "gamma"}],
    ids=str,
)
@pytest.mark.parametrize("kind", ["parquet", "pandas"])
def test_results_do_not_depend_on_the_budget(options, kind, monkeypatch, small_blocks, tmp_path):
    small_blocks(150)
    frame = sample(4000).assign(firm=np.arange(4000) % 90, y=lambda own: own.y + 9)
    frame.to_parquet(path := tmp_path / "table.parquet")
    expected = kr.fit(frame, "y ~ a + b + g", threads=4, **options)
    for size in (1, 5000):
        monkeypatch.setattr(memory, "BUDGET", size)
        assert_same_fit(
            kr.fit(path if kind == "parquet" else frame, "y ~ a + b + g", threads=4, **options),
            expected,
            1e-6,
        )


@pytest.mark.parametrize("rows", [500, 30_000])
def test_the_sandwich_shows_its_size_before_any_thread_starts(rows, monkeypatch):
    sizes, scan = {}, Threads.scan

    def measured(engine, reduction, *arguments):
        sizes[reduction.label] = memory.array_bytes(reduction.start())
        return scan(engine, reduction, *arguments)

    monkeypatch.setattr(Threads, "scan", measured)
    kr.fit(*kr.simulate(rows, 40))
    assert sizes["Standard errors"] >= 8 * 40**2
