"""A fitted model, with the names that statsmodels uses."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from keyrows.api import plots, prediction
from keyrows.api.options import DataOptions
from keyrows.api.problem import Problem
from keyrows.api.report import Report
from keyrows.api.screening import Screening
from keyrows.api.selection import Selection
from keyrows.arrays import Floats
from keyrows.errors import OptionError, suggestion
from keyrows.inference.estimate import critical_value
from keyrows.inference.fitted import FittedModel
from keyrows.layout import SLOPES
from keyrows.plain import plain
from keyrows.sources.inputs import NO_INPUTS, Inputs
from keyrows.sources.text_format import TextFormat
from keyrows.storage import model_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHORT_FORMULA = 300
_PLOTS = ("coefficients", "residuals")


@dataclass(frozen=True, eq=False, repr=False)
class Fit(FittedModel):
    """What `fit` and `load` return. An aliased term has NaN for every figure."""

    selection: Selection | None = None
    screening: Screening | None = None
    problem: Problem | None = None
    """The data and the formula. A model that was saved or pickled has none."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Like the model file, a pickle holds no data."""
        return _from_dict, (model_file.to_document(self),)

    @property
    def formula(self) -> str:
        return str(self.design.formula)

    @property
    def params(self) -> pd.Series:
        return self._named(self.estimate.params)

    @property
    def bse(self) -> pd.Series:
        return self._named(np.sqrt(np.maximum(np.diag(self.estimate.params_covariance), 0)))

    @property
    def tvalues(self) -> pd.Series:
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series:
        return 2 * stdtr(self.df_resid, -self.tvalues.abs())

    @property
    def nobs(self) -> int:
        """The rows in the fit."""
        return self.estimate.rows

    @property
    def df_resid(self) -> float:
        """The degrees of freedom of the t tests: for clustered errors, the clusters less one."""
        return self.estimate.df

    @property
    def scale(self) -> float:
        """The residual variance."""
        return self.estimate.scale

    @property
    def rsquared(self) -> float:
        """On the rows in the fit, with their weights; about zero if there is no intercept."""
        return self.estimate.rsquared

    @property
    def rsquared_adj(self) -> float:
        free = self.nobs - int(self.estimate.kept.sum())
        total = self.nobs - self.design.formula.intercept
        return 1 - (1 - self.rsquared) * total / free if free > 0 else np.nan

    @property
    def df_model(self) -> int:
        """The coefficients that were estimated, apart from the intercept."""
        return int(self.estimate.kept[SLOPES].sum())

    @property
    def cov_type(self) -> str:
        return self.estimate.cov_type

    def cov_params(self) -> pd.DataFrame:
        first, names = self._first, self.params.index
        return pd.DataFrame(self.estimate.params_covariance[first:, first:].copy(), names, names)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """The lower and upper limits, in the columns 0 and 1."""
        margin = critical_value(self.df_resid, alpha) * self.bse
        return pd.DataFrame({0: self.params - margin, 1: self.params + margin})

    def coefficients(self, alpha: float = 0.05) -> pd.DataFrame:
        limits = self.conf_int(alpha)
        columns = (self.params, self.bse, self.tvalues, self.pvalues, limits[0], limits[1])
        names = ("estimate", "std_error", "t", "p_value", "lower", "upper")
        return pd.DataFrame(dict(zip(names, columns, strict=True)))

    def summary(self, alpha: float = 0.05) -> Report:
        formula, counts = self.formula, self.counts
        if len(formula) > _SHORT_FORMULA:
            formula = f"{formula[:_SHORT_FORMULA].rpartition(' + ')[0]} + ..."
        dropped = f", {counts.read - counts.usable:,} dropped ({counts.reasons})"
        deviation = np.sqrt(self.scale)
        facts = {
            "Formula": formula,
            "Method": self.method,
            "Rows": f"{counts.read:,} read{dropped if counts.dropped else ''}, {self.nobs:,} used",
            "Errors": f"{self.cov_type}, on {self.df_resid:,.0f} degrees of freedom",
            "Fit": f"residual sd {deviation:.4g}, R² {self.rsquared:.4f} on the rows used",
        }
        if self.check and not self.check.failed:
            facts["Check"] = f"passed on other rows; excess error about {self.check.excess:.1%}"
        tails = [f"{share:g}%" for share in (50 * alpha, 100 - 50 * alpha)]
        formats = (".6g", ".4g", ".2f", ".3g", ".5g", ".5g")
        rows = [
            [name, *map(format, figures, formats)]
            for name, *figures in self.coefficients(alpha).itertuples()
        ]
        return Report(facts, ["", "estimate", "std error", "t", "p", *tails], rows, self.notes)

    def to_dict(self) -> dict[str, Any]:
        """The summary as plain data, with None where a figure is not finite."""
        result = {
            "formula": self.formula,
            "method": self.method,
            "rows": {"read": self.counts.read, "dropped": self.counts.dropped, "used": self.nobs},
            "cov_type": self.cov_type,
            "df_resid": self.df_resid,
            "residual_sd": np.sqrt(self.scale),
            "r_squared": self.rsquared,
            "coefficients": self.coefficients().to_dict("index"),
            "check": self.check and asdict(self.check) | {"failed": self.check.failed},
            "screening": self.screening and self.screening.to_dict(),
            "notes": self.notes,
        }
        return plain(result)

    def predict(
        self,
        data: Any,
        *,
        interval: str | None = None,
        alpha: float = 0.05,
        text: TextFormat | None = None,
        threads: int | None = None,
        client: Any = None,
    ) -> Any:
        """One prediction for each row, of the formula's left side; NaN where an input is missing.

        The result is a Series for pandas data and an array otherwise. With `interval`, which is
        "confidence" or "prediction", it is a data frame of prediction, lower and upper. The
        other arguments are those of `fit`.
        """
        options = DataOptions(text=text, threads=threads, client=client)
        return prediction.predict(prediction.Predictor.of(self, interval, alpha), data, options)

    def predict_to(
        self,
        path: str | os.PathLike[str],
        data: Any,
        *,
        interval: str | None = "prediction",
        alpha: float = 0.05,
        keep: str | Sequence[str] = (),
        text: TextFormat | None = None,
        threads: int | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write `_row`, the columns to `keep` and the predictions, in bounded memory."""
        predictor = prediction.Predictor.of(self, interval, alpha)
        options = DataOptions(text=text, threads=threads)
        prediction.predict_to(predictor, path, data, keep, options, self._inputs, overwrite)

    def plot(self, kind: str = "coefficients") -> Figure:
        """The "coefficients" with their intervals, or the "residuals" against the fitted values."""
        if kind not in _PLOTS:
            raise OptionError(f"There is no plot {kind!r}. {suggestion(str(kind), _PLOTS)}")
        if kind == "coefficients":
            title = f"{self.method} fit on {self.nobs:,} rows"
            figure = plots.coefficients(self.coefficients(), self.design.formula.intercept, title)
            return plots.drawn_from(figure, self._inputs)
        if self.problem is None:
            raise OptionError("A saved model holds no rows, so it has no residuals to draw.")
        used = self.selection.sample if self.selection and self.method != "refine" else None
        with self.problem.source.unchanged():
            return plots.drawn_from(plots.residuals(self, self.problem.table, used), self._inputs)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model as JSON, which holds no rows of data."""
        model_file.write(self, path, self._inputs, overwrite)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @property
    def _inputs(self) -> Inputs:
        return self.problem.source.inputs if self.problem else NO_INPUTS

    @property
    def _first(self) -> int:
        return 0 if self.design.formula.intercept else 1

    def _named(self, figures: Floats) -> pd.Series:
        names = ["Intercept", *self.design.names]
        return pd.Series(figures[self._first :].copy(), names[self._first :])


def load(path: str | os.PathLike[str]) -> Fit:
    """Open a model that `Fit.save` wrote. Nothing in the file is ever run."""
    return Fit(**vars(model_file.read(path)))


def _from_dict(document: dict[str, Any]) -> Fit:
    return Fit(**vars(model_file.from_document(document)))
