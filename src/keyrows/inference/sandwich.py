"""Covariances that do not assume equal, independent errors."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Floats, Ints, Mask
from keyrows.errors import DataError
from keyrows.models.base import Model, Solution
from keyrows.plane import Plane, shifted
from keyrows.reductions.base import Reduction
from keyrows.reductions.block import Block, as_slice
from keyrows.reductions.gram import Summed
from keyrows.reductions.sweep import Center
from keyrows.table.table import Table

_FULL_LEVERAGE = 1 - 1e-9


def sandwich(
    table: Table, model: Model, solution: Solution, scale: float, cov_type: str
) -> tuple[Floats, Mask, float]:
    """The covariance in whitened coordinates, the terms it cannot speak for, and its df."""
    rows, basis = table.counts.usable, solution.basis
    df, lacks_error = rows - basis.rank, np.zeros(len(basis.kept), bool)
    if df <= 0:
        return np.full((basis.rank, basis.rank), np.nan), lacks_error, df
    scores = Scores(model, solution.plane, basis.whitener)
    if cov_type == "cluster":
        _, sums = _summed_by_label(table.scan(_ClusterSums(scores)))
        count = len(sums)
        if count < 2:
            raise DataError("Clustered errors need at least two clusters.")
        return sums.T @ sums * count / (count - 1) * (rows - 1) / df, lacks_error, count - 1
    meat, lone = table.scan(_Meat(scores, jackknife=cov_type == "HC3"))
    if cov_type == "HC1":
        return meat * rows / df, lacks_error, df
    if lone.any():
        raw = shifted(basis.whitener, -solution.plane.center)
        share = np.einsum("ij,ij->i", raw @ lone, raw)
        lacks_error = share > 1e-9 * np.einsum("ij,ij->i", raw, raw)
    return meat + scale * lone, lacks_error, df


@dataclass(frozen=True)
class Scores:
    """A row's score is its whitened design u times w times its residual."""

    model: Model
    plane: Plane
    whitener: Floats

    def __call__(self, block: Block) -> Iterator[tuple[Ints, Floats, Floats, Floats | float]]:
        """Tiles of positions, u, w times the residual, and w times the curvature."""
        weights = block.weights
        for tile in block.tiles(Center(self.plane.center, 0.0), weighted=False):
            eta = tile.z @ self.plane.coefficients
            if block.offset is not None:
                eta += block.offset[as_slice(tile.positions)]
            w = 1.0 if weights is None else weights[as_slice(tile.positions)]
            curvature = self.model.curvature(tile.y, eta)
            pull = w * self.model.residual(tile.y, eta)
            yield (
                tile.positions,
                tile.z @ self.whitener,
                pull,
                w if curvature is None else w * curvature,
            )


def squared_scores(table: Table, scores: Scores) -> Floats:
    return table.scan(_Meat(scores, jackknife=False))[0]


class _Meat(Summed):
    """The scores' cross products; and apart from them, the curvature of rows of leverage 1."""

    label = "Standard errors"

    def __init__(self, scores: Scores, jackknife: bool) -> None:
        self.scores, self.jackknife = scores, jackknife

    def start(self) -> Floats:
        rank = self.scores.whitener.shape[1]
        return np.zeros((2, rank, rank))

    def add(self, state: Floats, block: Block) -> Floats:
        for _, u, pull, stiffness in self.scores(block):
            if self.jackknife:
                leverage = stiffness * np.einsum("ij,ij->i", u, u)
                if (lone := leverage > _FULL_LEVERAGE).any():
                    state[1] += u[lone].T @ (u.T * stiffness).T[lone]
                pull /= np.where(lone, np.inf, 1 - leverage)
            u *= pull[:, None]
            state[0] += u.T @ u
        return state


_Labelled = tuple[Ints, Floats]


class _ClusterSums(Reduction[list[_Labelled]]):
    """Σ e u within each cluster. The state grows with the number of clusters, as it must."""

    label = "Standard errors"

    def __init__(self, scores: Scores) -> None:
        self.scores = scores

    def start(self) -> list[_Labelled]:
        return []

    def add(self, state: list[_Labelled], block: Block) -> list[_Labelled]:
        (clusters,) = block.groups.values()
        for positions, u, pull, _ in self.scores(block):
            state.append((clusters[positions], u * pull[:, None]))
        # Summing only when the rest outgrows the sums keeps the total work linear.
        if state and sum(len(labels) for labels, _ in state) > 2 * len(state[0][0]):
            return self.finish(state)
        return state

    def merge(self, earlier: list[_Labelled], later: list[_Labelled]) -> list[_Labelled]:
        return self.finish(earlier + later)

    def finish(self, state: list[_Labelled]) -> list[_Labelled]:
        return [_summed_by_label(state)] if state else state


def _summed_by_label(pieces: list[_Labelled]) -> _Labelled:
    from scipy.sparse import csr_array  # late, to spare the command's start

    labels, codes = np.unique(np.concatenate([own for own, _ in pieces]), return_inverse=True)
    membership = csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
    return labels, membership @ np.concatenate([sums for _, sums in pieces])
