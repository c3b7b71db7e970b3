"""An error in place of a hang, where Polars or Dask lost its threads when the process forked."""

import os
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path

from keyrows.errors import KeyrowsError

_IMPORTED_BY = os.getpid()
_PATIENCE = 5.0  # seconds, for a trial that takes a millisecond
_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC, among a Linux process's flags


def require_polars_threads() -> None:
    _require("Polars, which keyrows also uses to read text files,", _try_polars)


def require_dask_threads() -> None:
    _require("Dask", _try_dask)


def _require(library: str, trial: Callable[[], None]) -> None:
    if _hangs(trial, os.getpid()):
        raise KeyrowsError(
            f"{library} cannot work in a process that was forked after it had been used. Start "
            'processes with "spawn", as in multiprocessing.get_context("spawn").Pool().'
        )


@cache
def _hangs(trial: Callable[[], None], process: int) -> bool:
    """No library says whether its threads were started before the fork, so we try them."""
    if process == _IMPORTED_BY and not _is_fork():
        return False
    thread = threading.Thread(target=trial, daemon=True)
    thread.start()
    thread.join(_PATIENCE)
    return thread.is_alive()


def _is_fork() -> bool:
    """Linux knows this even of a process that imported keyrows only after the fork."""
    try:
        fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return False
    return bool(int(fields[6]) & _FORKED_WITHOUT_EXEC)


def _try_polars() -> None:
    import polars as pl

    list(pl.read_csv(b"a\n1\n").lazy().select(pl.col("a") + 1).collect_batches())


def _try_dask() -> None:
    from dask import threaded

    if threaded.default_pool is not None:
        threaded.default_pool.submit(int).result()
