"""The pass that fixes levels and transform state, from the rows that will be used."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from keyrows.design import values
from keyrows.design.dates import is_dated
from keyrows.design.design import Design
from keyrows.design.evaluation import Evaluator
from keyrows.design.expressions import LEARNED, SEVERAL_COLUMNS, Call, is_call, walk
from keyrows.design.levels import Levels
from keyrows.design.mistakes import date_error
from keyrows.design.terms import Factor, Formula
from keyrows.design.transforms import transform_of
from keyrows.engines.base import Engine
from keyrows.errors import DataError, FormulaError
from keyrows.reductions.base import Reduction
from keyrows.reductions.roles import Role
from keyrows.sources.base import HeldPartition, Reading, in_pieces

_FIRST_ROWS = 1 << 12
# With these weights, a transform is that of the table which the rows stand for.
COUNTING = {Role.FREQUENCY, Role.SELECTION}


def typed(formula: Formula, reading: Reading) -> Formula:
    """Give text columns their levels, and refuse columns that are neither text nor numbers."""
    if formula.response and is_call(formula.response.node, *SEVERAL_COLUMNS):
        raise FormulaError(f"The response must be one column, unlike {formula.response.label}.")
    odd = {kind for kind in set(reading.types.values()) if not values.is_number(kind)}
    if not odd:
        return formula
    text = set()
    for factor in formula.factors:
        if isinstance(factor.node, str) and (kind := reading.types[factor.node]) in odd:
            if is_dated(kind):
                raise date_error(factor)
            if not values.is_label(kind):
                raise DataError(
                    f"Column {factor.label!r} holds {kind}, which is neither numbers nor text. "
                    f'Convert it, or leave it out with ". - {factor.code}".'
                )
            text.add(factor.node)
    return formula.with_levels(text)


def learned_calls(formula: Formula) -> dict[Call, Factor]:
    """Each call that has a state, inner ones first, with the factor that it is part of."""
    calls: dict[Call, Factor] = {}
    for factor in [formula.response, *formula.factors, formula.offset]:
        if factor and isinstance(factor.node, Call):
            for node in walk(factor.node):
                if isinstance(node, Call) and node.function in LEARNED:
                    calls.setdefault(node, factor)
    return calls


def learn(design: Design, reading: Reading, engine: Engine) -> Design:
    """The design with its states. That takes a pass for each depth at which transforms nest."""
    formula = design.formula
    pending = learned_calls(formula)
    states: dict[Call, Any] = {}
    while pending:
        ready = [call for call in pending if not any(n in pending for n in walk(call.arguments[0]))]
        learners = {call: _learner(call, pending[call], formula, reading) for call in ready}
        learning = _Learning(learners, replace(design, states=dict(states)))
        summaries = learning.from_first_rows(reading.partitions) or engine.scan(
            learning, reading.partitions, in_pieces, len(reading.types)
        )
        for call, learner in learners.items():
            label = pending.pop(call).label
            if call not in summaries:
                raise DataError(
                    f"No row can be used for {label}: each has a missing value in some column, "
                    "or the expression is undefined there."
                )
            try:
                states[call] = learner.state_from(summaries[call])
            except DataError as error:
                if isinstance(learner, Levels):
                    raise
                raise DataError(f"Cannot compute {label}: {str(error).rstrip('.')}.") from error
    return replace(design, states=states) if states else design


def _learner(call: Call, factor: Factor, formula: Formula, reading: Reading) -> Any:
    if call.function == "C":
        return Levels(call, factor, formula, reading.types)
    return transform_of(call)


@dataclass
class _Learning(Reduction[dict[Call, Any]]):
    learners: dict[Call, Any]
    design: Design  # with the states that are known so far
    label = "Finding levels"

    def from_first_rows(self, partitions: Sequence[Any]) -> dict[Call, Any] | None:
        """The summaries without a pass, or None if one is needed.

        The first rows suffice for categorical columns in memory if they use every category.
        """
        sources = [call.arguments[0] for call in self.learners if call.function == "C"]
        names = [own for own in sources if isinstance(own, str)]
        held = all(isinstance(own, HeldPartition) for own in partitions)
        if not held or len(names) < len(self.learners):
            return None
        categories = []
        for name in names:
            columns = [own.batch.columns[name] for own in partitions]
            if not isinstance(first := columns[0], pa.DictionaryArray) or not all(
                isinstance(own, pa.DictionaryArray) and own.dictionary.equals(first.dictionary)
                for own in columns[1:]
            ):
                return None
            categories.append(len(first.dictionary))
        state = self.add(self.start(), partitions[0].slice(0, _FIRST_ROWS))
        if [sum(seen.used.values()) for seen in state.values()] != categories:
            return None
        size = sum(own.size for own in partitions)
        return {call: replace(seen, rows=size) for call, seen in state.items()}

    def start(self) -> dict[Call, Any]:
        return {}

    def add(self, state: dict[Call, Any], block: HeldPartition) -> dict[Call, Any]:
        evaluator = Evaluator(block.batch, self.design.states)
        complete = cache(partial(self.design.complete_rows, evaluator))  # it reads every column
        found, counts = {}, np.ones(1)
        for role in COUNTING & self.design.weights.keys():
            counts = counts * evaluator.numbers(self.design.weights[role])
        # A weight that is at fault counts as one here, and the census will report it.
        counts = np.broadcast_to(np.where((counts > 0) & (counts < np.inf), counts, 1), block.size)
        rows = cache(partial(np.arange, block.start, block.start + block.size))
        for call, learner in self.learners.items():
            if isinstance(learner, Levels):
                labels = evaluator.labels(call.arguments[0])
                found[call] = learner.summarise(*labels, complete, state.get(call))
                continue
            x, usable = evaluator.numbers(call.arguments[0]), complete()
            kept = np.isfinite(x) if usable is None else np.isfinite(x) & usable
            if kept.all():
                found[call] = learner.summarise(x, counts, rows())
            elif kept.any():
                found[call] = learner.summarise(x[kept], counts[kept], rows()[kept])
        return self.merge(state, found)

    def merge(self, earlier: dict[Call, Any], later: dict[Call, Any]) -> dict[Call, Any]:
        for call, summary in later.items():
            known = earlier.get(call)
            earlier[call] = summary if known is None else self.learners[call].merge(known, summary)
        return earlier
