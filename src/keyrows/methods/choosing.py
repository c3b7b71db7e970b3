"""Runs a method on a table. This is the one place where what it returns becomes a Sample."""

import numpy as np

from keyrows.errors import DataError, OptionError
from keyrows.methods.base import Chosen, Method
from keyrows.methods.uniform import Uniform
from keyrows.table.sample import Sample
from keyrows.table.table import Table


def choose_sample(table: Table, k: int, method: Method, seed: int) -> Sample:
    """The method's k rows, or every usable row if there are no more than k."""
    if not table.intercept and not table.center.x.any():
        moments = table.moments
        if not (moments.mean.any() or moments.variance.any()):
            raise DataError(
                "Every predictor is zero and there is no intercept: no row says anything."
            )
    indifferent = k >= table.size or not table.width  # no row is better than another
    chosen = None if indifferent else method.choose(table, k, seed)
    if chosen is None or k >= table.counts.usable:
        chosen = Uniform().choose(table, min(k, table.size), seed)
    return _checked(chosen, method, table)


def _checked(chosen: Chosen, method: Method, table: Table) -> Sample:
    rows = np.asarray(chosen.rows, np.int64)
    if not len(rows):
        raise DataError(f"{method.name} found no row to take: every predictor is zero.")
    if rows.min() < 0 or rows.max() >= table.size:
        raise OptionError(f"{method.name} chose a row that is not among the {table.size:,} rows.")
    order = np.argsort(rows, kind="stable")
    weighted = method.random and chosen.weights is not None
    weights = np.asarray(chosen.weights, np.float64)[order] if weighted else None
    return Sample(rows[order], weights, method.name)
