"""Which columns each term adds to the design, with formulaic's names and in its order."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from keyrows import limits
from keyrows.design.evaluation import States
from keyrows.design.expressions import Call, is_call
from keyrows.design.products import Categorical, Numeric, Product
from keyrows.design.terms import Factor, Formula
from keyrows.errors import LimitError


def products(formula: Formula, states: States) -> Iterator[Product]:
    """Code each term so that it adds just what the earlier ones do not span, as R and patsy do."""
    spanned: set[frozenset[Factor]] = set()
    if formula.intercept or formula.absorbed:
        spanned.add(frozenset())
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
    """Merge pieces, as `a` and `a:g` without g's reference level make `a:g` with all its levels.

    A piece maps each of its factors to whether its reference level is left out.
    """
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
    """Whether its columns add up to 1, so that one must go if the model has a constant."""
    node = factor.node
    return isinstance(node, Call) and (
        node.function == "C" or bool(dict(node.options).get("include_intercept"))
    )


def too_wide() -> LimitError:
    return LimitError(f"The design has more columns than the limit of {limits.DESIGN_COLUMNS:,}.")
