"""`select`: rows are chosen, and nothing is fitted."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from keyrows import models
from keyrows.api.choice import Choice
from keyrows.api.notes import Notes, lost_rank
from keyrows.api.options import DataOptions
from keyrows.api.problem import Problem
from keyrows.api.selection import Selection
from keyrows.engines.blas import serial_blas
from keyrows.errors import OptionError
from keyrows.methods import Method
from keyrows.methods.rank import lost_terms
from keyrows.models.base import Model
from keyrows.sources.text_format import TextFormat


@serial_blas()
def select(
    data: Any,
    k: int,
    *,
    formula: str | None = None,
    family: str | Model = "gaussian",
    quantile: float | None = None,
    method: str | Method = "spread",
    seed: int = 0,
    main_effects: bool = False,
    weights: Any = None,
    sampling_weights: Any = None,
    frequency_weights: Any = None,
    text: TextFormat | None = None,
    threads: int | None = None,
    client: Any = None,
) -> Selection:
    """Find the k rows that say the most about a regression. No response is needed.

    A table with named columns needs a `formula`, such as "~ a + log(b)" or "y ~ ."; its left side
    is kept out of the choice, and need not exist. An array uses every column. The other arguments
    are those of `fit`.
    """
    model = models.resolve(family, quantile)
    choice = Choice.of(k, method, seed, main_effects, model)
    options = DataOptions(
        weights=weights,
        sampling_weights=sampling_weights,
        frequency_weights=frequency_weights,
        text=text,
        threads=threads,
        client=client,
    )
    needs_response = choice.method.uses_response
    if needs_response and not (isinstance(formula, str) and formula.partition("~")[0].strip()):
        name = choice.method.name
        raise OptionError(f'{name} looks at the response: give a formula like "y ~ .".')
    problem = Problem.open(data, formula, options, model, needs_response=needs_response)
    table = problem.table
    selection = choice.make(problem, table)
    notes = Notes(selection.notes)
    notes.on_rows(table)
    if len(selection) < table.counts.usable and (
        terms := lost_terms(table, table.of(selection.design_rows))
    ):
        notes.doubt(lost_rank(selection.sample, terms))
    return replace(selection, notes=list(notes))
