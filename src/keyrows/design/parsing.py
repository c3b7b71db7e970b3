"""Reads a formula. formulaic builds the tree; it is expanded here, where its size is watched."""

from __future__ import annotations

import ast
import keyword
import re
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import Any

from keyrows import limits
from keyrows.design.expressions import columns_of, parse_expression
from keyrows.design.terms import Factor, Formula, Term
from keyrows.errors import FormulaError, KeyrowsError, LimitError, suggestion

_QUOTED = re.compile(r"""`([^`]*)`|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")
_STAND_IN = re.compile(r"_keyrows_[0-9a-f]*_")
_Terms = dict[frozenset[Factor], Term]  # an ordered set, in which a:b is b:a


class Parsed:
    """A formula whose syntax is checked, but which has yet to meet a table."""

    def __init__(self, text: str) -> None:
        from formulaic.errors import FormulaicError
        from formulaic.parser import DefaultFormulaParser

        self.text = text
        self._real_names: dict[str, str] = {}
        self._factors: dict[str, Factor] = {}
        _check_size(text)
        try:
            tree = DefaultFormulaParser().get_ast(_QUOTED.sub(self._stand_in, text))
            sides = list(tree.args) if _symbol(tree) == "~" else [tree]
            self._right = sides.pop()
            self.response = self._response(sides[0]) if sides else None
            for token in _tokens(self._right):
                if token.kind.value != "value":
                    self._factor(token)
        except KeyrowsError as error:
            raise type(error)(self._restore(str(error))) from None
        except (FormulaicError, SyntaxError, ValueError, OverflowError, RecursionError) as error:
            reason = self._restore(str(getattr(error, "msg", error)).splitlines()[0])
            raise FormulaError(
                f"Cannot read the formula {text[:200]!r}: {reason.rstrip('.')}. "
                "A name with spaces or symbols goes in backticks, as in `unit price`."
            ) from error
        self.response_columns = columns_of(self.response.node) if self.response else []
        nodes = [factor.node for factor in self._factors.values()]
        self.predictors = list(dict.fromkeys(name for node in nodes for name in columns_of(node)))

    def expand(self, names: Sequence[str], reserved: Collection[str] = ()) -> Formula:
        """The terms on a table with these columns. `.` leaves out the reserved ones."""
        known = set(names)
        for name in self.predictors:
            require_column(name, known, names)
        left_out = {*reserved, *self.response_columns}
        free = [name for name in names if name not in left_out]
        found = self._expand(self._right, free)
        terms = sorted((term for term in found.values() if term), key=len)
        if self.response is not None and (self.response,) in terms:
            raise FormulaError(f"The response {self.response.label!r} is also among the terms.")
        unnamed = frozenset(free) - set(self.predictors)
        return Formula(self.response, tuple(terms), frozenset() in found, unnamed)

    def _stand_in(self, match: re.Match[str]) -> str:
        """Swap a backticked name for one that every parser takes."""
        name = match[1]
        if name is None or (name.isidentifier() and not keyword.iskeyword(name)):
            return name or match[0]
        stand_in = f"_keyrows_{name.encode(errors='replace').hex()}_"
        self._real_names[stand_in] = name
        return stand_in

    def _restore(self, text: str) -> str:
        return _STAND_IN.sub(lambda match: f"`{self._real_names.get(match[0], '')}`", text)

    def _response(self, tree: Any) -> Factor:
        if _symbol(tree) or tree.kind.value == "value":
            raise FormulaError("The left of ~ must be one response. For a sum, write I(a + b).")
        factor = self._factor(tree)
        del self._factors[tree.token]
        return factor

    def _factor(self, token: Any) -> Factor:
        text = token.token
        if text not in self._factors:
            if token.kind.value == "name":
                factor = Factor.column(self._real_names.get(text, text))
            else:
                node, label = parse_expression(text, self._real_names), self._restore(text)
                whole_call = isinstance(ast.parse(text, mode="eval").body, ast.Call)
                factor = Factor(label, label if whole_call else f"{{{label}}}", node)
                if not columns_of(node):
                    raise FormulaError(f"{label} uses no column.")
            self._factors[text] = factor
        return self._factors[text]

    def _expand(self, tree: Any, free: Sequence[str]) -> _Terms:
        # A long sum is a deep tree, so walk down its left side without recursion.
        steps = []
        while _symbol(tree) and len(tree.args) == 2:
            steps.append((_symbol(tree), tree.args[1]))
            tree = tree.args[0]
        terms = self._operand(tree, free)
        for symbol, operand in reversed(steps):
            if symbol in ("**", "^"):
                terms = _power(terms, operand)
            else:
                terms = _combine(symbol, terms, self._expand(operand, free))
        return terms

    def _operand(self, tree: Any, free: Sequence[str]) -> _Terms:
        symbol = _symbol(tree)
        if symbol == ".":
            return _unique((Factor.column(name),) for name in free)
        if symbol:
            return self._expand(tree.args[0], free) if symbol == "+" else {}
        if tree.kind.value != "value":
            return _unique([(self._factor(tree),)])
        if tree.token != "1":
            raise FormulaError(
                f"{tree.token} is not a term. Put arithmetic in I(), and an odd name in backticks."
            )
        return _unique([()])


@lru_cache(maxsize=64)
def parse(text: str) -> Parsed:
    return Parsed(text)


def require_column(name: str, known: Collection[str], names: Sequence[str]) -> None:
    if name not in known:
        raise FormulaError(f"There is no column {name!r}. {suggestion(name, names)}")


def _combine(symbol: str, left: _Terms, right: _Terms) -> _Terms:
    if symbol == "+":
        for key, term in right.items():
            left.setdefault(key, term)
        return _within_limit(left)
    if symbol == "-":
        for key in right:
            left.pop(key, None)
        return left
    if symbol == ":":
        return _cross(left, right)
    if symbol == "*":
        crossed = _cross(left, right)
        return _combine("+", _combine("+", left, right), crossed)
    if symbol in ("/", "in"):
        outer, inner = (left, right) if symbol == "/" else (right, left)
        common = _unique([tuple(factor for term in outer.values() for factor in term)])
        return _combine("+", outer, _cross(common, inner))
    raise FormulaError(f"The operator {symbol} has no meaning in a linear model.")


def _power(terms: _Terms, exponent: Any) -> _Terms:
    if _symbol(exponent) or not exponent.token.isdecimal() or int(exponent.token) < 1:
        raise FormulaError("Terms can be raised only to a whole number. For a power, use I(x**p).")
    result = terms
    for _ in range(min(int(exponent.token), len(terms)) - 1):
        result = _cross(result, terms)
    return result


def _cross(left: _Terms, right: _Terms) -> _Terms:
    return _unique(a + b for a in left.values() for b in right.values())


def _unique(terms: Iterable[Term]) -> _Terms:
    found: _Terms = {}
    for term in terms:
        found.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
        _within_limit(found)
    return found


def _within_limit(terms: _Terms) -> _Terms:
    if len(terms) > limits.DESIGN_COLUMNS:
        raise LimitError(f"The formula has more terms than the limit of {limits.DESIGN_COLUMNS:,}.")
    return terms


def _check_size(text: str) -> None:
    if len(text) > limits.FORMULA_LENGTH:
        raise LimitError(f"A formula may be up to {limits.FORMULA_LENGTH:,} characters long.")
    depth = 0
    for bracket in re.findall(r"[(\[{}\])]", _QUOTED.sub("", text)):
        depth += 1 if bracket in "([{" else -1
        if depth > limits.FORMULA_NESTING:
            raise LimitError(f"A formula may nest brackets up to {limits.FORMULA_NESTING} deep.")


def _symbol(tree: Any) -> str:
    return tree.operator.symbol if hasattr(tree, "operator") else ""


def _tokens(tree: Any) -> Iterable[Any]:
    stack = [tree]
    while stack:
        tree = stack.pop()
        if _symbol(tree):
            stack.extend(reversed(tree.args))
        else:
            yield tree
