"""The pass that sums scores and curvature within clusters. Its state grows with their number."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from keyrows.arrays import Floats, Ints, Mask, contains, ones
from keyrows.inference.cluster_kernels import add_cluster_sums, add_curvatures, patch_places
from keyrows.inference.scores import Scored, Scores
from keyrows.reductions.base import Reduction
from keyrows.reductions.block import Block, as_slice
from keyrows.reductions.coded_tiles import AnyTile, CodedTile
from keyrows.reductions.label_numbers import LabelNumbers
from keyrows.reductions.matrix import Matrix
from keyrows.reductions.roles import NO_GROUP
from keyrows.reductions.tiles import add_rows_by_group
from keyrows.triangular import times_whitener

_SUMS = ("scores", "weights", "leverages", "curvatures")
_MOST_FOR_KERNEL = 320  # columns; with more, BLAS is the quicker way to the leverages


class Grouping(NamedTuple):
    """Rows are in one cluster if they agree in all of these columns."""

    columns: tuple[str, ...]
    detailed: bool  # whether to sum the curvature as well as the scores

    def labels(self, block: Block) -> Ints:
        first, *others = (block.groups[name] for name in self.columns)
        for codes in others:
            first = first * np.int64(0x2545F4914F6CDD1D) + codes  # a hash: it may wrap around
        return first


@dataclass
class ClusterTotals:
    """A row for each cluster. Of `leverages` and `curvatures`, at most one has any columns."""

    scores: Floats  # not whitened
    weights: Floats  # Σ curvature, and Σ curvature × the weight as part of a sample
    leverages: Floats  # the cluster's leverage along each contrast
    curvatures: Floats  # its share of the curvature: see `ClusterSums.matrices`
    numbering: LabelNumbers = field(default_factory=LabelNumbers)

    def arrays(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.scores, self.weights, self.leverages, self.curvatures

    def resize(self, count: int) -> None:
        for name in _SUMS:
            old = getattr(self, name)[:count]
            new = np.zeros((count, old.shape[1]))
            new[: len(old)] = old
            setattr(self, name, new)


@dataclass(frozen=True)
class ClusterSums(Reduction[list[ClusterTotals]]):
    """Keeps each cluster's whole curvature, until there prove to be over `most_matrices`."""

    scores: Scores
    groupings: Sequence[Grouping]
    contrasts: Floats
    most_matrices: int
    coded: bool  # whether the blocks hold factors as codes
    only: Ints | None = None  # the ascending labels of the first grouping's wanted clusters

    label = "Standard errors"
    any_order = True

    def start(self) -> list[ClusterTotals]:
        width = len(self.scores.whitener)
        length = self._places[1] if self.most_matrices else 0
        return [
            ClusterTotals(
                scores=np.zeros((0, width)),
                weights=np.zeros((0, 2 * own.detailed)),
                leverages=np.zeros((0, 0 if length else len(self.contrasts) * own.detailed)),
                curvatures=np.zeros((0, length * own.detailed)),
            )
            for own in self.groupings
        ]

    def add(self, state: list[ClusterTotals], block: Block) -> list[ClusterTotals]:
        labels = [grouping.labels(block) for grouping in self.groupings]
        among = None if self.only is None else contains(self.only, labels[0])
        if isinstance(block.x, Matrix) and self._raw:
            self._add_by_kernel(state, block, block.x, labels, among)
            return state
        for tile, scored in self.scores.tiles(block, among=among):
            for grouping, own, totals in zip(self.groupings, labels, state, strict=True):
                numbers = self._numbers(totals, own[as_slice(tile.positions)])
                tile.add_by_group(scored.residual, numbers, totals.scores)
                if grouping.detailed:
                    self._add_curvature(totals, tile, scored, numbers)
        return state

    def _add_by_kernel(
        self,
        state: list[ClusterTotals],
        block: Block,
        x: Matrix,
        labels: list[Ints],
        among: Mask | None,
    ) -> None:
        scored, center = self.scores.for_kernel(block), self.scores.plane.center
        if not block.all_usable:
            usable = ~np.isnan(scored[0].residual)
            among = usable if among is None else among & usable
        for own, totals in zip(labels, state, strict=True):
            numbers = self._numbers(
                totals, own if among is None else np.where(among, own, NO_GROUP)
            )
            add_cluster_sums(x, center, scored, numbers, self._to_contrasts, totals.arrays())

    def _add_curvature(
        self, totals: ClusterTotals, tile: AnyTile, scored: Scored, numbers: Ints
    ) -> None:
        curvature = scored.curvature
        both = np.stack([ones(len(curvature)), scored.represented]).T
        add_rows_by_group(both, curvature, numbers, totals.weights)
        if not totals.curvatures.shape[1]:
            for rows, along in tile.products(self._to_contrasts):
                squares = np.square(along, out=along)
                add_rows_by_group(squares, curvature[rows], numbers[rows], totals.leverages)
        elif self._raw and isinstance(tile, CodedTile):
            tile.add_triangles_by_group(curvature, numbers, totals.curvatures)
        else:
            for rows, u in tile.products(self.scores.metric.transform):
                own = Scored(*(figure[rows] for figure in scored))
                add_curvatures(u, own, numbers[rows], totals.curvatures)

    def matrices(self, curvatures: Floats) -> Floats:
        """Some clusters' curvatures as whole, whitened matrices."""
        whitener, places = self.scores.whitener, self._places[0]
        matrices = curvatures.take(places, axis=1)
        return whitener.T @ matrices @ whitener if self._raw else matrices

    def merge(
        self, earlier: list[ClusterTotals], later: list[ClusterTotals]
    ) -> list[ClusterTotals]:
        for a, b in zip(earlier, later, strict=True):
            numbers = self._numbers(a, b.numbering.labels)
            if not (a.curvatures.shape[1] and b.curvatures.shape[1]):
                self.drop_matrices(a)
                self.drop_matrices(b)
            for sums, more in zip(a.arrays(), b.arrays(), strict=True):
                add_rows_by_group(more[: len(numbers)], ones(len(numbers)), numbers, sums)
        return self.finish(earlier)

    def finish(self, state: list[ClusterTotals]) -> list[ClusterTotals]:
        for totals in state:
            for name in _SUMS:
                setattr(totals, name, getattr(totals, name)[: totals.numbering.count])
        return state

    @cached_property
    def _raw(self) -> bool:
        """Whether the curvatures are whitened only after they are summed."""
        narrow = len(self.scores.whitener) <= _MOST_FOR_KERNEL
        return self.scores.well_conditioned and (self.coded or narrow)

    @cached_property
    def _places(self) -> tuple[Ints, int]:
        """Where a row of `curvatures` holds each cell of the matrix, and that row's length."""
        side, rank = self.scores.whitener.shape
        if self._raw and self.coded:  # a lower triangle, row after row
            i, j = np.indices((side, side))
            high = np.maximum(i, j)
            return high * (high + 1) // 2 + np.minimum(i, j), side * (side + 1) // 2
        # The kernel puts a 1 before every row, even one that is whitened.
        places, length = patch_places(side if self._raw else rank + 1)
        return places if self._raw else places[1:, 1:], length

    @cached_property
    def _to_contrasts(self) -> Floats:
        return times_whitener(self.scores.whitener, self.contrasts.T)

    def _numbers(self, totals: ClusterTotals, labels: Ints) -> Ints:
        """Of these labels' clusters, which then have room for their sums."""
        numbers = totals.numbering.numbers(labels)
        if (count := totals.numbering.count) > self.most_matrices:
            self.drop_matrices(totals)
        if count > len(totals.scores):
            totals.resize(count + count // 2)
        return numbers

    def drop_matrices(self, totals: ClusterTotals) -> None:
        if totals.curvatures.shape[1]:
            turned = self.matrices(totals.curvatures) @ self.contrasts.T
            totals.leverages = np.einsum("gij,ji->gj", turned, self.contrasts, order="C")
            totals.curvatures = np.zeros((len(turned), 0))
