"""The columns and the response as short vectors, with the angles that they have over all rows."""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack, solve_triangular

from keyrows.arrays import Floats, Mask
from keyrows.layout import ONE, X_AND_Y
from keyrows.screening.cross_products import SomeCrossProducts
from keyrows.table.table import Table

_NARROW = 200  # up to this many dense columns, all cross products cost little more than a few
_ROWS_PER_COLUMN = 2  # these overstate a variance inflation factor only about twofold
_MOST_INFLATION = 1e4
_RELIABLE = 1e-6  # of a column's variance: if less remains, cross products keep too few digits


class Geometry:
    """Least squares needs only the angles between the columns, so short vectors can stand for them.

    Column j is `vectors[:, j]`, plus a part of squared length `private[j]` that is orthogonal to
    all the vectors. The response comes last. Each is scaled to length 1, or is 0 if it is constant.

    The angle between two columns is right once `need` has been called for either, and those with
    the response always are. So a wide table costs O(np) for each column that is needed.
    """

    def __init__(self, table: Table) -> None:
        self._table, size = table, table.width + 1
        self._known, self._products = np.zeros(size, bool), np.zeros((size, size))
        self.vectors = np.zeros((0, size))
        self.private, self.lengths = np.zeros((2, size))
        # Only these columns make cross products dear. Those of factors are sums by level.
        self._dense = np.append(~(table.design.coded_columns & table.coded), True)

    def need(self, columns: Mask) -> None:
        """Make the angles of these columns right, which may take a pass."""
        wanted = np.append(columns, True) | self._known
        if (wanted == self._known).all():
            return
        few = 3 * np.count_nonzero(wanted & self._dense) < np.count_nonzero(self._dense)
        if not (few and self._is_wide_and_well_conditioned and self._from_some_products(wanted)):
            self._from_basis()

    @property
    def complete(self) -> bool:
        return bool(self._known.all())

    @cached_property
    def _is_wide_and_well_conditioned(self) -> bool:
        """Judged by the first rows. A few columns' products would miss near collinearity."""
        table, rows = self._table, self._table.first_rows
        if np.count_nonzero(self._dense[:-1]) <= _NARROW or rows is None:
            return False
        enough = rows.take(np.arange(min(len(rows), _ROWS_PER_COLUMN * table.width)))
        return 0 < table.of(enough).basis.inflation < _MOST_INFLATION

    def _from_some_products(self, wanted: Mask) -> bool:
        """False if the columns are too nearly collinear for this route."""
        table, new = self._table, np.flatnonzero(wanted & ~self._known)
        found = table.scan(SomeCrossProducts(table.origin, np.append(ONE, new + X_AND_Y.start)))
        ones, products, moments = found[0], found[1:, X_AND_Y], table.moments
        squares = moments.variance * moments.weight * (moments.count - 1) / moments.count
        if table.intercept:
            products = products - np.outer(ones[X_AND_Y][new], ones[X_AND_Y]) / ones[ONE]
        else:
            squares = squares + moments.weight * moments.mean**2
        self.lengths = np.sqrt(np.append(squares, max(moments.y_squares(table.intercept), 0)))
        scale = _reciprocal(self.lengths)
        self._products[new], self._known = products * scale * scale[new, None], wanted

        rows = np.flatnonzero(wanted & (scale > 0))
        root, failed = lapack.dpotrf(self._products[np.ix_(rows, rows)])
        if failed or not scale[-1] or np.diag(root).min() ** 2 < _RELIABLE:
            return False
        self.vectors = solve_triangular(root, self._products[rows], trans="T")
        outside = ~wanted & (scale > 0)
        self.private = np.where(outside, 1 - np.einsum("ij,ij->j", self.vectors, self.vectors), 0)
        return bool((self.private[outside] > _RELIABLE).all())

    def _from_basis(self) -> None:
        basis = self._table.basis
        root = solve_triangular(basis.whitener[basis.kept], np.eye(basis.rank))
        vectors = np.zeros((basis.rank + 1, len(basis.kept) + 1))
        vectors[:-1, np.flatnonzero(basis.kept)] = root
        vectors[:-1, np.flatnonzero(basis.aliased) + 1] = -root @ basis.null[basis.kept]
        vectors[:, -1] = np.append(basis.effects, np.sqrt(basis.rss))
        vectors = vectors[int(self._table.intercept) :, X_AND_Y]
        self.lengths = np.linalg.norm(vectors, axis=0)
        if self._table.intercept:
            self.lengths[:-1][self._table.moments.variance == 0] = 0
        self.vectors = vectors * _reciprocal(self.lengths)
        self.private[:], self._known[:] = 0.0, True


def _reciprocal(lengths: Floats) -> Floats:
    return np.divide(1, lengths, out=np.zeros(len(lengths)), where=lengths > 0)
