"""Rows that span less than the table does: how to tell, and how to mend it."""

import numpy as np
from scipy.linalg import lapack, qr

from keyrows.arrays import Floats, Ints, Mask
from keyrows.layout import SLOPES
from keyrows.linalg import ALIASED, ROUNDING
from keyrows.reductions.gram import Gram
from keyrows.reductions.sweep import Center
from keyrows.table.table import Table


def gram_along(table: Table, center: Floats, directions: Floats) -> Floats:
    """The cross products, over all rows, of √w (1, x - center) @ directions."""
    return table.scan(Gram(Center(center, 0.0), np.pad(directions, ((0, 1), (0, 0)))))


def lost(table: Table, sample: Table) -> Mask:
    """For each column that is aliased in the sample, whether the whole table can estimate it."""
    basis, moments = sample.basis, table.moments
    null, columns = basis.null, np.flatnonzero(basis.aliased)
    squares = moments.variance if table.intercept else moments.variance + moments.mean**2
    suspect = squares[columns] > 0
    if suspect.any():
        lengths = np.sqrt(np.diag(gram_along(table, sample.origin.x, null[:, suspect])))
        # The margins allow for the error in a null vector that was found from few rows.
        rounding = 10 * ROUNDING * np.abs(moments.mean) @ np.abs(null[SLOPES, suspect])
        least = 100 * ALIASED * np.sqrt(squares[columns[suspect]]) + rounding
        suspect[suspect] = lengths > least * np.sqrt(moments.weight)
    return suspect


def lost_terms(table: Table, sample: Table) -> list[str]:
    """The design columns that the table can estimate and the sample cannot."""
    columns = np.flatnonzero(sample.basis.aliased)
    return [table.design.names[j] for j in columns[lost(table, sample)]] if len(columns) else []


def _unit_rows(z: Floats) -> Floats:
    """Each row over its length, or zero."""
    return z / np.sqrt(np.einsum("ij,ij->i", z, z)).clip(1e-300)[:, None]


def spans(z: Floats) -> bool:
    """Whether these whitened rows clearly have every direction."""
    unit = _unit_rows(z)
    root, failed = lapack.dpotrf(unit.T @ unit)
    return not failed and np.diag(root).min(initial=1.0) > 1e-5


def spanning(z: Floats, chosen: Ints, luck: Floats, held: Floats | None = None) -> Ints:
    """`chosen`, with the fewest swaps after which those rows span all the whitened rows z.

    They need not span what the rows `held` do. If they are too few to succeed, nothing is swapped.
    """
    z = z if held is None else _beyond(z, held)
    if not 0 < z.shape[1] <= len(chosen) or spans(z[chosen]):
        return chosen
    unit = _unit_rows(z[chosen])
    values, vectors = np.linalg.eigh(unit.T @ unit)
    null = vectors[:, values < 1e-10]
    missing = null.shape[1]
    if not missing:
        return chosen
    newcomers = qr((z @ null).T, mode="r", pivoting=True)[1][:missing]
    spare = qr(unit.T, mode="r", pivoting=True)[1][z.shape[1] - missing :]
    leaving = spare[np.argsort(luck[chosen[spare]])[:missing]]
    return np.union1d(np.delete(chosen, leaving), newcomers)


def _beyond(z: Floats, held: Floats) -> Floats:
    """The rows z along just those of their directions that the rows `held` lack."""
    unit = _unit_rows(held)
    values, vectors = np.linalg.eigh(unit.T @ unit)
    rest = z @ vectors[:, values < 1e-10]
    rest[np.linalg.norm(rest, axis=1) < 1e-5 * np.linalg.norm(z, axis=1)] = 0.0  # it is rounding
    values, vectors = np.linalg.eigh(rest.T @ rest)
    return rest @ vectors[:, values > 1e-10 * values.max(initial=0)]
