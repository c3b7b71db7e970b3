"""F tests for dropping a term from a model, and for adding one to it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr_delete, solve_triangular
from scipy.special import fdtrc, ndtri

from keyrows.arrays import Floats, Ints, Mask
from keyrows.inference.cluster_errors import cluster_middle
from keyrows.inference.row_errors import row_middle
from keyrows.inference.scores import Scores
from keyrows.inference.wald import f_pvalue
from keyrows.layout import SLOPES
from keyrows.linalg import without_aliased
from keyrows.models.least_squares import LeastSquares
from keyrows.plane import Plane
from keyrows.reductions.sweep import Center
from keyrows.screening.geometry import T_ERROR, Geometry
from keyrows.table.table import Table

# Coarser than in a fit: once columns are reordered, near-aliases magnify the rounding of aliases.
_ALIASED = 3e-8
_ROUNDING = 1e-25  # of y's sum of squares: an exact fit leaves this, and it is no error variance


class CloseCallError(Exception):
    """A test is too near its level to be decided on a rough geometry."""


class _Sandwich(NamedTuple):
    meat: Floats  # in the orthonormal basis of some columns, and in units of y
    df: Floats | None = None  # with clusters, for each column of the design
    clusters: int | None = None


@dataclass(frozen=True)
class TermTests:
    """A model is given as its columns, with those of each term side by side."""

    geometry: Geometry
    term_of: Ints  # for each column
    forced: Mask  # the terms that must stay
    rows: int  # the observations, less one for an intercept
    level: float  # of each test

    def terms_of(self, columns: Ints) -> Mask:
        return self.forced | np.isin(np.arange(len(self.forced)), self.term_of[columns])

    def significant(self, pvalues: Floats) -> Mask:
        distances = np.abs(ndtri(pvalues / 2) - ndtri(self.level / 2))  # as z statistics
        if self.geometry.rough and (distances < T_ERROR).any():
            raise CloseCallError
        return pvalues < self.level

    def significant_beside_all(self, columns: Ints) -> Mask:
        """Finds terms that matter only together, such as a start and an end time."""
        columns, triangle = _triangle(self.geometry.vectors, columns)
        starts, _, pvalues = self._to_drop(columns, triangle, None)
        return self.terms_of(columns[starts[self.significant(pvalues)]])

    def without_insignificant(
        self, columns: Ints, robust_on: Table | None = None
    ) -> tuple[Ints, float]:
        """Drop the least significant term until all pass. Also gives the smallest F left.

        If a table is given, the tests use sandwich errors from it.
        """
        columns, triangle = _triangle(self.geometry.vectors, columns)
        sandwich = (
            self._sandwich(robust_on, columns, triangle) if robust_on and len(columns) else None
        )
        turn = np.eye(len(triangle))
        while len(columns):
            turned = None
            if sandwich is not None:
                basis = turn[: len(sandwich.meat), : len(columns)]
                turned = sandwich._replace(meat=basis.T @ sandwich.meat @ basis)
            starts, statistics, pvalues = self._to_drop(columns, triangle, turned)
            worst = int(pvalues.argmax())
            if self.significant(pvalues[worst]):
                return columns, float(statistics.min())
            gone = self.term_of[columns] == self.term_of[columns[starts[worst]]]
            turn, triangle = qr_delete(turn, triangle, starts[worst], gone.sum(), which="col")
            columns = columns[~gone]
        return columns, np.inf

    def _to_drop(
        self, columns: Ints, triangle: Floats, sandwich: _Sandwich | None
    ) -> tuple[Ints, Floats, Floats]:
        """Where each term of the model starts, and the F and p of leaving it out."""
        size, df = len(columns), self.rows - len(columns)
        whitener = solve_triangular(triangle[:size, :size], np.eye(size))
        slopes, residual = whitener @ triangle[:size, -1], triangle[size:, -1]
        if sandwich is None:
            scaled = whitener * max(residual @ residual / max(df, 1), _ROUNDING)
        else:
            scaled = whitener @ sandwich.meat + _ROUNDING * whitener
        starts = np.flatnonzero(np.diff(self.term_of[columns], prepend=-1))
        widths = np.diff(starts, append=size)
        statistics = (slopes**2 / np.einsum("ij,ij->i", scaled, whitener))[starts]
        for at in np.flatnonzero(widths > 1):
            own = slice(starts[at], starts[at] + widths[at])
            solved = np.linalg.lstsq(scaled[own] @ whitener[own].T, slopes[own])[0]
            statistics[at] = slopes[own] @ solved / widths[at]
        forced = self.forced[self.term_of[columns[starts]]]
        pvalues = _pvalues(statistics, widths, df)
        if sandwich is not None and sandwich.df is not None:
            own_df = widths / np.add.reduceat(1 / sandwich.df[columns], starts)
            tests = zip(statistics.tolist(), widths.tolist(), own_df.tolist(), strict=True)
            # A term with as many columns as there are clusters cannot be tested, and so stays.
            pvalues = np.nan_to_num([f_pvalue(*own, sandwich.clusters)[0] for own in tests])
        return starts, np.where(forced, np.inf, statistics), np.where(forced, 0.0, pvalues)

    def _sandwich(self, table: Table, columns: Ints, triangle: Floats) -> _Sandwich:
        """HC1 for the model of these columns, or CR2 if there are clusters."""
        size, lengths, moments = len(columns), self.geometry.lengths, table.moments
        whitener = np.zeros((table.width + 1, size))
        inverse = solve_triangular(triangle[:size, :size], np.eye(size))
        whitener[SLOPES][columns] = inverse / lengths[columns, None]
        slopes = whitener[SLOPES] @ triangle[:size, -1] * lengths[-1]
        center = Center(moments.mean, moments.y_mean) if table.intercept else table.origin
        plane = Plane(center.x, np.append(center.y, slopes))
        scores, free = Scores(LeastSquares(), plane, whitener), max(self.rows - size, 1)
        if not table.design.clusters:
            meat = row_middle(table, scores, jackknife=False).meat
            return _Sandwich(meat / lengths[-1] ** 2 * self.rows / free)
        contrasts = inverse / np.linalg.norm(inverse, axis=1)[:, None]
        middle, _, counts = cluster_middle(table, scores, contrasts)
        assert middle.df is not None
        df, residual = np.ones(table.width), triangle[size:, -1]
        df[columns] = np.maximum(middle.df, 1)
        unseen = middle.unseen.T @ middle.unseen
        meat = middle.meat / lengths[-1] ** 2 + unseen * (residual @ residual) / free
        return _Sandwich(meat, df, min(counts.values()))

    def to_add(self, columns: Ints, members: list[Ints], chosen: Mask) -> tuple[Floats, Floats]:
        """For each term outside the model, how much of y it would explain, and a p-value."""
        vectors = self.geometry.vectors
        basis = np.linalg.qr(vectors[:, columns])[0]
        rest = vectors - basis @ (basis.T @ vectors)
        squares = np.einsum("ij,ij->j", rest, rest) + self.geometry.private
        along = rest[:, -1] @ rest
        gains, widths = np.zeros(len(members)), np.zeros(len(members), np.int64)
        for term in np.flatnonzero(~chosen):
            own = members[term]
            if len(own) > 1:
                kept, triangle = _triangle(rest, own)
                effects = triangle[: len(kept), -1]
                gains[term], widths[term] = effects @ effects, len(kept)
            elif squares[own[0]] > _ALIASED**2:
                gains[term], widths[term] = along[own[0]] ** 2 / squares[own[0]], 1
        df = self.rows - len(columns) - widths
        variance = np.maximum((squares[-1] - gains) / np.maximum(df, 1), _ROUNDING)
        return gains, _pvalues(gains / np.maximum(widths, 1) / variance, widths, df)


def _triangle(vectors: Floats, columns: Ints) -> tuple[Ints, Floats]:
    """The columns that add to the earlier ones, and the triangular factor of those and y."""
    own = vectors[:, np.append(columns, -1)]
    own = np.pad(own, ((0, max(own.shape[1] - len(own), 0)), (0, 0)))
    kept = np.ones(len(columns), bool)
    triangle = without_aliased(own, kept, np.full(len(columns), _ALIASED))
    return columns[kept], triangle


def _pvalues(statistics: Floats, widths: Ints, df: Ints | int) -> Floats:
    pvalues = fdtrc(np.maximum(widths, 1), np.maximum(df, 1), np.maximum(statistics, 0))
    return np.where((widths > 0) & (df > 0), pvalues, 1.0)
