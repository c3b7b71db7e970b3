"""Timing and printing. Cases that are compared are timed in turns, so that noise hits all alike."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from keyrows.engines.threads import Threads

SLOW = 1.5  # seconds: a job that takes longer is run only twice
THREADS = Threads().count
_POOL = ThreadPoolExecutor(THREADS)


@numba.njit(nogil=True, fastmath=True)
def _total(values):
    total = values.dtype.type(0)
    for i in range(len(values)):  # by index, or the loop is not vectorised and a read looks slow
        total += values[i]
    return total


def read(array):
    """One read: all threads sum the array once."""
    return sum(_POOL.map(_total, np.array_split(array.ravel(order="K"), THREADS)))


def race(jobs, seconds=1.5, rounds=(3, 15), pause=()):
    """The best warm time of each job, by name. Jobs in `pause` leave BLAS threads spinning."""
    best = {name: timed(job) for name, job in jobs.items()}
    time.sleep(0.1 * bool(pause))
    start, done = time.perf_counter(), 0
    while done < rounds[0] or (done < rounds[1] and time.perf_counter() - start < seconds):
        for name, job in jobs.items():
            if done and best[name] > SLOW:
                continue
            best[name] = min(best[name], timed(job))
            time.sleep(0.1 * (name in pause))
        done += 1
    return best


def timed(job, result=False):
    start = time.perf_counter()
    value = job()
    took = time.perf_counter() - start
    return (took, value) if result else took


def second_run(job):
    """The time of one run, after another that compiles what it needs."""
    job()
    return timed(job)


def peak_memory(code):
    """The peak resident megabytes of a new process that runs this code. Linux only."""
    report = "\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    done = subprocess.run(
        [sys.executable, "-c", code + report], check=True, capture_output=True, text=True
    )
    return int(done.stdout.split()[-1]) / 1024


def header(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    print("|" + "---|" * len(columns))


def row(*cells):
    print("| " + " | ".join(map(_cell, cells)) + " |", flush=True)


def against(value, most=None, least=None):
    """A figure, marked if it misses its target."""
    missed = (most is not None and value > most) or (least is not None and value < least)
    return _cell(value) + " **missed**" * bool(missed)


def ms(seconds):
    return f"{_cell(seconds * 1000)} ms"


def shape(n, p):
    return f"{n:,} × {p:,}"


def _cell(value):
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "–" if value is None else str(value)
