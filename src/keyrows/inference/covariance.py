"""Chooses the kind of standard error, and gives any model's solution its covariance."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from keyrows.errors import OptionError, suggestion
from keyrows.inference.draw_errors import draw_meat
from keyrows.inference.estimate import Estimate
from keyrows.inference.sandwich import ROBUST, with_sandwich
from keyrows.inference.scores import Scores
from keyrows.models.base import Model, Solution
from keyrows.models.least_squares import LEAST_SQUARES
from keyrows.plane import shifted
from keyrows.reductions.block import Block
from keyrows.reductions.roles import Role
from keyrows.table.sample import Sample, Spreading
from keyrows.table.table import Table
from keyrows.triangular import outer_square

_COV_TYPES = (ROBUST, "classical", "HC1", "HC3", "cluster", "CR2")
_SPELLINGS = {name.lower(): name for name in _COV_TYPES} | {"nonrobust": "classical"}


def checked_cov_type(cov_type: str | None, clustered: bool, model: Model) -> str:
    """The usual spelling of what the user asked for."""
    if (kind := _SPELLINGS.get(str(cov_type or ROBUST).lower())) is None:
        known = suggestion(str(cov_type), _COV_TYPES)
        raise OptionError(f"There is no cov_type {cov_type!r}. {known}")
    if kind in ("cluster", "CR2") and not clustered:
        raise OptionError(f"{kind!r} errors need clusters. Name the column that holds them.")
    if kind not in (ROBUST, "cluster", "CR2") and clustered:
        raise OptionError(
            f'{kind!r} errors ignore clusters. With clusters, leave cov_type out or give "cluster".'
        )
    if kind == "classical" and model.name == "quantile":
        raise OptionError("A quantile regression has no classical errors. Leave cov_type out.")
    return ROBUST if kind == "CR2" else kind


def with_errors(
    table: Table, solution: Solution, cov_type: str | None = None, sample: Sample | None = None
) -> Estimate:
    """The solution with its covariance. Both are centered at the means, which keeps more digits."""
    with table.engine.algebra(table.width):
        return _estimate(table, solution, cov_type or ROBUST, sample)


def _estimate(table: Table, solution: Solution, cov_type: str, sample: Sample | None) -> Estimate:
    moments = table.moments
    basis, plane = solution.basis, solution.plane
    absorbed = solution.absorbed.rank if solution.absorbed else 0
    whitener, df = basis.whitener, moments.observations - basis.rank - absorbed
    robust = "CR2" if table.design.clusters else ROBUST if absorbed else "HC3"
    if table.intercept:
        whitener, plane = shifted(whitener, moments.mean - plane.center), plane.about(moments.mean)
    known = cov_type != ROBUST and solution.model.dispersion_is_known
    none = np.zeros(len(whitener), bool)
    estimate = Estimate(
        plane=plane,
        covariance=np.broadcast_to(np.nan, (len(whitener),) * 2),
        kept=basis.kept,
        unbounded=none if solution.unbounded is None else solution.unbounded,
        lacks_error=none,
        df=np.full(len(whitener), math.inf if known else df),
        df_resid=df,
        cov_type=robust if cov_type == ROBUST else cov_type,
        clusters={},
    )
    spreading = sample.spreading if sample else None
    if cov_type == "classical":
        covariance = outer_square(whitener)
        covariance *= solution.dispersion
        estimate = replace(estimate, covariance=covariance)
        # The textbook formula for least squares scales itself to a sample, by its dispersion.
        if spreading or (Role.SELECTION in table.roles and solution.model != LEAST_SQUARES):
            scores = Scores(solution.model, plane, whitener)
            return _classical_and_drawn(estimate, table, scores, spreading)
        return estimate
    if df <= 0:
        return estimate
    if not basis.rank:  # as after complete separation; a model file needs numbers here
        return replace(estimate, covariance=np.zeros(estimate.covariance.shape))
    if solution.rests_on is not None:
        table = solution.rests_on.map(_as_frequencies)
        estimate = replace(estimate, cov_type="approximate")
    scores = Scores(
        solution.model, plane, whitener, basis.inflation > 0, error=solution.basis_error
    )
    return with_sandwich(estimate, table, scores, cov_type, solution, spreading)


def _classical_and_drawn(
    estimate: Estimate, table: Table, scores: Scores, spreading: Spreading | None
) -> Estimate:
    """The classical covariance of a fit to all rows, plus the variance of drawing a sample."""
    covariance = estimate.covariance
    if not scores.model.dispersion_is_known:  # its squares were summed as if over all rows
        covariance = covariance * estimate.df_resid / (table.moments.represented - scores.rank)
    drawn = scores.whitener @ draw_meat(table, scores, spreading) @ scores.whitener.T
    return replace(estimate, covariance=covariance + drawn)


def _as_frequencies(block: Block) -> Block:
    """A sample's rows as stand-ins for as many independent rows as their weights say."""
    counting = block.product_of(frozenset({Role.SELECTION, Role.FREQUENCY}))
    assert counting is not None
    return block.with_values({Role.FREQUENCY: counting, Role.SELECTION: np.ones(block.size)})
