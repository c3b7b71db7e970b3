"""`fit` with `measured`: the responses come from the measurements, and all else from the table."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from keyrows.api import plots
from keyrows.api.fit_result import Fit
from keyrows.api.notes import Notes, biased
from keyrows.api.open_study import OpenStudy, StudyOptions
from keyrows.api.options import DataOptions
from keyrows.design.parsing import parse
from keyrows.errors import FormulaError, OptionError, listing
from keyrows.inference.covariance import checked_cov_type
from keyrows.measuring.whole_table import fit_whole_table
from keyrows.methods import METHODS
from keyrows.models.base import Model
from keyrows.sources.inputs import Inputs
from keyrows.table.table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from keyrows.api.plots.canvas import Ax


@dataclass(frozen=True, eq=False, repr=False)
class MeasuredFit(Fit):
    """A fit whose residuals are those of the measured rows."""

    measured: Table = field(kw_only=True)
    inputs: Inputs = field(kw_only=True)

    def plot(self, kind: str = "coefficients", alpha: float = 0.05, *, ax: Ax = None) -> Figure:
        if kind != "residuals":
            return super().plot(kind, alpha, ax=ax)
        figure = plots.residuals(self, self.measured, None, ax, "measured rows")
        return plots.drawn_from(figure, self.inputs)

    @property
    def _inputs(self) -> Inputs:
        return self.inputs


def require_fit_arguments(asked: StudyOptions, **choosing: Any) -> None:
    """Refuse what has no meaning. `choosing` holds the arguments by which `fit` chooses rows."""
    if asked.focus is not None:
        raise OptionError(
            "focus steers which rows are measured, so give it to select or plan. fit does not need "
            "it: the sheet's weights already allow for it."
        )
    if asked.measured is None:
        raise OptionError(
            "A proxy stands in for the responses that were not measured, so fit needs the whole "
            "table and the measurements: fit(table, formula, measured=sheet, proxy=...). If every "
            "response is known, leave the proxy out."
        )
    if given := [name for name, own in choosing.items() if own is not None and own is not False]:
        raise OptionError(
            f"With measured, the fit uses every measured row and the terms as given, so leave "
            f"{given[0]} out. To choose more rows to measure, use select."
        )


def require_no_check(**switches: bool | None) -> None:
    if given := [name for name, asked in switches.items() if asked]:
        raise OptionError(
            f"{given[0]} needs the responses of rows that were not measured. With measured, leave "
            "it out."
        )


def fit_measured(
    data: Any,
    formula: Any,
    asked: StudyOptions,
    options: DataOptions,
    model: Model,
    cov_type: str | None,
    intercept: bool,
    notes: Notes,
) -> Fit:
    if not (isinstance(formula, str) and parse(formula).response):
        raise FormulaError('With measured, give a formula that names the response, like "y ~ .".')
    if asked.proxy is None and formula.partition("~")[2].strip() == "1":
        raise OptionError(
            "With no terms and no proxy, the table adds nothing. Fit the sheet alone."
        )
    ways = len(options.cluster_columns)
    cov_type = checked_cov_type(cov_type, bool(ways), model)
    if asked.proxy is not None and (cov_type == "classical" or ways > 1):
        raise OptionError(
            "With a proxy, the errors cannot be classical or clustered in two ways. Use the "
            "default errors with one column of clusters at most, or leave the proxy out."
        )
    opened = OpenStudy.of(data, formula, asked, options, model, intercept=intercept)
    study = opened.study
    opened.require_same_table()
    found = fit_whole_table(study, cov_type)
    _on_measurements(notes, opened, asked)
    for doubt in found.doubts:
        notes.doubt(doubt)
    notes.on_rows(study.long)
    notes.on_groups(opened.problem)
    notes.on_estimate(found.estimate, found.basis, study.design)
    return MeasuredFit(
        design=study.design,
        model=model,
        estimate=found.estimate,
        goodness=found.goodness,
        method=(opened.earlier and opened.earlier.method) or "measured",
        counts=study.long.counts,
        notes=list(notes),
        array_width=opened.problem.array_width,
        problem=opened.problem,
        measured=found.measured,
        inputs=opened.inputs,
    )


def _on_measurements(notes: Notes, opened: OpenStudy, asked: StudyOptions) -> None:
    study, sheets = opened.study, opened.passing
    assert sheets is not None and opened.earlier is not None
    used, answered = len(study.require_measured()), int(sheets.answered.sum())
    notes.append(f"The responses are those of the {used:,} measured rows.")
    if outside := len(opened.earlier) - len(sheets):
        notes.append(f"{outside:,} other rows in measured do not meet the condition in where.")
    if own := opened.responses_in_table:
        notes.append(f"The table's own values of {listing(own)} are not used.")
    if study.has_proxy:
        notes.append(
            f"The proxy, {asked.proxy}, is used for all {study.long.counts.usable:,} rows. It "
            "lowers the standard errors, and does not change what is estimated."
        )
    method = METHODS.get(sheets.method or "")
    if sheets.weights is None and used < study.long.counts.usable:
        (notes.append if method and not method.random else notes.doubt)(
            "The measured rows have no weights, so they stand for the table only if the model "
            "holds, or if they are a simple random sample."
        )
    if method and method.biased:
        notes.doubt(biased(method.name))
    if used < answered:
        notes.doubt(
            f"{answered - used:,} measured rows cannot be used, because the table has a missing "
            "value or a weight of zero in them."
        )
    notes.on_nonresponse(sheets.drawn - answered, sheets.drawn)
