"""What `fit` returns: the figures, and what can be done with them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from keyrows.api.options import DataOptions
from keyrows.api.paper_tables import Tabulated
from keyrows.api.problem import Problem
from keyrows.api.report import Report
from keyrows.api.selection import Selection
from keyrows.api.summary import as_plain_data, summarise
from keyrows.errors import OptionError, suggestion
from keyrows.sources.inputs import NO_INPUTS, Inputs
from keyrows.sources.text_format import TextFormat
from keyrows.storage.worksheet_guard import write_results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from keyrows.api.plots.canvas import Ax
    from keyrows.api.screening import Screening

_PLOTS = ("coefficients", "residuals")


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Tabulated):
    """A fitted regression, as `fit` and `load` return it. Print it to see the summary.

    Its figures have the names that statsmodels uses, such as `params`, `bse` and `conf_int`.
    """

    selection: Selection | None = None
    """The rows that were chosen, if `k` was given."""
    screening: Screening | None = None
    """How the variables were chosen, if `screen` was given."""
    problem: Problem | None = None
    """The data and the formula. A model that was saved or pickled has none."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Like the model file, a pickle holds no data."""
        from keyrows.storage import model_file

        return _from_dict, (model_file.to_document(self),)

    def summary(self, alpha: float = 0.05) -> Report:
        """What was fitted, the table of coefficients and the notes, as text."""
        return summarise(self, alpha)

    def to_dict(self, alpha: float = 0.05) -> dict[str, Any]:
        """The summary as plain data, with None where a figure is not finite."""
        screening = self.screening and self.screening.to_dict()
        return as_plain_data(self, alpha) | {"screening": screening}

    def write(
        self, path: str | os.PathLike[str], alpha: float = 0.05, *, overwrite: bool = False
    ) -> None:
        """Write the coefficients. The name ends in .csv, .tsv, .xlsx, .parquet or .arrow."""
        table = self.coefficients(alpha).rename_axis("term").reset_index()
        write_results(path, [pa.Table.from_pandas(table)], self._inputs, overwrite)

    def predict(
        self,
        data: Any,
        *,
        interval: str | None = None,
        alpha: float = 0.05,
        weights: Any = None,
        text: TextFormat | None = None,
        threads: int | None = None,
        client: Any = None,
    ) -> Any:
        """Predict the left side of the formula for each row. A missing predictor gives NaN.

        For a GLM, that is the mean of the response, such as a probability. The result is a Series
        for pandas data and an array otherwise.

        Args:
            data: The new rows, in any form that `fit` takes. A dict of values is one row.
            interval: "confidence" for an interval for the mean, or "prediction" for one for a new
                response. The result is then a data frame of prediction, lower and upper.
            alpha: 0.05 gives 95% intervals.
            weights: The new rows' precision weights, which a prediction interval needs after a
                weighted fit: a column, values or one number. By default, the fit's own column.

        The other arguments are those of `fit`.
        """
        from keyrows.api import prediction

        options = DataOptions(weights=weights, text=text, threads=threads, client=client)
        return prediction.predict(prediction.Predictor.of(self, interval, alpha), data, options)

    def predict_to(
        self,
        path: str | os.PathLike[str],
        data: Any,
        *,
        interval: str | None = "auto",
        alpha: float = 0.05,
        weights: Any = None,
        keep: str | Sequence[str] = (),
        text: TextFormat | None = None,
        threads: int | None = None,
        overwrite: bool = False,
    ) -> None:
        """Like `predict`, but write to a file a batch at a time, so that memory stays small.

        The file has `_row`, the columns named in `keep`, and the predictions. The "auto" interval
        is a prediction interval for least squares, and a confidence interval for other models.
        """
        from keyrows.api import prediction

        predictor = prediction.Predictor.of(self, interval, alpha)
        options = DataOptions(weights=weights, text=text, threads=threads)
        prediction.predict_to(predictor, path, data, keep, options, self._inputs, overwrite)

    def plot(self, kind: str = "coefficients", alpha: float = 0.05, *, ax: Ax = None) -> Figure:
        """Draw the "coefficients" with intervals, or the "residuals" against the fitted values."""
        from keyrows.api import plots

        if kind not in _PLOTS:
            raise OptionError(f"There is no plot {kind!r}. {suggestion(str(kind), _PLOTS)}")
        if kind == "coefficients":
            title = f"{self.method} fit on {self.nobs:,} rows"
            terms, intercept = self.coefficients(alpha), self.design.formula.intercept
            figure = plots.coefficients(terms, intercept, alpha, title, ax)
            return plots.drawn_from(figure, self._inputs)
        if self.problem is None:
            raise OptionError("A saved model holds no rows, so it has no residuals to draw.")
        used = self.selection.sample if self.selection and self.method != "refine" else None
        with self.problem.source.unchanged():
            figure = plots.residuals(self, self.problem.table, used, ax)
        return plots.drawn_from(figure, self._inputs)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model as JSON, for `keyrows.load`. The file holds no rows of data."""
        from keyrows.storage import model_file

        model_file.write(self, path, self._inputs, overwrite)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @property
    def _inputs(self) -> Inputs:
        return self.problem.source.inputs if self.problem else NO_INPUTS


def load(path: str | os.PathLike[str]) -> Fit:
    """Open a model that `Fit.save` wrote. Nothing in the file is ever run."""
    from keyrows.storage import model_file

    return Fit(**vars(model_file.read(path)))


def _from_dict(document: dict[str, Any]) -> Fit:
    from keyrows.storage import model_file

    return Fit(**vars(model_file.from_document(document)))
