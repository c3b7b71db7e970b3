"""The design with a proxy's columns added, and the design whose response they predict."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from keyrows.arrays import Ints, Mask
from keyrows.design.design import Design
from keyrows.measuring.wild_values import Ordinary
from keyrows.reductions.block import Block
from keyrows.reductions.coded_matrix import AnyMatrix
from keyrows.sources.base import Batch

_MISSING = "the proxy is missing"


@dataclass(frozen=True, kw_only=True)
class LongDesign(Design):
    """The model's columns, then the proxy's, and last a flag for the rows that lack the proxy.

    Such a row has zeros in the proxy's columns. To drop it would change what the model estimates.
    A row also lacks the proxy if one of its values is outside the `ordinary` range.
    """

    short: Design
    proxy: Design
    ordinary: tuple[Ordinary, ...]

    @classmethod
    def of(cls, short: Design, proxy: Design, ordinary: tuple[Ordinary, ...]) -> LongDesign:
        formula = short.formula.with_terms(short.formula.terms + proxy.formula.terms)
        states = {**proxy.states, **short.states}
        parts = (formula, states, short.weights, short.clusters)
        return cls(*parts, short=short, proxy=proxy, ordinary=ordinary)

    @property
    def doubts(self) -> list[str]:
        """About the first column with wild values. Later ones often repeat the same rows."""
        return [own.describe(self.proxy.names[own.column]) for own in self.ordinary[:1]]

    @cached_property
    def names(self) -> list[str]:
        return [*self.short.names, *self.proxy.names, _MISSING]

    @cached_property
    def term_of_column(self) -> Ints:
        own = len(self.short.formula.terms) + self.proxy.term_of_column
        return np.concatenate([self.short.term_of_column, own, own[-1:]])

    @cached_property
    def coded_columns(self) -> Mask:
        return np.pad(self.short.coded_columns, (0, len(self.proxy.names) + 1))

    def new_cells(self, batch: Batch | None) -> float:
        return self.short.new_cells(batch) + len(self.proxy.names) + 1

    def view(self, batch: Batch) -> None:
        return None

    def block(self, batch: Batch, start: int, x: AnyMatrix | None = None) -> Block:
        block = self.short.block(batch, start, self.short.view(batch))
        added = np.empty((len(self.proxy.names) + 1, batch.size))
        self.proxy.block(batch, start).x.take(np.arange(batch.size), added[:-1].T)
        missing = np.isnan(added[:-1]).any(axis=0)
        for own in self.ordinary:
            missing |= own.excludes(added[own.column])
        added[-1] = missing
        added[:-1, missing] = 0.0
        return replace(block, x=block.x.beside(added))


@dataclass(frozen=True, kw_only=True)
class DerivedDesign(Design):
    """A design whose blocks are made from those of another, which may have other columns."""

    source: Design
    derive: Callable[[Block], Block]

    @classmethod
    def of(cls, like: Design, source: Design, derive: Callable[[Block], Block]) -> DerivedDesign:
        parts = (like.formula, like.states, like.weights, like.clusters)
        return cls(*parts, source=source, derive=derive)

    def new_cells(self, batch: Batch | None) -> float:
        return self.source.new_cells(batch) + 1

    def view(self, batch: Batch) -> None:
        return None

    def block(self, batch: Batch, start: int, x: AnyMatrix | None = None) -> Block:
        return self.derive(self.source.block(batch, start))
