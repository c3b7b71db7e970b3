"""The leverage that absorbed effects give a cluster, when their levels span several clusters.

Year effects do so in a panel that is clustered by state. CR2 must count that leverage, or its
errors are too small when the clusters differ much in size, or when few of them are treated.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from keyrows.absorbing import meetings
from keyrows.absorbing.projection import Equations
from keyrows.absorbing.sums import Factors
from keyrows.arrays import Floats, Ints, ones
from keyrows.layout import ONE
from keyrows.models.absorbed import ClusterParts
from keyrows.plane import Plane
from keyrows.reductions.base import Reduction
from keyrows.reductions.block import Block, as_slice
from keyrows.reductions.label_numbers import LabelNumbers
from keyrows.reductions.roles import NO_GROUP
from keyrows.reductions.strips import vector
from keyrows.reductions.sweep import Center
from keyrows.table.table import Table

_LEVELS_AT_ONCE = 1 << 14  # whose meetings are copied


@dataclass(frozen=True)
class Spanning:
    """The absorbed factors as further columns of the design, for one column of clusters.

    They are the dummies of the small levels, and then of the large ones. If every large level lies
    within one cluster, its dummy makes no difference to CR2. It is then left out, and the other
    dummies are taken less their means in the large levels.
    """

    table: Table  # of the columns less their effects
    equations: Equations
    clusters: str
    large_is_nested: bool

    @property
    def width(self) -> int:
        large, small = self.equations.meetings.shape
        return small if self.large_is_nested else small + large

    def in_clusters(self, labels: Ints, plane: Plane) -> ClusterParts:
        summing = _SumInClusters(
            self.equations.factors,
            self.clusters,
            LabelNumbers(labels),
            Center(plane.center, plane.level),
            self.width,
        )
        sums = self.table.scan(summing)
        columns = sums.columns.reshape(len(labels), self.width, -1)
        products = sums.products.reshape(len(labels), self.width, self.width)
        every = np.arange(self.width)
        products[:, every, every] = columns[:, :, ONE]
        if self.large_is_nested:
            self._take_out_large(products, sums.cluster_of_large)
        products += np.tril(products, -1).transpose(0, 2, 1)
        whitener = self._whitener()
        columns = whitener.T @ columns
        return ClusterParts(
            scores=columns[:, :, -1] - columns[:, :, 1:-1] @ plane.slopes,
            with_columns=columns[:, :, :-1],
            curvatures=whitener.T @ products @ whitener,
        )

    def _take_out_large(self, products: Floats, cluster_of_large: Ints) -> None:
        table, weights = self.equations.meetings, self.equations.weights
        order = np.argsort(cluster_of_large, kind="stable")
        ends = np.searchsorted(cluster_of_large[order], np.arange(len(products) + 1))
        for own, start, stop in zip(products, ends, ends[1:], strict=False):
            out = (np.zeros_like(own), np.zeros((self.width, 0)))
            for first in range(start, stop, _LEVELS_AT_ONCE):
                large = order[first : min(first + _LEVELS_AT_ONCE, stop)]
                meetings.take_out_large(
                    table[large], weights[large], np.zeros((len(large), 0)), out
                )
            own -= out[0]

    def _whitener(self) -> Floats:
        """Turns the dummies into columns that are orthonormal over all rows."""
        equations = self.equations
        kept = np.flatnonzero(np.diag(equations.inverse))
        small = np.zeros((len(equations.inverse), len(kept)))
        small[kept] = np.linalg.cholesky(equations.inverse[np.ix_(kept, kept)])
        if self.large_is_nested:
            return small
        means, count = equations.meetings / equations.weights[:, None], len(equations.weights)
        large = [-means @ small, np.diag(equations.weights**-0.5)]
        return np.block([[small, np.zeros((len(small), count))], large])


@dataclass
class _Sums:
    """The first two have a row for each dummy in each cluster."""

    columns: Floats  # Σ w (1, x - center, y - center)
    products: Floats  # Σ w times each earlier dummy
    cluster_of_large: Ints


@dataclass(frozen=True)
class _SumInClusters(Reduction[_Sums]):
    factors: Factors
    clusters: str
    wanted: LabelNumbers
    center: Center
    width: int

    label = "Standard errors"
    any_order = True

    def start(self) -> _Sums:
        count = self.wanted.count * self.width
        return _Sums(
            columns=np.zeros((count, len(self.center.x) + 2)),
            products=np.zeros((count, self.width)),
            cluster_of_large=np.full(self.factors.large.count, NO_GROUP),
        )

    def add(self, state: _Sums, block: Block) -> _Sums:
        every_cluster, usable = self.wanted.find(block.groups[self.clusters]), block.usable()
        every_weight = ones(block.size) if (given := block.weights) is None else given
        positions = usable[every_cluster[as_slice(usable)] != NO_GROUP]
        for tile in block.compact_tiles(self.center, positions, weighted=False):
            rows = as_slice(tile.positions)
            (large, small), cluster = self.factors.numbers(block, rows), every_cluster[rows]
            weights, dummies = vector(every_weight[rows], len(large)), list(small)
            if self.width > self.factors.starts[-1]:
                dummies.append(large + self.factors.starts[-1])
            state.cluster_of_large[large] = cluster
            for f, own in enumerate(dummies):
                tile.add_by_group(weights, lines := cluster * self.width + own, state.columns)
                for earlier in dummies[:f]:
                    meetings.add_meetings(lines, earlier, weights, state.products)
        return state

    def merge(self, earlier: _Sums, later: _Sums) -> _Sums:
        earlier.columns += later.columns
        earlier.products += later.products
        np.maximum(earlier.cluster_of_large, later.cluster_of_large, out=earlier.cluster_of_large)
        return earlier
