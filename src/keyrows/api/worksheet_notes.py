"""The notes of a fit whose data is a worksheet."""

from keyrows.api.factor_levels import factors_of
from keyrows.api.notes import Notes, biased
from keyrows.api.problem import Problem
from keyrows.design.design import Design
from keyrows.design.expressions import columns_of
from keyrows.design.lookup import LevelLookup
from keyrows.methods import METHODS
from keyrows.reductions.roles import REPRESENTING, Role
from keyrows.storage.worksheet_fitting import Worksheet, lost_weights
from keyrows.storage.worksheet_marks import WEIGHT
from keyrows.table.counts import RowCounts, missing


def note_worksheet(notes: Notes, problem: Problem, counts: RowCounts) -> None:
    """Say what follows from fitting rows that `select` chose earlier."""
    if (sheet := problem.sheet) is None:
        return
    _note_how_drawn(notes, problem, sheet)
    response = problem.formula.response
    assert response is not None
    if sheet.lines or sheet.method:
        blank = counts.dropped.get(missing(columns_of(response.node)), 0)
        gone = sheet.deleted - sheet.empty
        notes.on_nonresponse(max(blank + gone, 0), counts.passing.read + gone)
    if sheet.draw:
        _note_absent_levels(notes, problem.table.design, sheet)


def _note_how_drawn(notes: Notes, problem: Problem, sheet: Worksheet) -> None:
    name = sheet.method
    method = METHODS.get(name or "")
    if Role.SELECTION in problem.weights:
        drawn = f"drawn by {name}" if name else "drawn at random"
        notes.append(f"These rows were {drawn}, so their {WEIGHT} is applied.")
    elif method and method.random and not REPRESENTING & problem.weights.keys():
        raise lost_weights(name)
    if sheet.draw and (among := sheet.draw.among):
        notes.append(f"They were chosen with {among.argument}, and stand for such rows alone.")
    if sheet.merged:
        notes.append(
            f"{sheet.merged:,} lines repeat a row that was drawn more than once. They are "
            "dropped, and their weight is added to its first line."
        )
    if method and method.biased:
        notes.doubt(biased(method.name))
    elif (method and not method.random) or (name and not method and sheet.is_unweighted):
        notes.append(
            f"These rows were chosen by {name}. The fit could not be checked on other rows, "
            "so it is right only if the model holds at extreme values of the predictors."
        )


def _note_absent_levels(notes: Notes, design: Design, sheet: Worksheet) -> None:
    for name, factor, call in factors_of(design):
        levels, listed = design.states[call]["levels"], dict(call.options).get("levels")
        has_reference = isinstance(listed, tuple) and LevelLookup(levels).positions(listed)[0] >= 0
        if not (has_reference or sheet.has_all_levels(name)):
            notes.doubt(
                f"The sheet may lack some of the table's levels of {factor.label}, so its "
                f"reference here, {levels[0]!r}, may not be the table's. Name the term in the "
                "formula of select, or list its levels, as in C(g, levels=[...])."
            )
