"""A design whose factors stay codes, beside its columns of numbers.

A factor here is any set of columns of which at most one is not zero in each row: the dummies of a
term, or those dummies times one column of numbers, which is its multiplier.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from keyrows.arrays import Array, Floats, Ints
from keyrows.reductions import code_kernels
from keyrows.reductions.code_kernels import FIRST_COLUMN, MISSING, REFERENCE, UNDEFINED
from keyrows.reductions.matrix import Matrix, address, require_length


@dataclass(frozen=True, eq=False)
class Coding:
    """Where the numbers and the factors lie among the design's columns. All blocks share one."""

    width: int
    numbers: Ints  # the column of each number, ascending
    factors: Sequence[Ints]  # for each factor the column of each level, or -1 if it has none

    @cached_property
    def starts(self) -> Ints:
        """Of each factor's entries, which are its codes."""
        return np.cumsum([0, *(FIRST_COLUMN + len(own) for own in self.factors)])

    @cached_property
    def columns(self) -> Ints:
        """Of each entry, or -1."""
        lacking = np.full(FIRST_COLUMN, -1)
        return np.concatenate([part for own in self.factors for part in (lacking, own)])

    @cached_property
    def places(self) -> Ints:
        """The same, but a missing or undefined level shows in its factor's first column."""
        places, first = self.columns.copy(), [own[own >= 0].min() for own in self.factors]
        places[self.starts[:-1] + MISSING] = places[self.starts[:-1] + UNDEFINED] = first
        return places

    @cached_property
    def runs(self) -> list[Ints]:
        """The positions among the numbers of each set that lies side by side in the design."""
        breaks = np.flatnonzero(np.diff(self.numbers) > 1) + 1
        return [run for run in np.split(np.arange(len(self.numbers)), breaks) if len(run)]


@dataclass(frozen=True, slots=True)
class CodedMatrix:
    """It has the methods of a `Matrix`, and gives the same cells."""

    coding: Coding
    numbers: Matrix  # column by column, in float64
    codes: Ints  # the address of each factor's codes, which are uint16
    multipliers: Ints  # the address of each factor's multiplier, or 0
    owner: Any  # keeps the memory alive

    @classmethod
    def of(
        cls,
        coding: Coding,
        numbers: Matrix,
        codes: Sequence[Array],
        multipliers: Sequence[Floats | None],
    ) -> CodedMatrix:
        """Each code must be one of its factor's, and says so if the multiplier is not finite."""
        codes = [np.ascontiguousarray(own, np.uint16) for own in codes]
        values = [own if own is None else np.ascontiguousarray(own, float) for own in multipliers]
        for own in (*codes, *values):
            if own is not None:
                require_length(own, numbers.size)
        counts = {len(codes), len(values), len(coding.factors)}
        if len(counts) > 1 or numbers.width != len(coding.numbers) or numbers.step != 8:
            raise ValueError("These columns are not those of the coding.")
        at = [np.array([0 if a is None else address(a) for a in own]) for own in (codes, values)]
        return cls(coding, numbers, at[0], at[1], (codes, values))

    @classmethod
    def from_cells(cls, coding: Coding, cells: Floats) -> CodedMatrix:
        """From usable rows whose dummies are written out."""
        if cells.shape[1] != coding.width:
            raise ValueError("These columns are not those of the coding.")
        shape = (len(coding.factors), len(cells))
        codes, values = np.full(shape, REFERENCE, np.uint16), np.ones(shape)
        code_kernels.find_codes(cells, coding.starts, coding.columns, codes, values)
        numbers = Matrix.stack([cells[:, coding.numbers].T], len(cells))
        multipliers = [None if (own == 1).all() else own for own in values]
        return cls.of(coding, numbers, list(codes), multipliers)

    def __reduce__(self) -> tuple[Any, ...]:
        return Matrix.of, (self.take(np.arange(self.size)),)

    @property
    def size(self) -> int:
        return self.numbers.size

    @property
    def width(self) -> int:
        return self.coding.width

    @property
    def by_rows(self) -> bool:
        return True  # of the layouts that it can be copied to, this is the quicker

    @property
    def factors(self) -> tuple[Ints, ...]:
        """As the kernels take them."""
        return self.codes, self.multipliers, self.coding.starts, self.coding.columns

    def slice(self, start: int, stop: int) -> CodedMatrix:
        numbers, multipliers = self.numbers.slice(start, stop), self.multipliers
        multipliers = multipliers + 8 * start * (multipliers != 0)
        return CodedMatrix(self.coding, numbers, self.codes + 2 * start, multipliers, self.owner)

    def select(self, columns: Ints) -> AnyMatrix:
        """These ascending columns."""
        new = np.full(self.width + 1, -1)  # the last is for levels that have no column
        new[:-1][columns] = np.arange(len(columns))
        places, factors = new[self.coding.numbers], [new[own] for own in self.coding.factors]
        numbers = self.numbers.select(np.flatnonzero(places >= 0))
        if not (kept := [at for at, own in enumerate(factors) if own.max() >= 0]):
            return numbers
        coding = Coding(len(columns), places[places >= 0], [factors[at] for at in kept])
        return CodedMatrix(coding, numbers, self.codes[kept], self.multipliers[kept], self.owner)

    def beside(self, columns: Floats) -> CodedMatrix:
        added = self.width + np.arange(len(columns))
        numbers, width = np.append(self.coding.numbers, added), self.width + len(columns)
        coding = replace(self.coding, width=width, numbers=numbers)
        return replace(self, coding=coding, numbers=self.numbers.beside(columns))

    def take(self, positions: Ints, out: Floats | None = None) -> Floats:
        self.numbers.require_within(positions)
        out = np.empty((len(positions), self.width)) if out is None else out
        self.copy(positions, np.zeros(self.width), out, 0)
        return out

    def copy(self, positions: Ints, center: Floats, out: Floats, offset: int) -> None:
        require_length(center, self.width)
        self.numbers.require_within(positions)
        if len(out) != len(positions):
            raise ValueError(f"These rows do not fit an array of shape {out.shape}.")
        coding = self.coding
        out[:, offset : offset + self.width] = 0.0 - center
        for run in coding.runs:
            own = coding.numbers[run]
            self.numbers.select(run).write(positions, center[own], out, offset + int(own[0]))
        places = np.where(coding.places < 0, -1, coding.places + offset)
        code_kernels.add_cells(self.factors, positions, places, out)

    def first_gaps(self, positions: Ints) -> Ints:
        gaps = np.append(self.coding.numbers, -1)[self.numbers.first_gaps(positions)]
        code_kernels.first_gaps(self.factors, positions, self.coding.places, gaps)
        return gaps


AnyMatrix: TypeAlias = Matrix | CodedMatrix
