"""A Gram matrix whose rows are computed only when they are needed."""

from __future__ import annotations

import numpy as np

from keyrows.arrays import Floats, Ints

_NARROW = 256  # columns; up to here, a lasso's path needs most of the rows anyway
_MOST_SHARE = 1 / 3  # of the rows; the whole matrix costs only as much as half, being symmetric


class LazyGram:
    """ZᵀZ. A lasso needs only the rows of the columns that enter it, which may be few."""

    def __init__(self, z: Floats, out: Floats | None = None) -> None:
        """`out` is space for the matrix."""
        self._z, side = z, z.shape[1]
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
        return np.einsum("ij,ij->j", self._z, self._z)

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
        if side <= _NARROW or np.count_nonzero(self.known) + len(new) > _MOST_SHARE * side:
            np.matmul(self._z.T, self._z, out=self.cells)
            self.known[:] = True
        else:
            self.cells[new] = self._z[:, new].T @ self._z
            self.known[new] = True
