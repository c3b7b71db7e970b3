"""The pass that sums scores and curvature within clusters. Its state grows with their number."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from keyrows.arrays import Floats, Ints, contains, ones
from keyrows.inference.scores import Scored, Scores
from keyrows.jit import fast_kernel
from keyrows.reductions.base import Reduction
from keyrows.reductions.block import Block, as_slice
from keyrows.reductions.coded_tiles import AnyTile, CodedTile
from keyrows.reductions.label_numbers import LabelNumbers
from keyrows.reductions.tiles import add_rows_by_group
from keyrows.triangular import times_whitener

_SUMS = ("scores", "weights", "leverages", "curvatures")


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
    curvatures: Floats  # its share of the curvature: a lower triangle, row after row
    numbering: LabelNumbers = field(default_factory=LabelNumbers)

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
    by_look_up: bool  # whether the rows are coded, and their curvatures are whitened only later
    only: Ints | None = (
        None  # the ascending labels of the first grouping's clusters that are wanted
    )

    label = "Standard errors"
    any_order = True

    def start(self) -> list[ClusterTotals]:
        width, rank = self.scores.whitener.shape
        side = width if self.by_look_up else rank
        triangle = side * (side + 1) // 2
        return [
            ClusterTotals(
                scores=np.zeros((0, width)),
                weights=np.zeros((0, 2 * own.detailed)),
                leverages=np.zeros((0, 0)),
                curvatures=np.zeros((0, triangle * own.detailed)),
            )
            for own in self.groupings
        ]

    def add(self, state: list[ClusterTotals], block: Block) -> list[ClusterTotals]:
        labels = [grouping.labels(block) for grouping in self.groupings]
        among = None if self.only is None else contains(self.only, labels[0])
        for tile, scored in self.scores.tiles(block, among=among):
            for grouping, own, totals in zip(self.groupings, labels, state, strict=True):
                numbers = totals.numbering.numbers(own[as_slice(tile.positions)])
                self._make_room(totals)
                tile.add_by_group(scored.residual, numbers, totals.scores)
                if grouping.detailed:
                    self._add_curvature(totals, tile, scored, numbers)
        return state

    def _add_curvature(
        self, totals: ClusterTotals, tile: AnyTile, scored: Scored, numbers: Ints
    ) -> None:
        curvature, whole = scored.curvature, totals.curvatures.shape[1] > 0
        both = np.stack([ones(len(curvature)), scored.represented]).T
        add_rows_by_group(both, curvature, numbers, totals.weights)
        if whole and self.by_look_up:
            assert isinstance(tile, CodedTile)
            tile.add_triangles_by_group(curvature, numbers, totals.curvatures)
            return
        for rows, part in tile.parts(self.scores.rank):
            weights, own = curvature[as_slice(rows)], numbers[as_slice(rows)]
            if whole:
                order = np.argsort(own.astype(np.int16), kind="stable")  # a radix sort
                whitened = part.times(self.scores.metric.transform)
                _add_triangles(whitened, weights, order, own[order], totals.curvatures)
            else:
                along = part.times(self._to_contrasts)
                add_rows_by_group(np.square(along, out=along), weights, own, totals.leverages)

    def matrices(self, totals: ClusterTotals) -> Floats:
        """The curvatures as whole, whitened matrices."""
        whitener = self.scores.whitener
        side = len(whitener) if self.by_look_up else self.scores.rank
        matrices, (i, j) = np.empty((len(totals.curvatures), side, side)), np.tril_indices(side)
        matrices[:, i, j] = matrices[:, j, i] = totals.curvatures
        return whitener.T @ matrices @ whitener if self.by_look_up else matrices

    def merge(
        self, earlier: list[ClusterTotals], later: list[ClusterTotals]
    ) -> list[ClusterTotals]:
        for a, b in zip(earlier, later, strict=True):
            numbers = a.numbering.numbers(b.numbering.labels)
            self._make_room(a)
            if not (a.curvatures.shape[1] and b.curvatures.shape[1]):
                self.drop_matrices(a)
                self.drop_matrices(b)
            for name in _SUMS:
                getattr(a, name)[numbers] += getattr(b, name)[: len(numbers)]
        return self.finish(earlier)

    def finish(self, state: list[ClusterTotals]) -> list[ClusterTotals]:
        for totals in state:
            for name in _SUMS:
                setattr(totals, name, getattr(totals, name)[: totals.numbering.count])
        return state

    @cached_property
    def _to_contrasts(self) -> Floats:
        return times_whitener(self.scores.whitener, self.contrasts.T)

    def _make_room(self, totals: ClusterTotals) -> None:
        if (count := totals.numbering.count) > self.most_matrices:
            self.drop_matrices(totals)
        if count > len(totals.scores):
            totals.resize(count + count // 2)

    def drop_matrices(self, totals: ClusterTotals) -> None:
        if totals.curvatures.shape[1]:
            turned = self.matrices(totals) @ self.contrasts.T
            totals.leverages = np.einsum("gij,ji->gj", turned, self.contrasts, order="C")
            totals.curvatures = np.zeros((len(turned), 0))


@fast_kernel
def _add_triangles(u: Floats, factors: Floats, rows: Ints, numbers: Ints, sums: Floats) -> None:
    """The rows come sorted by cluster, so that most can be added four at a time."""
    at = 0
    while at < len(rows):
        four = at + 3 < len(rows) and numbers[at + 3] == numbers[at]
        target, others = sums[numbers[at]], int(four)
        i0, i1, i2, i3 = rows[at], rows[at + others], rows[at + 2 * others], rows[at + 3 * others]
        r0, r1, r2, r3 = u[i0], u[i1], u[i2], u[i3]
        w0, w1, w2, w3 = factors[i0], factors[i1] * four, factors[i2] * four, factors[i3] * four
        for i in range(len(r0)):
            f0, f1, f2, f3 = w0 * r0[i], w1 * r1[i], w2 * r2[i], w3 * r3[i]
            line = target[i * (i + 1) // 2 :]
            for j in range(i + 1):
                line[j] += f0 * r0[j] + f1 * r1[j] + f2 * r2[j] + f3 * r3[j]
        at += 1 + 3 * others
