"""Multiplies a formula's tree out into terms, within a bounded amount of work."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from keyrows import limits
from keyrows.design.terms import Factor, Term
from keyrows.errors import FormulaError, LimitError, warn

Terms = dict[frozenset[Factor], Term]  # an ordered set, in which a:b is b:a


def symbol_of(tree: Any) -> str:
    """The operator at the root of one of formulaic's trees, or "" for a leaf."""
    return tree.operator.symbol if hasattr(tree, "operator") else ""


class Expansion:
    """`free` are the columns that `.` stands for. The intercept is the empty term.

    Among `absorbed` factors, a^b is a:b, as in fixest.
    """

    def __init__(
        self, factor_of: Callable[[Any], Factor], free: Sequence[str], absorbed: bool = False
    ) -> None:
        self._factor_of, self._free, self._absorbed = factor_of, free, absorbed
        self._steps = 0

    def terms(self, tree: Any) -> Terms:
        # A long sum is a deep tree, so walk down its left side without recursion.
        operations = []
        while symbol_of(tree) and len(tree.args) == 2:
            operations.append((symbol_of(tree), tree.args[1]))
            tree = tree.args[0]
        terms = self._operand(tree)
        for symbol, operand in reversed(operations):
            if symbol == "^" and self._absorbed:
                terms = self._cross(terms, self.terms(operand))
            elif symbol in ("**", "^"):
                terms = self._power(terms, operand)
            else:
                terms = self._combine(symbol, terms, self.terms(operand))
        return terms

    def _operand(self, tree: Any) -> Terms:
        symbol = symbol_of(tree)
        if symbol == "." and self._absorbed:
            raise FormulaError("Name each absorbed factor: . cannot stand after |.")
        if symbol == ".":
            # Making a factor costs about as much as handling ten.
            self._spend(10 * min(len(self._free), limits.DESIGN_COLUMNS))
            return self._unique((Factor.column(name),) for name in self._free)
        if symbol:
            return self.terms(tree.args[0]) if symbol == "+" else {}
        if tree.kind.value != "value":
            return self._unique([(self._factor_of(tree),)])
        if tree.token != "1":
            raise FormulaError(
                f"{tree.token} is not a term. Put arithmetic in I(), and an odd name in backticks."
            )
        return self._unique([()])

    def _combine(self, symbol: str, left: Terms, right: Terms) -> Terms:
        if symbol == "+":
            for key, term in right.items():
                left.setdefault(key, term)
            return _within_limit(left)
        if symbol == "-":
            for key in right:
                left.pop(key, None)
            return left
        if symbol == ":":
            return self._cross(left, right)
        if symbol == "*":
            crossed = self._cross(left, right)
            return self._combine("+", self._combine("+", left, right), crossed)
        if symbol in ("/", "in"):
            outer, inner = (left, right) if symbol == "/" else (right, left)
            common = self._unique([tuple(factor for term in outer.values() for factor in term)])
            return self._combine("+", outer, self._cross(common, inner))
        if symbol == "|":
            raise misplaced_bar()
        raise FormulaError(f"The operator {symbol} has no meaning in a linear model.")

    def _power(self, terms: Terms, exponent: Any) -> Terms:
        if symbol_of(exponent) or not exponent.token.isdecimal() or float(exponent.token) < 1:
            raise FormulaError(
                "Terms can be raised only to a whole number. For a power, use I(x**p)."
            )
        if len(terms) == 1 and len(only := next(iter(terms.values()))) == 1:
            code, power = only[0].code, exponent.token
            warn(f"In a formula, {code}**{power} is just {code}. Write I({code}**{power}).")
        result = terms
        for _ in range(int(min(float(exponent.token), len(terms))) - 1):
            result = self._cross(result, terms)
        return result

    def _cross(self, left: Terms, right: Terms) -> Terms:
        return self._unique(a + b for a in left.values() for b in right.values())

    def _unique(self, terms: Iterable[Term]) -> Terms:
        found: Terms = {}
        for term in terms:
            self._spend(len(term))
            if (key := frozenset(term)) not in found:
                found[key] = tuple(dict.fromkeys(term))
                _within_limit(found)
        return found

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > limits.EXPANSION_STEPS:
            raise LimitError(
                f"Multiplying the formula out takes more than the limit of "
                f"{limits.EXPANSION_STEPS:,} steps. Write it with fewer repeated products."
            )


def misplaced_bar() -> FormulaError:
    return FormulaError(
        "A formula may have one |, outside all brackets, between the terms and the factors to "
        "absorb: y ~ x | firm + year, or y ~ 1 | firm. keyrows does not fit instrumental variables."
    )


def _within_limit(terms: Terms) -> Terms:
    if len(terms) > limits.DESIGN_COLUMNS:
        raise LimitError(f"The formula has more terms than the limit of {limits.DESIGN_COLUMNS:,}.")
    return terms
