"""`fit`, as its steps: open, screen, sample, solve, covariance and diagnose."""

from __future__ import annotations

from typing import Any

from keyrows import models
from keyrows.api.choice import Choice, default_method
from keyrows.api.fit_result import Fit
from keyrows.api.notes import Notes, biased, lost_rank
from keyrows.api.options import DataOptions
from keyrows.api.problem import Problem
from keyrows.api.selection import Selection
from keyrows.api.separated import require_same_separation
from keyrows.api.unused import unused_arguments
from keyrows.api.worksheet_notes import note_worksheet
from keyrows.arguments import require_switches, whole_number
from keyrows.engines.blas import serial_blas
from keyrows.errors import OptionError, RankError
from keyrows.inference.covariance import checked_cov_type, with_errors
from keyrows.inference.goodness import Goodness
from keyrows.inference.sandwich import ROBUST
from keyrows.methods import Method, MethodLike, Spread
from keyrows.methods.pool import draw_pool
from keyrows.methods.rank import lost_terms
from keyrows.models import refinement
from keyrows.models.base import Model, Solver
from keyrows.models.least_squares import LEAST_SQUARES
from keyrows.reductions.roles import REPRESENTING
from keyrows.sources.text_format import TextFormat
from keyrows.table.sample import Sample
from keyrows.table.table import Table


@serial_blas()
def fit(
    data: Any,
    formula: Any,
    k: int | None = None,
    *,
    family: str | Model = "gaussian",
    quantile: float | None = None,
    measured: Any = None,
    proxy: str | list[str] | None = None,
    focus: str | list[str] | None = None,
    method: MethodLike | None = None,
    seed: int = 0,
    refine: bool = False,
    screen: bool = False,
    main_effects: bool = False,
    where: Any = None,
    weights: Any = None,
    sampling_weights: Any = None,
    frequency_weights: Any = None,
    cov_type: str | None = None,
    clusters: Any = None,
    intercept: bool = True,
    adjust_intercept: bool | None = None,
    check: bool | None = None,
    text: TextFormat | None = None,
    threads: int | None = None,
    client: Any = None,
) -> Fit:
    """Fit a regression on all rows, or on k rows that are chosen to be informative.

    Args:
        data: An array; a pandas, Polars, Arrow, DuckDB or Dask table; or the path of a file or a
            folder, a pattern such as "logs/*.csv", or a list of paths.
        formula: Such as "log(y) ~ . - id", or else the values of the response. Factors after a
            |, as in "y ~ x | firm + year", are absorbed: they get effects but no coefficients.
        k: How many rows to fit on. By default, the fit uses all rows, and is called exact.
        family: "gaussian" for least squares; "binomial" for a logistic regression; or "poisson"
            or "gamma", each with a log link.
        quantile: Fit this quantile of the response, such as 0.5, in place of its mean.
        measured: The responses of the rows that were measured: a filled worksheet from `select`,
            any table with `_row` and the response, or a list of these. `data` is then the whole
            table, and any responses in it are not used.
        proxy: With `measured`: terms that are known for every row and predict the response, such
            as "log(guess)". They lower the standard errors, and do not change what is estimated.
        focus: This is an argument of `select` and `plan`. To give it here is an error.
        method: How to choose the k rows: a name or an object from `keyrows.methods`, or your own
            function f(X, k, seed) that returns rows or (rows, weights). The default is "spread"
            for least squares, and "influence" for other models.
        seed: Fixes every random choice, and the order among tied rows.
        refine: Start from a sample of k rows, and iterate to the coefficients of all rows. For a
            wide table in memory, that is quicker than the exact fit.
        screen: First choose the variables, as `keyrows.screen` does.
        main_effects: Leave interactions and powers out while choosing rows. They are still fitted.
        where: Use only the rows that meet a condition, such as "year >= 2020 and state == 'OH'".
            It may also be a true or false value for each row.
        weights: Precision weights, in inverse proportion to each row's variance. Like the next
            two, it is the name of a column, or a value for each row.
        sampling_weights: How many rows of a population each row stands for.
        frequency_weights: How many identical rows each row stands for.
        cov_type: The kind of standard errors. The default, "robust", allows for unequal variances
            and for coefficients that rest on few rows or clusters. "classical", "HC1", "HC3" and
            "cluster" are the textbook formulas, as in statsmodels.
        clusters: The column or values within which errors may be correlated, or a list of two.
        intercept: False leaves the intercept out, as "0 +" does in a formula.
        adjust_intercept: After a method that takes extreme rows, such as "iboss", the intercept is
            set so that the fit passes through the means of all rows. False turns that off.
        check: After such a method, the fit is tested on other, random rows, with a warning if it
            predicts them badly. False turns that off.
        text: A `TextFormat`, which says how to read a text file or a workbook.
        threads: How many threads to use. The default is one for each core, up to 16.
        client: A Dask `distributed.Client` whose workers are to read the data.
    """
    switches = {"adjust_intercept": adjust_intercept, "check": check}
    require_switches(
        refine=refine, screen=screen, main_effects=main_effects, intercept=intercept, **switches
    )
    study = None
    if any(own is not None for own in (measured, proxy, focus)):
        from keyrows.api import measured_fit, open_study

        study = open_study.StudyOptions(measured, proxy, focus)
        measured_fit.require_fit_arguments(
            study, k=k, method=method, refine=refine, screen=screen, main_effects=main_effects
        )
        measured_fit.require_no_check(**switches)
    if k is None and (method is not None or main_effects):
        raise OptionError(
            f"{'main_effects' if method is None else 'method'} says how to choose rows, so it "
            "needs k, the number of rows. To fit on all rows, leave it out."
        )
    seed = whole_number("seed", seed, None)
    model, notes = models.resolve(family, quantile), Notes()
    choice = None if k is None else Choice.of(k, method, seed, main_effects, model)
    if model != LEAST_SQUARES and (screen or refine):
        raise OptionError(
            "screen is for least squares alone. Run keyrows.screen first, and fit its formula."
            if screen
            else "refine is for least squares alone. With no k, this fit is exact, and it already "
            "starts from a sample."
        )
    options = DataOptions(
        where=where,
        weights=weights,
        sampling_weights=sampling_weights,
        frequency_weights=frequency_weights,
        clusters=clusters,
        text=text,
        threads=threads,
        client=client,
    )
    notes.on_unused(
        unused_arguments(
            choice, model, options, seed=seed, screen=screen, refine=refine, **switches
        )
    )
    if study:
        return measured_fit.fit_measured(
            data, formula, study, options, model, cov_type, intercept, notes
        )

    # Open
    absorbs = model == LEAST_SQUARES and k is None and not screen
    problem = Problem.open(data, formula, options, model, intercept=intercept, absorbs=absorbs)
    cov_type = checked_cov_type(cov_type, bool(problem.clusters), model)
    if problem.formula.absorbed:
        from keyrows.api.absorbed_fit import fit_absorbed

        return fit_absorbed(problem, cov_type, notes)

    # Screen
    screening = None
    if screen:
        from keyrows.api.screening import find_terms

        screening = find_terms(problem, seed=seed)
        problem = problem.with_terms(screening.kept)
        notes.on_screening(screening.kept)

    # Sample
    table, extremes = problem.table, None
    if choice and choice.method.takes_extremes and not refine:
        from keyrows.api.extremes import Extremes

        extremes = Extremes.of(table, model, seed, _is_on(adjust_intercept), _is_on(check))
        table = table.expecting(extremes.candidates)
    fitted = table
    solver: Solver = model
    selection = None
    if choice and refine:
        solver, selection = _refinement(problem, choice, cov_type, notes)
    elif choice:
        selection = choice.make(problem, table)
        fitted = _chosen_table(table, selection, choice.method, model, notes)

    # Solve, and find the covariance
    solution = solver.solve(fitted)
    sample = selection.sample if selection and fitted is not table else None
    if sample is not None:
        require_same_separation(table, sample, solution)
    estimate = with_errors(fitted, solution, cov_type, sample)

    # Diagnose
    name, verdict = "exact", None
    if choice and refine:
        notes.on_refinement(refined := solution.rests_on is not None)
        name, selection = ("refine", selection) if refined else (name, None)
    elif selection and fitted is not table:
        name = selection.method
        if extremes and selection.weights is None:
            estimate, verdict = extremes.finish(table, fitted, selection, solution, estimate, notes)
    notes.on_rows(table)
    notes.on_groups(problem)
    notes.on_estimate(estimate, solution.basis, table.design)
    note_worksheet(notes, problem, table.counts)
    return Fit(
        design=table.design,
        model=model,
        estimate=estimate,
        goodness=Goodness.of(fitted, solution),
        method=name,
        counts=table.counts,
        notes=list(notes),
        array_width=problem.array_width,
        check=verdict,
        selection=selection,
        screening=screening,
        problem=problem,
    )


def _is_on(switch: bool | None) -> bool:
    return switch is None or switch


def _chosen_table(
    table: Table, selection: Selection, method: Method, model: Model, notes: Notes
) -> Table:
    """The chosen rows as a table, or the table itself if they are all of its rows."""
    notes.extend(selection.notes)
    if selection.k >= selection.counts.usable:
        return table
    chosen = table.of(selection.design_rows)
    if terms := lost_terms(table, chosen):
        raise RankError(lost_rank(selection.sample, terms, default_method(model)))
    if method.biased and selection.weights is None:
        notes.doubt(biased(selection.method))
    return chosen


def _refinement(
    problem: Problem, choice: Choice, cov_type: str, notes: Notes
) -> tuple[Solver, Selection | None]:
    """A solver that starts from a sample, and that sample; or else the exact solver."""
    table = problem.table
    if choice.method != Spread():
        name = choice.method.name
        notes.append(f"Refinement reaches the same fit from any sample, so {name} is not run.")
    needs_exact = cov_type != ROBUST or problem.clusters or table.roles & REPRESENTING
    if needs_exact or not refinement.is_faster_than_exact(table):
        return problem.model, None
    size = max(choice.k, refinement.ROWS_PER_COLUMN * (table.width + 1))
    pool = draw_pool(table, size, choice.seed, quick=True)
    sample = Sample(pool.rows.index, 1 / pool.probability, "refine")
    rows = pool.rows.selected_with(sample.weights)
    selection = Selection(sample, size, choice.seed, table.counts, [], problem, rows)
    return refinement.Refinement(table.of(rows), pool.sample.basis), selection
