"""The value of an expression on a batch of rows.

NaN means that an input is missing, and drops the row. What is undefined for inputs that are
there, such as log(-1), becomes infinite, and is reported as an error.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from keyrows.arrays import Array, Floats, Mask
from keyrows.design import values
from keyrows.design.expressions import (
    DATE_PARTS,
    FUNCTIONS,
    LEARNED,
    Call,
    Constant,
    Node,
    columns_of,
)
from keyrows.design.transforms import transform_of
from keyrows.sources.base import Batch

States = Mapping[Call, Any]


class Evaluator:
    def __init__(self, batch: Batch, states: States) -> None:
        self.batch, self.states = batch, states
        self._labels: dict[Node, tuple[Array, list[Any]]] = {}

    def numbers(self, node: Node) -> Floats:
        """One column, or one in each row of the result."""
        if isinstance(node, str):
            return values.numbers(node, self.batch.columns[node])
        with np.errstate(all="ignore"):
            result = self._compute(node)
        if np.isnan(result).any():
            result = np.where(np.isnan(result), np.inf, result)
            if (missing := self.gaps(columns_of(node))) is not None:
                result[..., missing] = np.nan
        return result

    def labels(self, node: Node) -> tuple[Array, list[Any]]:
        if node not in self._labels:
            column = self.batch.columns[node] if isinstance(node, str) else self.numbers(node)
            self._labels[node] = values.labels(column)
        return self._labels[node]

    def gaps(self, names: Iterable[str]) -> Mask | None:
        """Where any of these columns is missing, or None if none is."""
        missing = None
        for name in names:
            column = self.batch.columns[name]
            text = not isinstance(column, np.ndarray) and values.is_label(column.type)
            own = self.labels(name)[0] < 0 if text else values.gaps(column)
            if own is not None:
                missing = own if missing is None else missing | own
        return missing

    def _compute(self, node: Node) -> Any:
        if isinstance(node, str):
            return self.numbers(node)
        if isinstance(node, Constant):
            return np.float64(node.value)
        function, (first, *rest), _ = node
        if function in DATE_PARTS:
            return values.date_part(function, str(first), self.batch.columns[str(first)])
        if rest and isinstance(rest[0], Constant) and isinstance(rest[0].value, str):
            codes, labels = self.labels(first)
            matches = [(label == rest[0].value) == (function == "equal") for label in labels]
            return np.array([*matches, np.nan])[codes]
        arguments = [self._compute(argument) for argument in node.arguments]
        if function in LEARNED:
            return transform_of(node).apply(arguments[0], self.states[node])
        compute = FUNCTIONS[function][0] if function in FUNCTIONS else getattr(np, function)
        result = np.asarray(compute(*arguments))
        if result.dtype == bool or function in ("where", "power"):  # these can swallow a NaN
            result = result.astype(np.float64)
            for argument in arguments[: 1 if function == "where" else None]:
                result = np.where(np.isnan(argument), np.nan, result)
        return result
