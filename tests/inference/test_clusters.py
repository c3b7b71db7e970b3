import numpy as np
import obvious
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from containers import KINDS, as_kind, assert_same_fit, matrices
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import keyrows as kr
from keyrows.inference import cluster_correction


def panel(n=400, firms=25, years=12, seed=0):
    rng = np.random.default_rng(seed)
    firm, year = rng.integers(0, firms, n), rng.integers(0, years, n)
    x = rng.normal(size=n) + rng.normal(size=firms)[firm] + rng.normal(size=years)[year]
    y = x + rng.normal(size=n) + rng.normal(size=firms)[firm] + rng.normal(size=years)[year]
    columns = {"x": x, "d": (firm < 3) * 1.0, "w": rng.lognormal(size=n), "y": y}
    return pd.DataFrame(columns | {"firm": firm, "year": year})


def slow(frame, formula, weighted=False):
    y, x = (np.asarray(own, float) for own in matrices(formula, frame))
    root = np.sqrt(frame[["w"]].to_numpy()) if weighted else 1.0
    return obvious.bell_mccaffrey(x * root, (y * root).ravel(), frame.firm.to_numpy())


@given(st.integers(6, 40), st.booleans(), st.sampled_from([17, 1000]), st.booleans())
def test_cr2_equals_the_papers_definition(small_blocks, firms, weighted, block, intercept):
    small_blocks(block)
    frame, formula = panel(300, firms, seed=firms), f"y ~ {int(intercept)} + x + d"
    fit = kr.fit(frame, formula, clusters="firm", weights="w" if weighted else None, threads=2)
    covariance, df = slow(frame, formula, weighted)
    assert_allclose(fit.cov_params(), covariance, rtol=1e-8, atol=1e-14)
    assert_allclose(fit.df, np.minimum(df, frame.firm.nunique() - 1), rtol=1e-8)


@pytest.mark.parametrize("width", [1, 4, 7, 8, 15, 16, 21])
@pytest.mark.parametrize("layout", ["rows", "columns", "float32", "sorted", "gaps", "collinear"])
def test_cr2_at_every_width_and_layout(width, layout):
    rng = np.random.default_rng(width)
    X, y, groups = rng.normal(size=(403, width)), rng.normal(size=403), rng.integers(0, 9, 403)
    X = np.asarray(X, "f4" if layout == "float32" else "f8", "F" if layout == "columns" else "C")
    groups = np.sort(groups) if layout == "sorted" else groups
    if layout == "gaps":
        X[::7, -1] = np.nan
    if layout == "collinear" and width > 1:
        X[:, -1] = X[:, 0] + 3e-4 * X[:, -1]
    w, own = rng.uniform(0.5, 2, 403), ~np.isnan(X[:, -1])
    fit, roots = kr.fit(X, y, weights=w, clusters=groups), np.sqrt(w[own])
    z = obvious.with_ones(X[own].astype(float)) * roots[:, None]
    covariance, df = obvious.bell_mccaffrey(z, y[own] * roots, groups[own])
    assert_allclose([fit.bse, fit.df], [np.sqrt(np.diag(covariance)), np.minimum(df, 8)], 1e-6)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("width", [3, 18])
def test_many_small_clusters_are_corrected_by_their_mean_leverage(width, order):
    rng = np.random.default_rng(width)
    X, y = np.asarray(rng.normal(size=(9000, width)), order=order), rng.normal(size=9000)
    groups, z = rng.integers(0, 1500, 9000), obvious.with_ones(X)
    inverse = np.linalg.inv(z.T @ z)
    influences, residuals = z @ inverse, y - z @ inverse @ z.T @ y
    h = pd.DataFrame(influences**2 / np.diag(inverse)).groupby(groups).sum()
    totals = pd.DataFrame(influences * residuals[:, None]).groupby(groups).sum()
    fit = kr.fit(X, y, clusters=groups)
    assert_allclose(fit.bse**2, (totals**2).div(1 - h.mean(axis=1), axis=0).sum(), 1e-9)
    assert_allclose(fit.df, 1 / (h**2 / (1 - h)).sum(), 1e-9)


@pytest.mark.parametrize("width", [280, 330])
def test_plain_clustered_errors_of_a_wide_table(width):
    rng = np.random.default_rng(width)
    X, y, groups = rng.normal(size=(900, width)), rng.normal(size=900), np.arange(900) % 400
    expected = sm.OLS(y, obvious.with_ones(X)).fit(cov_type="cluster", cov_kwds={"groups": groups})
    assert_allclose(kr.fit(X, y, clusters=groups, cov_type="cluster").bse, expected.bse, 1e-8)


def test_dummies_for_the_clusters_have_no_error_and_the_slope_keeps_its_own():
    frame, formula = panel(), "y ~ x + C(firm)"
    with pytest.warns(kr.KeyrowsWarning, match="No CR2 standard error for 'Intercept', 'C"):
        fit = kr.fit(frame, formula, clusters="firm")
    covariance, df = slow(frame, formula)
    assert list(fit.bse.dropna().index) == ["x"]
    assert_allclose([fit.bse["x"] ** 2, fit.df["x"]], [covariance[1, 1], df[1]], rtol=1e-7)


@pytest.mark.parametrize("block", [23, 10_000])
@pytest.mark.parametrize("most", [60, 1])
def test_too_many_clusters_for_a_matrix_each(monkeypatch, small_blocks, most, block):
    small_blocks(block)
    frame = panel(1200, 300).assign(few=lambda f: (f.firm % 25 == 7) * 1.0)
    monkeypatch.setattr(cluster_correction, "MOST_MATRICES", most)
    with pytest.warns(kr.KeyrowsWarning) if most == 1 else np.errstate():
        fit = kr.fit(frame, "y ~ x + d + few", clusters="firm", threads=2)
    covariance, df = slow(frame, "y ~ x + d + few")
    known = fit.bse.notna()
    assert list(known) == [True, True, most > 1, True]
    assert_allclose(fit.bse[known], np.sqrt(np.diag(covariance))[known], 0.02 if most > 1 else 0.08)
    assert_allclose(fit.df[known], df[known], rtol=0.08)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weights", [None, "w"])
def test_two_way_errors_match_statsmodels(tmp_path, small_blocks, kind, weights):
    small_blocks(64)
    frame, ways = panel(), ["firm", "year"]
    fit = kr.fit(
        as_kind(frame, kind, tmp_path),
        "y ~ x + d",
        weights=weights,
        clusters=ways,
        cov_type="cluster",
    )
    expected = smf.wls("y ~ x + d", frame, weights=frame.w if weights else 1.0).fit(
        cov_type="cluster", cov_kwds={"groups": frame[ways].to_numpy()}, use_t=True
    )
    assert_allclose(fit.cov_params(), expected.cov_params(), rtol=1e-9)
    assert_allclose(fit.pvalues, expected.pvalues, rtol=1e-7)
    assert "cluster by firm (25 clusters) and year (12 clusters), on 11 degrees" in fit.summary()


def test_two_ways_may_be_given_as_values():
    frame = panel()
    named = kr.fit(frame, "y ~ x", clusters=("firm", "year"))
    both = frame[["firm", "year"]]
    for given_as in (both, both.to_numpy(), [frame.firm, "year"]):
        assert_same_fit(kr.fit(frame, "y ~ x", clusters=given_as), named)
    assert named.clusters == {"firm": 25, "year": 12}
    labels = [f"firm {own}" for own in frame.firm]
    assert_same_fit(
        kr.fit(frame, "y ~ x", clusters=labels), kr.fit(frame, "y ~ x", clusters="firm")
    )


@given(st.integers(0, 10**6))
def test_two_ways_never_give_a_smaller_error_than_one(seed):
    frame = panel(120, 8, 6, seed)
    frame["y"] = np.random.default_rng(seed).normal(size=120)
    both, *each = (
        kr.fit(frame, "y ~ x + w", clusters=c) for c in (["firm", "year"], "firm", "year")
    )
    assert (both.bse >= np.maximum(*(own.bse for own in each)) * (1 - 1e-9)).all()
    assert np.linalg.eigvalsh(both.cov_params()).min() > -1e-12
    assert_allclose(both.df, np.minimum(np.minimum(*(own.df for own in each)), 5))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"clusters": ["firm", "year", "d"]}, kr.OptionError, "one way or two"),
        ({"clusters": ["firm", "firm"]}, kr.OptionError, "twice"),
        ({"clusters": ["firm", "yaer"]}, kr.FormulaError, "Did you mean 'year'"),
        ({"clusters": "firm", "cov_type": "HC3"}, kr.OptionError, "ignore clusters"),
        ({"cov_type": "CR2"}, kr.OptionError, "need clusters"),
        ({"clusters": np.ones(400)}, kr.DataError, "at least two clusters"),
    ],
)
def test_what_cannot_be_clustered_is_refused(options, error, message):
    with pytest.raises(error, match=message):
        kr.fit(panel(), "y ~ x", **options)


def test_a_row_that_lacks_either_cluster_is_dropped():
    frame = panel().astype({"firm": "Int64", "year": float})
    frame.loc[:4, "firm"], frame.loc[3:9, "year"] = None, np.nan
    fit = kr.fit(frame, "y ~ x", clusters=["firm", "year"])
    assert fit.counts.dropped == {"missing firm": 5, "missing year": 5}
    assert_same_fit(fit, kr.fit(frame[10:], "y ~ x", clusters=["firm", "year"]))
