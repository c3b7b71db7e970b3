"""Missing values and weights."""

import numpy as np
import pytest
from containers import assert_same_fit, reference, sample

import keyrows as kr

pytestmark = pytest.mark.filterwarnings("error::keyrows.KeyrowsWarning")


@pytest.fixture
def holed():
    frame = sample().assign(w=lambda f: f.c + 1.5, site=[f"s{i % 30}" for i in range(600)])
    gaps = {"y": [0, 1, 2, 3, 4], "a": [4, 10, 11, 12, 13], "g": [200, 201, 202], "w": [300, 599]}
    for column, rows in (gaps | {"site": [400], "b": [500]}).items():
        frame.loc[rows, column] = None
    return frame


def test_one_mask_covers_every_column_in_use(held, threads, holed):
    options = {"weights": "w", "clusters": "site", "cov_type": "cluster"}
    fit = kr.fit(held(holed), "y ~ a + g", threads=threads, **options)
    whole = holed.drop(columns="b").dropna()
    groups = {"groups": whole.site.factorize()[0]}
    assert_same_fit(
        fit, reference("y ~ a + g", whole, whole.w, cov_type="cluster", cov_kwds=groups)
    )
    reasons = {"missing y": 5, "missing a": 4, "missing g": 3, "missing w": 2, "missing site": 1}
    assert fit.to_dict()["rows"] == {"read": 600, "dropped": reasons, "used": 585}
    assert "600 read, 15 dropped (5 missing y, 4 missing a" in fit.summary()


@pytest.mark.parametrize("method", ["spread", "ssda", "iboss"])
def test_rows_index_the_table_as_it_was_given(held, threads, holed, method):
    picked = kr.select(held(holed), 100, formula="~ a + g", method=method, threads=threads)
    assert holed.loc[picked.rows, ["a", "g"]].notna().all(axis=None)
    np.testing.assert_allclose(picked.table().c, holed.c[picked.rows], rtol=1e-15)


def test_the_column_that_costs_most_rows_is_named(held):
    frame = sample()
    frame.loc[50:, "b"] = np.nan
    with pytest.warns(kr.KeyrowsWarning, match="Only 50 of 600 rows.*550 missing b"):
        kr.fit(held(frame), "y ~ a + b")
    with pytest.raises(kr.DataError, match=r"None of the 600 rows.*600 missing b"):
        kr.fit(held(frame.assign(b=np.nan)), "y ~ a + g + b")


@pytest.mark.parametrize("term", ["scale(a)", "center(a)", "poly(a, 3)", "bs(a, df=5)"])
def test_a_transform_loses_only_the_row_that_is_missing(held, threads, term):
    frame = sample()
    frame.loc[0, "a"] = np.nan
    fit = kr.fit(held(frame), f"y ~ {term}", threads=threads)
    assert_same_fit(fit, reference(f"y ~ {term}", frame.dropna()))


@pytest.mark.parametrize(
    "term", ["I(a > 2)", "C(a > 2)", "where(b > 0, b, a)", "I(b + a**0)", "maximum(a, b)"]
)
def test_no_function_hides_a_missing_value(term):
    frame = sample()
    frame.loc[:19, "a"] = np.nan
    assert_same_fit(kr.fit(frame, f"y ~ {term}"), kr.fit(frame.dropna(), f"y ~ {term}"))


@pytest.mark.parametrize("formula", ["y ~ scale(a) + g", "y ~ 0 + a + b"])
def test_weights_match_weighted_least_squares(held, threads, formula):
    frame = sample().assign(w=lambda f: 10.0 ** (5 * f.c))
    frame.loc[:49, "w"] = 0
    fit, used = kr.fit(held(frame), formula, weights="w", threads=threads), frame[50:]
    expected = reference(formula, used, used.w)
    assert_same_fit(fit, expected)
    assert fit.counts.dropped == {"zero weight": 50}
    assert fit.df_resid == expected.df_resid
    for figure in ("rsquared", "rsquared_adj", "scale"):
        assert getattr(fit, figure) == pytest.approx(getattr(expected, figure), rel=1e-9)


@pytest.mark.parametrize("method", ["spread", "ssda", "iboss", "uniform", "lev"])
def test_a_row_of_zero_weight_is_never_chosen(method):
    frame = sample().assign(w=lambda f: (f.b.abs() < 1).astype(float))
    rows = kr.select(frame, 100, formula="~ a + b", weights="w", method=method).rows
    assert frame.w[rows].all()


@pytest.mark.parametrize("role", ["weights", "sampling_weights"])
def test_a_negative_weight_is_an_error(held, role):
    frame = sample().assign(w=1.0)
    frame.loc[[77, 99], "w"] = -0.5
    with pytest.raises(kr.DataError, match="w is negative in 2 rows; the first is row 77"):
        kr.fit(held(frame), "y ~ a", **{role: "w"})
