"""The standard errors to expect from rows that are not yet measured."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from keyrows.arrays import Floats
from keyrows.inference.scores import FULL_LEVERAGE, independent_copies
from keyrows.measuring.rounds import Round
from keyrows.plane import shifted
from keyrows.reductions.block import Block
from keyrows.reductions.panels import Panels
from keyrows.reductions.roles import Role
from keyrows.reductions.rows import Rows
from keyrows.reductions.sweep import Center
from keyrows.table.table import Table

_PRIOR_ROWS = 30  # a coefficient's own scale counts for half when it rests on so many residuals


@dataclass(frozen=True)
class Forecast:
    """A coefficient's variance is φ Σ a² v over a sample, plus the table's own sampling variance.

    Here a is a row's influence on the coefficient, v is its variance under the pilot, and φ is a
    scale: the square of `sd` if that is given, and otherwise what the measured residuals show.
    """

    round: Round
    sd: float | None

    def variances(self, rows: Rows) -> Floats:
        """The coefficients' variances, once these weighted rows of the long table are measured."""
        study, sample = self.round.study, self._as_table(rows)
        variances = self._row_variances(rows) @ self._influence(rows, sample) ** 2
        variances = self._scales * variances + self._of_table
        names = np.array(["", *study.design.names], dtype=object)
        if sample.basis.aliased.any():
            variances[np.isin(names, study.lost_columns(study.long.of(rows)))] = np.inf
        return self._if_estimable(variances)

    def of_all_rows(self) -> Floats:
        """The variances if every row were measured, from the pool that stands for them."""
        rows = self._pool_rows
        influence = self._influence(rows, self._as_table(rows))
        own = self._row_variances(rows.without(Role.SELECTION)) / rows.values[Role.SELECTION]
        return self._if_estimable(self._scales * (own @ influence**2) + self._of_table)

    def _if_estimable(self, variances: Floats) -> Floats:
        return np.where(self.round.projection.solution.basis.kept, variances, np.nan)

    @cached_property
    def _pool_rows(self) -> Rows:
        return self.round.pool.rows.selected_with(1 / self.round.pool.probability)

    def _row_variances(self, rows: Rows) -> Floats:
        copies = independent_copies(rows)
        variances = self.round.sizes.variances(rows) / rows.values.get(Role.PRECISION, 1.0)
        return variances if copies is None else variances / copies

    def _as_table(self, rows: Rows) -> Table:
        """With the weights that the rows have in the long model's fit."""
        reweighted = self.round.pilot.long_model.reweighted
        return self.round.study.long.of(rows.without(Role.RESPONSE).map(reweighted))

    def _influence(self, rows: Rows, sample: Table) -> Floats:
        """How far a unit of each row's response moves each coefficient."""
        center, whitener = sample.origin.x, sample.basis.whitener
        derivative = self.round.projection.derivative(np.zeros(self.round.study.width), center)
        moves = _whitened(rows, sample) @ (derivative @ whitener).T
        return rows.weights_or_ones[:, None] * moves

    @cached_property
    def _scales(self) -> Floats:
        """φ for each coefficient: its sandwich over the pilot's figure, on the measured rows.

        Few residuals carry a rare level's, so each is shrunk towards the mean of them all.
        """
        study = self.round.study
        if self.sd is not None:
            # For events and counts, the variance is also the curvature that divides it.
            return np.full(
                study.width + 1, self.sd ** (-2 if study.model.dispersion_is_known else 2)
            )
        rows = study.require_measured()
        sample = self._as_table(rows)
        influence = self._influence(rows, sample)
        weights = rows.weights_or_ones * self.round.pilot.long_model.curvature(rows.block())
        leverage = weights * (_whitened(rows, sample) ** 2).sum(axis=1)
        copies = independent_copies(rows)
        copies = np.ones(len(rows)) if copies is None else copies
        leverage = leverage / copies
        seen = leverage < FULL_LEVERAGE
        residuals = (rows.response - self.round.pilot.long_model.mean(rows.block()))[seen]
        squares = influence[seen] ** 2
        found = residuals**2 / (1 - leverage[seen]) / copies[seen] @ squares
        expected = self._row_variances(rows)[seen, None] * squares
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = found / expected.sum(axis=0)
            counts = np.nan_to_num(expected.sum(axis=0) ** 2 / (expected**2).sum(axis=0))
        ratios = np.nan_to_num(ratios)
        common = ratios @ counts / counts.sum()
        scales = (ratios * counts + common * _PRIOR_ROWS) / (counts + _PRIOR_ROWS)
        # For events the pilot's own scale, 1, is as good a guess as the residuals': those rest on
        # a few surprises, which a first round has often yet to meet.
        events = study.model.name == "binomial" and np.isin(rows.response, (0, 1)).all()
        return np.sqrt(scales) if events else scales

    @cached_property
    def _of_table(self) -> Floats:
        """What the proxy explains is known for every row, but still varies from table to table."""
        projection, study = self.round.projection, self.round.study
        if self.sd is not None or not study.has_proxy:
            return np.zeros(study.width + 1)
        rows = self._pool_rows
        block = projection.long_model.predicted(study.width, rows.block())
        solution = projection.solution
        plane, whitener = solution.plane, solution.basis.whitener
        tile = Block(0, block.x).tile(Center(plane.center, 0.0))
        offset = 0.0 if rows.offset is None else rows.offset
        gaps = block.response - solution.model.mean(tile.z @ plane.coefficients + offset)
        influence = tile.z @ whitener @ shifted(whitener, -plane.center).T
        counted = rows.values[Role.SELECTION] * rows.values.get(Role.FREQUENCY, 1.0)
        assert rows.weights is not None
        return (rows.weights * gaps) ** 2 / counted @ influence**2


def _whitened(rows: Rows, sample: Table) -> Floats:
    z = Block(0, rows.block().x).tile(Center(sample.origin.x, 0.0)).z
    return Panels(sample.basis.whitener).times(z)
