"""Reads a formula's text. formulaic builds the tree, and nothing in it is ever run."""

from __future__ import annotations

import ast
import contextlib
import keyword
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import Any

from keyrows import limits
from keyrows.design.expansion import Expansion, misplaced_bar, symbol_of
from keyrows.design.expressions import (
    LEARNED,
    Call,
    columns_of,
    is_call,
    parse_expression,
    too_deep,
    walk,
)
from keyrows.design.terms import BARE_NAME, Factor, Formula, Term, columns_of_term, quoted
from keyrows.errors import FormulaError, KeyrowsError, LimitError, suggestion

# A closing quote is optional, or else each unclosed one would be scanned to the end.
_QUOTED = re.compile(r"""`(?P<ticked>[^`]*)`|"(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?""", re.DOTALL)
_NAME_OR_TEXT = re.compile(rf"{_QUOTED.pattern}|(?<![\w.])(?P<bare>{BARE_NAME})", re.DOTALL)
_TEXT_STAND_IN = re.compile(r"'_keyrows_\d+_'")
_STAND_IN = re.compile(rf"{_TEXT_STAND_IN.pattern}|_keyrows_\d+_")
_MISPLACED_BAR = re.compile(r"~\s*\||\|[^|~]*~")  # as in y ~ | firm, and y ~ x | firm | u ~ z
_RANDOM_EFFECT = re.compile(r"\([^()|~]+\|\|?[^()|~]+\)")  # lme4's (1 | g)
_SYNTAX_WORDS = {"True", "False", "None", "and", "or", "not", "in", "is", "if", "else", "for"}


class ParsedFormula:
    """A formula whose syntax is checked. `expand` gives its terms, once the columns are known."""

    def __init__(self, text: str) -> None:
        from formulaic.errors import FormulaicError
        from formulaic.parser import DefaultFormulaParser

        self.text = text
        self._real_names: dict[str, str] = {}
        self._stand_ins: dict[str, str] = {}  # by the spelling that each replaces
        self._factors: dict[str, Factor] = {}
        _check_size(text)
        readable = _NAME_OR_TEXT.sub(self._stand_in, text)
        self._spellings = {stand_in: spelling for spelling, stand_in in self._stand_ins.items()}
        if readable.rstrip().endswith("|"):  # which formulaic would pass over
            raise misplaced_bar()
        self._refuse_other_notations(readable)
        try:
            tree = DefaultFormulaParser().get_ast(readable)
            sides = list(tree.args) if symbol_of(tree) == "~" else [tree]
            self._right = right = sides.pop()
            self._absorbed = None
            if symbol_of(right) == "|":
                self._right, self._absorbed = right.args
            self.response = self._response(sides[0]) if sides else None
            for token in _tokens(right):
                if token.kind.value != "value":
                    self._factor(token)
                elif _TEXT_STAND_IN.fullmatch(token.token):
                    raise FormulaError(f"A name goes in backticks, not in quotes: {token.token}.")
        except KeyrowsError as error:
            raise type(error)(self._restore(str(error))) from None
        except (RecursionError, MemoryError):  # how Python's parser says that it is too deep
            raise too_deep() from None
        # formulaic raises AttributeError for brackets that do not pair, as in [).
        except (FormulaicError, SyntaxError, ValueError, OverflowError, AttributeError) as error:
            if "Operator `|`" in str(error) or _MISPLACED_BAR.search(readable):
                raise misplaced_bar() from error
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
        offsets = [own.node for own in self._factors.values() if is_call(own.node, "offset")]
        absorbed = self._absorbed_terms()
        left_out = {*reserved, *self.response_columns}.union(
            *map(columns_of, offsets), *map(columns_of_term, absorbed)
        )
        free = [name for name in names if name not in left_out]
        found = Expansion(self._factor, free).terms(self._right)
        terms = sorted((term for term in found.values() if term), key=len)
        if self.response is not None and (self.response,) in terms:
            raise FormulaError(f"The response {self.response.label!r} is also among the terms.")
        unnamed = frozenset(free) - set(self.predictors)
        terms, offset = _split_offset(terms)
        intercept = frozenset() in found and not absorbed
        return Formula(
            self.response, tuple(terms), intercept, unnamed, offset=offset, absorbed=absorbed
        )

    def _refuse_other_notations(self, readable: str) -> None:
        outside_calls = _without_calls(readable)
        if "~" not in readable and (sign := re.search("==?|<-", outside_calls)):
            raise FormulaError(
                f"Write ~ between the response and the terms, as in y ~ x, and not {sign[0]}."
            )
        if effect := _RANDOM_EFFECT.search(outside_calls):
            raise FormulaError(
                f"{self._restore(effect[0])} is a random effect, and keyrows does not fit mixed "
                "models. For a fixed effect of each group g, write y ~ x | g or y ~ x + C(g). To "
                'allow for correlation within the groups, give clusters="g".'
            )

    def _absorbed_terms(self) -> tuple[Term, ...]:
        if self._absorbed is None:
            return ()
        found = Expansion(lambda token: _as_label(self._factor(token)), (), absorbed=True)
        terms = tuple(term for term in found.terms(self._absorbed).values() if term)
        if self.response is not None and (self.response,) in terms:
            raise FormulaError(f"The response {self.response.label!r} is also absorbed.")
        return terms

    def _stand_in(self, match: re.Match[str]) -> str:
        """Swap a name or text that Python or formulaic might misread for one that both take."""
        spelling, ticked, bare = match[0], match["ticked"], match["bare"]
        fresh = f"_keyrows_{len(self._stand_ins)}_"
        if ticked is not None or (bare and not _reads_as_python(bare)):
            stand_in = self._stand_ins.setdefault(spelling, fresh)
            self._real_names[stand_in] = bare or ticked
            return f" {stand_in} "  # so that it cannot join a name beside it
        if not bare:
            with contextlib.suppress(SyntaxError, ValueError):  # formulaic will say what is wrong
                return self._stand_ins.setdefault(repr(ast.literal_eval(spelling)), f"'{fresh}'")
        return spelling

    def _restore(self, text: str, stand_ins: re.Pattern[str] = _STAND_IN) -> str:
        return stand_ins.sub(lambda match: self._spellings.get(match[0], match[0]), text)

    def _response(self, tree: Any) -> Factor:
        if symbol_of(tree) or tree.kind.value == "value":
            raise FormulaError("The left of ~ must be one response. For a sum, write I(a + b).")
        factor = self._factor(tree)
        if is_call(factor.node, "offset"):
            raise FormulaError("An offset goes on the right of ~, among the terms.")
        del self._factors[tree.token]
        return factor

    def _factor(self, token: Any) -> Factor:
        text = token.token
        if text not in self._factors:
            if token.kind.value == "name":
                self._factors[text] = Factor.column(self._real_names.get(text, text))
            else:
                self._factors[text] = self._expression(text)
        return self._factors[text]

    def _expression(self, text: str) -> Factor:
        node = parse_expression(self._restore(text, _TEXT_STAND_IN), self._real_names)
        label = self._restore(text)
        if not columns_of(node):
            raise FormulaError(f"{label} uses no column.")
        if isinstance(node, str) and label == quoted(node):
            return Factor.column(node)
        whole_call = isinstance(ast.parse(text, mode="eval").body, ast.Call)
        return Factor(label, label if whole_call else f"{{{label}}}", node)


@lru_cache(maxsize=64)
def parse(text: str) -> ParsedFormula:
    return ParsedFormula(text)


def require_column(name: str, known: Collection[str], names: Sequence[str]) -> None:
    if name not in known:
        raise FormulaError(f"There is no column {name!r}. {suggestion(name, names)}")


def _as_label(factor: Factor) -> Factor:
    """An absorbed factor, whose every value is a level with or without C()."""
    node = factor.node
    if isinstance(node, Call) and node.function == "C" and not node.options:
        node = node.arguments[0]
    if any(is_call(part, "offset", *LEARNED) for part in walk(node)):
        raise FormulaError(
            f"Cannot absorb {factor.label}. After | come columns, simple expressions such as "
            "year(date), and their combinations, such as state:year."
        )
    return Factor.column(node) if isinstance(node, str) else factor._replace(node=node)


def _split_offset(terms: list[Term]) -> tuple[list[Term], Factor | None]:
    """The terms that get coefficients, and the sum of the others."""
    fixed = [term for term in terms if any(is_call(factor.node, "offset") for factor in term)]
    if any(len(term) > 1 for term in fixed):
        raise FormulaError("An offset must stand alone: it cannot be part of an interaction.")
    total = None
    for (factor,) in fixed:
        if total is not None:
            label, code = f"{total.label} + {factor.label}", f"{total.code} + {factor.code}"
            factor = Factor(label, code, Call("add", (total.node, factor.node)))
        total = factor
    return [term for term in terms if term not in fixed] if fixed else terms, total


def _reads_as_python(name: str) -> bool:
    """False for `yield`, for `x.1`, and for a micro sign, which Python turns into a Greek mu."""
    return name in _SYNTAX_WORDS or (
        unicodedata.is_normalized("NFKC", name)
        and all(part.isidentifier() and not keyword.iskeyword(part) for part in name.split("."))
    )


def _without_calls(text: str) -> str:
    """The formula with "…" for what stands in each function's brackets, where | and = are usual."""
    kept, depth = "", 0
    for piece in re.split(r"([(){}])", text):
        if depth:
            depth += (piece in ("(", "{")) - (piece in (")", "}"))
        elif piece == "{" or (piece == "(" and kept[-1:].isalnum()):
            kept, depth = kept + "…", 1
        else:
            kept += piece
    return kept


def _check_size(text: str) -> None:
    if len(text) > limits.FORMULA_LENGTH:
        raise LimitError(f"A formula may be up to {limits.FORMULA_LENGTH:,} characters long.")
    code, depth = _QUOTED.sub("", text), 0
    if code.count("**") + code.count("^") > limits.FORMULA_POWERS:
        raise LimitError(f"A formula may hold up to {limits.FORMULA_POWERS:,} powers.")
    for bracket in re.findall(r"[(\[{}\])]", code):
        depth += 1 if bracket in "([{" else -1
        if depth > limits.FORMULA_NESTING:
            raise LimitError(f"A formula may nest brackets up to {limits.FORMULA_NESTING} deep.")


def _tokens(tree: Any) -> Iterable[Any]:
    stack = [tree]
    while stack:
        tree = stack.pop()
        if symbol_of(tree):
            stack.extend(reversed(tree.args))
        else:
            yield tree
