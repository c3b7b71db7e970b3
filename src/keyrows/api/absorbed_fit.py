"""`fit` for a formula with absorbed factors, such as y ~ x | firm + year."""

from keyrows.absorbing.effects import Effects, labels_in
from keyrows.absorbing.within import Within
from keyrows.api.fit_result import Fit
from keyrows.api.notes import Notes
from keyrows.api.problem import Problem
from keyrows.api.worksheet_notes import note_worksheet
from keyrows.inference.covariance import with_errors
from keyrows.inference.goodness import Goodness
from keyrows.inference.sandwich import ROBUST


def fit_absorbed(problem: Problem, cov_type: str, notes: Notes) -> Fit:
    design, within = problem.table.design, Within.fit(problem.table)
    table, solution = within.table, within.solution
    needs_leverages = cov_type in (ROBUST, "HC3") and not design.clusters
    estimate = with_errors(
        within.with_leverages() if needs_leverages else table, solution, cov_type
    )
    found = zip(
        design.formula.absorbed, within.levels, within.effects(), within.slacks(), strict=True
    )
    effects = tuple(
        Effects(term, labels_in(levels.first_rows, term, problem.reading, table.engine), own, slack)
        for term, levels, own, slack in found
    )
    notes.on_rows(table)
    notes.on_groups(problem, effects)
    notes.on_estimate(estimate, solution.basis, design)
    notes.on_absorbed(solution)
    note_worksheet(notes, problem, table.counts)
    return Fit(
        design=design,
        model=problem.model,
        estimate=estimate,
        goodness=Goodness.of(table, solution, within.within_squares),
        method="exact",
        counts=table.counts,
        notes=list(notes),
        array_width=problem.array_width,
        absorbed=effects,
        problem=problem,
    )
