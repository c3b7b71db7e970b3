"""Checks the votes on all rows: adds terms that they missed, and drops those with no effect."""

from itertools import pairwise, starmap

import numpy as np

from keyrows.arrays import Ints, Mask
from keyrows.design.terms import term_name
from keyrows.hashing import round_bits
from keyrows.screening.geometry import Geometry
from keyrows.screening.term_tests import CloseCallError, TermTests
from keyrows.table.table import Table

FAMILY_LEVEL = 0.01
_ROUNDS = 50
_BEYOND_DOUBT = 1000  # an F statistic so large that unequal variances are not thought to explain it


def confirm(table: Table, voted: Mask, forced: Mask) -> Mask:
    """Stepwise F tests from the voted terms, at a family-wise level of 1% (Bonferroni).

    The terms that remain must also pass with sandwich errors, since unequal variances, sampling
    weights and clusters can make a term with no effect look significant.
    """
    try:
        return _stepwise(table, Geometry(table, roughly=True), voted, forced)
    except CloseCallError:
        return _stepwise(table, Geometry(table, roughly=False), voted, forced)


def _stepwise(table: Table, geometry: Geometry, voted: Mask, forced: Mask) -> Mask:
    term_of, chosen = table.design.term_of_column, voted | forced
    widths = np.bincount(term_of)
    members = list(starmap(np.arange, pairwise([0, *np.cumsum(widths).tolist()])))
    geometry.need((chosen | (widths > 1))[term_of])
    rows, most_columns = _rows_and_most_columns(table, int(widths[forced].sum()))
    tests = TermTests(geometry, term_of, forced, rows, FAMILY_LEVEL / len(voted))
    order = _preferred_order(table, geometry, forced)

    def columns_of(terms: Mask) -> Ints:
        return np.concatenate([np.zeros(0, np.int64), *(members[t] for t in order if terms[t])])

    if geometry.complete and table.width < rows:
        chosen |= tests.significant_beside_all(columns_of(np.ones(len(voted), bool)))
    tried = set()
    for _ in range(_ROUNDS):
        geometry.need(chosen[term_of])
        columns, weakest = tests.without_insignificant(columns_of(chosen)[:most_columns])
        chosen = tests.terms_of(columns)
        if chosen.tobytes() in tried:
            break
        tried.add(chosen.tobytes())
        gains, pvalues = tests.to_add(columns, members, chosen)
        ranked = order[np.lexsort((-round_bits(gains, 20)[order], round_bits(pvalues, 10)[order]))]
        # While a true term is missing, all that correlate with it look good: add few at a time.
        wanted = ranked[tests.significant(pvalues[ranked])][: max(10, int(chosen.sum()))]
        if not len(wanted):
            break
        chosen[wanted] = True

    if table.design.clusters:
        # Needless terms shrink the clusters' residuals, so test again whenever one has gone.
        while len(fewer := tests.without_insignificant(columns, table)[0]) < len(columns):
            columns = fewer
    elif weakest < _BEYOND_DOUBT:
        columns, _ = tests.without_insignificant(columns, table)
    return tests.terms_of(columns)


def _rows_and_most_columns(table: Table, forced_columns: int) -> tuple[int, int]:
    """The observations that the tests count, less one for an intercept, and the largest model."""
    if table.width < table.counts.usable - table.intercept:
        return round(table.moments.observations) - table.intercept, table.width
    # The columns could fit every distinct row, and any model that comes near that looks good.
    distinct = np.unique(table.take(np.arange(table.size)).usable().x, axis=0)
    rows = len(distinct) - table.intercept
    return rows, max(rows // 2, forced_columns)


def _preferred_order(table: Table, geometry: Geometry, forced: Mask) -> Ints:
    """The forced terms, and then the others by their correlation with the response and by name.

    Of terms that are collinear the first is kept, whatever their units or places in the formula.
    """
    widths = np.bincount(table.design.term_of_column)
    correlation = np.abs(geometry.vectors[:, -1] @ geometry.vectors[:, :-1])
    strength = round_bits(np.maximum.reduceat(correlation, np.cumsum(widths) - widths), 20)
    names = np.array([term_name(term) for term in table.design.formula.terms])
    return np.lexsort((names, -strength, ~forced))
