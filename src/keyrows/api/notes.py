"""The notes and warnings that go with a result."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from keyrows.api.choice import default_method
from keyrows.api.problem import Problem
from keyrows.arrays import Mask
from keyrows.design.design import Design
from keyrows.design.filtering import Filter
from keyrows.design.lookalikes import lookalike_doubts, suspects, suspects_in
from keyrows.errors import listing, warn
from keyrows.inference.estimate import Estimate
from keyrows.layout import SLOPES
from keyrows.linalg import DOUBTFUL, Basis
from keyrows.measuring.designs import LongDesign
from keyrows.models.base import Model, Solution
from keyrows.models.least_squares import LEAST_SQUARES
from keyrows.table.sample import Sample
from keyrows.table.table import Table

if TYPE_CHECKING:
    from keyrows.absorbing.effects import Effects
    from keyrows.inference.check import Check


class Notes(list[str]):
    """The sentences under a summary. Those that are added by `doubt` are also warnings."""

    def doubt(self, message: str) -> None:
        self.append(message)
        warn(message)

    def on_estimate(self, estimate: Estimate, basis: Basis, design: Design) -> None:
        """Name the terms whose estimate or standard error is missing or unreliable."""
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
            self.doubt(
                "Nearly a combination of earlier terms, so the estimates are unstable: "
                f"{listing(doubtful)}."
            )
        if lacking := names[estimate.lacks_error & ~estimate.unbounded].tolist():
            few = "too few clusters" if estimate.clusters else "a single row"
            self.doubt(
                f"No {estimate.cov_type} standard error for {listing(lacking)}: the estimate "
                f"depends on {few}, or on rows that are fitted exactly, so the residuals cannot "
                "show how much it varies."
            )
        if estimate.df_resid <= 0:
            self.doubt("There are no more rows than coefficients, so there are no standard errors.")

    def on_aliased(self, terms: list[str], absorbed: bool = False) -> None:
        if terms:
            within = " within the levels of an absorbed factor" if absorbed else ""
            earlier = "those factors and earlier terms" if absorbed else "earlier terms"
            self.doubt(
                f"No estimate for {listing(terms)}: constant{within}, or a linear combination of "
                f"{earlier} in the formula."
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
            "The p-values do not allow for that selection, so they overstate the evidence."
        )

    def on_refinement(self, refined: bool) -> None:
        if refined:
            self.append("The standard errors are approximate: they rest on a sample of the rows.")
        else:
            self.append(
                "This is the exact fit. refine was not used, because the exact fit is quicker here "
                "or is needed for these standard errors."
            )

    def on_unused(self, reasons: dict[str, str]) -> None:
        """`reasons` holds each argument that was given to no effect, and why it had none."""
        self.extend(f"{name} had no effect: {reason}." for name, reason in reasons.items())

    def on_check(self, check: Check | None, method: str, model: Model) -> None:
        if check is None:
            self.append("The fit could not be checked: there are too few other rows.")
        elif check.failed:
            error = "squared error" if model == LEAST_SQUARES else "squared working residual"
            self.doubt(
                f"The fit check failed: on random rows, the mean {error} of this fit is about "
                f"{check.excess:.0%} above that of a fit to all rows. The model does not hold at "
                f"the extreme rows that {method} takes. Use the default method, "
                f"{default_method(model)}."
            )

    def on_nonresponse(self, blank: int, chosen: int) -> None:
        """`blank` counts the chosen rows without a response, and those whose lines were deleted."""
        if blank:
            self.doubt(
                f"{blank:,} of the {chosen:,} chosen rows have no response. If "
                "non-response is related to the response, the fit is biased."
            )

    def on_rows(self, table: Table) -> None:
        """Say if most rows were dropped, and what is doubtful about their levels or their proxy."""
        counts = table.counts.passing
        self.on_filter(table.where)
        if counts.usable < counts.read / 2:
            self.doubt(
                f"Only {counts.usable:,} of {counts.read:,} rows can be used: {counts.reasons}."
            )
        self.on_levels(table.design)
        for doubt in table.design.doubts if isinstance(table.design, LongDesign) else ():
            self.doubt(doubt)

    def on_groups(self, problem: Problem, absorbed: Iterable[Effects] = ()) -> None:
        """Say if labels of the absorbed factors, or of the clusters, seem to be misspelt."""
        labels = {
            factor.label: suspects(part)
            for effects in absorbed
            for factor, part in zip(effects.term, effects.parts, strict=True)
        }
        for name in (name for name in problem.clusters if name not in labels):
            labels[name] = suspects_in(name, problem.reading, problem.table.engine)
        for name, own in labels.items():
            for doubt in (each for each in lookalike_doubts(name, own) if each not in self):
                self.doubt(doubt)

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


def lost_rank(sample: Sample, terms: list[str], default: str = "spread") -> str:
    """`default` is the method that the same call would use if it named none."""
    remedy = "a larger k"
    if sample.method != default:
        remedy = f"the default method ({default}) or {remedy}"
    return (
        f"The {len(sample):,} rows that {sample.method} chose cannot estimate "
        f"{listing(terms)}, though the whole table can. Use {remedy}."
    )
