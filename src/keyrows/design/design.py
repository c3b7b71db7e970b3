"""A formula with its levels and transforms fixed: the recipe that turns batches into blocks."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from keyrows import limits
from keyrows.arrays import Array, Ints, Mask
from keyrows.design.assembly import Assembly
from keyrows.design.coding import products, too_wide
from keyrows.design.evaluation import Evaluator, States
from keyrows.design.expressions import Call, Node, columns_of
from keyrows.design.products import Product
from keyrows.design.terms import Factor, Formula, Term, term_name
from keyrows.reductions.block import BLOCK_ROWS, Block
from keyrows.reductions.coded_matrix import AnyMatrix
from keyrows.reductions.matrix import Matrix, viewable
from keyrows.reductions.roles import Role, left_out
from keyrows.sources.arrays import column_names
from keyrows.sources.base import Batch

# Computed columns should still be in the cache when a kernel reads them, but each column of a
# block also costs some Python, so wide designs get larger blocks.
_FEWEST_CELLS, _MOST_CELLS, _GOOD_ROWS = 1 << 20, 1 << 22, 1 << 14


@dataclass(frozen=True)
class Design:
    formula: Formula
    states: States = field(default_factory=dict)
    weights: Mapping[Role, str] = field(default_factory=dict)  # the column of each kind
    clusters: tuple[str, ...] = ()

    @cached_property
    def plain(self) -> list[str] | None:
        """The names of the source's columns, if each term is just such a column. Else None."""
        nodes = [term[0].node for term in self.formula.terms if len(term) == 1]
        names = [node for node in nodes if isinstance(node, str)]
        if len(names) + self.formula.intercept > limits.DESIGN_COLUMNS:
            raise too_wide()
        return names if len(names) == len(self.formula.terms) else None

    @cached_property
    def products(self) -> list[Product]:
        return list(products(self.formula, self.states))

    @cached_property
    def assembly(self) -> Assembly:
        return Assembly(self.products)

    @cached_property
    def coded_columns(self) -> Mask:
        """Which of the design's columns a block holds as codes."""
        return (
            self.assembly.coded_columns if self.plain is None else np.zeros(len(self.plain), bool)
        )

    @cached_property
    def names(self) -> list[str]:
        """The names of the design's columns, without the intercept."""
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
    def value_factors(self) -> dict[Role, Factor]:
        """The expression behind each value that a row carries: response, offset and weights."""
        formula = self.formula
        factors = {Role.RESPONSE: formula.response, Role.OFFSET: formula.offset}
        factors |= {role: Factor.column(name) for role, name in self.weights.items()}
        return {role: factor for role, factor in factors.items() if factor}

    @cached_property
    def absorbed(self) -> dict[str, Term]:
        """The absorbed factors, by the names of their groups in a block.

        One that is also a column of clusters shares its groups. Other clashes get a prefix.
        """
        named = {}
        for term in self.formula.absorbed:
            name = term_name(term)
            taken = name in named or (name in self.clusters and term != (Factor.column(name),))
            named[f"| {name}" if taken else name] = term
        return named

    @cached_property
    def group_terms(self) -> dict[str, Term]:
        return {name: (Factor.column(name),) for name in self.clusters} | self.absorbed

    @cached_property
    def carried_columns(self) -> list[str]:
        """The source's columns behind the values and the groups."""
        nodes = [factor.node for factor in self.value_factors.values()]
        nodes += [factor.node for term in self.group_terms.values() for factor in term]
        return [name for node in nodes for name in columns_of(node)]

    @cached_property
    def columns(self) -> list[str]:
        """All of the source's columns that are in use."""
        return list(dict.fromkeys([*self.formula.columns, *self.carried_columns]))

    def complete_rows(self, evaluator: Evaluator) -> Mask | None:
        """The rows that will not be dropped, or None for all. It needs no levels or transforms."""
        dropped = evaluator.gaps(self.columns)
        weights = {role: evaluator.numbers(name) for role, name in self.weights.items()}
        for *_, mask in left_out(weights):
            dropped = mask if dropped is None else dropped | mask
        return None if dropped is None or not dropped.any() else ~dropped

    def blocks(self, batch: Batch, start: int) -> Iterator[Block]:
        """The batch as blocks of a size that suits a reduction."""
        if (x := self.view(batch)) is not None:
            carried = batch.only(self.carried_columns)
            for block in Block(start, x).slices():
                first = block.start - start
                yield self.block(carried.slice(first, first + block.size), block.start, block.x)
            return
        width = math.ceil(self.new_cells(batch)) + 1
        cells = min(max(_FEWEST_CELLS, _GOOD_ROWS * width), _MOST_CELLS)
        for block in self._blocks_of_height(min(cells // width, BLOCK_ROWS), batch, start):
            yield from block.slices()

    def tall_blocks(self, batch: Batch, start: int) -> Iterator[Block]:
        """The batch as blocks to keep in memory. Fewer of them cost less Python on each pass."""
        height = _MOST_CELLS // (math.ceil(self.new_cells(batch)) + 1)
        return self._blocks_of_height(height, batch, start)

    def _blocks_of_height(self, height: int, batch: Batch, start: int) -> Iterator[Block]:
        for first in range(0, batch.size, height):
            piece = batch.slice(first, first + height)
            yield self.block(piece, start + first, self.view(piece))

    def new_cells(self, batch: Batch | None) -> float:
        """How many floats' worth of memory a row of a block takes, beyond the batch's own."""

        def in_place(node: Node) -> bool:
            view = batch and isinstance(node, str) and Matrix.view([batch.columns[node]])
            return isinstance(view, Matrix) and view.step == view.like.itemsize == 8

        carried = sum(not in_place(factor.node) for factor in self.value_factors.values())
        if self.plain is None:
            own = self.assembly.new_cells(in_place)
        else:
            own = 0 if batch and self.view(batch) else len(self.plain)
        return own + carried + len(self.group_terms)

    def view(self, batch: Batch) -> Matrix | None:
        """The design's columns as a view of the batch, or None if they must be computed."""
        if not self.plain:
            return None
        if batch.matrix is None:
            return Matrix.view([batch.columns[name] for name in self.plain])
        return self._from_matrix(batch.matrix) if viewable(batch.matrix) else None

    def carries_views(self, batch: Batch) -> bool:
        """Whether the response and weights can be views of the batch too."""
        if self.group_terms or any(isinstance(f.node, Call) for f in self.value_factors.values()):
            return False
        views = [Matrix.view([batch.columns[name]]) for name in self.carried_columns]
        return all(view and view.like.dtype == np.float64 for view in views)

    def block(self, batch: Batch, start: int, x: AnyMatrix | None = None) -> Block:
        evaluator = Evaluator(batch, self.states)
        if x is None and self.plain and batch.matrix is not None:
            x = self._from_matrix(batch.matrix)
        elif x is None and self.plain is not None:
            x = Matrix.stack([evaluator.numbers(name) for name in self.plain], batch.size)
        elif x is None:
            x = self.assembly.matrix(evaluator)
        carried = {role: evaluator.numbers(own.node) for role, own in self.value_factors.items()}
        counts = carried.get(Role.FREQUENCY)
        if counts is not None and (fractional := np.floor(counts) < counts).any():
            carried[Role.FREQUENCY] = np.where(fractional, -1.0, counts)  # reported as a fault
        groups = {name: evaluator.groups(term) for name, term in self.group_terms.items()}
        return Block(start, x, carried, groups)

    def _from_matrix(self, matrix: Array) -> Matrix:
        positions = column_names(matrix.shape[1])
        if self.plain == list(positions):
            return Matrix.of(matrix)
        return Matrix.of(matrix).select(np.array([positions[name] for name in self.plain or ()]))
