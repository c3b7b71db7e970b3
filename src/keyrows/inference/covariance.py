"""The covariance of a solution, for any model."""

import numpy as np

from keyrows.errors import OptionError, suggestion
from keyrows.inference.estimate import Estimate
from keyrows.inference.sandwich import sandwich
from keyrows.models.base import Solution
from keyrows.plane import shifted
from keyrows.reductions.roles import REPRESENTING
from keyrows.table.table import Table

COV_TYPES = {name.lower(): name for name in ("classical", "HC1", "HC3", "cluster")}
COV_TYPES["nonrobust"] = "classical"  # as statsmodels calls it


def checked_cov_type(cov_type: str | None, clustered: bool) -> str | None:
    """The usual spelling of what the user asked for. None leaves the choice to the table."""
    if cov_type is not None and str(cov_type).lower() not in COV_TYPES:
        known = suggestion(str(cov_type), COV_TYPES.values())
        raise OptionError(f"There is no cov_type {cov_type!r}. {known}")
    kind = COV_TYPES[cov_type.lower()] if cov_type else "cluster" if clustered else None
    if (kind == "cluster") != clustered:
        raise OptionError("Clustered errors need clusters, and no other kind of error takes them.")
    return kind


def with_errors(table: Table, solution: Solution, cov_type: str | None) -> Estimate:
    """Add the covariance, and move to the means, where the intercept is free of the slopes."""
    cov_type = cov_type or ("HC3" if table.roles & REPRESENTING else "classical")
    basis, plane, moments = solution.basis, solution.plane, table.moments
    df: float = moments.count - basis.rank
    scale = solution.dispersion
    whitener, middle, lacks_error = basis.whitener, None, np.zeros(len(basis.kept), bool)
    if cov_type != "classical":
        middle, lacks_error, df = sandwich(table, solution.model, solution, scale, cov_type)
    if table.intercept:
        whitener, plane = shifted(whitener, moments.mean - plane.center), plane.about(moments.mean)
    total = solution.null_deviance
    return Estimate(
        plane=plane,
        covariance=whitener @ whitener.T * scale
        if middle is None
        else whitener @ middle @ whitener.T,
        kept=basis.kept,
        lacks_error=lacks_error,
        scale=scale * moments.count / moments.represented,
        df=df,
        rows=moments.count,
        rsquared=1 - solution.deviance / total if total > 0 else np.nan,
        cov_type="approximate" if solution.approximate else cov_type,
    )
