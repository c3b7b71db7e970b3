"""Keeps BLAS to one thread while keyrows works: its idle threads spin, and starve ours.

OpenBLAS has one limit for the whole process, which only the thread that set it may lift. Under
OpenMP and MKL each thread has its own. So every thread sets a limit, and if the first to come
leaves before the others, a spare thread holds the process's limit in its place.
"""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController


class _Limits:
    def __init__(self) -> None:
        self._controller = ThreadpoolController().select(user_api="blas")
        self._lock, self._holders = threading.Lock(), 0
        self._spare_thread: ThreadPoolExecutor | None = None
        self._spare_limit = ExitStack()

    @contextmanager
    def hold(self, threads: int) -> Iterator[None]:
        own = ExitStack()
        with self._lock:
            self._set(own, threads)
            first, self._holders = not self._holders, self._holders + 1
        try:
            yield
        finally:
            with self._lock:
                own.close()
                self._holders -= 1
                if first and self._holders:
                    self._spare_thread = ThreadPoolExecutor(1)
                    self._spare_thread.submit(self._set, self._spare_limit).result()
                elif self._spare_thread and not self._holders:
                    with self._spare_thread as thread:
                        thread.submit(self._spare_limit.close).result()
                    self._spare_thread = None

    def _set(self, stack: ExitStack, threads: int = 1) -> None:
        stack.enter_context(self._controller.limit(limits=threads))


_by_process: dict[int, _Limits] = {}  # a forked process must not inherit a lock that is held


@contextmanager
def blas_threads(count: int) -> Iterator[None]:
    """Hold BLAS to so many threads, in this thread and for as long as any such block is open."""
    process = os.getpid()
    with (_by_process.get(process) or _by_process.setdefault(process, _Limits())).hold(count):
        yield


serial_blas = partial(blas_threads, 1)


def lent_to_blas(cores: int) -> AbstractContextManager[None]:
    """Let BLAS use the cores that a pass leaves idle, if there is more than one."""
    return blas_threads(cores) if cores > 1 else nullcontext()
