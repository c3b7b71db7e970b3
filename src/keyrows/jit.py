"""The one way that keyrows compiles a function.

Numba notices a change only in the file of the cached function itself. So a kernel calls only
kernels of its own file, `pointer`, and the row hash, which must never change.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.extending import intrinsic

from keyrows import progress

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile in strict arithmetic, to run without the GIL."""
    return _compile(function)


def fast_kernel(function: Function) -> Function:
    """Compile with sums reordered into vectors. Any further flag would erase the NaN checks."""
    return _compile(function, fastmath={"reassoc", "contract"})


@intrinsic
def pointer(context: Any, address: Any, like: Any) -> tuple[Any, Callable[..., Any]]:
    """In a kernel, `pointer(address, like)[i]` reads numbers like those of `like`."""
    result = numba.types.CPointer(getattr(like, "dtype", like))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(result))

    return result(address, like), generate


def _compile(function: Function, **options: Any) -> Function:
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(
        function
    )
    # With no folder to write to, each process compiles anew.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


class _Announcer(event.Listener):
    """Numba reports only true compilation, never a load from its cache."""

    def on_start(self, happening: Any) -> None:
        if happening.data["dispatcher"].py_func.__module__.startswith("keyrows."):
            with progress.task(progress.COMPILING):
                pass

    def on_end(self, happening: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
