"""How a term becomes columns, with formulaic's names and in its order."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from keyrows import limits
from keyrows.arrays import Array, Floats, Ints
from keyrows.design.evaluation import Evaluator, States
from keyrows.design.expressions import Call, is_call
from keyrows.design.lookup import LevelLookup
from keyrows.design.terms import Factor, Formula
from keyrows.design.transforms import transform_of
from keyrows.errors import FormulaError, LimitError, suggestion
from keyrows.jit import kernel

_STRIP = 1024  # rows whose levels are looked up at a time, to stay in the cache


class Numeric:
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
    """A level that the fit never saw comes out infinite, so that it cannot pass unnoticed."""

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
        codes, labels = evaluator.labels(self.node)
        level = np.array([*self.lookup.positions(labels), -1])
        value = np.where(level < 0, np.inf, 1.0)
        value[-1] = np.nan
        if self.matrix is not None:
            return np.where(level < 0, value, self.matrix[level].T).take(codes, axis=1)
        if self.reference is not None:
            value[level == self.reference] = 0.0
            level -= level >= self.reference
        dummies = np.empty((len(self.names), len(codes)))
        _fill_dummies(codes.astype(np.int32), np.maximum(level, 0), value, dummies)
        return dummies


@kernel
def _fill_dummies(codes: Array, column: Ints, value: Floats, dummies: Floats) -> None:
    columns, values = np.empty(_STRIP), np.empty(_STRIP)
    for first in range(0, len(codes), _STRIP):
        strip = codes[first : first + _STRIP]
        for i in range(len(strip)):
            at = np.uint64(strip[i] if strip[i] >= 0 else len(value) - 1)
            columns[i], values[i] = column[at], value[at]
        for j in range(len(dummies)):
            target = dummies[j, first : first + _STRIP]
            for i in range(len(target)):
                entry = values[i]
                target[i] = entry if columns[i] == j else 0.0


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


def _multiply(fast: Floats, slow: Floats) -> Floats:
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
    joined: dict[frozenset[tuple[Factor, bool]], int] = {}  # each piece's place in `found`
    found: dict[int, dict[Factor, bool]] = {}
    for place, piece in enumerate(sorted(pieces, key=len)):
        while partners := [
            (joined[rest], factor, rest)
            for factor, reduced in piece.items()
            if reduced and (rest := frozenset(piece.items() - {(factor, True)})) in joined
        ]:
            _, factor, rest = min(partners)
            del found[joined.pop(rest)]
            piece = piece | {factor: False}
        joined[frozenset(piece.items())], found[place] = place, piece
    return list(found.values())


def _spans_intercept(factor: Factor) -> bool:
    node = factor.node
    return isinstance(node, Call) and (
        node.function == "C" or bool(dict(node.options).get("include_intercept"))
    )


def too_wide() -> LimitError:
    return LimitError(f"The design has more columns than the limit of {limits.DESIGN_COLUMNS:,}.")
