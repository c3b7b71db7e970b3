"""Checks the votes on all rows: adds what the residuals depend on, and drops what does nothing."""

import numpy as np
from scipy.special import fdtrc

from keyrows.arrays import Floats, Ints, Mask
from keyrows.design.table import Table
from keyrows.design.terms import term_name
from keyrows.hashing import round_bits
from keyrows.reductions.gram import Cross

FAMILY_LEVEL = 0.01
_COLLINEAR = 1e-9  # of a column's variance: cross products cannot resolve much less
_NARROW = 200  # up to this many columns, all cross products cost little more than a few
_ROUNDS = 50


class _Correlations:
    """Of the columns and, last, the response. A column's row is read from the table on demand."""

    def __init__(self, table: Table) -> None:
        self.table, self.known = table, np.zeros(table.width + 1, bool)
        self.matrix = np.zeros((table.width + 1, table.width + 1))

    def need(self, columns: Mask) -> None:
        table = self.table
        wanted = np.append(columns | (table.width <= _NARROW), True)
        new = np.flatnonzero(wanted & ~self.known)
        if not len(new):
            return
        if 3 * np.count_nonzero(wanted) > len(wanted):  # symmetry halves the cost of them all
            new = np.arange(len(wanted))
        products = table.scan(Cross(table.origin, np.append(0, new + 1)))
        ones, products, moments = products[0], products[1:, 1:], table.moments
        squares = moments.variance * moments.weight * (moments.count - 1) / moments.count
        if table.intercept:
            products = products - np.outer(ones[new + 1], ones[1:]) / ones[0]
        else:
            squares = squares + moments.weight * moments.mean**2
        lengths = np.sqrt(np.maximum(np.append(squares, moments.y_squares(table.intercept)), 0))
        scale = np.divide(1, lengths, out=np.zeros(len(lengths)), where=lengths > 0)
        self.matrix[new] = products * scale * scale[new, None]
        self.matrix[:, new] = self.matrix[new].T
        np.fill_diagonal(self.matrix, lengths > 0)
        self.known[new] = True


def confirm(table: Table, voted: Mask, forced: Mask) -> Mask:
    """Stepwise F tests from the voted terms, at a family-wise level of 1% (Bonferroni).

    Each round costs one pass, of O(np) for each column that is new to the model.
    """
    term_of, level = table.design.term_of_column, FAMILY_LEVEL / len(voted)
    widths = np.bincount(term_of)
    members = np.split(np.arange(table.width), np.cumsum(widths)[:-1])
    correlations, chosen, tried = _Correlations(table), voted | forced, set()
    correlations.need((chosen | (widths > 1))[term_of])
    matrix, rows = correlations.matrix, table.counts.usable - table.intercept

    # Among terms that say the same, the choice must not depend on their order or their units.
    strength = np.maximum.reduceat(np.abs(matrix[-1, :-1]), np.cumsum(widths) - widths)
    names = np.array([term_name(term) for term in table.design.formula.terms])
    order = np.lexsort((names, -round_bits(strength, 20), ~forced))

    most = table.width
    if most >= rows:  # the columns could fit every distinct row, and any model near that looks good
        rows = (
            len(np.unique(table.take(np.arange(table.size)).usable().x, axis=0)) - table.intercept
        )
        most = max(rows // 2, int(widths[forced].sum()))

    for _ in range(_ROUNDS):
        columns = np.concatenate([members[t] for t in order if chosen[t]] + [np.zeros(0, np.int64)])
        columns = _without_idle(matrix, columns[:most], term_of, forced, rows, level)
        chosen = forced | np.isin(np.arange(len(voted)), term_of[columns])
        if chosen.tobytes() in tried:
            break
        tried.add(chosen.tobytes())
        evidence, pvalues = _evidence_to_add(matrix, columns, members, chosen, rows)
        ranked = order[
            np.lexsort((-round_bits(evidence, 20)[order], round_bits(pvalues, 10)[order]))
        ]
        # While a true term is missing, all that correlate with it look good: add few at a time.
        wanted = ranked[pvalues[ranked] < level][: max(10, int(chosen.sum()))]
        if not len(wanted):
            break
        chosen[wanted] = True
        correlations.need(chosen[term_of])
    return chosen


def _partial_out(matrix: Floats, columns: Ints) -> tuple[Ints, Floats]:
    """The columns that add to the earlier ones, and everything's coordinates in their basis."""
    coordinates = np.empty((len(columns), len(matrix)))
    kept: list[int] = []
    for column in columns:
        found = coordinates[: len(kept)]
        remainder = matrix[column] - found[:, column] @ found
        if remainder[column] > _COLLINEAR:
            coordinates[len(kept)] = remainder / np.sqrt(remainder[column])
            kept.append(column)
    return np.array(kept, np.int64), coordinates[: len(kept)]


def _pvalues(gains: Floats, widths: Ints, rss: Floats | float, df: Ints | int) -> Floats:
    """Of F tests. An exact fit leaves rounding, which must not pass for a tiny variance."""
    testable, df = (widths > 0) & (gains > 1e-13) & (df > 0), np.maximum(df, 1)
    statistic = gains / np.maximum(widths, 1) / (np.maximum(rss, 1e-12) / df)
    return np.where(testable, fdtrc(np.maximum(widths, 1), df, statistic), 1.0)


def _without_idle(
    matrix: Floats, columns: Ints, term_of: Ints, forced: Mask, rows: int, level: float
) -> Ints:
    """Backward elimination, of the least significant term each time."""
    columns, coordinates = _partial_out(matrix, columns)
    inverse_root = np.linalg.inv(coordinates[:, columns])
    inverse = inverse_root @ inverse_root.T
    while len(columns):
        slopes = inverse @ matrix[columns, -1]
        starts = np.flatnonzero(np.diff(term_of[columns], prepend=-1))
        widths = np.diff(starts, append=len(columns))
        losses = slopes[starts] ** 2 / inverse[starts, starts]
        for at in np.flatnonzero(widths > 1):
            own = slice(starts[at], starts[at] + widths[at])
            losses[at] = slopes[own] @ np.linalg.solve(inverse[own, own], slopes[own])
        rss = 1 - slopes @ matrix[columns, -1]
        pvalues = _pvalues(losses, widths, rss, rows - len(columns))
        pvalues[forced[term_of[columns[starts]]]] = 0.0
        worst = int(pvalues.argmax())
        if pvalues[worst] < level:
            break
        gone = term_of[columns] == term_of[columns[starts[worst]]]
        link = inverse[gone][:, ~gone]
        inverse = inverse[~gone][:, ~gone] - link.T @ np.linalg.solve(inverse[gone][:, gone], link)
        columns = columns[~gone]
    return columns


def _evidence_to_add(
    matrix: Floats, columns: Ints, members: list[Ints], chosen: Mask, rows: int
) -> tuple[Floats, Floats]:
    """For each term outside the model, how much of the response it would explain, and a p-value."""
    columns, coordinates = _partial_out(matrix, columns)
    variance = np.diag(matrix) - np.einsum("ij,ij->j", coordinates, coordinates)
    covariance = matrix[-1] - coordinates[:, -1] @ coordinates
    gains, widths = np.zeros(len(members)), np.zeros(len(members), np.int64)
    for term in np.flatnonzero(~chosen):
        own = members[term]
        if len(own) > 1:
            both = np.append(own, -1)
            block = matrix[np.ix_(both, both)] - coordinates[:, both].T @ coordinates[:, both]
            kept, found = _partial_out(block, np.arange(len(own)))
            gains[term], widths[term] = found[:, -1] @ found[:, -1], len(kept)
        elif variance[own[0]] > _COLLINEAR:
            gains[term], widths[term] = covariance[own[0]] ** 2 / variance[own[0]], 1
    return gains, _pvalues(gains, widths, variance[-1] - gains, rows - len(columns) - widths)
