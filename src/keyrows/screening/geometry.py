"""The columns and the response as short vectors, with the angles that they have over all rows."""

import math
from functools import cached_property

import numpy as np
from scipy.linalg import lapack, solve_triangular

from keyrows.arrays import Floats, Ints, Mask
from keyrows.layout import ONE, X_AND_Y
from keyrows.reductions.gram import Gram
from keyrows.reductions.strips import FEW_COLUMNS
from keyrows.screening.cross_products import SomeCrossProducts
from keyrows.table.table import Table

_NARROW = 200  # up to this many dense columns, all cross products cost little more than a few
_ROWS_PER_COLUMN = 2  # these overstate a variance inflation factor only about twofold
_MOST_INFLATION = 1e4
_RELIABLE = 1e-6  # of a column's variance: if less remains, cross products keep too few digits
_MANY_CELLS = 2_000_000  # in a smaller table, single precision saves no time
_SINGLE_ERROR = 1e-6  # the most that it may change a correlation: five times the largest seen
T_ERROR = 0.05  # the most that this may change a t statistic, or else double precision is used


class Geometry:
    """Least squares needs only the angles between the columns, so short vectors can stand for them.

    Column j is `vectors[:, j]`, plus a part of squared length `private[j]` that is orthogonal to
    all the vectors. The response comes last. Each is scaled to length 1, or is 0 if it is constant.

    The angle between two columns is right once `need` has been called for either, and those with
    the response always are. So a wide table costs O(np) for each column that is needed.

    If `roughly`, the angles may be found in single precision, and `rough` says whether they were.
    """

    def __init__(self, table: Table, roughly: bool) -> None:
        self._roughly, self.rough = roughly, False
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
        if self._suits_some_products(wanted) and self._from_some_products(wanted):
            return
        self.rough = self._suits_single_precision() and self._from_single_precision()
        if not self.rough:
            self._from_basis()

    @property
    def complete(self) -> bool:
        return bool(self._known.all())

    @cached_property
    def _trial(self) -> Table | None:
        """A few rows, by which to judge whether a quick route is worth its pass."""
        table, count = self._table, _ROWS_PER_COLUMN * self._table.width
        rows = table.random_rows(count).usable() if table.resident else table.first_rows
        return table.of(rows.take(np.arange(min(len(rows), count)))) if rows else None

    def _suits_some_products(self, wanted: Mask) -> bool:
        """A few columns' products would miss near collinearity among the others."""
        dense = np.count_nonzero(self._dense)
        if dense - 1 <= _NARROW or 3 * np.count_nonzero(wanted & self._dense) >= dense:
            return False
        return self._trial is not None and 0 < self._trial.basis.inflation < _MOST_INFLATION

    def _from_some_products(self, wanted: Mask) -> bool:
        """False if the columns are too nearly collinear for this route."""
        table, new = self._table, np.flatnonzero(wanted & ~self._known)
        found = table.scan(SomeCrossProducts(table.origin, np.append(ONE, new + X_AND_Y.start)))
        self._products[new], self._known = self._correlations(found, new), wanted
        varies = self.lengths > 0
        rows = np.flatnonzero(wanted & varies)
        root, failed = lapack.dpotrf(self._products[np.ix_(rows, rows)])
        if failed or not varies[-1] or np.diag(root).min() ** 2 < _RELIABLE:
            return False
        self.vectors = solve_triangular(root, self._products[rows], trans="T")
        outside = ~wanted & varies
        self.private = np.where(outside, 1 - np.einsum("ij,ij->j", self.vectors, self.vectors), 0)
        return bool((self.private[outside] > _RELIABLE).all())

    def _suits_single_precision(self) -> bool:
        table = self._table
        quicker = table.resident and not table.coded and table.width + 2 <= FEW_COLUMNS
        large = table.size * table.width >= _MANY_CELLS
        if not (self._roughly and quicker and large and (trial := self._trial)):
            return False
        basis, moments = trial.basis, trial.moments
        if not (basis.inflation and basis.rss) or moments.variance[basis.aliased].any():
            return False
        return self._is_precise(basis.inflation, moments.y_squares(table.intercept) / basis.rss)

    def _from_single_precision(self) -> bool:
        """False if that is too coarse for these columns."""
        table, size = self._table, len(self._known)
        found = table.scan(Gram(table.origin, precision=np.float32))
        with np.errstate(all="ignore"):
            correlations = self._correlations(found, np.arange(size))
        varies = self.lengths > 0
        own = correlations[np.ix_(varies, varies)]
        # The lengths are the census's, so an overflow or an underflow shows on the diagonal.
        if not (varies[-1] and (np.abs(np.diag(own) - 1) < _SINGLE_ERROR).all()):
            return False
        root, failed = lapack.dpotrf(own)
        inflation = np.square(lapack.dtrtri(root)[0]).sum(axis=1)
        if failed or not self._is_precise(inflation[:-1].max(initial=1), inflation[-1]):
            return False
        self.vectors = np.zeros((len(root), size))
        self.vectors[:, varies], self.private[:], self._known[:] = root, 0.0, True
        return True

    def _is_precise(self, of_x: float, of_y: float) -> bool:
        """Whether single precision keeps the t statistics, given the variance inflation factors."""
        return _SINGLE_ERROR * math.sqrt(self._table.moments.observations * of_x * of_y) < T_ERROR

    def _correlations(self, found: Floats, columns: Ints) -> Floats:
        """From the cross products of the ones and these columns with all. Also sets `lengths`."""
        table = self._table
        ones, products, moments = found[0], found[1:, X_AND_Y], table.moments
        squares = moments.variance * moments.weight * (moments.count - 1) / moments.count
        if table.intercept:
            products = products - np.outer(ones[X_AND_Y][columns], ones[X_AND_Y]) / ones[ONE]
        else:
            squares = squares + moments.weight * moments.mean**2
        self.lengths = np.sqrt(np.append(squares, max(moments.y_squares(table.intercept), 0)))
        scale = _reciprocal(self.lengths)
        return products * scale * scale[columns, None]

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
