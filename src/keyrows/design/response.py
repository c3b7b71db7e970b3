"""A response that holds two labels, such as yes and no, rather than numbers."""

from __future__ import annotations

from dataclasses import replace

from keyrows.design import values
from keyrows.design.design import Design
from keyrows.design.expressions import Call, Constant, is_text_test
from keyrows.design.learning import learn
from keyrows.design.terms import Factor, Formula
from keyrows.engines.base import Engine
from keyrows.errors import LimitError
from keyrows.sources.base import Reading
from keyrows.sources.categories import is_ordered, value_type


def response_labels(formula: Formula, reading: Reading, engine: Engine) -> list[str] | None:
    """In order, if the response is a column of text; none if they are past counting. Else None."""
    response = formula.response
    if response is None or not isinstance(response.node, str):
        return None
    if not values.is_label(value_type(reading.types[response.node])):
        return None
    levels = Call("C", (response.node,))
    alone = Formula(None, ((Factor(f"C({response.code})", response.code, levels),),))
    try:
        labels = list(learn(Design(alone), reading, engine).states[levels]["levels"])
    except LimitError:
        return []
    if is_ordered(reading.types[response.node]) or not any(
        str(own)[:1].isalpha() for own in labels
    ):
        return labels
    return sorted(labels, key=lambda own: str(own).casefold())  # so that "Yes" follows "no"


def with_event(formula: Formula, event: str) -> Formula:
    """The formula whose response is 1 for this label and 0 for the other."""
    assert formula.response is not None
    code = f"I({formula.response.code} == {event!r})"
    test = Call("equal", (formula.response.node, Constant(event)))
    return replace(formula, response=Factor(code, code, test))


def event_of(response: Factor) -> str:
    """What a binomial model gives the probability of."""
    node = response.node
    if isinstance(node, Call) and node.function == "equal" and is_text_test(node):
        return f"{node.arguments[0]} is {node.arguments[1][0]!r}"
    return f"{response.label} is 1 (or true)"
