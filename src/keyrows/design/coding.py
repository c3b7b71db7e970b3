"""How a term becomes columns, with formulaic's names and in its order."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from keyrows import limits
from keyrows.arrays import Floats, Ints
from keyrows.design.evaluation import Evaluator, States
from keyrows.design.expressions import Call, is_call
from keyrows.design.terms import Factor, Formula
from keyrows.design.transforms import transform_of
from keyrows.errors import FormulaError, LimitError, suggestion


class Numeric:
    def __init__(self, factor: Factor, states: States, reduced: bool) -> None:
        self.node, self.skipped = factor.node, int(reduced)
        node, fields = factor.node, None
        if isinstance(node, Call) and node in states:
            fields = transform_of(node).fields(states[node])
        names = [factor.label] if fields is None else [f"{factor.label}[{f}]" for f in fields]
        self.names = names[self.skipped :]

    def values(self, evaluator: Evaluator) -> tuple[Floats, Ints | None]:
        return np.atleast_2d(evaluator.numbers(self.node))[self.skipped :], None


class Categorical:
    """A level that the fit never saw comes out infinite, so that it cannot pass unnoticed."""

    def __init__(self, factor: Factor, states: States, reduced: bool) -> None:
        assert isinstance(factor.node, Call)
        self.node = factor.node.arguments[0]
        levels = states[factor.node]["levels"]
        self.positions = {level: at for at, level in enumerate(levels)}
        kind, reference = dict(factor.node.options).get("contrasts", ("treatment", None))
        if reference is not None and reference not in self.positions:
            known = suggestion(str(reference), map(str, levels))
            raise FormulaError(
                f"{factor.label}: no usable row has the level {reference!r}. {known}"
            )
        self.reference, self.matrix = None, None
        fields: list[Any] = list(levels) or [""]
        # A lone level keeps its column, which is then named as aliased and does not just vanish.
        if reduced and len(levels) > 1:
            if kind == "treatment":
                self.reference = self.positions.get(reference, 0)
                fields = [f"T.{level}" for at, level in enumerate(levels) if at != self.reference]
            else:
                self.matrix, fields = _contrast_matrix(kind, levels)
        self.names = [f"{factor.label}[{field}]" for field in fields]

    def values(self, evaluator: Evaluator) -> tuple[Floats, Ints | None]:
        """The factor's columns, or else each row's one value and the column that it goes in."""
        codes, labels = evaluator.labels(self.node)
        level = np.array([*(self.positions.get(label, -1) for label in labels), -1])
        value = np.where(level < 0, np.inf, 1.0)
        value[-1] = np.nan
        if self.matrix is not None:
            return np.where(level < 0, value, self.matrix[level].T).take(codes, axis=1), None
        if self.reference is not None:
            value[level == self.reference] = 0.0
            level -= level >= self.reference
        return value.take(codes)[None], np.maximum(level, 0).take(codes)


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
        size, stride = evaluator.batch.size, 1
        dense, offsets, targets = None, np.zeros(1, np.int64), None
        for part in self.parts:
            values, position = part.values(evaluator)
            dense = values if dense is None else _multiply(values, dense)
            if position is None:
                offsets = np.add.outer(stride * np.arange(len(values)), offsets).ravel()
            else:
                targets = position * (stride * size) + (
                    np.arange(size) if targets is None else targets
                )
            stride *= len(part.names)
        assert dense is not None
        if targets is None:
            return dense
        columns = np.zeros((stride, size))
        for offset, values in zip(offsets, dense, strict=True):
            columns[offset:].ravel()[targets] = values
        return columns


def _multiply(slow: Floats, fast: Floats) -> Floats:
    with np.errstate(all="ignore"):
        product = slow[:, None] * fast
    if np.isnan(product).any():  # infinity times zero is a fault, not a missing value
        product[np.isnan(product) & ~(np.isnan(slow)[:, None] | np.isnan(fast))] = np.inf
    return product.reshape(-1, product.shape[-1])


def products(formula: Formula, states: States) -> Iterator[Product]:
    """Code each term so that it adds just what the earlier ones do not span, as R and patsy do."""
    spanned: set[frozenset[Factor]] = {frozenset()} if formula.intercept else set()
    width = int(formula.intercept)
    for number, term in enumerate(formula.terms):
        spanning = [factor for factor in term if _spans_intercept(factor)]
        if 2 ** len(spanning) > limits.DESIGN_COLUMNS:
            raise too_wide()
        pieces = []
        for choice in itertools.product((True, False), repeat=len(spanning)):
            absent = {factor for factor, kept in zip(spanning, choice, strict=True) if not kept}
            piece = {factor: factor in spanning for factor in term if factor not in absent}
            if frozenset(piece) not in spanned:
                spanned.add(frozenset(piece))
                pieces.append(piece)
        for piece in _joined(pieces):
            parts = tuple(
                (Categorical if is_call(factor.node, "C") else Numeric)(factor, states, reduced)
                for factor, reduced in piece.items()
            )
            product = Product(number, parts)
            if (width := width + product.width) > limits.DESIGN_COLUMNS:
                raise too_wide()
            yield product


def _joined(pieces: list[dict[Factor, bool]]) -> list[dict[Factor, bool]]:
    """Use the rule that A, with A times a factor less one level, is A times the whole factor."""
    joined: list[dict[Factor, bool]] = []
    for piece in sorted(pieces, key=len):
        for earlier in joined:
            extra = piece.items() - earlier.items()
            if len(extra) == 1 and len(piece) == len(earlier) + 1 and (new := extra.pop())[1]:
                others = [other for other in joined if other is not earlier]
                joined = _joined([*others, piece | {new[0]: False}])
                break
        else:
            joined.append(piece)
    return joined


def _spans_intercept(factor: Factor) -> bool:
    node = factor.node
    return isinstance(node, Call) and (
        node.function == "C" or bool(dict(node.options).get("include_intercept"))
    )


def too_wide() -> LimitError:
    return LimitError(f"The design has more columns than the limit of {limits.DESIGN_COLUMNS:,}.")
