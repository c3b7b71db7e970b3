"""A formula once it is read: a response and terms, each a product of factors."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple

from keyrows.arrays import Mask
from keyrows.design.expressions import Call, Node, columns_of

BARE_NAME = r"[^\W\d][\w.]*"  # what needs no backticks
_BARE_NAME = re.compile(BARE_NAME)


class Factor(NamedTuple):
    """One of the expressions that a term multiplies, whether it gives numbers or levels."""

    label: str  # as in the names of coefficients
    code: str  # as in a formula
    node: Node

    @classmethod
    def column(cls, name: str) -> Factor:
        return cls(name, quoted(name), name)


Term = tuple[Factor, ...]


def quoted(name: str) -> str:
    """A column's name as it must be written in a formula."""
    if _BARE_NAME.fullmatch(name):
        return name
    return f"Q({name!r})" if "`" in name else f"`{name}`"


def term_name(term: Term) -> str:
    return ":".join(factor.label for factor in term)


def columns_of_term(term: Term) -> list[str]:
    return list(dict.fromkeys(name for factor in term for name in columns_of(factor.node)))


@dataclass(frozen=True)
class Formula:
    response: Factor | None
    terms: tuple[Term, ...]
    intercept: bool = True
    unnamed: frozenset[str] = frozenset()  # columns that only `.` brought in
    text_columns: frozenset[str] = frozenset()  # those that have levels without a C()
    offset: Factor | None = None  # a part of the linear predictor whose coefficient is 1
    absorbed: tuple[Term, ...] = ()  # the factors after |, whose effects stand in for an intercept

    @classmethod
    def of_columns(cls, columns: Sequence[str], response: str | None, intercept: bool) -> Formula:
        terms = tuple((Factor.column(name),) for name in columns)
        outcome = None if response is None else Factor.column(response)
        return cls(outcome, terms, intercept, frozenset(columns))

    def __str__(self) -> str:
        terms, absorbed = (
            [":".join(factor.code for factor in term) for term in own]
            for own in (self.terms, self.absorbed)
        )
        terms += [self.offset.code] if self.offset else []
        right = " + ".join(terms if self.intercept or absorbed else ["0", *terms]) or "1"
        right += f" | {' + '.join(absorbed)}" * bool(absorbed)
        return f"{self.response.code} ~ {right}" if self.response else f"~ {right}"

    @cached_property
    def factors(self) -> list[Factor]:
        return list(dict.fromkeys(factor for term in self.terms for factor in term))

    @cached_property
    def nodes(self) -> list[Node]:
        return [factor.node for factor in [self.response, *self.factors, self.offset] if factor]

    @cached_property
    def columns(self) -> list[str]:
        nodes = [*self.nodes, *(factor.node for term in self.absorbed for factor in term)]
        return list(dict.fromkeys(name for node in nodes for name in columns_of(node)))

    def with_levels(self, text_columns: Collection[str]) -> Formula:
        """Make a factor with levels of each bare column that holds text."""

        def coded(factor: Factor) -> Factor:
            text = isinstance(factor.node, str) and factor.node in text_columns
            return factor._replace(node=Call("C", (factor.node,))) if text else factor

        terms = tuple(tuple(map(coded, term)) for term in self.terms)
        return replace(self, terms=terms, text_columns=frozenset(text_columns))

    def with_terms(self, terms: Iterable[Term]) -> Formula:
        return replace(self, terms=tuple(terms))

    def with_main_effects(self, kept: Mask) -> Mask:
        """The kept terms, and every term that is part of a kept interaction."""
        kept_products = [set(term) for term in compress(self.terms, kept) if len(term) > 1]
        return kept | [any(set(term) < own for own in kept_products) for term in self.terms]

    def main_effects(self) -> Formula:
        """Each factor alone, less those such as I(x**2) that derive from columns already there."""
        bare = {factor.node for factor in self.factors if isinstance(factor.node, str)}
        return self.with_terms(
            (factor,)
            for factor in self.factors
            if factor.node in bare or not bare.issuperset(columns_of(factor.node))
        )
