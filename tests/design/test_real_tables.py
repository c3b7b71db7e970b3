"""The exact fit on six published tables, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from containers import matrices

import keyrows as kr

ALIASED = {
    "nycflights13": 0,
    "diamonds": 0,
    "casp": 0,
    "census1970_ak": 0,
    "bemtpl97": 0,
    "blogfeedback": 7,
}


@pytest.mark.filterwarnings("ignore:No estimate")
@pytest.mark.parametrize("name", ALIASED)
def test_the_exact_fit_matches_statsmodels(tables, name, record_property):
    path, formula = tables[name]
    fit, frame = kr.fit(path, formula, cov_type="classical"), pd.read_parquet(path)
    for column in frame.select_dtypes("category"):
        if not frame[column].cat.ordered:  # formulaic would take the order in which it is stored
            frame[column] = frame[column].cat.set_categories(sorted(frame[column].cat.categories))
    y, x = matrices(formula, frame)
    assert list(fit.params.index) == list(x.columns)
    params = fit.params.dropna()
    assert len(fit.params) - len(params) == ALIASED[name]
    expected = sm.OLS(np.ravel(y), np.asarray(x[params.index], float)).fit(method="qr")
    gaps = [params / expected.params - 1, fit.bse[params.index] / expected.bse - 1]
    record_property("worst", np.abs(gaps).max())
    assert np.abs(gaps).max() < 1e-8
    assert (fit.nobs, fit.df_resid) == (expected.nobs, expected.df_resid)
    assert fit.rsquared == pytest.approx(expected.rsquared, rel=1e-10)
