"""A sample in which the rows near a plane are certain, and the others ever less likely."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from keyrows.arrays import Floats, Ints, Mask
from keyrows.hashing import uniform, uniforms
from keyrows.jit import kernel
from keyrows.reductions.base import Reduction
from keyrows.reductions.block import Block, as_slice
from keyrows.reductions.rows import Rows
from keyrows.reductions.sides import Placed
from keyrows.reductions.sweep import Center
from keyrows.reductions.tiles import Metric, Tile


class Drawn(NamedTuple):
    """Rows, each with its chance of being drawn, and its side of the plane."""

    rows: Rows
    chances: Floats  # 1 or more for a row that was certain
    below: Mask

    @classmethod
    def join(cls, pieces: list[Drawn]) -> Drawn:
        rows, chances, below = zip(*pieces, strict=True)
        return cls(Rows.join(rows), np.concatenate(chances), np.concatenate(below))

    def sorted(self) -> Drawn:
        index = self.rows.index
        return self if (index[1:] > index[:-1]).all() else self.take(np.argsort(index))

    def take(self, positions: Ints) -> Drawn:
        return Drawn(self.rows.take(positions), self.chances[positions], self.below[positions])


@dataclass(frozen=True)
class Leverages:
    """A row's leverages in two metrics, as two weighted sums of ((1, x - center) @ axes)²."""

    center: Floats
    axes: Floats
    scales: Floats  # a row for each metric

    def __call__(self, block: Block) -> Floats:
        both = np.zeros((2, block.size))
        for tile in block.compact_tiles(Center(self.center, 0.0), weighted=False):
            if isinstance(tile, Tile):
                own = self.scales @ np.square(tile.times(self.axes)).T
            else:
                own = np.array([tile.squared_lengths(metric) for metric in self._metrics])
            both[:, as_slice(tile.positions)] = own
        return both

    @cached_property
    def _metrics(self) -> list[Metric]:
        return [Metric(self.axes * np.sqrt(own)) for own in self.scales]


@dataclass
class Band:
    pieces: list[Drawn] = field(default_factory=list)
    halvings: int = 0


@dataclass(frozen=True)
class DrawBand(Reduction[Band]):
    """Draws each row with the chance (width · w s / |r|)^power + floor · w s', or 1 if less.

    s and s' are its `leverages`, or else both are `base` plus its extra. Whenever there are more
    than `most` rows, every chance is halved.
    """

    key: int
    width: float
    steep: bool  # whether the power is 3 rather than 1
    floors: tuple[float, float]  # above the plane, and below
    base: float
    leverages: Leverages | None
    most: int

    def start(self) -> Band:
        return Band()

    def add(self, state: Band, placed: Placed) -> Band:
        block, near, far, base = placed.block, placed.extra, placed.extra, self.base
        if self.leverages:
            (near, far), base = self.leverages(block), 0.0
        positions, chances = np.empty(block.size, np.int64), np.empty(block.size)
        rule = (self.width, self.steep, *self.floors, base, 0.5**state.halvings)
        rows = (placed.weights, placed.residuals, near, far)
        count = _draw(rows, rule, self.key, block.start, positions, chances)
        own = positions[:count]
        drawn = Drawn(Rows.of(block, own), chances[:count].copy(), placed.residuals[own] < 0)
        state.pieces.append(drawn)
        return self._bounded(state)

    def merge(self, earlier: Band, later: Band) -> Band:
        halvings = max(earlier.halvings, later.halvings)
        pieces = [self._thinned(own, halvings).pieces for own in (earlier, later)]
        return self._bounded(Band(pieces[0] + pieces[1], halvings))

    def _bounded(self, band: Band) -> Band:
        while sum(len(piece.chances) for piece in band.pieces) > self.most:
            band = self._thinned(band, band.halvings + 1)
        return band

    def _thinned(self, band: Band, halvings: int) -> Band:
        if halvings == band.halvings or not band.pieces:
            return Band(band.pieces, halvings)
        drawn = Drawn.join(band.pieces)
        drawn = drawn._replace(chances=drawn.chances * 0.5 ** (halvings - band.halvings))
        kept = np.flatnonzero(uniforms(self.key, drawn.rows.index) < drawn.chances)
        return Band([drawn.take(kept)], halvings)


_SURE = 2.0**40  # the greatest chance: a row on the plane survives any likely number of halvings


@kernel
def _draw(rows: tuple, rule: tuple, key: int, start: int, positions: Ints, chances: Floats) -> int:
    (weights, residuals, near, far), (width, steep, above, below, base, share) = rows, rule
    for i in range(len(weights)):
        ratio = width * weights[i] * (base + near[i]) / (abs(residuals[i]) + 1e-300)
        floor = below if residuals[i] < 0 else above
        chance = (ratio * ratio * ratio if steep else ratio) + floor * weights[i] * (base + far[i])
        chances[i] = share * (chance if chance < _SURE else _SURE)
    count = 0
    for i in range(len(weights)):
        if uniform(key, start + i) < chances[i]:
            positions[count], chances[count] = i, chances[i]
            count += 1
    return count
