"""The attributes by which maketables.ETable finds a model's figures. They need no import of it.

It takes a result with `params` and `bse` for one of statsmodels' before it looks for plug-in
attributes, so a fit answers in both ways.
"""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from keyrows.api.estimates import Estimates
from keyrows.design.terms import term_name

_COLUMNS = {"estimate": "b", "std_error": "se", "p_value": "p", "lower": "ci95l", "upper": "ci95u"}
_STATISTICS = {
    "N": "nobs",
    "ll": "llf",
    **{name: name for name in ("aic", "bic", "deviance", "null_deviance", "fvalue", "f_pvalue")},
    **{name: name for name in ("df_model", "df_resid")},
}


@dataclass(frozen=True, eq=False, repr=False)
class Tabulated(Estimates):
    @property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        return self.coefficients().dropna(subset="estimate").rename(columns=_COLUMNS)

    @property
    def endog_names(self) -> str:
        """The response's name."""
        assert self.design.formula.response is not None
        return self.design.formula.response.label

    @property
    def prsquared(self) -> float | None:
        """The pseudo R² of a model other than least squares."""
        return None if self.model.name == "gaussian" else self.rsquared

    @property
    def __maketables_depvar__(self) -> str:
        return self.endog_names

    @property
    def __maketables_fixef_string__(self) -> str | None:
        return "+".join(map(term_name, self.design.formula.absorbed)) or None

    @property
    def __maketables_vcov_info__(self) -> dict[str, Any]:
        return {"vcov_type": self.cov_type, "clustervar": list(self.clusters) or None}

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        return ["N", "r2" if self.model.name == "gaussian" else "pseudo_r2"]

    def __maketables_stat__(self, key: str) -> Any:
        figures = {"pseudo_r2": self.rsquared}
        if self.model.name == "gaussian":
            figures = {"r2": self.rsquared, "adj_r2": self.rsquared_adj, "rmse": self.scale**0.5}
        figure = getattr(self, _STATISTICS[key]) if key in _STATISTICS else figures.get(key)
        return None if figure is None or math.isnan(figure) else figure
