"""A term's factors as columns or as codes, and their product."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from keyrows.arrays import Array, Floats, Ints
from keyrows.design.evaluation import Evaluator, States
from keyrows.design.expressions import Call
from keyrows.design.lookup import LevelLookup
from keyrows.design.terms import Factor
from keyrows.design.transforms import transform_of
from keyrows.errors import FormulaError, suggestion
from keyrows.jit import kernel
from keyrows.reductions.code_kernels import FIRST_COLUMN, MISSING, REFERENCE, UNDEFINED
from keyrows.reductions.unusable import LARGEST


class Numeric:
    """A factor of a term that gives numbers: one column, or several as a spline does."""

    def __init__(self, factor: Factor, states: States, reduced: bool) -> None:
        self.node, self.skipped = factor.node, int(reduced)
        node, fields = factor.node, None
        if isinstance(node, Call) and node in states:
            fields = transform_of(node).fields(states[node])
        names = [factor.label] if fields is None else [f"{factor.label}[{f}]" for f in fields]
        self.names = names[self.skipped :]

    def columns(self, evaluator: Evaluator) -> Floats:
        values = evaluator.numbers(self.node)
        return values[None] if values.ndim == 1 else values[self.skipped :]


class Categorical:
    """A factor of a term that has levels, as dummies or other contrasts.

    A level that the fit never saw comes out infinite, so that it cannot pass unnoticed.
    """

    def __init__(self, factor: Factor, states: States, reduced: bool) -> None:
        assert isinstance(factor.node, Call)
        self.node = factor.node.arguments[0]
        levels = states[factor.node]["levels"]
        self.lookup = LevelLookup(levels)
        kind, reference = dict(factor.node.options).get("contrasts", ("treatment", None))
        (position,) = [0] if reference is None else self.lookup.positions([reference])
        if position < 0:
            known = suggestion(str(reference), map(str, levels))
            raise FormulaError(
                f"{factor.label}: no usable row has the level {reference!r}. {known}"
            )
        self.reference: int | None = None
        self.matrix: Floats | None = None
        fields: list[Any] = list(levels) or [""]
        # A lone level keeps its column, which is then named as aliased and does not just vanish.
        if reduced and len(levels) > 1:
            if kind == "treatment":
                self.reference = position
                fields = [f"T.{level}" for at, level in enumerate(levels) if at != self.reference]
            else:
                self.matrix, fields = _contrast_matrix(kind, levels)
        self.names = [f"{factor.label}[{field}]" for field in fields]

    def columns(self, evaluator: Evaluator) -> Floats:
        if self.matrix is None:
            dummies = np.empty((len(self.names), evaluator.batch.size))
            _fill_dummies(self.codes(evaluator), dummies)
            return dummies
        codes, labels = evaluator.labels(self.node)
        level = np.array([*self.lookup.positions(labels), -1])
        lacking = np.append(np.full(len(labels), np.inf), np.nan)
        return np.where(level < 0, lacking, self.matrix[level].T).take(codes, axis=1)

    def codes(self, evaluator: Evaluator) -> Array:
        """Which dummy is 1 in each row, as a `CodedMatrix` holds that."""
        codes, labels = evaluator.labels(self.node)
        level = np.array(self.lookup.positions(labels), np.int64)
        table = np.where(level < 0, UNDEFINED, level + FIRST_COLUMN)
        if self.reference is not None:
            table = np.where(level == self.reference, REFERENCE, table - (level > self.reference))
        found = np.empty(len(codes), np.uint16)
        _translate(codes, np.append(MISSING, table).astype(np.uint16), found)
        return found


@kernel
def _translate(codes: Array, table: Array, found: Array) -> None:
    """Look each code up in a table whose first entry is for the code -1."""
    for i in range(len(codes)):
        found[i] = table[np.uint64(np.int64(codes[i]) + 1)]


@kernel
def _fill_dummies(codes: Array, dummies: Floats) -> None:
    for j in range(len(dummies)):
        target, code = dummies[j], np.uint16(j + FIRST_COLUMN)
        for i in range(len(codes)):
            target[i] = 1.0 if codes[i] == code else 0.0
    first = dummies[0]
    for i in range(len(codes)):
        first[i] = np.nan if codes[i] == MISSING else np.inf if codes[i] == UNDEFINED else first[i]


def _contrast_matrix(kind: str, levels: list[Any]) -> tuple[Floats, list[str]]:
    from formulaic.transforms.contrasts import ContrastsRegistry

    contrast = getattr(ContrastsRegistry, kind)()
    matrix = contrast.get_coding_matrix(levels, reduced_rank=True)
    prefix = {"sum": "S.", "helmert": "H.", "diff": "D.", "poly": ""}[kind]
    return matrix.to_numpy(np.float64), [f"{prefix}{field}" for field in matrix.columns]


@dataclass(frozen=True)
class Product:
    """Every product of one column from each coded factor. The first factor varies fastest."""

    term: int
    parts: tuple[Numeric | Categorical, ...]

    @property
    def width(self) -> int:
        return math.prod(len(part.names) for part in self.parts)

    def names(self) -> list[str]:
        combinations = itertools.product(*(part.names for part in reversed(self.parts)))
        return [":".join(reversed(names)) for names in combinations]

    def columns(self, evaluator: Evaluator) -> Floats:
        """One design column in each row of the result."""
        return reduce(_multiply, (part.columns(evaluator) for part in self.parts))

    @cached_property
    def levels(self) -> int:
        """How many combinations its factors' dummies have, or 0 if no factor has dummies."""
        return math.prod(len(part.names) for part in self._dummies) if self._dummies else 0

    def columns_by_level(self) -> Ints:
        """The product's columns, as rows in which at most one is not zero in any row of the data.

        `g:a` has one such row, with a column for each dummy of g, and `g:poly(a, 2)` has two.
        """
        parts = self.parts[::-1]
        columns = np.arange(self.width).reshape([len(part.names) for part in parts])
        order = np.argsort([part in self._dummies for part in parts], kind="stable")
        return columns.transpose(order).reshape(-1, self.levels)

    def codes(self, evaluator: Evaluator) -> list[tuple[Array, Floats | None]]:
        """For each row of `columns_by_level`: the codes, and what multiplies the dummies."""
        first, *later = self._dummies
        codes, count = first.codes(evaluator), len(first.names)
        for part in later:
            _cross(codes, count, part.codes(evaluator))
            count *= len(part.names)
        others = [part.columns(evaluator) for part in self.parts if part not in self._dummies]
        if not others:
            return [(codes, None)]
        return [(_flagged(codes, own), own) for own in reduce(_multiply, others)]

    @cached_property
    def _dummies(self) -> list[Categorical]:
        return [own for own in self.parts if isinstance(own, Categorical) and own.matrix is None]


@kernel
def _cross(codes: Array, count: int, others: Array) -> None:
    """Turn the codes of a factor with `count` dummies into those of its product with another."""
    for i in range(len(codes)):
        a, b = np.int64(codes[i]), np.int64(others[i])
        if min(a, b) >= FIRST_COLUMN:
            codes[i] = a + (b - FIRST_COLUMN) * count
        else:
            codes[i] = max(a if a < FIRST_COLUMN else 0, b if b < FIRST_COLUMN else 0)


def _flagged(codes: Array, multiplier: Floats) -> Array:
    """The codes, marked where the multiplier is missing or out of range."""
    if (within := np.abs(multiplier) < LARGEST).all():
        return codes
    missing = np.isnan(multiplier) | (codes == MISSING)
    return np.where(missing, MISSING, np.where(within, codes, UNDEFINED))


def _multiply(fast: Floats, slow: Floats) -> Floats:
    with np.errstate(all="ignore"):
        product = slow[:, None] * fast
    if np.isnan(product).any():  # infinity times zero is a fault, not a missing value
        product[np.isnan(product) & ~(np.isnan(slow)[:, None] | np.isnan(fast))] = np.inf
    return product.reshape(-1, product.shape[-1])
