"""Finds a label among a factor's levels, whichever container each of them came from."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from keyrows.sources.arrow_types import EXACT_INTEGERS
from keyrows.sources.cell_text import UNSIGNED_NUMBER
from keyrows.sources.printed import ISO_DATE, iso_text

_WHOLE = re.compile(r"[-+]?[0-9]{1,100}")
_NUMBER = re.compile(f"[-+]?{UNSIGNED_NUMBER}")
_DATE = re.compile(ISO_DATE)
_LARGEST_FLOAT32_FRACTION = 2**23


class LevelLookup:
    """A label is the level that equals it, or else the only level that means the same.

    So the number 7 finds "007", and "007" finds 7. But "7" never finds "007": text is as spelt.
    """

    def __init__(self, levels: Sequence[Any]) -> None:
        self._levels = list(levels)
        self._equal = {level: at for at, level in enumerate(levels)}

    def positions(self, labels: Sequence[Any]) -> list[int]:
        """The position of each label among the levels, or -1."""
        found = [self._equal.get(label, -1) for label in labels]
        missed = [i for i, at in enumerate(found) if at < 0 and labels[i] is not None]
        for i, meaning in zip(missed, _meanings([labels[i] for i in missed]), strict=True):
            found[i] = self._by_meaning(labels[i], meaning)
        if self._has_long_ids:  # a float that large may have been rounded from any of them
            for i, label in enumerate(labels):
                if _is_rounded(label) and not _is_rounded(self._levels[found[i]]):
                    found[i] = -1
        return found

    def _by_meaning(self, label: Any, meaning: Any) -> int:
        if isinstance(meaning, int) and not self._has_long_ids:
            meaning = float(meaning)
        alike = self._alike.get(meaning, [])
        if isinstance(label, str) and not isinstance(meaning, str):
            alike = [at for at in alike if not isinstance(self._levels[at], str)]
        elif not alike and isinstance(label, int | float) and self._computed:
            alike = [at for at, level in self._computed if abs(label - level) <= 2e-7 * abs(level)]
        return alike[0] if len(alike) == 1 else -1

    @cached_property
    def _alike(self) -> dict[Any, list[int]]:
        alike = defaultdict(list)
        for at, meaning in enumerate(_meanings(self._levels)):
            alike[meaning].append(at)
        return alike

    @cached_property
    def _computed(self) -> list[tuple[int, float]]:
        """Levels with a float32's rounding, as model files of 0.1.0 have for C(dose * 10)."""
        return [(at, level) for at, level in enumerate(self._levels) if _has_stray_digits(level)]

    @cached_property
    def _has_long_ids(self) -> bool:
        return any(isinstance(each, int) and abs(each) >= EXACT_INTEGERS for each in self._alike)


def _is_rounded(label: Any) -> bool:
    return isinstance(label, float) and abs(label) >= EXACT_INTEGERS


def _has_stray_digits(label: Any) -> bool:
    if not isinstance(label, float) or label.is_integer():
        return False
    return abs(label) < _LARGEST_FLOAT32_FRACTION and f"{label:.12g}" != f"{label:.15g}"


def _meanings(labels: Sequence[Any]) -> list[Any]:
    """Each label as the number that it spells, as a date in one spelling, or as itself."""
    dates = [label for label in labels if isinstance(label, str) and _DATE.match(label)]
    spelt = dict(zip(dates, iso_text(pa.array(dates)).to_pylist(), strict=True)) if dates else {}
    return [spelt.get(label) or _as_number(label) for label in labels]


def _as_number(label: Any) -> Any:
    if isinstance(label, str) and _NUMBER.fullmatch(label):
        label = int(label) if _WHOLE.fullmatch(label) else float(label)
    if not isinstance(label, float) or not abs(label) < EXACT_INTEGERS or label.is_integer():
        return label
    # Undo the stray digits that a cast from a decimal, or from a float32, leaves.
    is_float32 = abs(label) < _LARGEST_FLOAT32_FRACTION and float(np.float32(label)) == label
    return float(str(np.float32(label)) if is_float32 else f"{label:.15g}")
