"""Which absorbed levels have rows in more than one cluster."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from keyrows.absorbing.levels import Levels
from keyrows.arrays import Ints
from keyrows.jit import kernel
from keyrows.reductions.base import Reduction
from keyrows.reductions.block import Block, as_slice

_LOWEST, _HIGHEST = np.iinfo(np.int64).min, np.iinfo(np.int64).max
Ranges = dict[tuple[str, str], Ints]  # by clusters and factor: each level's least and greatest code


@dataclass(frozen=True)
class ClusterRanges(Reduction[Ranges]):
    """A level spans clusters if the least and the greatest cluster code of its rows differ."""

    levels: Sequence[Levels]
    clusters: Sequence[str]
    any_order = True

    def start(self) -> Ranges:
        return {
            (name, own.name): np.tile([_HIGHEST, _LOWEST], (own.count, 1))
            for name in self.clusters
            for own in self.levels
            if own.name != name
        }

    def add(self, state: Ranges, block: Block) -> Ranges:
        rows = as_slice(block.usable()) if state else slice(0)
        for (clusters, factor), ranges in state.items():
            _widen(block.groups[factor][rows], block.groups[clusters][rows], ranges)
        return state

    def merge(self, earlier: Ranges, later: Ranges) -> Ranges:
        for key, ranges in earlier.items():
            np.minimum(ranges[:, 0], later[key][:, 0], out=ranges[:, 0])
            np.maximum(ranges[:, 1], later[key][:, 1], out=ranges[:, 1])
        return earlier

    def spanning(self, state: Ranges) -> dict[str, list[int]]:
        """For each column of clusters, how many levels of each factor span several."""
        counts = {key: int(np.count_nonzero(own[:, 0] < own[:, 1])) for key, own in state.items()}
        return {
            name: [counts.get((name, own.name), 0) for own in self.levels] for name in self.clusters
        }


@kernel
def _widen(levels: Ints, codes: Ints, ranges: Ints) -> None:
    for i in range(len(levels)):
        level = np.uint64(levels[i])
        ranges[level, 0] = min(ranges[level, 0], codes[i])
        ranges[level, 1] = max(ranges[level, 1], codes[i])
