"""The one way that keyrows compiles a function.

Numba notices a change only in the file of the cached function itself, so a kernel calls only
kernels of its own file.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile in strict arithmetic, to run without the GIL."""
    return _compile(function, fastmath=False)


def fast_kernel(function: Function) -> Function:
    """Compile with sums reordered into vectors. Any further flag would erase the NaN checks."""
    return _compile(function, fastmath={"reassoc", "contract"})


def inline(function: Function) -> Function:
    """Compile as a part of each kernel that calls it."""
    return numba.njit(inline="always")(function)


def _compile(function: Function, fastmath: bool | set[str]) -> Function:
    compiled = numba.njit(
        nogil=True, fastmath=fastmath, error_model="numpy", no_cfunc_wrapper=True
    )(function)
    # With no folder to write to, each process compiles anew.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled
