"""`fit`: variables, then rows, then least squares, then the check."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from keyrows.api.fit_result import Fit
from keyrows.api.notes import BIASED, Notes
from keyrows.api.problem import Problem, whole_number
from keyrows.api.screening import Screening, find_terms
from keyrows.api.selection import Selection, choose, lost_rank
from keyrows.arrays import Ints
from keyrows.design.table import Table
from keyrows.engines.blas import serial_blas
from keyrows.errors import OptionError, RankError, suggestion
from keyrows.methods import Method, Spread, resolve
from keyrows.methods.pool import draw_pool
from keyrows.methods.rank import lost_terms
from keyrows.regression import refinement
from keyrows.regression.check import Check, check_fit, check_rows
from keyrows.regression.estimate import Estimate
from keyrows.regression.least_squares import least_squares
from keyrows.sources.text_format import TextFormat

COV_TYPES = {name.lower(): name for name in ("classical", "HC1", "HC3", "cluster")}
COV_TYPES["nonrobust"] = "classical"  # as statsmodels calls it


@serial_blas()
def fit(
    data: Any,
    formula: Any,
    k: int | None = None,
    *,
    method: str | Method | None = None,
    seed: int = 0,
    refine: bool = False,
    screen: bool = False,
    main_effects: bool = False,
    weights: Any = None,
    sampling_weights: Any = None,
    cov_type: str | None = None,
    clusters: Any = None,
    intercept: bool = True,
    adjust_intercept: bool = True,
    check: bool = True,
    text: TextFormat | None = None,
    threads: int | None = None,
    client: Any = None,
) -> Fit:
    """Fit a linear regression on the k most informative rows, or with no k, on all of them.

    Args:
        data: An array; a pandas, Polars, Arrow or Dask table; or a path, glob, folder or list.
        formula: Such as "log(y) ~ . - id", or else the values of the response.
        k: How many rows to fit on.
        method: A name or an object from `keyrows.methods`. The default is "spread".
        seed: Fixes every random choice, and the order among tied rows.
        refine: Go on from a sample to the coefficients of all rows, at O(np) a pass.
        screen: First choose the variables, as `keyrows.screen` does.
        main_effects: Choose rows without regard to interactions and powers.
        weights: Precision weights, in inverse proportion to the variance: a column or values.
        sampling_weights: How many rows of a population each row stands for.
        cov_type: "classical", "HC1", "HC3" or "cluster". The default is HC3 after a random
            method or with sampling weights, and classical otherwise.
        clusters: The column or values within which errors may be correlated.
        intercept: False leaves the intercept out, as "0 +" does in a formula.
        adjust_intercept: After a deterministic method, take the intercept from all rows' means.
        check: After a deterministic method, test the fit on other rows, and warn if it fails.
        text: The separator, decimal mark, encoding and missing-value marks of a text file.
        threads: How many to use. The default is one for each core, up to 16.
        client: A `distributed.Client` whose workers are to read the data.
    """
    if k is None and (method is not None or main_effects):
        raise OptionError("Choosing rows needs k. For the exact fit on all rows, give no method.")
    k, chooser = None if k is None else whole_number("k", k), resolve(method)
    problem = Problem.open(
        data,
        formula,
        needs_response=True,
        intercept=intercept,
        weights=weights,
        sampling_weights=sampling_weights,
        clusters=clusters,
        text=text,
        threads=threads,
        client=client,
    )
    job = _Job(problem, _cov_type(cov_type, clusters), whole_number("seed", seed, None))
    if screen:
        job.choose_terms()
    if k is None:
        return job.exact()
    if refine:
        return job.refined(k, chooser)
    return job.on_sample(k, chooser, main_effects, adjust_intercept, check)


def _cov_type(cov_type: str | None, clusters: Any) -> str | None:
    if cov_type is not None and str(cov_type).lower() not in COV_TYPES:
        known = suggestion(str(cov_type), COV_TYPES.values())
        raise OptionError(f"There is no cov_type {cov_type!r}. {known}")
    kind = COV_TYPES[cov_type.lower()] if cov_type else None if clusters is None else "cluster"
    if (kind == "cluster") != (clusters is not None):
        raise OptionError("Clustered errors need clusters, and no other kind of error takes them.")
    return kind


@dataclass
class _Job:
    problem: Problem
    cov_type: str | None
    seed: int
    notes: Notes = field(default_factory=Notes)
    screening: Screening | None = None

    def choose_terms(self) -> None:
        self.screening = find_terms(self.problem, seed=self.seed)
        formula, kept = self.problem.formula, self.screening.kept
        terms = (term for term, wanted in zip(formula.terms, kept, strict=True) if wanted)
        self.problem = replace(self.problem, formula=formula.with_terms(terms))
        self.notes.append(
            f"Screening kept {kept.sum():,} of {len(kept):,} terms. "
            "The p-values follow that selection, so they overstate the evidence."
        )

    def exact(self, selection: Selection | None = None) -> Fit:
        table = self.problem.table
        estimate = self._solve(table, None)
        return self._result(estimate, table, "exact", selection)

    def refined(self, k: int, method: Method) -> Fit:
        table = self.problem.table
        if method != Spread():
            self.notes.append(
                f"Refinement ends at the same fit from any rows: {method.name} is not run."
            )
        if refinement.pays(table) and not self.problem.sampling and self.cov_type is None:
            size = max(k, refinement.ROWS_PER_COLUMN * (table.width + 1))
            pool = draw_pool(table, size, self.seed, quick=True)
            if (estimate := refinement.refine(table, pool)) is not None:
                self.notes.append(
                    "The standard errors are approximate: they rest on a sample's XᵀX."
                )
                rows, weights = pool.rows.index, 1 / pool.probability
                selection = Selection(
                    rows, weights, "refine", size, self.seed, table.counts, [], self.problem, table
                )
                return self._result(estimate, pool.sample, "refine", selection)
        self.notes.append("Refinement would not pay here, so this is the exact fit.")
        return self.exact()

    def on_sample(
        self, k: int, method: Method, main_effects: bool, adjust: bool, check: bool
    ) -> Fit:
        table = self.problem.table
        others = check_rows(table, self.seed) if check and not method.random else None
        if others is not None:
            table.request(others)
        selection = choose(self.problem, k, method, self.seed, main_effects)
        self.notes.extend(selection.notes)
        if k >= selection.counts.usable:
            return self.exact(selection)
        sample = selection._sample(table)
        if terms := lost_terms(table, sample):
            raise RankError(lost_rank(selection, terms))
        estimate, verdict = self._solve(sample, selection), None
        if method.uses_response:
            self.notes.doubt(BIASED)
        elif not method.random:
            # A sample cannot tell how the mean error varies when errors come in clusters.
            if adjust and table.intercept and not self.problem.clusters:
                estimate = estimate.through_means(table.moments, bool(self.problem.sampling))
                self.notes.append(
                    "The intercept is adjusted to pass through the means of all rows."
                )
            if others is not None:
                verdict = self._check(estimate, selection, others)
        return self._result(estimate, sample, method.name, selection, verdict)

    def _solve(self, table: Table, selection: Selection | None) -> Estimate:
        """Least squares on all rows, or on the table of those selected."""
        problem, drawn = self.problem, None if selection is None else selection.weights
        if drawn is None and not problem.sampling:
            return least_squares(table, self.cov_type or "classical")
        # The scale is that of an error of precision weight 1, whatever the sampling weights.
        estimate, by_sampling = least_squares(table, self.cov_type or "HC3"), table
        if problem.precision:
            by_sampling = problem.table_with(
                weights=(problem.sampling,) if problem.sampling else ()
            )
            if selection is not None:
                by_sampling = selection._sample(by_sampling)
        mean_weight = by_sampling.moments.weight / by_sampling.moments.count
        return replace(estimate, scale=estimate.scale / mean_weight)

    def _check(self, estimate: Estimate, selection: Selection, others: Ints) -> Check | None:
        verdict = check_fit(self.problem.table, estimate, selection.rows, others)
        if verdict is None:
            self.notes.append("The fit could not be checked: there are too few other rows.")
        elif verdict.failed:
            self.notes.doubt(
                f"The fit check failed: on random rows, the squared error of this fit is about "
                f"{verdict.excess:.0%} above that of a fit to all rows. The linear model does not "
                f"hold at the extremes that {selection.method} takes. "
                "Use the default method, spread."
            )
        return verdict

    def _result(
        self,
        estimate: Estimate,
        fitted: Table,
        method: str,
        selection: Selection | None,
        check: Check | None = None,
    ) -> Fit:
        table, notes = self.problem.table, self.notes
        notes.on_rows(table)
        notes.on_estimate(estimate, fitted)
        notes.on_worksheet(self.problem)
        source = self.problem.source
        width = None if source.named else len(source.names) - len(source.extras)
        return Fit(
            table.design,
            estimate,
            method,
            table.counts,
            list(notes),
            width,
            check,
            selection,
            self.screening,
            table,
            tuple(source.paths),
        )
