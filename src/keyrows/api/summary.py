"""A fit as a summary to read, and as plain data."""

import math
from dataclasses import asdict
from textwrap import shorten
from typing import Any

import numpy as np

from keyrows.api.estimates import Estimates
from keyrows.api.report import Report
from keyrows.design.response import event_of
from keyrows.design.terms import term_name
from keyrows.plain import plain

_SHORT_FORMULA = 300
_RATIOS = {"binomial": "odds ratio", "poisson": "rate ratio", "gamma": "mean ratio"}
_FORMATS = {"estimate": ".6g", "std error": ".4g", "t": ".2f", "p": ".3g", "df": ",.0f"}


def summarise(fit: Estimates, alpha: float) -> Report:
    table = fit.coefficients(alpha)
    tails = {"lower": f"{50 * alpha:g}%", "upper": f"{100 - 50 * alpha:g}%"}
    if ratio := _RATIOS.get(fit.model.name):
        with np.errstate(over="ignore"):
            table[list(tails)] = np.exp(table[list(tails)])
            table.insert(table.columns.get_loc("lower"), ratio, np.exp(table.estimate))
    table = table.drop(columns="df") if fit.estimate.has_common_df else table
    table = table.rename(columns={"std_error": "std error", "p_value": "p", **tails})
    formats = [_FORMATS.get(column, ".5g") for column in table]
    rows = [[name, *map(format, figures, formats)] for name, *figures in table.itertuples()]
    return Report(_facts(fit), ["", *table], rows, fit.notes)


def _facts(fit: Estimates) -> dict[str, str]:
    formula, counts, goodness = fit.formula, fit.counts, fit.goodness
    if len(formula) > _SHORT_FORMULA:
        formula = f"{formula[:_SHORT_FORMULA].rpartition(' + ')[0]} + ..."
    dropped = "".join(f", {phrase}" for phrase in counts.losses)
    repeated = f", which count as {fit.nobs:,}" * (fit.nobs != goodness.rows)
    check = fit.check
    facts = {
        "Formula": formula,
        "Where": shorten(counts.where, _SHORT_FORMULA, placeholder=" ..."),
        "Model": _model(fit),
        "Absorbed": ", ".join(f"{name} ({n:,} levels)" for name, n in _absorbed(fit).items()),
        "Method": fit.method,
        "Rows": f"{counts.read:,} read{dropped}, {goodness.rows:,} used{repeated}",
        "Errors": errors_in_words(fit) + _degrees_of_freedom(fit),
        "Fit": f"{_goodness(fit)} on the rows used",
        "Overall": _overall(fit),
        "Likelihood": f"log {fit.llf:,.2f}, AIC {fit.aic:,.2f}, BIC {fit.bic:,.2f}"
        * math.isfinite(fit.llf),
        "Check": f"passed on other rows; excess error about {check.excess:.1%}"
        if check and not check.failed
        else "",
    }
    return {name: text for name, text in facts.items() if text}


def _overall(fit: Estimates) -> str:
    """Empty if there is no slope to test, or if a note already says why one has no error."""
    test = fit.overall_test
    if not math.isnan(test.pvalue):
        return str(test)
    if not test.df_num or fit.estimate.lacks_error.any() or not fit.clusters:
        return ""
    return f"no F test: there are too few clusters to test {test.df_num:,} slopes together"


def _absorbed(fit: Estimates) -> dict[str, int]:
    return {term_name(own.term): int(np.isfinite(own.values).sum()) for own in fit.absorbed}


def _model(fit: Estimates) -> str:
    if fit.model.name == "binomial":
        assert fit.design.formula.response is not None
        return f"logistic; the event is that {event_of(fit.design.formula.response)}"
    if (quantile := getattr(fit.model, "quantile", None)) is not None:
        return f"quantile {quantile:g}"
    return f"{fit.model.name}, with a log link" if fit.model.name in _RATIOS else ""


def errors_in_words(fit: Estimates) -> str:
    counted = " and ".join(f"{name} ({count:,} clusters)" for name, count in fit.clusters.items())
    return f"{fit.cov_type} by {counted}" if counted else fit.cov_type


def _degrees_of_freedom(fit: Estimates) -> str:
    if not fit.estimate.kept.any():
        return ""
    if not fit.estimate.has_common_df:
        return ", with each coefficient's own degrees of freedom"
    df = fit.estimate.df[fit.estimate.kept].max()
    return ", with normal tests" if math.isinf(df) else f", on {df:,.0f} degrees of freedom"


def _goodness(fit: Estimates) -> str:
    if fit.model.name == "gaussian":
        within = f", within R² {fit.rsquared_within:.4f}" * bool(fit.absorbed)
        return f"residual sd {math.sqrt(fit.scale):.4g}, R² {fit.rsquared:.4f}{within}"
    loss = "loss" if fit.model.name == "quantile" else "deviance"
    dispersion = f", dispersion {fit.scale:.4g}" * (fit.model.name == "gamma")
    return f"{loss} {fit.deviance:.6g}{dispersion}, pseudo R² {fit.rsquared:.4f}"


def as_plain_data(fit: Estimates, alpha: float) -> dict[str, Any]:
    counts, name = fit.counts, fit.model.name
    result = {
        "formula": fit.formula,
        "where": counts.where or None,
        "family": None if name == "quantile" else name,
        "quantile": getattr(fit.model, "quantile", None),
        "method": fit.method,
        "rows": {"read": counts.read, "dropped": counts.dropped, "used": fit.goodness.rows},
        "observations": fit.nobs,
        "cov_type": fit.cov_type,
        "clusters": fit.clusters,
        "df_resid": fit.df_resid,
        "residual_sd": math.sqrt(fit.scale) if name == "gaussian" else None,
        "r_squared": fit.rsquared,
        "absorbed": _absorbed(fit),
        "r_squared_within": fit.rsquared_within,
        "deviance": fit.deviance,
        "log_likelihood": fit.llf,
        "aic": fit.aic,
        "bic": fit.bic,
        "overall_test": asdict(fit.overall_test),
        "coefficients": fit.coefficients(alpha).to_dict("index"),
        "check": fit.check and asdict(fit.check) | {"failed": fit.check.failed},
        "notes": fit.notes,
    }
    return plain(result)
