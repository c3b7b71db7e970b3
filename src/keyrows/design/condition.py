"""Reads the condition of `where`: tests on a formula's expressions, joined by and, or and not.

As with a formula, the tree is rebuilt from known parts, and nothing is ever run.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache, reduce
from typing import Any

from keyrows import limits
from keyrows.design.expressions import (
    SEVERAL_COLUMNS,
    TESTS,
    Call,
    Constant,
    Node,
    columns_of,
    is_call,
    parse_expression,
    too_deep,
)
from keyrows.design.terms import BARE_NAME, Factor, quoted
from keyrows.errors import FormulaError, KeyrowsError, LimitError, suggestion
from keyrows.sources.printed import ISO_DATE

# The spellings of pandas, R and SQL. As `and`, an & binds less tightly than a comparison.
_SPELLINGS = {
    **dict.fromkeys(("&", "&&", "AND"), "and"),
    **dict.fromkeys(("|", "||", "OR"), "or"),
    **dict.fromkeys(("!", "NOT"), "not"),
    **dict.fromkeys(("NULL", "null"), "None"),
    **dict.fromkeys(("TRUE", "true"), "True"),
    **dict.fromkeys(("FALSE", "false"), "False"),
    **{"\n": "", "\r": "", "#": "?"},  # Python would end the condition at each of these
    **{"=": "==", "<>": "!=", "IN": "in", "%in%": "in", "IS": "is"},
}
_WORDS = {"and", "or", "not", "in", "is", "None", "True", "False"}
_TOKEN = re.compile(
    r"""`(?P<ticked>[^`]*)`|"(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?"""
    r"|,\s*(?:center|scale|ddof)\s*=(?!=)|[<>=!]=|<>|&&|\|\||%in%|[&|!=#\r\n]"
    rf"|(?<![\w.])(?P<bare>{BARE_NAME})(?P<called>(?=\s*\())?",
    re.DOTALL,
)
_STAND_IN = re.compile(r"_keyrows_\d+_")
_FLIPPED = {"less": "greater", "less_equal": "greater_equal"}
_FLIPPED |= {after: before for before, after in _FLIPPED.items()}
ORDERINGS = tuple(_FLIPPED)
_DATE = re.compile(rf"{ISO_DATE}(?:[T ]\d\d:\d\d[\d:.]*(?:Z|[-+][\d:]+)?)?")


@dataclass(frozen=True)
class Condition:
    """A tree of tests ("in", "isna", "isfinite" and the comparisons) under "and", "or" and "not".

    A constant stands on the right of its test. Any other leaf is an expression that must be 0 or 1.
    """

    text: str
    node: Node

    @classmethod
    def of_column(cls, name: str) -> Condition:
        """For a `where` of true and false values, which are attached to the data as this column."""
        return cls("", name)

    @property
    def columns(self) -> list[str]:
        return columns_of(self.node)


def require_columns(condition: Condition, names: Sequence[str]) -> None:
    known = set(names)
    for name in (name for name in condition.columns if name not in known):
        raise FormulaError(
            f"There is no column {name!r}, which where tests. {suggestion(name, names)} If it is "
            f"a value, put it in quotes: {name!r}. For a missing value, write isna(x)."
        )


def is_date(node: Node) -> bool:
    if not (isinstance(node, Constant) and _DATE.fullmatch(str(node.value))):
        return False
    try:
        datetime.fromisoformat(str(node.value))
    except ValueError:  # such as February 31
        return False
    return True


def as_factor(call: Call) -> Factor:
    """A transform in a condition, under a name for messages."""
    label = f"{call.function}({', '.join(map(quoted, columns_of(call)))}) in where"
    return Factor(label, label, call)


@lru_cache(maxsize=64)
def parse_condition(text: str) -> Condition:
    if len(text) > limits.FORMULA_LENGTH:
        raise LimitError(f"A condition may be up to {limits.FORMULA_LENGTH:,} characters long.")
    reader = _Reader()
    try:
        tree = ast.parse(_TOKEN.sub(reader.respell, text).strip(), mode="eval").body
        node = reader.test(tree, 0)
        if not columns_of(node):
            raise FormulaError("The condition uses no column.")
        return Condition(text.strip(), node)
    except KeyrowsError as error:
        raise type(error)(f"In where: {reader.restore(str(error))}") from None
    except (RecursionError, MemoryError):  # how Python's parser says that it is too deep
        raise too_deep() from None
    except (SyntaxError, ValueError, OverflowError) as error:
        raise FormulaError(
            f'Cannot read the condition {text[:200]!r}. Write it like "year >= 2020 and state in '
            "['OH', 'PA']\", with text and dates in quotes, and a name with spaces in backticks."
        ) from error


class _Reader:
    def __init__(self) -> None:
        self.real_names: dict[str, str] = {}

    def respell(self, token: re.Match[str]) -> str:
        """The token in Python's syntax. A column gets a stand-in, as its name may be any text."""
        if token[0] in _SPELLINGS:
            return f" {_SPELLINGS[token[0]]} "
        name = token["bare"] or token["ticked"]
        if name is None or token[0] in _WORDS or token["called"] is not None:
            return token[0]
        self.real_names[stand_in := f"_keyrows_{len(self.real_names)}_"] = name
        return f" {stand_in} "

    def restore(self, text: str) -> str:
        return _STAND_IN.sub(lambda own: quoted(self.real_names.get(own[0], own[0])), text)

    def test(self, tree: ast.expr, depth: int) -> Node:
        if depth > limits.FORMULA_NESTING:
            raise LimitError(f"Tests may nest up to {limits.FORMULA_NESTING} deep.")
        match tree:
            case ast.BoolOp(operator, parts):
                joint = "and" if isinstance(operator, ast.And) else "or"
                return Call(joint, tuple(self.test(part, depth + 1) for part in parts))
            case ast.UnaryOp(ast.Not() | ast.Invert(), part):
                return _negated(self.test(part, depth + 1))
            case ast.Compare(ast.UnaryOp(ast.Invert(), left), operators, others):
                return _negated(self.test(ast.Compare(left, operators, others), depth + 1))
            case ast.Compare(left, operators, others):
                pairs = zip([left, *others], operators, others, strict=False)
                return Call("and", tuple(self._comparison(*pair) for pair in pairs))
            case ast.Call(ast.Name("I"), [part], []):
                return self.test(part, depth + 1)
            case ast.Call(ast.Name("isna" | "isfinite" as function), [part], []):
                return Call(function, (self._expression(part),))
            case ast.Call(ast.Attribute(attr="isin" | "between" | "isna" | "notna" | "isnull")):
                raise FormulaError(
                    f"{ast.unparse(tree)[:80]} calls a method. Write x in [1, 2], 1 <= x <= 2, "
                    "isna(x) or notna(x)."
                )
            case ast.Call(ast.Name("notna"), [part], []):
                return _negated(Call("isna", (self._expression(part),)))
        return self._expression(tree)

    def _comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Node:
        if isinstance(operator, ast.NotIn | ast.NotEq | ast.IsNot):
            opposite = ast.In() if isinstance(operator, ast.NotIn) else ast.Eq()
            return _negated(self._comparison(left, opposite, right))
        if isinstance(operator, ast.In):
            return Call("in", (self._expression(left), *_listed(right)))
        function = TESTS.get(type(operator), "equal")
        if _constant(left) and not _constant(right):
            left, right, function = right, left, _FLIPPED.get(function, function)
        side, constant = self._expression(left), _constant(right)
        if constant is None:
            return Call(function, (side, self._expression(right)))
        if function == "equal":  # an empty label is a missing one
            return Call("in", (side, constant)) if constant.value != "" else Call("isna", (side,))
        if constant.value == "":
            raise FormulaError("A missing value has no order. To test for one, write isna(x).")
        if isinstance(constant.value, str) and not is_date(constant):
            raise FormulaError(
                f"{ast.unparse(right)[:80]} is not a date, so < and > do not apply. Write a number "
                "without quotes, a date like '2024-12-31', or the labels that are to pass: "
                "in ['a', 'b']."
            )
        return Call(function, (side, constant))

    def _expression(self, tree: ast.expr) -> Node:
        code = ast.unparse(_AsInFormula().visit(tree))
        if _constant(tree) or isinstance(tree, ast.Tuple | ast.List):
            raise FormulaError(
                f"{code[:80]} does not test a column. A name takes no quotes, and several values "
                "go in a list, as in state in ['OH', 'PA']."
            )
        node = parse_expression(code, self.real_names)
        if is_call(node, "offset", *SEVERAL_COLUMNS):
            raise FormulaError(f"{code[:80]} is a term of a model, not a value to test.")
        return node


class _AsInFormula(ast.NodeTransformer):
    """Inside arithmetic, tests are joined as they are in a formula."""

    def visit_BoolOp(self, tree: ast.BoolOp) -> Any:
        joint = ast.BitAnd() if isinstance(tree.op, ast.And) else ast.BitOr()
        return reduce(lambda a, b: ast.BinOp(a, joint, b), map(self.visit, tree.values))

    def visit_Not(self, tree: ast.Not) -> Any:
        return ast.Invert()


def _negated(test: Node) -> Call:
    return Call("not", (test,))


def _constant(tree: ast.expr) -> Constant | None:
    """The tree as a constant, if it is one. Integers stay exact, and None becomes empty text."""
    match tree:
        case ast.Constant(value=None):
            return Constant("")
        case ast.Constant(value=str() as text):
            return Constant(text)
        case ast.Constant(value=int() | float() as number):
            return Constant(number + 0 if abs(number) < 10**38 else float(number))
        case ast.UnaryOp(ast.USub(), ast.Constant(value=int() | float() as number)):
            return _constant(ast.Constant(-number))
    return None


def _listed(tree: ast.expr) -> list[Constant]:
    match tree:
        case ast.List(items) | ast.Tuple(items) | ast.Set(items) | ast.Call(ast.Name("c"), items):
            found = list(map(_constant, items))
        case _:
            found = [_constant(tree)]  # as in ('OH')
    constants = [own for own in found if own and own.value != ""]
    kinds = {isinstance(own.value, str) for own in constants}
    if len(constants) < len(found) or len(kinds) != 1:
        raise FormulaError(
            f"After in comes a list of numbers or of quoted text, not {ast.unparse(tree)[:80]}. "
            "For missing values, write isna(x)."
        )
    return constants
