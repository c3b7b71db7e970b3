"""How a formula's columns are to be read from a source that does not store their types."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from keyrows.design.expressions import DATE_PARTS, Call, is_text_test, walk
from keyrows.design.terms import Formula
from keyrows.sources.arrow_types import EXACT_INTEGERS
from keyrows.sources.base import Expect, Reading, Workers
from keyrows.sources.dates import read_dates
from keyrows.sources.text_format import TextFormat


def expectations(formula: Formula, groups: Iterable[str] = ()) -> dict[str, Expect]:
    """What the formula implies of its columns. `groups` are further labels, such as clusters."""
    labels, text = set(groups), set()
    numbers = {node for node in formula.nodes if isinstance(node, str)}
    for call, column in _calls_on_columns(formula):
        if call.function in DATE_PARTS or is_text_test(call):
            text.add(column)
        else:
            (labels if call.function == "C" else numbers).add(column)
    # A column that is computed with is a number, also where it serves as a label.
    expect = dict.fromkeys(labels - numbers, Expect.LABEL) | dict.fromkeys(text, Expect.TEXT)
    return expect


def expectations_of_fit(formula: Formula, states: Mapping[Call, Any]) -> dict[str, Expect]:
    """How to read new data as the fit's table was read, whatever its own values look like."""
    expect = expectations(formula)
    expect |= {node: Expect.NUMBER for node in formula.nodes if isinstance(node, str)}
    for call, column in _calls_on_columns(formula):
        if call in states and call.function == "C" and expect.get(column) is Expect.LABEL:
            spelt = any(map(_needs_its_spelling, states[call]["levels"]))
            expect[column] = Expect.TEXT if spelt else Expect.NUMBER
    return expect


def with_dates(
    reading: Reading, formula: Formula, text: TextFormat | None, workers: Workers
) -> Reading:
    """The reading, with the dates that it holds as text made ready for the formula."""
    needed = {column for call, column in _calls_on_columns(formula) if call.function in DATE_PARTS}
    return read_dates(reading, needed, text.date_format if text else None, workers)


def _calls_on_columns(formula: Formula) -> Iterator[tuple[Call, str]]:
    absorbed = [Call("C", (factor.node,)) for term in formula.absorbed for factor in term]
    for node in [*formula.nodes, *absorbed]:
        for part in walk(node) if isinstance(node, Call) else ():
            if isinstance(part, Call):
                yield from ((part, each) for each in part.arguments if isinstance(each, str))


def _needs_its_spelling(level: Any) -> bool:
    return isinstance(level, str) or (isinstance(level, int) and abs(level) > EXACT_INTEGERS)
