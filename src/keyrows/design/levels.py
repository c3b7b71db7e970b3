"""The levels of a factor: which there are, in what order, and when there are too many."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from keyrows import limits
from keyrows.arrays import Array, Mask
from keyrows.design.terms import Factor
from keyrows.errors import DataError, FormulaError, LimitError, listing

_DATE = re.compile(r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d)([ T].*)?")
_FEWEST_IDS = 10  # fewer distinct values than this are never taken for IDs


@dataclass
class Seen:
    used: dict[Any, bool] = field(default_factory=dict)  # whether a level is in a usable row
    declared: dict[Any, None] = field(default_factory=dict)  # in an ordered type's order
    rows: int = 0


@dataclass(frozen=True)
class Levels:
    factor: Factor
    kind: pa.DataType | None  # of the column, if the factor is one
    bare: bool  # it is a text column outside C()
    unnamed: bool  # and only `.` brought it in
    options: dict[str, Any]

    def summarise(self, codes: Array, values: list[Any], usable: Mask | None) -> Seen:
        # The last slot takes the missing, whose code is -1.
        anywhere, in_use = np.zeros((2, len(values) + 1), bool)
        in_use[codes if usable is None else codes[usable]] = True
        if usable is not None:
            anywhere[codes[~usable]] = True
        found = np.flatnonzero((anywhere | in_use)[:-1])
        seen = Seen({values[code]: bool(in_use[code]) for code in found}, rows=len(codes))
        if getattr(self.kind, "ordered", False):
            seen.declared = dict.fromkeys(values)
        sample = list(seen.used)[:20]
        if self.bare and sample and all(isinstance(v, str) and _DATE.fullmatch(v) for v in sample):
            raise date_error(self.factor)
        return self._checked(seen)

    def merge(self, a: Seen, b: Seen) -> Seen:
        for value, used in b.used.items():
            a.used[value] = used or a.used.get(value, False)
        return self._checked(Seen(a.used, a.declared | b.declared, a.rows + b.rows))

    def _checked(self, seen: Seen) -> Seen:
        if self.unnamed and len(seen.used) > limits.UNNAMED_FACTOR_LEVELS:
            raise self._id_error(f"over {limits.UNNAMED_FACTOR_LEVELS:,} distinct values")
        if len(seen.used) > limits.FACTOR_LEVELS:
            raise LimitError(
                f"{self.factor.label!r} has more levels than the limit of "
                f"{limits.FACTOR_LEVELS:,}. Leave it out, or group its values."
            )
        return seen

    def conclude(self, seen: Seen) -> dict[str, Any]:
        if self.unnamed and len(seen.used) >= max(_FEWEST_IDS, seen.rows / 2):
            raise self._id_error(f"{len(seen.used):,} distinct values in {seen.rows:,} rows")
        levels = [value for value, used in seen.used.items() if used]
        # Only an ordered type has an order that every container keeps.
        order = self.options.get("levels") or list(seen.declared) or sorted(levels)
        if not isinstance(order, list | tuple):
            raise FormulaError(f"levels must be a list in {self.factor.label}.")
        if stray := sorted(set(levels) - set(order)):
            raise DataError(f"{self.factor.label} does not list the level(s) {listing(stray)}.")
        levels = [value for value in dict.fromkeys(order) if seen.used.get(value)]
        if self.kind is not None and pa.types.is_floating(self.kind):
            levels = [float(value) for value in levels]  # some batches may hold integers
        left_out = sorted(value for value, used in seen.used.items() if not used)
        return {"levels": levels, "left_out": left_out}

    def _id_error(self, evidence: str) -> DataError:
        code = self.factor.code
        return DataError(
            f"Column {self.factor.label!r} is text with {evidence}, like an ID. "
            f'Leave it out with ". - {code}", or name it to use it as a factor: ". + {code}".'
        )


def date_error(factor: Factor) -> DataError:
    code = factor.code
    return DataError(
        f'Column {factor.label!r} holds dates or times. Leave it out with ". - {code}", and to '
        f"use it add days({code}) for a trend, or C(month({code})) or C({code}) for a factor."
    )
