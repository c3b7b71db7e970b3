"""Whether a condition holds in each row of a batch.

As in SQL, a test of a missing value is neither true nor false, and nor is its opposite. So is a
test of what is undefined, such as log(-1). The other side of an `and` or `or` may still decide.
"""

from __future__ import annotations

from collections import defaultdict
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keyrows.arrays import Array, Floats, Mask
from keyrows.design import values
from keyrows.design.comparisons import Truth, blank, compared, mismatch
from keyrows.design.condition import ORDERINGS, is_date
from keyrows.design.dates import as_days, has_offset, is_dated
from keyrows.design.evaluation import Evaluator, States
from keyrows.design.expressions import Call, Constant, Node, columns_of
from keyrows.design.mistakes import rounded_ids_error
from keyrows.errors import DataError, listing
from keyrows.sources.arrow_types import EXACT_INTEGERS, is_text
from keyrows.sources.base import Batch, Column
from keyrows.sources.categories import value_type
from keyrows.sources.columns import type_of
from keyrows.sources.printed import iso_text


class Tester(Evaluator):
    """Evaluates conditions, and notes which of their quoted labels it has met."""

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
        """An expression that stands as a test by itself, such as a column of Booleans."""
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
        if dates and (is_text(kind) or is_dated(kind)):
            text, local = pa.array(given), not any(map(has_offset, given))
            days = as_days(name, column, local)
            return compared(function, days, as_days(name, text, local).tolist(), values.gaps(days))
        if values.is_number(kind) and not isinstance(first, str):
            numbers = values.exact_numbers(name, column)
            if function == "in" and numbers.dtype.kind == "f":
                ids = [own for own in given if isinstance(own, int) and abs(own) >= EXACT_INTEGERS]
                if ids and np.isin(numbers, np.array(ids, float)).any():
                    raise rounded_ids_error(name, "this test")
            return compared(function, numbers, given, values.gaps(column))
        raise DataError(mismatch(name, kind, first))

    def _among_labels(self, name: str, column: Any, given: list[str], dates: bool) -> Truth:
        if dates:  # in whichever way they are spelt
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
        return Truth.of(np.asarray(found), blank(column))

    def _between(self, function: str, left: Node, right: Node) -> Truth:
        """A test of one column or expression against another."""
        kinds = [self._kind(side) for side in (left, right)]
        a: Any
        if function == "equal" and all(map(is_text, kinds)):
            a, b = (self._column_of(side).cast(pa.large_string()) for side in (left, right))
            return Truth.of(np.asarray(pc.equal(a, b).fill_null(False)), blank(a), blank(b))
        if all(is_text(kind) or is_dated(kind) for kind in kinds):
            a, b = (as_days(str(side), self._column_of(side), False) for side in (left, right))
        elif dated := [side for side in (left, right) if is_dated(self._kind(side))]:
            raise DataError(mismatch(str(dated[0]), pa.date32(), None))
        elif all(map(pa.types.is_integer, kinds)):
            a, b = (
                values.exact_numbers(str(side), self._column_of(side)) for side in (left, right)
            )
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
