"""A finite fit to score, for chosen rows that lose rank or are separated."""

import numpy as np

from keyrows.models.base import Model
from keyrows.models.glm import GLM
from keyrows.models.least_squares import LEAST_SQUARES, without_offset
from keyrows.plane import Plane
from keyrows.reductions.roles import Role
from keyrows.reductions.rows import Rows
from keyrows.reductions.sweep import Center
from keyrows.table.table import Table

_NULL = 1e-9  # a singular value below this share of the largest counts as zero
_RIDGE_ROWS = 1.0


def shrunk(table: Table, model: Model) -> Plane:
    """A finite fit to separated rows, from a ridge penalty as strong as one row of data."""
    assert isinstance(model, GLM)
    return model.solve_shrunk(table, _RIDGE_ROWS).plane


def minimum_norm(table: Table, model: Model, rows: Rows, took_extremes: bool) -> Plane:
    """Rows that lack rank have many best fits. This one has the least norm.

    The norm is taken after whitening the whole table's columns, so their units do not matter.
    """
    chosen = table.of(rows)
    solution = model.solve(chosen)
    separated = solution.unbounded is not None and solution.unbounded.any()
    any_fit = shrunk(chosen, model) if separated else solution.plane
    origin, whitener = table.origin.x, table.basis.whitener
    fitted = Rows(rows.index, rows.x, {Role.RESPONSE: any_fit(rows.x)})
    tile = fitted.block().tile(Center(origin, 0.0))
    plane = Plane(origin, whitener @ np.linalg.lstsq(tile.z @ whitener, tile.y, rcond=_NULL)[0])
    if not (took_extremes and table.intercept and model == LEAST_SQUARES) or table.design.clusters:
        return plane
    moments = without_offset(table).moments  # as `fit` adjusts the intercept
    return plane.through(moments.mean, moments.y_mean)
