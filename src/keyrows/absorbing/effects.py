"""The estimated effects of an absorbed factor, under the labels of their levels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from keyrows.arrays import Floats, Ints, Mask
from keyrows.design import values
from keyrows.design.evaluation import Evaluator
from keyrows.design.identities import combined, identities, identities_of_labels
from keyrows.design.lookup import LevelLookup
from keyrows.design.terms import Term, columns_of_term, term_name
from keyrows.engines.base import Engine
from keyrows.errors import DataError
from keyrows.reductions.label_numbers import LabelNumbers
from keyrows.reductions.roles import NO_GROUP
from keyrows.sources.arrow_types import EXACT_INTEGERS, is_text
from keyrows.sources.base import Batch, Column, Reading, narrowed, pick_rows
from keyrows.sources.columns import type_of

_NO_SLACK = 1e-3  # the slacks of separate groups differ by at least a half


@dataclass(frozen=True, eq=False)
class Effects:
    term: Term
    parts: Sequence[Column | list[Any]]  # for each factor of the term, its label in each level
    values: Floats  # NaN for a level whose rows were dropped as singletons
    slack: Floats | None = None  # could be added to the effects without changing any fitted value

    @cached_property
    def labels(self) -> list[list[Any]]:
        """The labels as Python values. A million take a while, so they are made on first use."""
        return [own if isinstance(own, list) else _listed(own) for own in self.parts]

    def series(self) -> pd.Series:
        names, labels = [factor.label for factor in self.term], self.labels
        index = pd.MultiIndex.from_arrays(labels, names=names)
        index = index if len(names) > 1 else index.get_level_values(0)
        return pd.Series(self.values, index, name="effect").sort_index()

    def numbers(self, codes: Ints, batch: Batch | None, start: int) -> Ints:
        """The level with each of these identities. Given their rows, a new level is an error."""
        numbers = self._numbering.find(codes)
        if batch is None:
            return numbers
        doubtful = (numbers == NO_GROUP) | self._rounded(batch)
        if len(strays := np.flatnonzero(doubtful & (codes != NO_GROUP))):
            numbers[strays] = self._by_meaning(batch.take(strays), start + strays)
        return numbers

    def _rounded(self, batch: Batch) -> Mask:
        """The rows with a float so large that it may have been rounded from another level's ID."""
        rounded = np.zeros(batch.size, bool)
        for name in (own.node for own in self.term if isinstance(own.node, str)):
            if pa.types.is_floating(type_of(column := batch.columns[name])):
                rounded |= np.abs(values.numbers(name, column)) >= EXACT_INTEGERS
        return rounded

    @property
    def text_columns(self) -> list[str]:
        """The columns whose labels are text, which must not be read as numbers in new rows."""
        return [
            factor.node
            for factor, own in zip(self.term, self.parts, strict=True)
            if isinstance(factor.node, str)
            and (isinstance(own[0], str) if isinstance(own, list) else is_text(type_of(own)))
        ]

    @property
    def distinct(self) -> bool:
        return self._numbering.count == len(self.values)

    @cached_property
    def _identities(self) -> list[Ints]:
        return [
            identities_of_labels(own) if isinstance(own, list) else identities(own)
            for own in self.parts
        ]

    @cached_property
    def _numbering(self) -> LabelNumbers:
        return LabelNumbers(combined(self._identities))

    @cached_property
    def _lookups(self) -> list[tuple[LevelLookup, Ints]]:
        pairs = zip(self.labels, self._identities, strict=True)
        known = [dict(zip(labels, codes.tolist(), strict=True)) for labels, codes in pairs]
        return [(LevelLookup(list(own)), np.array([*own.values(), NO_GROUP])) for own in known]

    def _by_meaning(self, batch: Batch, rows: Ints) -> Ints:
        """The levels of labels that are stored otherwise than in the fit, as 7 is for "007"."""
        found = [values.labels(Evaluator(batch, {}).label_column(own.node)) for own in self.term]
        parts = [
            known[lookup.positions(labels)][codes]
            for (codes, labels), (lookup, known) in zip(found, self._lookups, strict=True)
        ]
        numbers = self._numbering.find(combined(parts))
        for at in np.flatnonzero(numbers == NO_GROUP)[:1]:
            level = ":".join(repr(labels[codes[at]]) for codes, labels in found)
            raise DataError(
                f"{term_name(self.term)} has the level {level} in row {rows[at]} (counting from "
                "0), which the fit never saw, so its effect is unknown."
            )
        return numbers


def labels_in(rows: Ints, term: Term, reading: Reading, engine: Engine) -> list[Column]:
    """For each factor of the term, its labels in these ascending rows."""
    names = columns_of_term(term)
    picked = pick_rows([narrowed(own, names) for own in reading.partitions], rows, engine)
    batch = Batch({name: _decoded(picked[name]) for name in names}, len(rows))
    return [Evaluator(batch, {}).label_column(own.node) for own in term]


def total_effect(
    absorbed: Sequence[Effects], groups: Sequence[Ints], batch: Batch | None = None, start: int = 0
) -> Floats:
    """The sum of each row's effects, or NaN if the fit does not determine it."""
    total, slack = np.zeros((2, len(groups[0])))
    for effects, codes in zip(absorbed, groups, strict=True):
        numbers = effects.numbers(codes, batch, start)
        total += np.where(numbers == NO_GROUP, np.nan, effects.values[numbers])
        if effects.slack is not None:
            slack += effects.slack[numbers]
    total[np.abs(slack) > _NO_SLACK] = np.nan
    return total


def _decoded(column: pa.ChunkedArray) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return pa.concat_arrays([chunk.dictionary_decode() for chunk in column.chunks])
    return column.combine_chunks()


def _listed(column: Column) -> list[Any]:
    codes, labels = values.labels(column)
    if all(
        isinstance(own, float) and own.is_integer() and abs(own) < EXACT_INTEGERS for own in labels
    ):
        labels = [int(own) for own in labels]
    return [labels[code] for code in codes.tolist()]
