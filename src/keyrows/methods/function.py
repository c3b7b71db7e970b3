"""A plain function f(X, k, seed) as a method."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from keyrows.arrays import Floats, Ints
from keyrows.errors import LimitError, OptionError
from keyrows.limits import FUNCTION_CELLS
from keyrows.methods.base import Chosen, Method
from keyrows.methods.checking import as_chosen
from keyrows.reductions.block import Block
from keyrows.reductions.gather import Collect
from keyrows.reductions.rows import Rows
from keyrows.table.table import Table

Chooser = Callable[[Floats, int, int], Any]


@dataclass(frozen=True)
class Function(Method):
    """Calls the function in this process, on its own copy of the usable rows of the design."""

    function: Chooser
    label: str

    @classmethod
    def of(cls, function: Chooser, label: str | None = None) -> Function:
        """Check that the function takes X, k and seed. By default it goes by its own name."""
        label = label or _name_of(function)
        try:
            with suppress(ValueError):  # a compiled function may have no signature
                inspect.signature(function, follow_wrapped=False).bind("X", "k", "seed")
        except TypeError as error:
            raise OptionError(
                f"A method is called as {label}(X, k, seed), and that fails: {error}."
            ) from None
        return cls(function, label)

    @property
    def name(self) -> str:
        return self.label

    def require_room(self, table: Table) -> None:
        """Refuse a design that is too large to gather. No row is read yet, so all rows count."""
        if table.size * table.width > FUNCTION_CELLS:
            raise LimitError(
                f"A function gets the whole design as one array, of at most {FUNCTION_CELLS:,} "
                f"numbers, and this one has {table.size:,} rows of {table.width:,}. Write "
                f"{self.name} as a subclass of keyrows.methods.Method, which reads it in blocks."
            )

    def choose(self, table: Table, k: int, seed: int) -> Chosen:
        usable, x = _usable_design(table)
        if k >= len(usable):
            return Chosen(usable)
        try:
            returned = self.function(x, k, seed)
        except Exception as error:
            error.add_note(
                f"keyrows called the method {self.name} with X of {len(usable):,} rows and "
                f"{table.width:,} columns, k = {k} and seed = {seed}."
            )
            raise
        positions, weights = as_chosen(returned, self.name, len(usable))
        return Chosen(usable[positions], weights)


def _name_of(function: Any) -> str:
    if not hasattr(function, "__name__") and isinstance(function, partial):
        return _name_of(function.func)
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def _usable_design(table: Table) -> tuple[Ints, Floats]:
    """The numbers of the usable rows, and an array of them that nothing else refers to."""
    if table.random_access:
        usable = np.arange(table.size)
        if table.counts.usable < table.size:
            usable = np.concatenate(table.scan(_UsableNumbers()))
        return usable, table.take(usable).x
    pieces = table.scan(_UsableRows())
    usable = np.concatenate([piece.index for piece in pieces])
    x, stop = np.empty((len(usable), table.width)), len(usable)
    while pieces:  # each is freed as the array fills, so the design is not held twice
        piece = pieces.pop()
        x[stop - len(piece) : stop], stop = piece.x, stop - len(piece)
    return usable, x


class _UsableNumbers(Collect):
    def add(self, state: list[Ints], block: Block) -> list[Ints]:
        return super().add(state, block.start + block.usable())


class _UsableRows(Collect):
    def add(self, state: list[Rows], block: Block) -> list[Rows]:
        return super().add(state, Rows.of(block, block.usable()))
