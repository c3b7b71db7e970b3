"""The default errors without clusters: HC3, with degrees of freedom for each coefficient."""

import numpy as np
import obvious
import pandas as pd
import pytest
import statsmodels.api as sm
from containers import KINDS, as_kind, assert_same_fit, sample
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import keyrows as kr
from keyrows.inference import low_leverage
from keyrows.table.reader import Reader


@given(st.integers(25, 150), st.integers(1, 4), st.sampled_from(["normal", "t3", "lognormal"]))
def test_the_default_is_hc3_with_nearly_bell_and_mccaffreys_df(n, p, distribution):
    X, y = kr.simulate(n, p, distribution, seed=n)
    fit = kr.fit(X, y)
    expected = sm.OLS(y, obvious.with_ones(X)).fit(cov_type="HC3")
    assert_allclose(fit.cov_params(), expected.cov_params(), rtol=1e-8, atol=1e-13)
    ratio = fit.df / obvious.bell_mccaffrey(obvious.with_ones(X), y, np.arange(n))[1]
    # It is well below the exact figure only where one row carries most of a variance.
    assert ratio.between(0.8 if distribution == "normal" else 0.4, 1.1).all()


def test_a_groups_mean_has_its_rows_less_one():
    groups = np.repeat(list("abc"), [2, 7, 40])
    fit = kr.fit({"g": groups, "y": np.random.default_rng(0).normal(size=49)}, "y ~ 0 + g")
    assert_allclose(fit.df, [1, 6, 39])


def tall(kind, n=60_000):
    rng = np.random.default_rng(1)
    X, _ = kr.simulate(n, 14 if kind == "wide" else 4, "t2" if kind == "heavy" else "normal", 1)
    if kind == "collinear":
        X[:, 3] = X[:, 0] + 1e-2 * X[:, 3] + 50
    if kind == "rare":
        X[:, 3], X[:, 2] = np.arange(n) < 12, np.arange(n) % 400 == 0
    options = {kind: rng.lognormal(size=n)} if kind.endswith("weights") else {}
    return X, X[:, 0] + (1 + np.abs(X[:, 1])) * rng.normal(size=n), options


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "kind", ["plain", "wide", "heavy", "collinear", "rare", "weights", "sampling_weights"]
)
def test_passing_over_low_leverage_changes_almost_nothing(monkeypatch, kind, intercept, order):
    X, y, options = tall(kind)
    X = np.asarray(X, order=order)
    quick = kr.fit(X, y, intercept=intercept, **options)
    monkeypatch.setattr(low_leverage, "FEWEST_OBSERVATIONS", np.inf)
    exact = kr.fit(X, y, intercept=intercept, **options)
    assert not quick.bse.equals(exact.bse)
    assert_allclose(quick.bse, exact.bse, rtol=1e-3)
    assert_allclose(quick.conf_int()[1] - quick.params, exact.conf_int()[1] - exact.params, 6e-3)


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("width", [2, 25])
def test_a_tall_glm_has_no_error_for_a_term_of_one_row_or_cluster(width, clustered):
    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(200_000, width)), rng.integers(0, 12, 200_000)
    y = 1 + rng.poisson(np.exp(1 + 0.3 * X[:, 0] + 0.2 * np.sin(groups)))
    X = np.column_stack([X, groups == 0 if clustered else np.arange(len(y)) == 5])
    with pytest.warns(kr.KeyrowsWarning, match="standard error"):
        fit = kr.fit(X, y, family="poisson", clusters=groups if clustered else None)
    assert fit.bse.isna().tolist() == [False] * (width + 1) + [True]


def test_a_wide_factor_has_the_errors_of_its_dummies():
    rng = np.random.default_rng(4)
    level = np.append(np.arange(2400) % 300, 300)
    frame = pd.DataFrame({"g": level, "x": rng.normal(size=2401) + 5, "y": rng.normal(size=2401)})
    with pytest.warns(kr.KeyrowsWarning, match="No HC3 standard error"):
        fit = kr.fit(frame, "y ~ x + C(g)")
    x = np.column_stack([np.ones(2400), frame.x[:-1], np.eye(300)[level[:-1], 1:]])
    expected = sm.OLS(frame.y[:-1], x).fit(cov_type="HC3").cov_params()
    assert_allclose(fit.cov_params().iloc[:-1, :-1], expected, rtol=1e-7, atol=1e-12)


def test_the_order_of_the_rows_does_not_matter():
    X, y, _ = tall("heavy")
    a, b = kr.fit(X, y, threads=1), kr.fit(X[::-1], y[::-1], threads=2)
    assert_allclose([a.bse, a.df], [b.bse, b.df], rtol=1e-9)


@pytest.mark.parametrize("options", [{}, {"clusters": "g"}, {"clusters": ["g", "h"]}])
def test_a_file_is_read_once_more_than_for_classical_errors(
    tmp_path, small_blocks, monkeypatch, options
):
    small_blocks(100)
    path, scans, run = as_kind(sample(), "parquet", tmp_path), [], Reader.run
    monkeypatch.setattr(Reader, "run", lambda *a, **k: scans.append(1) or run(*a, **k))
    kr.fit(path, "y ~ a + b", cov_type="classical")
    assert len(scans) == 1
    kr.fit(path, "y ~ a + b", **options)
    assert len(scans) == 3


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cov_type": "classical"},
        {"cov_type": "HC1", "weights": "a"},
        {"cov_type": "HC3"},
        {"sampling_weights": "a"},
        {"clusters": "city"},
        {"clusters": ["city", "h"], "cov_type": "cluster"},
    ],
    ids=str,
)
def test_frequency_weights_give_the_fit_of_the_expanded_table(tmp_path, kind, options):
    frame = sample(200).assign(city=np.arange(200) % 15, k=lambda f: f.k * (f.index % 7 > 0))
    formula = "y ~ scale(a) + poly(b, 2) + bs(c, df=4) + g"
    fit = kr.fit(as_kind(frame, kind, tmp_path), formula, frequency_weights="k", **options)
    expanded = kr.fit(frame.loc[frame.index.repeat(frame.k)], formula, **options)
    assert_same_fit(fit, expanded)
    assert_allclose(fit.df, expanded.df, rtol=1e-8)
    names = ["df_resid", "scale", "rsquared_adj", "llf", "bic", "deviance", "fvalue"]
    assert_allclose(*([getattr(own, name) for name in names] for own in (fit, expanded)), 1e-7)
    assert f"171 used, which count as {frame.k.sum()}" in fit.summary()


def test_frequency_weights_on_a_tall_table():
    X, y, _ = tall("heavy", 15_000)
    counts = np.random.default_rng(0).integers(1, 6, len(y))
    fit = kr.fit(X, y, frequency_weights=counts)
    expanded = kr.fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose([fit.bse, fit.df], [expanded.bse, expanded.df], rtol=1e-8)


@pytest.mark.parametrize("count", [1.5, -1])
def test_a_frequency_must_be_a_count(count):
    frame = sample().astype({"k": float})
    frame.loc[4, "k"] = count
    with pytest.raises(kr.DataError, match=r"k is negative or not a whole number in 1 row.*row 4"):
        kr.fit(frame, "y ~ scale(a)", frequency_weights="k")


@pytest.mark.parametrize("method", ["spread", "uniform", "ssda"])
def test_a_sample_of_rows_with_frequencies_has_honest_errors(method, tmp_path):
    covered = []
    for seed in range(120):
        rng = np.random.default_rng(seed)
        x, counts = rng.normal(size=1500), rng.geometric(0.2, 1500)
        # Rows that are counted f times stand for f observations, and so for their mean error.
        frame = pd.DataFrame({"x": x, "y": x + rng.normal(size=1500), "f": counts})
        fit = kr.fit(
            frame, "y ~ x", 150, method=method, frequency_weights="f", seed=seed, check=False
        )
        rows = frame.iloc[fit.selection.rows]
        if method == "ssda":
            expanded = kr.fit(rows.loc[rows.index.repeat(rows.f)], "y ~ x")
            assert_allclose(fit.coefficients().loc["x"], expanded.coefficients().loc["x"])
            return
        lower, upper = fit.conf_int().loc["x"]
        covered.append(lower < kr.fit(frame, "y ~ x", frequency_weights="f").params["x"] < upper)
    assert np.mean(covered) >= 0.92
    fit.selection.write(tmp_path / "sheet.csv")
    assert_same_fit(kr.fit(tmp_path / "sheet.csv", "y ~ x", frequency_weights="f"), fit)


def test_the_adjusted_intercept_uses_the_variance_of_all_rows():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 20_000)
    x -= x.mean()
    errors = (1.05 - np.abs(x)) * rng.normal(size=len(x))  # tiny at the extremes
    fit = kr.fit(x, x + errors, 200, method="ssda", check=False)
    assert fit.bse["Intercept"] == pytest.approx(errors.std() / np.sqrt(len(x)), rel=0.05)
