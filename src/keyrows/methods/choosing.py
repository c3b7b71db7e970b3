"""Runs a method on a table. This is the one place where what it returns becomes a Sample."""

from dataclasses import replace

import numpy as np

from keyrows.errors import DataError, OptionError
from keyrows.methods.base import Chosen, Method, ModelMethod
from keyrows.methods.iboss import RBIS
from keyrows.methods.pilot import classes_of, has_events
from keyrows.methods.reweighting import reweighted
from keyrows.methods.uniform import Uniform
from keyrows.models.base import Model
from keyrows.models.glm import GLM
from keyrows.models.least_squares import LEAST_SQUARES
from keyrows.reductions.roles import Role
from keyrows.reductions.rows import Rows
from keyrows.table.sample import Sample
from keyrows.table.table import Table


def choose_sample(
    table: Table, k: int, method: Method, seed: int, model: Model = LEAST_SQUARES
) -> Sample:
    """The method's k rows, or every usable row if there are no more than k."""
    return _choose(table, k, method, seed, model)[0]


def choose_rows(
    table: Table, k: int, method: Method, seed: int, model: Model
) -> tuple[Sample, Rows]:
    """The sample and its rows, which are taken from the table that has just read them."""
    sample, scanned = _choose(table, k, method, seed, model)
    rows = scanned.rows_of(sample)
    return sample, rows if scanned is table else rows.without(Role.WORKING)


def _choose(table: Table, k: int, method: Method, seed: int, model: Model) -> tuple[Sample, Table]:
    if not table.intercept and not table.center.x.any():
        moments = table.moments
        if not (moments.mean.any() or moments.variance.any()):
            raise DataError(
                "Every predictor is zero and there is no intercept: no row says anything."
            )
    chosen, spreading = None, None
    if k < table.size and isinstance(method, ModelMethod):
        chosen, spreading = method.choose_for(model, table, k, seed)
    elif k < table.size:
        table = _as_seen_by(method, model, table, seed)
        if table.width:  # or else no row is better than another
            chosen = method.choose(table, k, seed)
    if chosen is None or k >= table.counts.usable:
        chosen, spreading = Uniform().choose(table, min(k, table.size), seed), None
    return replace(_checked(chosen, method, table), spreading=spreading), table


def _as_seen_by(method: Method, model: Model, table: Table, seed: int) -> Table:
    """The table, reweighted if the model says that some rows tell more than others."""
    if not isinstance(model, GLM) or Role.RESPONSE not in table.roles:
        return table
    if has_events(model) and not isinstance(method, Uniform | RBIS):  # those two ignore weights
        return reweighted(table, model, seed)
    classes_of(table, model, 1, seed)  # a response out of range is a fault, chosen or not
    return table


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
