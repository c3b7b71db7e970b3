"""What a result has to say for itself."""

import numpy as np

from keyrows.api.coverage import factors_of
from keyrows.api.problem import Problem
from keyrows.arrays import Mask
from keyrows.design.design import Design
from keyrows.design.expressions import columns_of
from keyrows.design.filtering import Filter
from keyrows.design.lookup import LevelLookup
from keyrows.errors import listing, warn
from keyrows.inference.check import Check
from keyrows.inference.estimate import Estimate
from keyrows.layout import SLOPES
from keyrows.linalg import DOUBTFUL, Basis
from keyrows.methods import METHODS
from keyrows.models.base import Solution
from keyrows.reductions.roles import REPRESENTING, Role
from keyrows.storage.worksheet_fitting import Worksheet, lost_weights
from keyrows.storage.worksheet_marks import WEIGHT
from keyrows.storage.worksheet_weights import LONE_WEIGHT
from keyrows.table.counts import RowCounts, missing
from keyrows.table.sample import Sample
from keyrows.table.table import Table


class Notes(list[str]):
    """Sentences for the summary. A doubt is also a warning."""

    def doubt(self, message: str) -> None:
        self.append(message)
        warn(message)

    def on_estimate(self, estimate: Estimate, basis: Basis, design: Design) -> None:
        """Name the terms that have no figure, or no sound one."""
        names = np.array(["Intercept", *design.names], dtype=object)
        if unbounded := names[estimate.unbounded].tolist():
            self.doubt(
                f"No finite estimate for {listing(unbounded)}: the response is predicted perfectly "
                "in some rows (separation), so the fit improves without end as the coefficient "
                "grows. The other coefficients are those of the remaining rows."
            )
        aliased = names[SLOPES][basis.aliased & ~estimate.unbounded[SLOPES]].tolist()
        self.on_aliased(aliased, bool(design.absorbed))
        if doubtful := names[estimate.kept & (basis.remaining < DOUBTFUL)].tolist():
            self.doubt(f"Nearly a combination of earlier terms, so unstable: {listing(doubtful)}.")
        if lacking := names[estimate.lacks_error & ~estimate.unbounded].tolist():
            unit = "cluster, on too few" if estimate.clusters else "row, of leverage 1"
            self.doubt(
                f"No {estimate.cov_type} standard error for {listing(lacking)}: it rests on a "
                f"single {unit}, or on rows that are fitted exactly."
            )
        if estimate.df_resid <= 0:
            self.doubt("There are no more rows than coefficients, so there are no standard errors.")

    def on_aliased(self, terms: list[str], absorbed: bool = False) -> None:
        if terms:
            constant = (
                "constant within the levels of an absorbed factor" if absorbed else "constant"
            )
            earlier = "those factors and earlier terms" if absorbed else "earlier terms"
            self.doubt(
                f"No estimate for {listing(terms)}: {constant}, or a combination of {earlier}."
            )

    def on_absorbed(self, solution: Solution) -> None:
        absorbed = solution.absorbed
        if absorbed and (extra := sum(absorbed.levels) - len(absorbed.levels) + 1 - absorbed.rank):
            self.append(
                "The absorbed factors are nested, or their levels fall into groups that share no "
                f"row, so {extra:,} more of their effects cannot be told from the others. "
                "The slopes and degrees of freedom allow for that. Compare effects only within "
                "such a group."
            )

    def on_screening(self, kept: Mask) -> None:
        self.append(
            f"Screening kept {kept.sum():,} of {len(kept):,} terms. "
            "The p-values follow that selection, so they overstate the evidence."
        )

    def on_refinement(self, refined: bool) -> None:
        if refined:
            self.append("The standard errors are approximate: they rest on a sample of the rows.")
        else:
            self.append("Refinement would not pay here, so this is the exact fit.")

    def on_check(self, check: Check | None, method: str) -> None:
        if check is None:
            self.append("The fit could not be checked: there are too few other rows.")
        elif check.failed:
            self.doubt(
                f"The fit check failed: on random rows, the squared error of this fit is about "
                f"{check.excess:.0%} above that of a fit to all rows. The linear model does not "
                f"hold at the extremes that {method} takes. Use the default method, spread."
            )

    def on_worksheet(self, problem: Problem, counts: RowCounts) -> None:
        """Say what follows from fitting rows that `select` chose earlier."""
        if (sheet := problem.sheet) is None:
            return
        name, response = sheet.method, problem.formula.response
        method = METHODS.get(name or "")
        if Role.SELECTION in problem.weights and sheet.lines:
            drawn = f"drawn by {name}" if name else "drawn at random"
            self.append(f"These rows were {drawn}, so their {WEIGHT} is applied.")
        elif Role.SELECTION in problem.weights:
            self.append(LONE_WEIGHT)
        elif method and method.random and not REPRESENTING & problem.weights.keys():
            raise lost_weights(name)
        if sheet.draw and (among := sheet.draw.among):
            self.append(f"They were chosen with {among.argument}, and stand for such rows alone.")
        if sheet.merged:
            self.append(
                f"{sheet.merged:,} lines repeat a row that was drawn more than once. They are "
                "dropped, and their weight is added to its first line."
            )
        if method and method.biased:
            self.doubt(biased(method.name))
        elif (method and not method.random) or (name and not method and sheet.is_unweighted):
            self.append(
                f"These rows were chosen by {name}. The fit could not be checked on other rows, "
                "so it is only as good as the linear model is at the extremes."
            )
        assert response is not None
        blank = counts.dropped.get(missing(columns_of(response.node)), 0)
        if sheet.lines or name:
            gone = sheet.deleted - sheet.empty
            self.on_nonresponse(max(blank + gone, 0), counts.passing.read + gone)
        if sheet.draw:
            self._on_absent_levels(problem.table.design, sheet)

    def _on_absent_levels(self, design: Design, sheet: Worksheet) -> None:
        for name, factor, call in factors_of(design):
            levels, listed = design.states[call]["levels"], dict(call.options).get("levels")
            has_reference = (
                isinstance(listed, tuple) and LevelLookup(levels).positions(listed)[0] >= 0
            )
            if not (has_reference or sheet.has_all_levels(name)):
                self.doubt(
                    f"The sheet may lack some of the table's levels of {factor.label}, so its "
                    f"reference here, {levels[0]!r}, may not be the table's. Name the term in the "
                    "formula of select, or list its levels, as in C(g, levels=[...])."
                )

    def on_nonresponse(self, blank: int, chosen: int) -> None:
        """`blank` counts the chosen rows without a response, and those whose lines were deleted."""
        if blank:
            self.doubt(
                f"{blank:,} of the {chosen:,} chosen rows have no response. If "
                "non-response is related to the response, the fit is biased."
            )

    def on_rows(self, table: Table) -> None:
        """Say if most rows were dropped, and what is doubtful about the levels of factors."""
        counts = table.counts.passing
        self.on_filter(table.where)
        if counts.usable < counts.read / 2:
            self.doubt(
                f"Only {counts.usable:,} of {counts.read:,} rows can be used: {counts.reasons}."
            )
        self.on_levels(table.design)

    def on_filter(self, where: Filter | None) -> None:
        for doubt in where.doubts if where else ():
            self.doubt(doubt)

    def on_levels(self, design: Design) -> None:
        for state in design.states.values():
            for doubt in state.get("doubts", ()):
                self.doubt(doubt)


def biased(method: str) -> str:
    return (
        f"{method} chose these rows by their responses, so the estimates and their errors are "
        "biased."
    )


def lost_rank(sample: Sample, terms: list[str]) -> str:
    default = sample.method == "spread"
    remedy = "a larger k" if default else "the default method (spread) or a larger k"
    return (
        f"The {len(sample):,} rows that {sample.method} chose cannot estimate "
        f"{listing(terms)}, though the whole table can. Use {remedy}."
    )
