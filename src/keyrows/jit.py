"""The one way that keyrows compiles a function, and the cache of what it has compiled."""

import hashlib
import io
import os
import pickle
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys
from numba.extending import intrinsic

from keyrows import progress

Function = TypeVar("Function", bound=Callable[..., Any])

_CHECKSUM_BYTES = 32


def kernel(function: Function) -> Function:
    """Compile in strict arithmetic, to run without the GIL."""
    return _compile(function)


def fast_kernel(function: Function) -> Function:
    """Compile with sums reordered into vectors. Any further flag would erase the NaN checks."""
    return _compile(function, fastmath={"reassoc", "contract"})


def lean_kernel(function: Function) -> Function:
    """A `kernel` that allocates no array and returns none, and so counts no references to them.

    Otherwise each slice, and each call that passes an array on, costs some atomic operations.
    """
    return _compile(function, _nrt=False)


def fast_lean_kernel(function: Function) -> Function:
    """Both a `fast_kernel` and a `lean_kernel`."""
    return _compile(function, _nrt=False, fastmath={"reassoc", "contract"})


def inlined(function: Function) -> Function:
    """A `lean_kernel` that becomes part of each caller, so that its values stay in registers."""
    return _compile(function, _nrt=False, forceinline=True)


@intrinsic
def pointer(context: Any, address: Any, like: Any) -> tuple[Any, Callable[..., Any]]:
    """In a kernel, `pointer(address, like)[i]` reads numbers like those of `like`."""
    result = numba.types.CPointer(getattr(like, "dtype", like))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(result))

    return result(address, like), generate


def source_digest() -> str:
    """A digest of all of keyrows' source, since a kernel holds code and constants of many files."""
    digest = hashlib.sha256()
    for folder, folders, names in os.walk(Path(__file__).parent):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        for name in sorted(names):
            if name.endswith(".py") and not name.startswith("."):  # an editor's lock is no source
                with io.FileIO(f"{folder}/{name}") as file:  # half the time of Path.read_bytes
                    digest.update(name.encode() + b"\0" + file.readall())
    return digest.hexdigest()[:16]


_IMPORTED_DIGEST = source_digest()


def _compile(function: Function, **options: Any) -> Function:
    # Numba names machine code after the function, so closures that differ need different names.
    for cell in function.__closure__ or ():
        if not isinstance(cell.cell_contents, int | float | str | None):
            raise TypeError(f"{function.__qualname__} may close over only numbers and text.")
        function.__qualname__ += f"[{cell.cell_contents!r}]"
    # Numba would take any of these that is not given from the kernel that happens to call first.
    options = {"_nrt": True, "forceinline": False} | options
    compile_ = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    compiled = compile_(function)
    compiled._cache = _KernelCache(function, options)
    return compiled


class _KernelCache(caching.NullCache):
    """Keeps each compiled kernel in a file of its own, named after all that its code depends on.

    Numba's cache finds numbered files through an index, which a race or a failed write can leave
    pointing at another kernel. Here a file that is absent or damaged only costs a compilation.
    """

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        code = function.__code__
        flags = sorted(options.get("fastmath", ()))
        self._identity = (function.__module__, function.__qualname__, code.co_firstlineno, flags)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Machine code needs only the runtime. Numba's own cache also loads the whole compiler.
        rtsys.initialize(context)
        if folder := _cache_folder():
            name = self._file_name(signature, context.codegen())
            with suppress(OSError):
                stored = (folder / name).read_bytes()
                checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
                if checksum == _checksum(name, code):
                    return compiler.CompileResult._rebuild(context, *pickle.loads(code))
        with progress.task(progress.COMPILING):
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        folder = _cache_folder()
        if folder is None or compiled.library.has_dynamic_globals:  # addresses in this process
            return
        name = self._file_name(signature, compiled.codegen)
        # Last come the Python globals of the functions that it calls. A kernel uses none, and to
        # load them would import much of the compiler.
        code = serialize.dumps((*compiled._reduce()[:-1], ()))
        with suppress(OSError):
            # After an upgrade under a running process, its kernels may be of either version.
            if source_digest() == _IMPORTED_DIGEST:
                folder.mkdir(parents=True, exist_ok=True)
                for stale in set(folder.parent.iterdir()) - {folder}:
                    shutil.rmtree(stale, ignore_errors=True)
                # A reader that meets half of this file fails the checksum, so it needs no draft.
                (folder / name).write_bytes(_checksum(name, code) + code)

    def _file_name(self, signature: Any, codegen: Any) -> str:
        machine = (codegen.magic_tuple(), numba.config.BOUNDSCHECK, numba.config.OPT)
        return hashlib.sha256(repr((self._identity, signature, machine)).encode()).hexdigest()[:32]


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(f"{_IMPORTED_DIGEST} {name}".encode() + code).digest()


@cache
def _cache_folder() -> Path | None:
    """Where Numba would cache this installation, or None if it has no folder to write to."""
    try:
        root = Path(caching.FunctionCache(source_digest).cache_path)
    except RuntimeError:
        return None
    versions = f"{_IMPORTED_DIGEST}-numba-{numba.__version__}"
    return root / f"kernels.{sys.implementation.cache_tag}" / versions
