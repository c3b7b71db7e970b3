"""Covariances that do not assume equal, independent errors."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from keyrows.arrays import Floats, Ints, Mask
from keyrows.design.table import Table
from keyrows.errors import DataError
from keyrows.linalg import Basis
from keyrows.reductions.base import Reduction
from keyrows.reductions.block import Block
from keyrows.reductions.gram import Summed
from keyrows.reductions.sweep import Center

_FULL_LEVERAGE = 1 - 1e-9


def sandwich(
    table: Table, basis: Basis, center: Floats, coefficients: Floats, scale: float, cov_type: str
) -> tuple[Floats, Mask, float]:
    """The covariance in whitened coordinates, the terms it cannot speak for, and its df."""
    rows, whitener = table.counts.usable, basis.whitener
    df = rows - basis.rank
    unsure = np.zeros(len(whitener), bool)
    if df <= 0:
        return np.full((basis.rank, basis.rank), np.nan), unsure, df
    scores = _Scores(Center(center, float(coefficients[0])), whitener, coefficients[1:])
    if cov_type == "cluster":
        _, sums = _summed_by_label(table.scan(_ClusterSums(scores)))
        count = len(sums)
        if count < 2:
            raise DataError("Clustered errors need at least two clusters.")
        return sums.T @ sums * count / (count - 1) * (rows - 1) / df, unsure, count - 1
    meat, lone = table.scan(_Meat(scores, jackknife=cov_type == "HC3"))
    if cov_type == "HC1":
        return meat * rows / df, unsure, df
    if lone.any():
        raw = whitener.copy()
        raw[0] -= center @ raw[1:]
        unsure = np.einsum("ij,ij->i", raw @ lone, raw) > 1e-9 * np.einsum("ij,ij->i", raw, raw)
    return meat + scale * lone, unsure, df


def squared_scores(table: Table, center: Center, whitener: Floats, slopes: Floats) -> Floats:
    """Σ e² u uᵀ, for the residuals of these slopes and the rows u that this whitener gives."""
    return table.scan(_Meat(_Scores(center, whitener, slopes), jackknife=False))[0]


@dataclass(frozen=True)
class _Scores:
    center: Center
    whitener: Floats
    slopes: Floats

    def __call__(self, block: Block) -> Iterator[tuple[Ints, Floats, Floats]]:
        """Tiles of positions, whitened rows and residuals, the last two times √w."""
        for positions, tile in block.tiles(self.center):
            yield positions, tile[:, :-1] @ self.whitener, tile[:, -1] - tile[:, 1:-1] @ self.slopes


class _Meat(Summed):
    """Σ e² u uᵀ, with e / (1 - h) for HC3; and apart from it, Σ u uᵀ over rows of leverage 1."""

    label = "Standard errors"

    def __init__(self, scores: _Scores, jackknife: bool) -> None:
        self.scores, self.jackknife = scores, jackknife

    def start(self) -> Floats:
        rank = self.scores.whitener.shape[1]
        return np.zeros((2, rank, rank))

    def add(self, state: Floats, block: Block) -> Floats:
        for _, u, residuals in self.scores(block):
            if self.jackknife:
                leverage = np.einsum("ij,ij->i", u, u)
                if (lone := leverage > _FULL_LEVERAGE).any():
                    state[1] += u[lone].T @ u[lone]
                residuals /= np.where(lone, np.inf, 1 - leverage)
            u *= residuals[:, None]
            state[0] += u.T @ u
        return state


_Labelled = tuple[Floats, Floats]


class _ClusterSums(Reduction[list[_Labelled]]):
    """Σ e u within each cluster. The state grows with the number of clusters, as it must."""

    label = "Standard errors"

    def __init__(self, scores: _Scores) -> None:
        self.scores = scores

    def start(self) -> list[_Labelled]:
        return []

    def add(self, state: list[_Labelled], block: Block) -> list[_Labelled]:
        assert block.clusters is not None
        for positions, u, residuals in self.scores(block):
            state.append((block.clusters[positions], u * residuals[:, None]))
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
