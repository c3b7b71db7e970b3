"""From a formula's text to a tree of its operators, by the grammar of R and formulaic.

formulaic has such a parser, but to import it takes a tenth of the time of a small fit.
"""

from __future__ import annotations

import ast
import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

OPERATOR, NAME, VALUE, CODE = "operator", "name", "value", "code"

_TOKEN = re.compile(r"""\s*(?:(?P<word>[\w.]+)|(?P<text>'[^']*')|(?P<sign>\*\*|%in%|\S))""")
_BINDING = {"|": 1, "+": 2, "-": 2, "*": 3, "/": 3, "%in%": 3, ":": 4, "**": 5, "^": 5}
_POWER = _BINDING["**"]  # the only one that groups from the right
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Tree(NamedTuple):
    """An operator with its operands, or else a name, a literal value or some Python code."""

    kind: str
    text: str
    operands: tuple[Tree, ...] = ()

    @property
    def symbol(self) -> str:
        """The operator, or "" for a leaf."""
        return self.text if self.kind == OPERATOR else ""


_ONE, _PLUS, _MINUS = Tree(VALUE, "1"), Tree(OPERATOR, "+"), Tree(OPERATOR, "-")


def sides_of(text: str) -> tuple[Tree | None, Tree]:
    """What stands left of ~, if anything, and right of it. Raises SyntaxError.

    The terms start with an implied `1 +`, as do those after |, and `0` is read as `-1`.
    """
    tokens = list(_tokens(text))
    tilde = next((at for at, own in enumerate(tokens) if own.symbol == "~"), -1)
    right = tokens[tilde + 1 :]
    left = _whole(tokens[:tilde]) if tilde > 0 else None
    return left, _whole([_ONE, _PLUS, *right] if right else [_ONE])


def _tokens(text: str) -> Iterator[Tree]:
    at = 0
    while found := _TOKEN.match(text, at):
        token, start, at = found[0].lstrip(), found.start(found.lastindex or 0), found.end()
        if token == "{":
            at = _closed(text, start)
            yield _code(text[start + 1 : at - 1])
        elif token == "|":
            yield from (Tree(OPERATOR, token), _ONE, _PLUS)
        elif found["sign"] or token == ".":
            yield Tree(OPERATOR, token)
        elif token == "0":
            yield from (_MINUS, _ONE)
        elif found["text"] or not token.strip("0123456789."):
            yield Tree(VALUE, token)
        elif text.startswith(("(", "["), at):
            while text.startswith(("(", "["), at):
                at = _closed(text, at)
            yield _code(text[start:at])
        else:
            yield Tree(NAME, token)


def _closed(text: str, start: int) -> int:
    """The place after the bracket that closes the one at `start`."""
    depth = 0
    for at in range(start, len(text)):
        depth += (text[at] in "([{") - (text[at] in ")]}")
        if not depth and text[at] == _CLOSERS[text[start]]:
            return at + 1
    raise SyntaxError(f"A {text[start]} is never closed")


def _code(text: str) -> Tree:
    """In Python's own spelling, so that spaces do not change a term's name."""
    return Tree(CODE, ast.unparse(ast.parse(text.strip(), mode="eval")))


def _whole(tokens: list[Tree]) -> Tree:
    rest = deque(tokens)
    tree = _expression(rest, 0)
    if rest:
        raise _unexpected(rest[0])
    return tree


def _expression(rest: deque[Tree], weakest: int) -> Tree:
    """Take tokens for as long as their operators bind more tightly than `weakest`."""
    if weakest < _BINDING["+"] and rest and rest[0].symbol in ("+", "-"):
        tree = Tree(OPERATOR, _sign(rest), (_expression(rest, _BINDING["+"]),))
    else:
        tree = _operand(rest)
    while rest and (binding := _BINDING.get(rest[0].symbol, 0)) > weakest:
        symbol = _sign(rest) if binding == _BINDING["+"] else rest.popleft().text
        tree = Tree(OPERATOR, symbol, (tree, _expression(rest, binding - (binding == _POWER))))
    return tree


def _sign(rest: deque[Tree]) -> str:
    """Take a run of signs, and give the one that they make."""
    negative = False
    while rest and rest[0].symbol in ("+", "-"):
        negative ^= rest.popleft() == _MINUS
    return "-" if negative else "+"


def _operand(rest: deque[Tree]) -> Tree:
    if not rest:
        raise SyntaxError("An operator has no term after it")
    token = rest.popleft()
    if token.symbol in ("", "."):
        return token
    if token.symbol not in _CLOSERS:
        raise _unexpected(token)
    tree = _expression(rest, 0)
    if not rest:
        raise SyntaxError(f"A {token.text} is never closed")
    if (closer := rest.popleft()).symbol != _CLOSERS[token.symbol]:
        raise _unexpected(closer)
    return tree


def _unexpected(token: Tree) -> SyntaxError:
    if token.symbol in ("", ".", *_CLOSERS):
        return SyntaxError(f"An operator such as + is missing before {token.text}")
    return SyntaxError(f"{token.text} is out of place")
