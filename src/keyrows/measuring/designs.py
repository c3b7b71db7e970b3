"""The design with a proxy's columns added, and the design whose response they predict."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from keyrows.arrays import Floats, Ints
from keyrows.design.design import Design
from keyrows.reductions.block import Block
from keyrows.reductions.matrix import Matrix
from keyrows.sources.base import Batch

_MISSING = "the proxy is missing"


@dataclass(frozen=True, kw_only=True)
class LongDesign(Design):
    """The model's columns, then the proxy's, and last a flag for the rows that lack the proxy.

    Such a row has zeros in the proxy's columns. To drop it would change what the model estimates.
    """

    short: Design
    proxy: Design

    @classmethod
    def of(cls, short: Design, proxy: Design) -> LongDesign:
        formula = short.formula.with_terms(short.formula.terms + proxy.formula.terms)
        states = {**proxy.states, **short.states}
        return cls(formula, states, short.weights, short.clusters, short=short, proxy=proxy)

    @cached_property
    def names(self) -> list[str]:
        return [*self.short.names, *self.proxy.names, _MISSING]

    @cached_property
    def term_of_column(self) -> Ints:
        own = len(self.short.formula.terms) + self.proxy.term_of_column
        return np.concatenate([self.short.term_of_column, own, own[-1:]])

    def view(self, batch: Batch) -> None:
        return None

    def block(self, batch: Batch, start: int, x: Matrix | None = None) -> Block:
        block = self.short.block(batch, start, self.short.view(batch))
        added = np.empty((len(self.proxy.names) + 1, batch.size))
        self.proxy.block(batch, start).x.take(np.arange(batch.size), added[:-1].T)
        added[-1] = missing = np.isnan(added[:-1]).any(axis=0)
        added[:-1, missing] = 0.0
        return replace(block, x=_beside(block.x, added))


@dataclass(frozen=True, kw_only=True)
class DerivedDesign(Design):
    """A design whose blocks are made from those of another, which may have other columns."""

    source: Design
    derive: Callable[[Block], Block]

    @classmethod
    def of(cls, like: Design, source: Design, derive: Callable[[Block], Block]) -> DerivedDesign:
        parts = (like.formula, like.states, like.weights, like.clusters)
        return cls(*parts, source=source, derive=derive)

    def view(self, batch: Batch) -> None:
        return None

    def block(self, batch: Batch, start: int, x: Matrix | None = None) -> Block:
        return self.derive(self.source.block(batch, start))


def _beside(x: Matrix, columns: Floats) -> Matrix:
    """x and these further columns. x is copied only if it is laid out otherwise than they are."""
    added = Matrix.stack([columns], x.size)
    if (x.step, x.like.dtype) != (added.step, added.like.dtype):
        own = np.empty((x.width, x.size))
        x.take(np.arange(x.size), own.T)
        return Matrix.stack([own, columns], x.size)
    addresses = np.concatenate([x.addresses, added.addresses])
    return replace(added, addresses=addresses, like=np.zeros(len(addresses)), owner=(x, added))
