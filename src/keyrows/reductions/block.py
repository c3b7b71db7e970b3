"""Consecutive rows of the design, as a reduction gets them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, TypeVar

import numpy as np

from keyrows.arrays import Floats, Ints, Mask
from keyrows.layout import ONE, X, Y
from keyrows.reductions.coded_matrix import AnyMatrix, CodedMatrix
from keyrows.reductions.coded_tiles import AnyTile, CodedTile, tiles_of
from keyrows.reductions.roles import NO_GROUP, Carrier, Groups, Values
from keyrows.reductions.rules import DISTANCE, Rule
from keyrows.reductions.sieve import Sieve, Sifted
from keyrows.reductions.sweep import Center, Sums, sweep
from keyrows.reductions.tiles import Tile, tile_height

BLOCK_CELLS = 1 << 23  # large, so that the Python between two kernels costs nothing
BLOCK_ROWS = 1 << 17  # yet a block's scores stay in the cache
_TALL = 8  # times as many rows, for a reduction that makes no array as long as the block
_NARROW = 10  # up to this many columns, a loop along a row is too short to be quick
_ONLY_UNUSABLE = Sieve(np.inf, np.inf, 0.0, 0)
_Tile = TypeVar("_Tile", Tile, CodedTile)


@dataclass(frozen=True, slots=True)
class Block(Carrier):
    """The design has no column for the intercept.

    A row is usable if it is complete, finite and of positive weight.
    """

    start: int
    x: AnyMatrix
    values: Values = field(default_factory=dict)
    groups: Groups = field(default_factory=dict)
    all_usable: bool = False  # True if that is known already, which saves a read

    @property
    def size(self) -> int:
        return self.x.size

    def batches(self) -> Iterator[Block]:
        """Slices that are tall enough for any reduction. This makes a block a partition."""
        return self.slices(_TALL * BLOCK_ROWS)

    def slices(self, rows: int | None = None) -> Iterator[Block]:
        """Of at most so many rows, and by default of the size that most reductions should get."""
        height = min(rows or BLOCK_ROWS, BLOCK_CELLS // max(self.x.width, 1))
        if 0 < self.size <= height:
            return iter([self])
        return (self.slice(start, start + height) for start in range(0, self.size, height))

    def slice(self, start: int, stop: int) -> Block:
        stop = min(stop, self.size)
        carried = self.each_carried(lambda column: column[start:stop])
        return Block(self.start + start, self.x.slice(start, stop), *carried, self.all_usable)

    def with_values(self, values: Values) -> Block:
        """The same rows, with these values added or in place of their own."""
        return Block(self.start, self.x, {**self.values, **values}, self.groups, self.all_usable)

    def with_groups(self, groups: Groups) -> Block:
        return Block(self.start, self.x, self.values, {**self.groups, **groups}, self.all_usable)

    def known_usable(self) -> Block:
        return Block(self.start, self.x, self.values, self.groups, all_usable=True)

    def scores(self, rule: Rule) -> Floats:
        """A score for each row, NaN where the row is unusable."""
        return self._scored(rule, None)[0].scores

    def sifted(self, rule: Rule, sieve: Sieve) -> Sifted:
        """The usable rows whose scores pass the sieve. The other scores never leave the cache."""
        found, sums = self._scored(rule, sieve)
        if sums.count == self.size:
            return found
        usable = ~np.isnan(found.scores)
        return Sifted(found.positions[usable], found.scores[usable], found.total)

    def sweep(self, rule: Rule, center: Center | None) -> tuple[Floats, Sums]:
        """The scores, and the usable rows' sums. Those of the columns need a `center`."""
        found, sums = self._swept(rule, center, None)
        return found.scores, sums

    def _scored(self, rule: Rule, sieve: Sieve | None) -> tuple[Sifted, Sums]:
        """A sweep for the scores alone. The census overrides this, to get its sums as well."""
        return self._swept(rule, None, sieve)

    def _swept(self, rule: Rule, center: Center | None, sieve: Sieve | None) -> tuple[Sifted, Sums]:
        weights = self.present_weights()
        return sweep(self.x, self.y, weights, rule, center, sieve and sieve.for_kernel(self.start))

    def offer_sums(self, center: Center, sums: Sums) -> None:
        """Tell a census the sums of a block whose rows are all usable, which saves it a sweep."""

    def present_weights(self) -> Floats | None:
        """The weights, with zeros for the rows that lack a group or an offset."""
        weights = self.weights
        for present in () if self.all_usable else self._unswept_values_present():
            if not present.all():
                weights = np.where(present, 1.0 if weights is None else weights, 0.0)
        return weights

    def _unswept_values_present(self) -> Iterator[Mask]:
        """Which rows have each of the values that the sweep itself does not read."""
        yield from (codes != NO_GROUP for codes in self.groups.values())
        if self.offset is not None:
            yield np.isfinite(self.offset)

    def usable_mask(self) -> Mask | None:
        """Which rows are usable, or None if all are."""
        if self.all_usable:
            return None
        width = self.x.width
        any_rule = Rule(DISTANCE, np.zeros(width), np.ones(width))
        return usable_rows(self.size, *self._scored(any_rule, _ONLY_UNUSABLE), True)

    def usable_weights(self) -> Floats | None:
        """The weights with zeros for the unusable rows, or None if all are 1."""
        weights, usable = self.weights, self.usable_mask()
        if usable is None:
            return weights
        return np.where(usable, 1.0 if weights is None else weights, 0.0)

    def usable(self) -> Ints:
        """The positions of the usable rows."""
        mask = self.usable_mask()
        return np.arange(self.size) if mask is None else np.flatnonzero(mask)

    def tiles(self, center: Center, by_rows: bool = False, weighted: bool = True) -> Iterator[Tile]:
        """The usable rows, each tile overwriting the last.

        Tiles are laid out as the block is, which BLAS takes either way, unless `by_rows` or narrow.
        """
        return self.tiles_at(self.usable(), center, by_rows, weighted)

    def tiles_at(
        self, usable: Ints, center: Center, by_rows: bool = False, weighted: bool = True
    ) -> Iterator[Tile]:
        """The same for some usable rows, whose positions ascend."""
        width, weights = self.x.width + 2, self.weights if weighted else None
        space = np.empty(min(height := tile_height(width), len(usable)) * width)
        order: Literal["C", "F"] = "C" if by_rows or self._tiles_by_rows else "F"
        for first in range(0, len(usable), height):
            positions = usable[first : first + height]
            cells = space[: len(positions) * width].reshape((-1, width), order=order)
            yield self._fill(Tile(positions, cells), center, weights)

    def compact_tiles(
        self, center: Center, positions: Ints | None = None, weighted: bool = True
    ) -> Iterator[AnyTile]:
        """As `tiles_at`, for a caller that needs only their products: factors stay codes.

        A coded column whose center is not zero is written out, so most should have zero there.
        """
        positions = self.usable() if positions is None else positions
        if isinstance(self.x, CodedMatrix):
            return self.coded_tiles(center, positions, self.weights if weighted else None)
        return self.tiles_at(positions, center, weighted=weighted)

    def coded_tiles(
        self, center: Center, usable: Ints, weights: Floats | None
    ) -> Iterator[CodedTile]:
        assert isinstance(self.x, CodedMatrix)
        return (self._completed(own, center, weights) for own in tiles_of(self.x, center.x, usable))

    @property
    def _tiles_by_rows(self) -> bool:
        return self.x.by_rows and self.x.width > _NARROW

    def tile(self, center: Center) -> Tile:
        """All the usable rows as one tile."""
        usable = self.usable()
        cells = np.empty((len(usable), self.x.width + 2))
        return self._fill(Tile(usable, cells), center, self.weights)

    def _fill(self, tile: Tile, center: Center, weights: Floats | None) -> Tile:
        self.x.copy(tile.positions, center.x, tile.cells, X.start)
        return self._completed(tile, center, weights)

    def _completed(self, tile: _Tile, center: Center, weights: Floats | None) -> _Tile:
        """A tile whose x is filled in, with its ones, its y and its weights."""
        tile.cells[:, ONE], own = 1.0, as_slice(tile.positions)
        np.subtract(center.y if self.y is None else self.y[own], center.y, out=tile.cells[:, Y])
        if weights is not None:
            tile.scale(np.sqrt(weights[own], dtype=np.float64))
        return tile


def as_slice(positions: Ints) -> slice | Ints:
    """An index for ascending, distinct positions. It is a slice if they leave no gap."""
    unbroken = len(positions) and positions[-1] - positions[0] == len(positions) - 1
    return slice(positions[0], positions[-1] + 1) if unbroken else positions


def usable_rows(size: int, found: Sifted, sums: Sums, sifted: bool) -> Mask | None:
    """The rows that a sweep, with a sieve or without, found usable; or None if all are."""
    if sums.count == size:
        return None
    if not sifted:
        return ~np.isnan(found.scores)
    usable = np.ones(size, bool)
    usable[found.positions] = ~np.isnan(found.scores)
    return usable
