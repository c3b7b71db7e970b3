"""A formula with its levels and transforms fixed: the recipe that turns batches into blocks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from keyrows import limits
from keyrows.arrays import Array, Ints
from keyrows.design import values
from keyrows.design.coding import Product, products, too_wide
from keyrows.design.evaluation import Evaluator, States
from keyrows.design.expressions import Call, columns_of
from keyrows.design.terms import Formula
from keyrows.reductions.block import BLOCK_ROWS, Block
from keyrows.reductions.matrix import Matrix, viewable
from keyrows.sources.arrays import column_names
from keyrows.sources.base import Batch

# Computed columns should still be in the cache when a kernel reads them, but each column of a
# block also costs some Python, so wide designs get larger blocks.
_FEWEST_CELLS, _MOST_CELLS, _GOOD_ROWS = 1 << 20, 1 << 22, 1 << 14


@dataclass(frozen=True)
class Design:
    formula: Formula
    states: States = field(default_factory=dict)
    weights: tuple[str, ...] = ()  # columns whose product is the weight
    clusters: str | None = None

    @cached_property
    def plain(self) -> list[str] | None:
        """The source's columns, if the terms are just those."""
        nodes = [term[0].node for term in self.formula.terms if len(term) == 1]
        names = [node for node in nodes if isinstance(node, str)]
        if len(names) + self.formula.intercept > limits.DESIGN_COLUMNS:
            raise too_wide()
        return names if len(names) == len(self.formula.terms) else None

    @cached_property
    def products(self) -> list[Product]:
        return list(products(self.formula, self.states))

    @cached_property
    def names(self) -> list[str]:
        """Of the columns, without the intercept."""
        if self.plain is not None:
            return [term[0].label for term in self.formula.terms]
        return [name for product in self.products for name in product.names()]

    @cached_property
    def term_of_column(self) -> Ints:
        if self.plain is not None:
            return np.arange(len(self.plain))
        terms = np.array([product.term for product in self.products], np.int64)
        return np.repeat(terms, [product.width for product in self.products])

    @cached_property
    def side_columns(self) -> list[str]:
        response = columns_of(self.formula.response.node) if self.formula.response else []
        return [*response, *self.weights, *([self.clusters] if self.clusters else [])]

    def blocks(self, batch: Batch, start: int) -> Iterator[Block]:
        """The batch as blocks of a size that suits a reduction."""
        if (x := self.view(batch)) is not None:
            sides = batch.only(self.side_columns)
            for block in Block(start, x).batches():
                first = block.start - start
                yield self.block(sides.slice(first, first + block.size), block.start, block.x)
            return
        width = len(self.names) + 1
        cells = min(max(_FEWEST_CELLS, _GOOD_ROWS * width), _MOST_CELLS)
        height = min(cells // width, BLOCK_ROWS)
        for first in range(0, batch.size, height):
            yield self.block(batch.slice(first, first + height), start + first)

    def view(self, batch: Batch) -> Matrix | None:
        """The design's columns where they lie, if they need no work at all."""
        if not self.plain:
            return None
        if batch.matrix is None:
            return Matrix.view([batch.columns[name] for name in self.plain])
        return self._from_matrix(batch.matrix) if viewable(batch.matrix) else None

    def sides_in_place(self, batch: Batch) -> bool:
        """Whether the response and weights need no work either."""
        response = self.formula.response
        if self.clusters or len(self.weights) > 1 or (response and isinstance(response.node, Call)):
            return False
        views = [Matrix.view([batch.columns[name]]) for name in self.side_columns]
        return all(view and view.like.dtype == np.float64 for view in views)

    def block(self, batch: Batch, start: int, x: Matrix | None = None) -> Block:
        evaluator = Evaluator(batch, self.states)
        if x is None and self.plain and batch.matrix is not None:
            x = self._from_matrix(batch.matrix)
        elif x is None and self.plain is not None:
            x = Matrix.stack([evaluator.numbers(name) for name in self.plain], batch.size)
        elif x is None:
            x = Matrix.stack([product.columns(evaluator) for product in self.products], batch.size)
        response = self.formula.response
        y = evaluator.numbers(response.node) if response else None
        clusters = values.identities(batch.columns[self.clusters]) if self.clusters else None
        return Block(start, x, y, self._weights(evaluator), clusters)

    def _from_matrix(self, matrix: Array) -> Matrix:
        positions = column_names(matrix.shape[1])
        if self.plain == list(positions):
            return Matrix.of(matrix)
        return Matrix.of(matrix).select(np.array([positions[name] for name in self.plain or ()]))

    def _weights(self, evaluator: Evaluator) -> Array | None:
        weights = None
        for name in self.weights:
            own = evaluator.numbers(name)
            if weights is None:
                weights = own
            else:  # two negative weights must not cancel into a valid one
                weights = np.where((own < 0) | (weights < 0), -1.0, own * weights)
        return weights
