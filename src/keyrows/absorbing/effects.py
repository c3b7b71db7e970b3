"""The estimated effects of an absorbed factor, under the labels of their levels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from keyrows.arrays import Floats, Ints
from keyrows.design import values
from keyrows.design.evaluation import Evaluator
from keyrows.design.identities import combined, identities, identities_of_labels
from keyrows.design.lookup import LevelLookup
from keyrows.design.terms import Term, columns_of_term, term_name
from keyrows.engines.base import Engine
from keyrows.errors import DataError
from keyrows.reductions.label_numbers import LabelNumbers
from keyrows.reductions.roles import NO_GROUP
from keyrows.sources.arrow_types import is_text
from keyrows.sources.base import Batch, Column, Reading, narrowed, pick_rows
from keyrows.sources.frames import type_of


@dataclass(frozen=True, eq=False)
class Effects:
    term: Term
    parts: Sequence[Column | list[Any]]  # for each factor of the term, its label in each level
    values: Floats  # NaN for a level whose rows were dropped as singletons

    @classmethod
    def of(
        cls, term: Term, rows: Ints, effects: Floats, reading: Reading, engine: Engine
    ) -> Effects:
        """`rows` has one row of each level, in ascending order."""
        names = columns_of_term(term)
        picked = pick_rows([narrowed(own, names) for own in reading.partitions], rows, engine)
        batch = Batch({name: _decoded(picked[name]) for name in names}, len(rows))
        return cls(term, [Evaluator(batch, {}).label_column(own.node) for own in term], effects)

    @cached_property
    def labels(self) -> list[list[Any]]:
        """The parts as Python values. A million take a while, so a fit does not wait for them."""
        return [own if isinstance(own, list) else _listed(own) for own in self.parts]

    def series(self) -> pd.Series:
        names, labels = [factor.label for factor in self.term], self.labels
        index = pd.MultiIndex.from_arrays(labels, names=names)
        index = index if len(names) > 1 else index.get_level_values(0)
        return pd.Series(self.values, index, name="effect").sort_index()

    def at(self, codes: Ints, batch: Batch | None = None, start: int = 0) -> Floats:
        """The effect for each of these identities. Given their rows, a new level is an error."""
        numbers = self._numbering.find(codes)
        if batch and len(strays := np.flatnonzero((numbers == NO_GROUP) & (codes != NO_GROUP))):
            numbers[strays] = self._by_meaning(batch.take(strays), start + strays)
        return np.where(numbers == NO_GROUP, np.nan, self.values[numbers])

    @property
    def text_columns(self) -> list[str]:
        """Those whose labels are text, which must not be read as numbers in new rows."""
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
        """For labels that are stored otherwise than in the fit, as 7 is for "007"."""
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


def _decoded(column: pa.ChunkedArray) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return pa.concat_arrays([chunk.dictionary_decode() for chunk in column.chunks])
    return column.combine_chunks()


def _listed(column: Column) -> list[Any]:
    codes, labels = values.labels(column)
    if all(isinstance(own, float) and own.is_integer() for own in labels):
        labels = [int(own) for own in labels]
    return [labels[code] for code in codes.tolist()]
