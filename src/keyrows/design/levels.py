"""The levels of a factor: which there are, in what order, and when there are too many."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from keyrows import limits
from keyrows.arrays import Array, Mask
from keyrows.design import mistakes
from keyrows.design.expressions import TESTS, Call, columns_of, is_call
from keyrows.design.lookalikes import lookalike_doubts
from keyrows.design.lookup import LevelLookup
from keyrows.design.terms import Factor, Formula
from keyrows.design.values import occurring
from keyrows.errors import DataError, FormulaError, LimitError, listing
from keyrows.sources.categories import LostOrder, is_ordered, merged_order
from keyrows.sources.delimited.numbers import is_numeral, plain_numbers

_FEWEST_IDS = 10  # fewer distinct values than this are never taken for IDs


@dataclass
class Seen:
    used: dict[Any, bool] = field(default_factory=dict)  # whether a usable row has each level
    declared: set[tuple[Any, ...]] = field(default_factory=set)  # the orders of an ordered type
    rows: int = 0


class Levels:
    """Learns the state of one C(): its levels, and any doubts about them."""

    def __init__(
        self, call: Call, factor: Factor, formula: Formula, types: Mapping[str, pa.DataType]
    ) -> None:
        self.factor, self.node = factor, call.arguments[0]
        self.given = dict(call.options).get("levels")
        if not isinstance(self.given, tuple | None):
            raise FormulaError(f"levels must be a list in {factor.label}.")
        kinds = [types[name] for name in columns_of(self.node)]
        self.floating = any(map(pa.types.is_floating, kinds))
        kind = kinds[0] if isinstance(self.node, str) else pa.float64()
        if isinstance(kind, LostOrder) and not self.given:
            raise mistakes.lost_order_error(factor, str(self.node))
        self.categorical, self.ordered = pa.types.is_dictionary(kind), is_ordered(kind)
        self.bare = factor.label == self.node  # a text column outside C()
        self.unnamed = self.bare and self.node in formula.unnamed  # only `.` brought it in

    def summarise(
        self, codes: Array, values: list[Any], usable: Callable[[], Mask | None], known: Seen | None
    ) -> Seen:
        """What these rows add to what is known. Once every level is in use, no row is read."""
        pending = np.array([not (known and known.used.get(value)) for value in values], bool)
        in_use = new = pending & occurring(codes, len(values)) if pending.any() else pending
        if new.any() and (rows := usable()) is not None:
            in_use = occurring(codes[rows], len(values))
        found = np.flatnonzero(new)
        seen = Seen({values[code]: bool(in_use[code]) for code in found}, rows=len(codes))
        for undefined in (math.inf, -math.inf):  # no level, so the census reports its rows
            seen.used.pop(undefined, None)
        if self.ordered:
            seen.declared = {tuple(values)}
        if self.bare and not (known and known.used) and mistakes.look_like_dates(seen.used):
            raise mistakes.date_error(self.factor)
        return self._within_limits(seen)

    def merge(self, a: Seen, b: Seen) -> Seen:
        for value, used in b.used.items():
            a.used[value] = used or a.used.get(value, False)
        return self._within_limits(Seen(a.used, a.declared | b.declared, a.rows + b.rows))

    def state_from(self, seen: Seen) -> dict[str, Any]:
        self._refuse_numerals(seen)
        if self.unnamed and len(seen.used) >= max(_FEWEST_IDS, seen.rows / 2):
            evidence = f"{len(seen.used):,} distinct values in {seen.rows:,} rows"
            raise mistakes.id_error(self.factor, evidence)
        found = [value for value, used in seen.used.items() if used]
        levels = self._in_own_type(self._in_order(found, seen))
        return {"levels": levels, "doubts": self._doubts(levels, seen)}

    def _in_order(self, found: list[Any], seen: Seen) -> list[Any]:
        if self.given:
            listed = [found[at] for at in LevelLookup(found).positions(self.given) if at >= 0]
            if stray := _sorted(set(found) - set(listed)):
                raise DataError(f"{self.factor.label} does not list the level(s) {listing(stray)}.")
            return list(dict.fromkeys(listed))
        if not self.ordered:  # only an ordered type has an order that every container keeps
            return _sorted(found)
        order = merged_order([v for v in own if seen.used.get(v)] for own in seen.declared)
        if order is None:
            raise mistakes.lost_order_error(self.factor, str(self.node))
        return order

    def _within_limits(self, seen: Seen) -> Seen:
        most = limits.UNNAMED_FACTOR_LEVELS if self.unnamed else limits.FACTOR_LEVELS
        if len(seen.used) <= most:
            return seen
        self._refuse_numerals(seen)
        if self.unnamed:
            raise mistakes.id_error(self.factor, f"over {most:,} distinct values")
        raise LimitError(
            f"{self.factor.label!r} has more levels than the limit of {most:,}. "
            "Leave it out, or group its values."
        )

    def _refuse_numerals(self, seen: Seen) -> None:
        # A categorical type shows that labels were meant, unless there are very many.
        most = limits.UNNAMED_FACTOR_LEVELS if self.categorical else limits.NUMERAL_LEVELS
        if self.bare and len(seen.used) > most and mistakes.look_like_numbers(seen.used):
            advice = mistakes.numerals_advice(self.factor, seen.used)
            leave = f' If it is an ID, leave it out with ". - {self.factor.code}".'
            raise DataError(advice + leave * self.unnamed)

    def _in_own_type(self, levels: list[Any]) -> list[Any]:
        """Expressions are computed as floats, and files may differ in a column's type."""
        if is_call(self.node, *TESTS.values()):
            return [bool(level) for level in levels]
        if self.floating and all(float(level) == level for level in levels):
            return [float(level) for level in levels]
        if isinstance(self.node, Call) and all(float(level).is_integer() for level in levels):
            return [int(level) for level in levels]
        return levels

    def _doubts(self, levels: list[Any], seen: Seen) -> list[str]:
        name, doubts = self.factor.label, []
        if left_out := _sorted(value for value, used in seen.used.items() if not used):
            doubts.append(
                f"Level(s) {listing(self._in_own_type(left_out))} of {name} are left out, "
                "because all their rows were dropped."
            )
        if not self.given:
            doubts += lookalike_doubts(name, levels)
        if self.bare and not self.categorical and mistakes.look_like_numbers(levels):
            advice = mistakes.numerals_advice(self.factor, levels)
            doubts.append(f"{name} is fitted as a factor with {len(levels)} levels. {advice}")
        return doubts


def _sorted(labels: Iterable[Any]) -> list[Any]:
    """Labels that are all numbers go by their value, also where they are stored as text."""
    labels = list(labels)
    if not any(isinstance(label, str) for label in labels):
        return sorted(labels)
    labels.sort(key=str)
    if all(is_numeral(str(label)) for label in labels):
        for decimal in ".,":
            plain = plain_numbers(pa.array([str(label) for label in labels]), decimal).to_pylist()
            if all(number and math.isfinite(float(number)) for number in plain):
                value = dict(zip(labels, map(Decimal, plain), strict=True))
                return sorted(labels, key=value.__getitem__)
    return labels
