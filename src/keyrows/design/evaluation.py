"""The value of an expression on a batch of rows.

NaN means that an input is missing, and drops the row. What is undefined for inputs that are
there, such as log(-1), becomes infinite, and is reported as an error.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from keyrows.arrays import Array, Floats, Ints, Mask
from keyrows.design import values
from keyrows.design.dates import date_part
from keyrows.design.expressions import (
    DATE_PARTS,
    FUNCTIONS,
    LEARNED,
    TESTS,
    Call,
    Constant,
    Node,
    columns_of,
    is_call,
    is_text_test,
    walk,
)
from keyrows.design.identities import combined, identities
from keyrows.design.mistakes import look_like_dates, numerals_as_text, rounded_ids_error
from keyrows.design.terms import Term
from keyrows.design.transforms import transform_of
from keyrows.errors import DataError
from keyrows.reductions.roles import NO_GROUP
from keyrows.sources.arrow_types import EXACT_INTEGERS
from keyrows.sources.base import Batch, Column
from keyrows.sources.categories import value_type
from keyrows.sources.columns import type_of
from keyrows.sources.printed import ISO_DATE

States = Mapping[Call, Any]
# These jump, so they must see a float32 0.2 as 0.2, and not as the slightly larger 0.200000003.
_STEPS = {*TESTS.values(), "floor", "ceil", "round", "sign", "floor_divide", "mod"}
_SMALL_DIVISOR = 1e6  # a larger one is more likely a unit of time than a way to split IDs
_EXACT = {"floor_divide", "mod", "equal", "not_equal"}


class Evaluator:
    def __init__(self, batch: Batch, states: States) -> None:
        self.batch, self.states = batch, states
        self._labels: dict[Node, tuple[Array, list[Any]]] = {}

    def numbers(self, node: Node) -> Floats:
        """The expression's values. If it makes several columns, each is a row of the result."""
        return self._numbers(node, printed=False)

    def _numbers(self, node: Node, printed: bool) -> Floats:
        if isinstance(node, str):
            return self._column(node, printed)
        with np.errstate(all="ignore"):
            result = self._compute(node, printed)
        # where() can hide a missing input, but the row is dropped all the same.
        if np.isnan(result).any() or any(is_call(part, "where") for part in walk(node)):
            result = np.where(np.isnan(result), np.inf, result)
            if (missing := self.gaps(columns_of(node))) is not None:
                result[..., missing] = np.nan
        return result

    def labels(self, node: Node) -> tuple[Array, list[Any]]:
        if node not in self._labels:
            self._labels[node] = values.labels(self.label_column(node))
        return self._labels[node]

    def label_column(self, node: Node) -> Column:
        """The expression as a column whose distinct values are its levels."""
        if not isinstance(node, str):
            return self._numbers(node, printed=True)
        column = self.batch.columns[node]
        if not isinstance(column, np.ndarray) and not _can_label(value_type(column.type)):
            raise DataError(f"Column {node!r} holds {column.type}, which makes no levels.")
        return column

    def groups(self, term: Term) -> Ints:
        """The identity of each row's combination of labels."""
        columns = [self.label_column(factor.node) for factor in term]
        for factor, column in zip(term, columns, strict=True):
            if not isinstance(factor.node, str) and np.isinf(column).any():
                raise DataError(f"{factor.label} is infinite or undefined in some rows.")
        return combined([identities(column) for column in columns])

    def gaps(self, names: Iterable[str]) -> Mask | None:
        """Where any of these columns is missing, or None if none is."""
        missing = None
        for name in names:
            column = self.batch.columns[name]
            text = not isinstance(column, np.ndarray) and values.is_label(column.type)
            own = identities(column) == NO_GROUP if text else values.gaps(column)
            if own is not None:
                missing = own if missing is None else missing | own
        return missing

    def _column(self, name: str, printed: bool) -> Floats:
        column = self.batch.columns[name]
        text = not isinstance(column, np.ndarray) and values.is_label(value_type(column.type))
        if not text:
            return (values.as_printed if printed else values.numbers)(name, column)
        if found := [label for label in self.labels(name)[1] if label]:
            raise DataError(f"{numerals_as_text(name, found)} It must hold numbers here.")
        return np.full(len(column), np.nan)

    def _matches(self, name: str, text: str, equal: bool) -> Floats:
        """The test `name == text`, or its opposite, as 0 and 1."""
        codes, labels = self.labels(name)
        if any(not isinstance(label, str | None) for label in labels):
            raise DataError(f"Column {name!r} is not text, so write {text!r} without quotes.")
        first = next(filter(None, labels), "")
        if re.match(ISO_DATE, first) and look_like_dates([text]) and not re.match(ISO_DATE, text):
            raise DataError(
                f"Column {name!r} holds dates, so write {text!r} in the form {first!r}."
            )
        return np.array([*((label == text) == equal for label in labels), np.nan])[codes]

    def _compute(self, node: Node, printed: bool) -> Any:
        if isinstance(node, str):
            return self._column(node, printed)
        if isinstance(node, Constant):
            return np.float64(node.value)
        function, (first, *rest), _ = node
        if function in DATE_PARTS:
            return date_part(function, str(first), self.batch.columns[str(first)])
        if is_text_test(node):
            return self._matches(str(first), str(rest[0][0]), function == "equal")
        if function in _EXACT and (exact := self._in_integers(node)) is not None:
            missing, result = self.gaps(columns_of(node)), exact.astype(np.float64)
            return result if missing is None else np.where(missing, np.nan, result)
        printed = printed or function in _STEPS
        arguments = self._float32_test(node) or [self._compute(a, printed) for a in node.arguments]
        if function == "mod" and np.any(_lost_in_rounding(*arguments)):
            raise rounded_ids_error(" and ".join(columns_of(first)), "%")
        if function in LEARNED:
            return transform_of(node).apply(arguments[0], self.states[node])
        compute = FUNCTIONS[function][0] if function in FUNCTIONS else getattr(np, function)
        result = np.asarray(compute(*arguments))
        if result.dtype == bool or function in ("where", "power"):  # these can swallow a NaN
            result = result.astype(np.float64)
            for argument in arguments[: 1 if function == "where" else None]:
                result = np.where(np.isnan(argument), np.nan, result)
        return result

    def _in_integers(self, node: Node) -> Array | None:
        """For `id % 10` or `id == 12345678901234567890`, where a float would lose the last digits.

        None unless a column of long integers meets only whole constants.
        """
        match node:
            case str() if values.may_be_long(type_of(column := self.batch.columns[node])):
                return values.exact_numbers(node, column)
            case Call(function, (left, Constant(int() | float() as right))) if function in _EXACT:
                suits = function in TESTS.values() or 0 < right < 2**63
                if suits and right % 1 == 0 and (whole := self._in_integers(left)) is not None:
                    return getattr(np, function)(whole, int(right))
        return None

    def _float32_test(self, call: Call) -> list[Any] | None:
        """The sides of a test such as `dose > 0.2`. Rounding the constant is quicker than printing
        the column, and is what NumPy does."""
        columns = columns_of(call)
        if call.function not in TESTS.values() or len(columns) != 1:
            return None
        if not values.is_float32(self.batch.columns[columns[0]]) or any(
            isinstance(side, Call) and columns_of(side) for side in call.arguments
        ):
            return None
        return [np.float32(self._compute(side, printed=False)) for side in call.arguments]


def _lost_in_rounding(dividend: Floats, divisor: Floats) -> Mask:
    """Where a remainder would rest on digits that the float does not have."""
    size = np.abs(dividend)
    return (size >= EXACT_INTEGERS) & (size < np.inf) & (np.abs(divisor) <= _SMALL_DIVISOR)


def _can_label(kind: pa.DataType) -> bool:
    stored = kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind
    tests = (values.is_number, values.is_label, pa.types.is_temporal, pa.types.is_fixed_size_binary)
    return any(test(stored) for test in tests)
