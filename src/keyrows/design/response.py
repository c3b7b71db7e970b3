"""A response that holds two labels, such as yes and no, rather than numbers."""

from __future__ import annotations

import re
from dataclasses import replace

from keyrows.design import values
from keyrows.design.design import Design
from keyrows.design.expressions import TESTS, Call, Constant, is_call, is_text_test
from keyrows.design.learning import learn
from keyrows.design.terms import Factor, Formula
from keyrows.engines.base import Engine
from keyrows.errors import DataError, LimitError, listing
from keyrows.sources.base import Reading
from keyrows.sources.categories import is_ordered, value_type

# Labels that say that nothing happened. docs/formulas.md lists them.
_NO_EVENT = re.compile(
    r"(no|not|non|without)([\s_-].*)?"
    r"|none|nein|false|controls?|negative|absent|censored|normal|healthy"
)


def response_labels(formula: Formula, reading: Reading, engine: Engine) -> list[str] | None:
    """The labels of a response of text, with the event last. None if it is not text.

    The list is empty if there are more labels than a factor may have.
    """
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
    return _event_last(labels)


def _event_last(labels: list[str]) -> list[str]:
    """In alphabetical order, as in R, except that a label such as "control" comes first."""
    folded = {label: str(label).strip().casefold() for label in labels}
    denials = {f"non{word}" for word in folded.values()}

    def could_be_event(word: str) -> bool:
        return word not in denials and not _NO_EVENT.fullmatch(word)

    return sorted(labels, key=lambda label: (could_be_event(folded[label]), folded[label]))


def require_event(response: Factor, labels: list[str], binomial: bool) -> None:
    """Explain why a response with these labels cannot be fitted, if the labels show why."""
    name = response.label
    if len(labels) == 2 and not binomial:
        raise DataError(
            f"The response {name!r} holds the two labels {labels[0]!r} and {labels[1]!r}, not "
            'numbers. For a logistic regression, give family="binomial" (--family binomial).'
        )
    if not binomial or len(labels) in (0, 2):
        return
    if len({str(own).strip().casefold() for own in labels}) == 2:
        raise DataError(
            f"The response {name!r} holds {listing(labels)}, some of which differ only in case "
            "or spaces. Spell each of the two labels in one way."
        )
    raise DataError(
        f"A binomial response must hold two labels, but {name!r} holds {listing(labels)}. "
        f"To choose the event, write I({response.code} == {labels[-1]!r}) for it."
    )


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
    if is_call(node, *TESTS.values()):
        return re.sub(r"^I\((.*)\)$", r"\1", response.label)
    return f"{response.label} is 1 (or true)"
