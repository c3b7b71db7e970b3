"""A Gram matrix whose rows are computed only when they are needed."""

from __future__ import annotations

import numpy as np

from keyrows.arrays import Floats, Ints

_NARROW = 256  # columns; up to here, a lasso's path needs most of the rows anyway


class LazyGram:
    """ZᵀZ. A lasso needs only the rows of the columns that enter it, which may be few."""

    def __init__(self, z: Floats, out: Floats | None = None) -> None:
        """Computing some of the rows reorders the columns of `z`. `out` is space for the matrix."""
        self._z, side = z, z.shape[1]
        self._order = np.arange(side)  # of the columns in z: those that have their rows come first
        self.cells = np.empty((side, side)) if out is None else out
        self.known = np.zeros(side, bool)  # which rows of `cells` hold their values

    @classmethod
    def of_matrix(cls, cells: Floats) -> LazyGram:
        """One that has all its rows already."""
        gram = cls(np.empty((0, len(cells))), cells)
        gram.known[:] = True
        return gram

    def diagonal(self) -> Floats:
        if self.known.all():
            return self.cells.diagonal().copy()
        return np.einsum("ij,ij->j", self._z, self._z)[np.argsort(self._order)]

    def rows(self, columns: Ints) -> Floats:
        self.compute(columns)
        return self.cells[columns]

    def whole(self) -> Floats:
        self.compute(np.arange(len(self.known)))
        return self.cells

    def compute(self, columns: Ints) -> None:
        """Make sure of at least these columns' rows."""
        new, side = columns[~self.known[columns]], len(self.known)
        if not len(new):
            return
        done, z, order = np.count_nonzero(self.known), self._z, self._order
        if not done and (side <= _NARROW or len(new) == side):
            np.matmul(z.T, z, out=self.cells)
            self.known[:] = True
            return
        self.known[new] = True
        stop = np.count_nonzero(self.known)
        late = stop + np.flatnonzero(self.known[order[stop:]])
        early = done + np.flatnonzero(~self.known[order[done:stop]])
        order[early], order[late] = order[late], order[early]
        z[:, early], z[:, late] = z[:, late], z[:, early]
        # The products with the columns that came before are in their rows already.
        rows = np.empty((stop - done, side))
        rows[:, :done] = self.cells[np.ix_(order[:done], order[done:stop])].T
        np.matmul(z[:, done:stop].T, z[:, done:], out=rows[:, done:])
        self.cells[order[done:stop]] = rows.take(np.argsort(order), axis=1)
