"""Whether a condition holds in each row of a batch.

As in SQL, a test of a missing value is neither true nor false, and nor is its opposite. So is a
test of what is undefined, such as log(-1). The other side of an `and` or `or` may still decide.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keyrows.arrays import Array, Floats, Mask
from keyrows.design import values
from keyrows.design.condition import ORDERINGS, is_date
from keyrows.design.evaluation import Evaluator, States
from keyrows.design.expressions import Call, Constant, Node, columns_of
from keyrows.design.terms import quoted
from keyrows.errors import DataError, listing
from keyrows.sources.arrow_types import is_text
from keyrows.sources.base import Batch, Column
from keyrows.sources.categories import value_type
from keyrows.sources.frames import type_of
from keyrows.sources.printed import iso_text


class Truth(NamedTuple):
    true: Mask
    false: Mask

    @classmethod
    def of(cls, result: Mask, *gaps: Mask | None) -> Truth:
        true, false = result, ~result
        for known in (~own for own in gaps if own is not None):
            true, false = true & known, false & known
        return cls(true, false)

    def negated(self) -> Truth:
        return Truth(self.false, self.true)


class Tester(Evaluator):
    def __init__(self, batch: Batch, states: States) -> None:
        super().__init__(batch, states)
        self.matched: defaultdict[str, set[str]] = defaultdict(set)  # quoted labels, by column

    def truth(self, node: Node) -> Truth:
        function, sides = (node.function, node.arguments) if isinstance(node, Call) else ("", ())
        if function == "not":
            return self.truth(sides[0]).negated()
        if function == "and":
            return reduce(_both, map(self.truth, sides))
        if function == "or":
            return reduce(_both, (self.truth(side).negated() for side in sides)).negated()
        if function == "isna":
            gaps = self.gaps(columns_of(sides[0]))
            return Truth.of(np.zeros(self.batch.size, bool) if gaps is None else gaps)
        if function == "isfinite":
            return Truth.of(np.isfinite(self._values(sides[0])))
        if function not in ("in", "equal", *ORDERINGS):
            return self._flag(node)
        left, *others = sides
        if not isinstance(others[0], Constant):
            return self._between(function, left, others[0])
        column = self.batch.columns[left] if isinstance(left, str) else self._values(left)
        name = left if isinstance(left, str) else " and ".join(columns_of(left))
        return self._against(function, name, column, [own[0] for own in others])

    def _values(self, node: Node) -> Floats:
        with np.errstate(all="ignore"):
            return np.broadcast_to(self._compute(node, printed=True), self.batch.size)

    def _flag(self, node: Node) -> Truth:
        name = listing(columns_of(node))
        subject = f"column {name}" if isinstance(node, str) else f"an expression of {name}"
        if isinstance(node, str) and not values.is_number(self._kind(node)):
            stray = "text" if is_text(self._kind(node)) else self._kind(node)
        else:
            flags = self._values(node)
            truth = Truth(flags == 1, flags == 0)
            if not len(others := flags[~(truth.true | truth.false | np.isnan(flags))]):
                return truth
            stray = f"{others[0]:g}"
        raise DataError(
            f"A condition must be true or false, but {subject} holds {stray}. Compare it with a "
            "value, as in x > 0 or state == 'OH'."
        )

    def _against(self, function: str, name: str, column: Column, given: list[Any]) -> Truth:
        """A column's test against constants."""
        if isinstance(column, pa.DictionaryArray):
            of_levels = self._against(function, name, column.dictionary, given)
            return Truth(*map(partial(_by_code, values.codes_of(column)), of_levels))
        kind, first = type_of(column), given[0]
        if pa.types.is_null(kind) or getattr(column, "null_count", None) == len(column):
            return Truth(*np.zeros((2, len(column)), bool))
        dates = all(is_date(Constant(own)) for own in given)
        if is_text(kind) and isinstance(first, str) and function == "in":
            return self._among_labels(name, column, given, dates)
        if dates and (is_text(kind) or _is_dated(kind)):
            text = pa.array(given)
            local = values.without_offsets(text).equals(text)
            days = _days(name, column, local)
            return _compared(function, days, _days(name, text, local).tolist(), values.gaps(days))
        if values.is_number(kind) and not isinstance(first, str):
            return _compared(function, _exact(name, column), given, values.gaps(column))
        raise DataError(_mismatch(name, kind, first))

    def _among_labels(self, name: str, column: Any, given: list[str], dates: bool) -> Truth:
        if dates and not pa.types.is_dictionary(column.type):  # in whichever way they are spelt
            encoded = column.dictionary_encode()
            spelt = iso_text(encoded.dictionary).take(encoded.indices)
            return self._among_labels(name, spelt, iso_text(pa.array(given)).to_pylist(), False)
        labels = pa.array(given).cast(column.type)
        if len(given) == 1:
            found = pc.equal(column, labels[0]).fill_null(False)
            self.matched[name].update(given if found.true_count else ())
        else:
            places = pc.index_in(column, labels)
            found = places.is_valid()
            self.matched[name].update(given[at] for at in places.drop_null().unique().to_pylist())
        return Truth.of(np.asarray(found), _blank(column))

    def _between(self, function: str, left: Node, right: Node) -> Truth:
        """A test of one column or expression against another."""
        kinds = [self._kind(side) for side in (left, right)]
        a: Any
        if function == "equal" and all(map(is_text, kinds)):
            a, b = (self._column_of(side).cast(pa.large_string()) for side in (left, right))
            return Truth.of(np.asarray(pc.equal(a, b).fill_null(False)), _blank(a), _blank(b))
        if all(is_text(kind) or _is_dated(kind) for kind in kinds):
            a, b = (_days(str(side), self._column_of(side), False) for side in (left, right))
        elif dated := [side for side in (left, right) if _is_dated(self._kind(side))]:
            raise DataError(_mismatch(str(dated[0]), pa.date32(), None))
        elif all(map(pa.types.is_integer, kinds)):
            a, b = (_exact(str(side), self._column_of(side)) for side in (left, right))
            return Truth.of(getattr(np, function)(a, b), self.gaps([str(left), str(right)]))
        else:
            a, b = self._values(left), self._values(right)
        return Truth.of(getattr(np, function)(a, b), values.gaps(a), values.gaps(b))

    def _column_of(self, node: Node) -> Any:
        column = self.batch.columns[str(node)]
        return column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column

    def _kind(self, node: Node) -> pa.DataType:
        is_column = isinstance(node, str)
        return value_type(type_of(self.batch.columns[str(node)])) if is_column else pa.float64()


def _both(a: Truth, b: Truth) -> Truth:
    return Truth(a.true & b.true, a.false | b.false)


def _by_code(codes: Array, flags: Mask) -> Mask:
    return np.append(flags, False).take(codes)


def _is_dated(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind)


def _blank(text: pa.Array) -> Mask:
    return np.asarray(pc.equal(pc.binary_length(text), 0).fill_null(True))


def _exact(name: str, column: Any) -> Array:
    """The numbers in a type that keeps every digit of an ID. Missing ones are arbitrary."""
    if isinstance(column, np.ndarray):
        return column
    if pa.types.is_decimal(column.type):
        codes, labels = values.labels(column)
        whole = all(isinstance(label, int) for label in labels)
        return np.array([*labels, 0], object)[codes] if whole else values.as_printed(name, column)
    filled = column.fill_null(pa.scalar(0).cast(column.type)) if column.null_count else column
    return np.asarray(filled)


def _compared(function: str, numbers: Array, given: list[Any], gaps: Mask | None) -> Truth:
    # NumPy rounds a Python number to the column's type, so a float32 0.2 is equal to 0.2.
    test: Callable[..., Mask] = getattr(np, "equal" if function == "in" else function)
    with np.errstate(over="ignore"):
        if len(given) == 1:
            return Truth.of(test(numbers, given[0]), gaps)
        listed = np.array(given, numbers.dtype if numbers.dtype.kind in "fO" else None)
    return Truth.of(np.isin(numbers, listed), gaps)


def _days(name: str, column: Any, local: bool) -> Floats:
    """Dates and times as numbers: by the clock of their own time zone, or else in UTC."""
    if local and is_text(column.type):
        encoded = column.dictionary_encode()
        column = values.without_offsets(encoded.dictionary.cast(pa.string())).take(encoded.indices)
    elif local and getattr(column.type, "tz", None):
        column = pc.local_timestamp(column)
    return values.date_part("days", name, column)


def _mismatch(name: str, kind: pa.DataType, given: Any) -> str:
    if _is_dated(kind):
        return (
            f"Column {name!r} holds dates. Compare it with one in quotes, like '2024-12-31', or "
            f"test year({quoted(name)})."
        )
    if is_text(kind):
        return f"Column {name!r} holds text, so write {given!r} in quotes, or convert the column."
    if values.is_number(kind):
        return f"{name!r} gives numbers, so compare it with one, and not with the text {given!r}."
    return f"Column {name!r} holds {kind}, which a condition cannot test."
