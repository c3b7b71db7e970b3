"""`select`, which chooses rows and fits nothing."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from keyrows import models
from keyrows.api.choice import Choice
from keyrows.api.notes import Notes, lost_rank
from keyrows.api.open_study import OpenStudy, StudyOptions
from keyrows.api.options import DataOptions
from keyrows.api.problem import Problem
from keyrows.api.selection import Selection
from keyrows.arguments import require_switches
from keyrows.engines.blas import serial_blas
from keyrows.errors import OptionError, listing
from keyrows.measuring.rounds import next_rows
from keyrows.methods import MethodLike
from keyrows.methods.rank import lost_terms
from keyrows.models.base import Model
from keyrows.reductions.roles import Role
from keyrows.sources.text_format import TextFormat
from keyrows.table.sample import Sample


@serial_blas()
def select(
    data: Any,
    k: int,
    *,
    formula: str | None = None,
    family: str | Model = "gaussian",
    quantile: float | None = None,
    measured: Any = None,
    proxy: str | list[str] | None = None,
    focus: str | list[str] | None = None,
    method: MethodLike = "spread",
    seed: int = 0,
    main_effects: bool = False,
    where: Any = None,
    weights: Any = None,
    sampling_weights: Any = None,
    frequency_weights: Any = None,
    text: TextFormat | None = None,
    threads: int | None = None,
    client: Any = None,
) -> Selection:
    """Choose the k rows that say the most about a regression, before their responses are known.

    Write the result as a worksheet, fill in the responses, and give the sheet to `fit`.

    Args:
        data: The table of candidates, in any form that `fit` takes.
        k: How many new rows to choose.
        formula: The model that you will fit, such as "y ~ a + log(b)". The response plays no part
            in the choice. It need not exist yet, and may be left off, as in "~ a + log(b)". An
            array needs no formula: all its columns are then predictors.
        measured: The rows of earlier rounds: a filled worksheet, any table with `_row` and the
            response, or a list of these. The result holds them as well as the k new rows.
        proxy: Terms that are known for every row and predict the response, such as "log(guess)".
            The rows are spread over these too. Give the same proxy to `fit`.
        focus: A term, or a list of terms, to estimate more precisely at the cost of the others.

    The other arguments are those of `fit`.
    """
    if isinstance(k, str) and "~" in k:
        raise OptionError(f"k comes before the formula: kr.select(data, 100, formula={k!r}).")
    require_switches(main_effects=main_effects)
    model = models.resolve(family, quantile)
    choice = Choice.of(k, method, seed, main_effects, model)
    options = DataOptions(
        where=where,
        weights=weights,
        sampling_weights=sampling_weights,
        frequency_weights=frequency_weights,
        text=text,
        threads=threads,
        client=client,
    )
    if (asked := StudyOptions(measured, proxy, focus)).given:
        asked.require_method(choice.method)
        opened = OpenStudy.of(data, formula, asked, options, model, main_effects=main_effects)
        return _select_round(opened, choice)
    needs_response = choice.method.uses_response
    if needs_response and not (isinstance(formula, str) and formula.partition("~")[0].strip()):
        name = choice.method.name
        raise OptionError(
            f'{name} looks at the response, so it needs a formula that names one, like "y ~ .". '
            "If the responses are not known yet, use the default method, spread."
        )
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


def _select_round(opened: OpenStudy, choice: Choice) -> Selection:
    """The rows of a measuring study so far: the earlier ones, and k more."""
    study, problem, k, notes = opened.study, opened.problem, choice.k, Notes()
    study.require_enough(k)
    rows = next_rows(study, choice.method, k, choice.seed)
    opened.require_same_table()
    sample = Sample(rows.index, rows.values.get(Role.SELECTION), choice.method.name)
    if k >= study.unchosen_count:
        notes.append(f"k is at least the {study.unchosen_count:,} rows left, so all are taken.")
    notes.on_rows(study.long)
    if opened.earlier and (own := opened.responses_in_table):
        notes.append(
            f"The table has its own values of {listing(own)}, and the new lines show them. "
            "Replace them with the measurements."
        )
    counted = study.without_blanks(rows)
    if blank := len(rows) - len(counted):
        notes.append(
            f"{blank:,} earlier rows have no response. They stay on the sheet as they are."
        )
    if outside := len(opened.earlier or ()) - len(opened.passing or ()):
        notes.append(
            f"{outside:,} earlier rows do not meet the condition in where. They stay on the sheet "
            "with a weight of zero."
        )
    if terms := study.lost_columns(study.long.of(counted)):
        notes.doubt(lost_rank(sample, terms))
    design_rows = problem.table.rows_of(sample) if choice.main_effects else study.shortened(rows)
    return Selection(
        sample, k, choice.seed, study.long.counts, list(notes), problem, design_rows, opened.earlier
    )
