"""Finds labels that differ only in case, spaces or Unicode form, and so may mean the same."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keyrows.design import values
from keyrows.design.identities import identities
from keyrows.engines.base import Engine
from keyrows.reductions.base import Reduction
from keyrows.reductions.label_numbers import LabelNumbers
from keyrows.sources.base import HeldPartition, Reading, in_pieces
from keyrows.sources.categories import value_type
from keyrows.sources.columns import type_of

_INVISIBLE = re.compile("[\u00ad\u200b\u2060\ufeff]")


def lookalike_doubts(name: str, labels: Iterable[Any]) -> list[str]:
    """A warning if some of these labels look alike."""
    by_meaning = defaultdict(list)
    for label in labels:
        if isinstance(label, str):
            by_meaning[_folded(label)].append(label)
    if not (groups := [group for group in by_meaning.values() if len(group) > 1]):
        return []
    # Escapes are the only way to show how two forms of one letter differ.
    shown = "; ".join(" and ".join(map(ascii, group[:4])) for group in groups[:4])
    more = f", and {len(groups) - 4:,} more" if len(groups) > 4 else ""
    return [
        f"Levels of {name} that differ only in case, spaces or Unicode form are kept apart: "
        f"{shown}{more}. If they mean the same, spell them alike."
    ]


def suspects(column: Any) -> list[str]:
    """Those labels of a column that may look like another. It is quick for millions of them."""
    if not _holds_strings(type_of(column)):
        return []
    labels = _distinct(column)
    folded, unusual = pc.ascii_lower(labels), pc.invert(pc.ascii_is_printable(labels))
    if unusual.true_count:
        others = pa.array(map(_folded, labels.filter(unusual).to_pylist()), labels.type)
        folded = pc.replace_with_mask(folded, unusual, others)
    meanings = LabelNumbers().numbers(identities(pc.replace_substring(folded, " ", ""))) + 1
    return sorted(labels.filter(np.bincount(meanings)[meanings] > 1).to_pylist())


def suspects_in(name: str, reading: Reading, engine: Engine) -> list[str]:
    """The `suspects` of a whole column. Text takes a pass."""
    if not _holds_strings(reading.types[name]):
        return []
    found = engine.scan(_Listing(name), reading.only([name]).partitions, in_pieces, 1)
    return suspects(pa.chunked_array(found.labels, pa.large_string()).combine_chunks())


def _holds_strings(kind: pa.DataType) -> bool:
    return value_type(kind) in (pa.string(), pa.large_string())


def _folded(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", _INVISIBLE.sub("", label)).casefold().split())


def _distinct(column: Any, known: LabelNumbers | None = None) -> pa.Array:
    """The column's labels, each once, without those that are `known`. It adds them to those."""
    if isinstance(column, pa.DictionaryArray):
        levels = column.dictionary
        column = levels.filter(values.occurring(values.codes_of(column), len(levels)))
    known = known or LabelNumbers()
    before, numbers = known.count, known.numbers(identities(column))
    new, rows = np.flatnonzero(numbers >= before), np.empty(known.count - before, np.int64)
    rows[numbers[new] - before] = new
    return column.take(rows).cast(pa.large_string())


@dataclass
class _Listed:
    known: LabelNumbers = field(default_factory=LabelNumbers)
    labels: list[pa.Array] = field(default_factory=list)


@dataclass(frozen=True)
class _Listing(Reduction[_Listed]):
    name: str
    label = "Listing labels"

    def start(self) -> _Listed:
        return _Listed()

    def add(self, state: _Listed, block: HeldPartition) -> _Listed:
        if _holds_strings(type_of(column := block.batch.columns[self.name])):  # unless it is blank
            state.labels.append(_distinct(column, state.known))
        return state

    def merge(self, earlier: _Listed, later: _Listed) -> _Listed:
        earlier.labels += [_distinct(labels, earlier.known) for labels in later.labels]
        return earlier
