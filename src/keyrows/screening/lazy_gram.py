"""A Gram matrix whose rows are computed only when they are needed."""

from __future__ import annotations

import numpy as np

from keyrows.arrays import Floats, Ints
from keyrows.jit import kernel
from keyrows.reductions.strip_kernels import add_rectangle

_NARROW = 256  # columns; up to here, a lasso's path needs most of the rows anyway
_STRIP, _PANEL = 512, 128  # rows and columns that stay in the cache


class LazyGram:
    """ZᵀZ. A lasso needs only the rows of the columns that enter it, which may be few."""

    def __init__(self, columns: Floats, out: Floats | None = None) -> None:
        """`columns` is Zᵀ, which computing only some rows reorders. `out` is space for ZᵀZ."""
        self._columns, side = np.ascontiguousarray(columns), len(columns)
        self._order = np.arange(side)  # of the columns: those that have their rows come first
        self.cells = np.empty((side, side)) if out is None else out
        self.known = np.zeros(side, bool)  # which rows of `cells` hold their values

    @classmethod
    def of_matrix(cls, cells: Floats) -> LazyGram:
        """One that has all its rows already."""
        gram = cls(np.empty((len(cells), 0)), cells)
        gram.known[:] = True
        return gram

    def diagonal(self) -> Floats:
        if self.known.all():
            return self.cells.diagonal().copy()
        return np.vecdot(self._columns, self._columns)[np.argsort(self._order)]

    def rows(self, columns: Ints) -> Floats:
        self.compute(columns)
        return self.cells[columns]

    def whole(self) -> Floats:
        self.compute(np.arange(len(self.known)))
        return self.cells

    def compute(self, columns: Ints) -> None:
        """Make sure of at least these columns' rows."""
        if self.known[columns].all():
            return
        done = int(self.known.sum())
        self.known[columns if len(self.known) > _NARROW else slice(None)] = True
        stop = int(self.known.sum())
        if stop < len(self.known):
            self._bring_forward(done, stop)
        _fill_rows(self._columns, self._order, done, stop, self.cells)

    def _bring_forward(self, done: int, stop: int) -> None:
        """Put the columns that are new among the known ones in the places from `done` to `stop`."""
        columns, order = self._columns, self._order
        late = stop + np.flatnonzero(self.known[order[stop:]])
        early = done + np.flatnonzero(~self.known[order[done:stop]])
        order[early], order[late] = order[late], order[early]
        columns[early], columns[late] = columns[late], columns[early]


@kernel
def _fill_rows(columns: Floats, order: Ints, done: int, stop: int, cells: Floats) -> None:
    """For the columns in the places from `done` to `stop`. Earlier ones have their rows already."""
    rest, count, size = columns[done:], stop - done, columns.shape[1]
    upper = np.zeros((count + 3, len(rest) + 3))
    for k in range(0, len(rest), _PANEL):
        right = k, min(k + _PANEL, len(rest))
        for first in range(0, size, _STRIP):
            span = first, min(first + _STRIP, size)
            add_rectangle(rest, span, (0, min(count, right[1])), right, upper)
    for j in range(done, stop):
        row, products = cells[order[j]], upper[j - done]
        for k in range(j):
            row[order[k]] = cells[order[k], order[j]]
        for k in range(j, len(order)):
            row[order[k]] = products[k - done]
