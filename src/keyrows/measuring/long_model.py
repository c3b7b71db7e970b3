"""The long model, on the design and the proxy, and the user's model fitted to its predictions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from keyrows.arrays import Floats
from keyrows.layout import ONE_AND_X
from keyrows.measuring.designs import DerivedDesign
from keyrows.measuring.study import Study
from keyrows.models.base import Model, Solution
from keyrows.plane import Plane, shifted
from keyrows.reductions.block import Block
from keyrows.reductions.gram import Gram
from keyrows.reductions.roles import Role
from keyrows.reductions.rows import Rows
from keyrows.reductions.rules import Rule
from keyrows.reductions.sweep import Center
from keyrows.table.table import Table

_AT_LIMIT = 1e-12  # a predicted mean this near the edge of its range comes of separation
_LARGEST_ETA = 200.0  # beyond this, the square of a Poisson mean could overflow


@dataclass(frozen=True)
class LongModel:
    """A model with its coefficients on the columns of the long table."""

    model: Model
    plane: Plane

    def eta(self, block: Block) -> Floats:
        """The linear predictor, which is NaN for a row that is not usable."""
        block = replace(block, values={r: v for r, v in block.values.items() if r != Role.RESPONSE})
        eta = block.scores(Rule.linear(self.plane)) + self.plane.level
        return eta if block.offset is None else eta + block.offset

    def mean(self, block: Block) -> Floats:
        if self.model.name == "gaussian":
            return self.eta(block)
        mean = self.model.mean(np.minimum(self.eta(block), _LARGEST_ETA))
        # Exactly at the limit, so that a fit to these means sees the separation too.
        mean[mean < _AT_LIMIT] = 0.0
        if self.model.name == "binomial":
            mean[mean > 1 - _AT_LIMIT] = 1.0
        return mean

    def curvature(self, block: Block) -> Floats:
        """Under a canonical link, this is proportional to the response's variance."""
        eta = np.clip(np.nan_to_num(self.eta(block)), -_LARGEST_ETA, _LARGEST_ETA)
        curvature = self.model.curvature(self.model.mean(eta), eta)
        return np.ones(block.size) if curvature is None else np.maximum(curvature, 1e-100)

    def reweighted(self, block: Block) -> Block:
        return block.with_values({Role.WORKING: self.curvature(block)})

    def predicted(self, width: int, block: Block) -> Block:
        """The first `width` columns, with the prediction as their response."""
        block = block.with_values({Role.RESPONSE: self.mean(block)})
        return replace(block, x=block.x.select(np.arange(width)))


@dataclass(frozen=True)
class Projection:
    """The user's model, fitted to the long model's predictions."""

    long_model: LongModel
    long: Table
    predicted: Table
    solution: Solution
    adjustment: Floats | None = None  # the matrix that made the plane from the fitted one

    @classmethod
    def on_all_rows(
        cls, study: Study, long_model: LongModel, adjustment: Floats | None
    ) -> Projection:
        predict = partial(long_model.predicted, study.width)
        design = DerivedDesign.of(study.design, study.long.design, predict)
        predicted = Table.open(design, study.partitions, study.long.engine)
        return cls(long_model, study.long, predicted, study.model.solve(predicted), adjustment)

    @classmethod
    def on_sample(cls, study: Study, long_model: LongModel, rows: Rows) -> Projection:
        """Fitted to some rows of the long table, whose weights make them stand for all of it."""
        predicted = study.table_of(rows.map(partial(long_model.predicted, study.width)))
        return cls(long_model, study.long.of(rows), predicted, long_model.model.solve(predicted))

    def derivative(self, center: Floats, long_center: Floats) -> Floats:
        """J, the derivative of the coefficients in the long model's, each about its own center.

        The coefficients solve Σ w x (m − μ) = 0, where m is the long model's mean and μ their own.
        So J = (Σ w μ′ x xᵀ)⁻¹ Σ w m′ x zᵀ, where z is a row of the long table. If
        `long_center` is short, the coefficients of the later columns are taken as fixed.
        """
        own, about, count = self.solution.plane.center, self._products[0], len(long_center)
        derivative = shifted(self._derivative[:, : count + 1], center - own)
        return derivative + np.outer(derivative[:, 0], np.append(0, about[:count] - long_center))

    @cached_property
    def _derivative(self) -> Floats:
        """J about the centers of the solution and of the products."""
        whitener = self.solution.basis.whitener
        return whitener @ (whitener.T @ self._products[1])

    @cached_property
    def _products(self) -> tuple[Floats, Floats]:
        """The center about which z is taken, and Σ w m′ x zᵀ."""
        own, table = self.solution.plane.center, self.long
        about = np.concatenate([own, table.center.x[len(own) :]])
        if self.long_model.model.name != "gaussian":
            table = table.map(self.long_model.reweighted)
        products = table.scan(Gram(Center(about, 0.0)))[: len(own) + 1, ONE_AND_X]
        if self.adjustment is None:
            return about, products
        center = self.long_model.plane.center
        return center, products @ shifted(self.adjustment, about - center)
