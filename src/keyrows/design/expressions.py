"""What may stand in a formula: columns, arithmetic and a fixed list of functions.

Python's parser reads the text, but nothing is ever run: the tree is rebuilt from known parts.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from keyrows import limits
from keyrows.errors import FormulaError, LimitError, suggestion
from keyrows.sources.arrow_types import EXACT_INTEGERS


class Constant(NamedTuple):
    value: float | str


class Call(NamedTuple):
    function: str
    arguments: tuple[Node, ...]
    options: tuple[tuple[str, Any], ...] = ()


Node: TypeAlias = "str | Constant | Call"  # a str is a column

_NUMPY_NAMES = "log log1p log2 log10 exp expm1 exp2 sqrt cbrt square abs sign floor ceil round"
_NUMPY_NAMES += " sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh"
FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    **{name: (getattr(np, name), 1) for name in _NUMPY_NAMES.split()},
    **{name: (getattr(np, name), 2) for name in ("minimum", "maximum", "power")},
    "offset": (np.positive, 1),  # the value itself, marked so that it gets no coefficient
    "clip": (np.clip, 3),
    "where": (np.where, 3),
}
TESTS: dict[type, str] = {
    ast.BitAnd: "logical_and",
    ast.BitOr: "logical_or",
    ast.Invert: "logical_not",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
}
OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "mod",
    ast.Pow: "power",
    ast.USub: "negative",
    ast.UAdd: "positive",
    **TESTS,
}
DATE_PARTS = ("days", "year", "month", "weekday")
_CUBIC = ("df", "knots", "lower_bound", "upper_bound", "constraints", "extrapolation")
# Functions that learn from the whole table, with their options in positional order.
LEARNED: dict[str, tuple[str, ...]] = {
    "C": ("contrasts", "levels"),
    "center": (),
    "scale": ("center", "scale", "ddof"),
    "poly": ("degree", "raw"),
    "bs": ("df", "knots", "degree", "include_intercept", *_CUBIC[2:4], "extrapolation"),
    "cr": _CUBIC,
    "cc": _CUBIC,
}
CONTRASTS = ("treatment", "sum", "helmert", "diff", "poly")
SEVERAL_COLUMNS = ("C", "poly", "bs", "cr", "cc")
_NESTED_STEPS = 4 * limits.FORMULA_NESTING
# What to write in place of a function that R, fixest or patsy has.
_EQUIVALENTS = {
    **dict.fromkeys(("factor", "as.factor", "i"), "C(x)"),
    "relevel": 'C(x, contr.treatment("reference"))',
    "ns": 'cr(x, df=4, constraints="center")',
    "standardize": "scale(x, ddof=0)",
    "ifelse": "where(test, a, b)",
    "ln": "log(x)",
    **dict.fromkeys(("is.na", "isnull", "isnan"), "isna(x), which is for where alone"),
}


def too_deep() -> LimitError:
    return LimitError(f"An expression may nest up to {_NESTED_STEPS} operations.")


def parse_expression(code: str, real_names: Mapping[str, str]) -> Node:
    """The tree for a factor's code. `real_names` gives the columns behind stand-in names."""
    return _Builder(real_names).build(ast.parse(code.strip(), mode="eval").body, 0)


def walk(node: Node) -> Iterator[Node]:
    """Every node of a tree, arguments before their call."""
    if isinstance(node, Call):
        for argument in node.arguments:
            yield from walk(argument)
    yield node


def columns_of(node: Node) -> list[str]:
    if isinstance(node, str):
        return [node]
    return list(dict.fromkeys(part for part in walk(node) if isinstance(part, str)))


def is_text_test(node: Node) -> bool:
    """Whether this compares a column with quoted text."""
    last = node.arguments[-1] if isinstance(node, Call) else None
    return isinstance(last, Constant) and isinstance(last.value, str)


def is_call(node: Node, *functions: str) -> bool:
    return isinstance(node, Call) and node.function in functions


def whole_option(name: str, value: Any, least: int, most: int) -> int:
    if not isinstance(value, int) or value < least:
        raise FormulaError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if value > most:
        raise LimitError(f"{name} may be at most {most:,}, not {value:,}.")
    return value


class _Builder:
    def __init__(self, real_names: Mapping[str, str]) -> None:
        self.real_names = real_names

    def build(self, tree: ast.expr, depth: int) -> Node:
        if depth > _NESTED_STEPS:
            raise too_deep()
        match tree:
            case ast.Constant(value=int() | float() as value):
                return Constant(value if EXACT_INTEGERS <= value < 10**38 else float(value))
            case ast.Name() | ast.Attribute() if (name := _dotted(tree)) is not None:
                return self.real_names.get(name, name)
            case ast.BinOp(op=ast.BitXor()):
                raise FormulaError("Inside a function, write a power as ** and not as ^.")
            case ast.BoolOp() | ast.UnaryOp(ast.Not()) | ast.Compare(ops=[_, _, *_]):
                raise FormulaError(
                    f"Join tests with &, | and ~, as in (a > 0) & (a < 1), not as {_show(tree)}."
                )
            case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
                return self._call(OPERATORS[type(operator)], [left, right], depth)
            case ast.UnaryOp(operator, operand) if type(operator) in OPERATORS:
                return self._call(OPERATORS[type(operator)], [operand], depth)
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as test], [ast.Constant(str() as text)]):
                column = self.build(left, depth + 1)
                if isinstance(column, str):
                    return Call(OPERATORS[type(test)], (column, Constant(text)))
            case ast.Compare(left, [test], [right]) if type(test) in OPERATORS:
                return self._call(OPERATORS[type(test)], [left, right], depth)
            case ast.Call():
                return self._function(tree, depth)
        raise FormulaError(
            f"A formula holds only columns, arithmetic and the listed functions, not {_show(tree)}."
        )

    def _call(self, function: str, trees: list[ast.expr], depth: int, options: tuple = ()) -> Call:
        arguments = tuple(self.build(tree, depth + 1) for tree in trees)
        for argument, tree in zip(arguments, trees, strict=True):
            if is_call(argument, *SEVERAL_COLUMNS):
                raise FormulaError(f"{_show(tree)} makes several columns, so it must stand alone.")
            if is_call(argument, "offset"):
                raise FormulaError(f"{_show(tree)} must stand alone, as a term of the formula.")
        return Call(function, arguments, options)

    def _function(self, tree: ast.Call, depth: int) -> Node:
        name = (_dotted(tree.func) or "").removeprefix("np.").removeprefix("numpy.")
        arguments = tree.args
        if name in LEARNED and arguments:
            call = self._call(name, arguments[:1], depth, _options(name, tree))
            if not columns_of(call):
                raise FormulaError(f"{_show(tree)} uses no column.")
            return call
        if name not in (*FUNCTIONS, *DATE_PARTS, *LEARNED, "I", "Q"):
            raise _unknown_function(name, tree)
        count = FUNCTIONS[name][1] if name in FUNCTIONS else 1
        if len(arguments) != count or tree.keywords:
            raise FormulaError(f"{name}() takes {count} argument(s), unlike {_show(tree)}.")
        if name == "Q":
            return str(_literal(arguments[0]))
        if name == "I":
            return self.build(arguments[0], depth + 1)
        call = self._call(name, arguments, depth)
        if name in DATE_PARTS and not isinstance(call.arguments[0], str):
            raise FormulaError(f"{name}() takes a column of dates, unlike {_show(tree)}.")
        return call


def _unknown_function(name: str, tree: ast.Call) -> FormulaError:
    if name.rpartition(".")[2] in ("mean", "std", "sd", "var", "sum", "min", "max", "median"):
        return FormulaError(
            f"{_show(tree)} is not allowed: a formula works row by row. "
            "center(x) and scale(x) use the mean and deviation of the whole table."
        )
    known = suggestion(name, [*LEARNED, *FUNCTIONS, *DATE_PARTS, "I", "Q"])
    advice = f"Write {_EQUIVALENTS[name]}." if name in _EQUIVALENTS else known
    return FormulaError(f"{_show(tree.func)} is not a function that is allowed. {advice}")


def _options(name: str, tree: ast.Call) -> tuple[tuple[str, Any], ...]:
    allowed = LEARNED[name]
    given = dict(zip(allowed, tree.args[1:], strict=False))
    given |= {str(keyword.arg): keyword.value for keyword in tree.keywords}
    if len(given) < len(tree.args) - 1 + len(tree.keywords) or not set(given) <= set(allowed):
        options = ", ".join(("x", *allowed))
        raise FormulaError(f"{_show(tree)} does not match {name}({options}).")
    return tuple(
        (key, _contrast(value) if key == "contrasts" else _literal(value))
        for key, value in sorted(given.items())
    )


def _contrast(tree: ast.expr) -> tuple[str, Any]:
    """The kind of contrast and its reference level, in formulaic's spelling or patsy's."""
    call = tree if isinstance(tree, ast.Call) else ast.Call(tree, [], [])
    kind = (_dotted(call.func) or "").removeprefix("contr.").lower()
    values = [*call.args, *(keyword.value for keyword in call.keywords)]
    if kind not in CONTRASTS or len(values) > (kind == "treatment"):
        raise FormulaError(
            f'{_show(tree)} is not a known contrast. There are contr.treatment("reference"), '
            "contr.sum, contr.helmert, contr.diff and contr.poly."
        )
    return kind, _literal(values[0]) if values else None


def _literal(tree: ast.expr) -> Any:
    match tree:
        case ast.List(items) | ast.Tuple(items):
            return tuple(_literal(item) for item in items)
        case ast.Constant(value=None | str() | int() | float() as value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(value=int() | float() as value)):
            return -value
    raise FormulaError(f"An option must be a number, quoted text or a list, not {_show(tree)}.")


def _dotted(tree: ast.expr) -> str | None:
    """`np.log` or `Sepal.Length` as one name."""
    if isinstance(tree, ast.Attribute):
        owner = _dotted(tree.value)
        return owner and f"{owner}.{tree.attr}"
    return tree.id if isinstance(tree, ast.Name) else None


def _show(tree: ast.expr) -> str:
    return ast.unparse(tree)[:80]
