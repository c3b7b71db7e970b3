"""The fit that joins the measured responses to what is known of every row."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from keyrows.arrays import Floats
from keyrows.errors import RankError, listing
from keyrows.inference.covariance import with_errors
from keyrows.inference.estimate import Estimate
from keyrows.inference.goodness import Goodness
from keyrows.linalg import Basis
from keyrows.measuring.long_model import LongModel, Projection
from keyrows.measuring.proxy_errors import with_proxy_errors
from keyrows.measuring.study import Study
from keyrows.methods.rank import gram_along, lost
from keyrows.models.base import Solution
from keyrows.models.glm import GLM
from keyrows.plane import Plane
from keyrows.reductions.roles import Role
from keyrows.reductions.rows import Rows
from keyrows.table.table import Table

_RIDGE_ROWS = 1.0


@dataclass(frozen=True)
class WholeTableFit:
    estimate: Estimate
    goodness: Goodness
    basis: Basis
    measured: Table  # the rows with a response, in the model's own columns
    doubts: list[str] = field(default_factory=list)


def fit_whole_table(study: Study, cov_type: str) -> WholeTableFit:
    """Fit the long model to the measured rows, and the user's model to all rows' predictions.

    The long model has every column of the user's, so its weighted residuals are orthogonal to
    them. The result therefore aims at the fit to all responses, however poor the proxy is.
    """
    rows, model, doubts = study.require_measured(), study.model, []
    measured, long = study.table_of(study.shortened(rows)), study.long.of(rows)
    unseen = _unseen_by_measured(study, long)
    if not study.has_proxy:  # the predictions lie on the user's model, which gives them back
        solution = model.solve(measured)
        estimate = with_errors(measured, solution, cov_type)
        return WholeTableFit(estimate, Goodness.of(measured, solution), solution.basis, measured)

    if long.basis.rank == measured.basis.rank:
        doubts.append(
            "The proxy adds nothing: among the measured rows it is missing, constant, or a "
            "combination of the model's terms."
        )
    solution = model.solve(long)
    plane, center, neutral = solution.plane, long.origin.x, None
    if solution.unbounded is not None and solution.unbounded.any():
        if solution.unbounded[study.width + 1 :].any() and np.ptp(rows.response):
            doubts.append(
                "The proxy predicts some of the measured responses perfectly (separation), so its "
                "coefficients were shrunk. The errors may be too small: measure another round."
            )
        long, solution, plane = _with_proxy_shrunk(study, rows, long)
    if unseen.shape[1]:
        neutral = _neutral_along(study, center, unseen, measured)
        plane = Plane(center, neutral @ plane.about(center).coefficients)
        doubts.append(
            "Some rows have a level of the proxy that no measured row has, or lack the proxy when "
            "no measured row does. They are predicted as rows with an average proxy."
        )
    projection = Projection.on_all_rows(study, LongModel(model, plane), neutral)
    estimate = with_proxy_errors(projection, rows, long, solution, cov_type)
    goodness = _goodness(long, solution, projection)
    return WholeTableFit(estimate, goodness, projection.solution.basis, measured, doubts)


def _unseen_by_measured(study: Study, long: Table) -> Floats:
    """The proxy's directions that the table has and the measured rows lack."""
    if names := study.lost_columns(long):
        raise RankError(
            f"The {long.size:,} measured rows cannot estimate {listing(names)}, though the whole "
            "table can. Give them to select as measured, and it will add the rows that are lacking."
        )
    return long.basis.null[:, lost(study.long, long)] if study.has_proxy else np.empty((0, 0))


def _with_proxy_shrunk(study: Study, rows: Rows, long: Table) -> tuple[Table, Solution, Plane]:
    """Under separation: a finite effect of the proxy, and the other terms fitted around it.

    Only the equations of the user's own columns need hold, so shrinking the proxy adds no bias.
    """
    assert isinstance(study.model, GLM)
    shrunk, width = study.model.solve_shrunk(long, _RIDGE_ROWS).plane, study.width
    center, slopes = shrunk.center[width:], shrunk.slopes[width:]
    offset = (rows.x[:, width:] - center) @ slopes + rows.values.get(Role.OFFSET, 0.0)
    table = study.table_of(
        replace(study.shortened(rows), values={**rows.values, Role.OFFSET: offset})
    )
    solution = study.model.solve(table)
    own = solution.plane
    return (
        table,
        solution,
        Plane(np.append(own.center, center), np.append(own.coefficients, slopes)),
    )


def _neutral_along(study: Study, center: Floats, unseen: Floats, measured: Table) -> Floats:
    """The matrix that fixes the long model's coefficients in directions that no measured row has.

    Of the planes that fit those rows alike, it gives the one that departs least, over all rows,
    from a plane in the user's own columns.
    """
    own, count = measured.basis.whitener, unseen.shape[1]
    free = np.column_stack([unseen, np.pad(own, ((0, len(unseen) - len(own)), (0, 0)))])
    products = gram_along(study.long, center, np.column_stack([free, np.eye(len(free))]))
    squares, cross = np.hsplit(products[: free.shape[1]], [free.shape[1]])
    scale = np.sqrt(np.diag(squares))[:, None]
    fitted = np.linalg.lstsq(squares / scale / scale.T, cross / scale)[0] / scale
    return np.eye(len(free)) - unseen @ fitted[:count]


def _goodness(long: Table, solution: Solution, projection: Projection) -> Goodness:
    """An estimate of how well the user's model fits the whole table.

    Under a canonical link, its deviance is the long model's plus that of the predictions from it.
    """
    table, own = projection.predicted.moments, projection.solution
    measured = Goodness.of(long, solution)
    unexplained = solution.deviance * table.weight / long.moments.weight
    deviance, total = unexplained + own.deviance, unexplained + own.null_deviance
    extra = 0.0 if solution.model.dispersion_is_known else own.deviance / table.represented
    return replace(
        measured,
        scale=measured.scale + extra,
        rsquared=1 - deviance / total if total > 0 else np.nan,
        deviance=deviance,
        null_deviance=total,
        constant=own.constant,
    )
