"""After a fit to extreme rows: takes the intercept from all rows, and checks the fit on others."""

from dataclasses import dataclass

import numpy as np

from keyrows.api.notes import Notes
from keyrows.api.selection import Selection
from keyrows.arrays import Ints
from keyrows.inference.check import Check, check_fit, check_glm, check_rows, other_rows
from keyrows.inference.covariance import with_errors
from keyrows.inference.estimate import Estimate
from keyrows.inference.intercept import mean_error_variance, through_means
from keyrows.models.base import Model, Solution
from keyrows.models.least_squares import LEAST_SQUARES, without_offset
from keyrows.models.quantile import Quantile
from keyrows.reductions.roles import REPRESENTING
from keyrows.table.table import Table


@dataclass(frozen=True)
class Extremes:
    adjust_intercept: bool
    check: bool
    candidates: Ints  # random rows, which the table's first scan can fetch

    @classmethod
    def of(
        cls, table: Table, model: Model, seed: int, adjust_intercept: bool, check: bool
    ) -> "Extremes":
        # A sample cannot tell how the mean error varies when errors come in clusters.
        adjust = adjust_intercept and table.intercept and not table.design.clusters
        adjust = adjust and model == LEAST_SQUARES  # no other fit passes through the means
        needs_rows = adjust or (check and not isinstance(model, Quantile))
        rows = check_rows(table, seed) if needs_rows else np.empty(0, np.int64)
        return cls(adjust, check, rows)

    def finish(
        self,
        table: Table,
        fitted: Table,
        selection: Selection,
        solution: Solution,
        estimate: Estimate,
        notes: Notes,
    ) -> tuple[Estimate, Check | None]:
        """The estimate with its intercept adjusted, and the outcome of the check."""
        if solution.model != LEAST_SQUARES:
            return estimate, self._check_model(table, selection, solution, estimate, notes)
        whole = without_offset(table)
        chosen = selection.design_rows if whole is table else whole.take(selection.sample.rows)
        others = other_rows(whole, self.candidates, selection.sample.rows)
        # The check asks whether the model holds as the method assumes, with equal variances.
        plain = estimate
        if estimate.cov_type != "classical" and not (table.design.clusters or _sampled(table)):
            plain = with_errors(fitted, solution, "classical")
        if self.adjust_intercept:
            notes.append("The intercept is adjusted to pass through the means of all rows.")
            moments = whole.moments
            variance = mean_error_variance(estimate.plane, moments, chosen, others)
            equal = variance if _sampled(table) else solution.dispersion / moments.weight
            plain = through_means(plain, moments, equal)
            robust = estimate.cov_type != "classical"
            estimate = through_means(estimate, moments, variance) if robust else plain
        if not self.check:
            return estimate, None
        verdict = check_fit(whole, plain, chosen, others)
        notes.on_check(verdict, selection.method, solution.model)
        return estimate, verdict

    def _check_model(
        self,
        table: Table,
        selection: Selection,
        solution: Solution,
        estimate: Estimate,
        notes: Notes,
    ) -> Check | None:
        """The check on a GLM's working residuals. A quantile has none, and gets a note."""
        if not self.check:
            return None
        if isinstance(solution.model, Quantile):
            notes.append(
                "There is no fit check for a quantile, so this fit is right only if the model "
                f"holds at the extreme rows that {selection.method} takes."
            )
            return None
        others = other_rows(table, self.candidates, selection.sample.rows)
        verdict = check_glm(table, solution.model, estimate, selection.design_rows, others)
        notes.on_check(verdict, selection.method, solution.model)
        return verdict


def _sampled(table: Table) -> bool:
    return bool(table.roles & REPRESENTING)
