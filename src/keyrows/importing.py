"""Quicker imports. On a small table, importing the libraries takes far longer than the fit."""

import gc
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import TypeVar

Result = TypeVar("Result")

_STACK_SLOTS = 70_000  # of 8 bytes: just over half a MiB, for which Python sets aside a whole one


def import_quickly(name: str) -> ModuleType:
    """Import a module without searching for garbage meanwhile, since imports make hardly any."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        return with_roomy_stack(lambda: import_module(name))
    finally:
        if collecting:
            gc.enable()


def with_roomy_stack(work: Callable[[], Result]) -> Result:
    """Call a function with half a MiB ready for the frames of all that it calls.

    CPython keeps frames in blocks of 16 KiB, and gives a block back to the system as soon as it is
    empty. A loop that runs at the very end of one block thus maps and unmaps the next on every
    call that it makes. Deeply nested imports do that tens of thousands of times. One large frame
    gets a large block, and the frames above it then fit in the rest of that.
    """

    def large_frame() -> Result:
        return work()

    large_frame.__code__ = large_frame.__code__.replace(co_stacksize=_STACK_SLOTS)
    return large_frame()
