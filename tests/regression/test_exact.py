import json
from fractions import Fraction

import numpy as np
import obvious
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import keyrows as kr

POLYNOMIALS = {"Norris": 1, "Pontius": 2, "Filip": 10} | {f"Wampler{i}": 5 for i in range(1, 6)}


@pytest.mark.filterwarnings("ignore:Nearly a combination")
@pytest.mark.parametrize("block", [7, 10_000])
@pytest.mark.parametrize("name", [*POLYNOMIALS, "Longley", "NoInt1", "NoInt2"])
def test_nist_certified_values(shared, small_blocks, name, block):
    small_blocks(block)
    certified = json.loads((shared / "nist" / "certified.json").read_text())[name]
    data = np.loadtxt(shared / "nist" / f"{name}.dat", skiprows=60)
    y, X = data[:, 0], data[:, 1:]
    if name in POLYNOMIALS:
        X = X ** np.arange(1, POLYNOMIALS[name] + 1)
    fit = kr.fit(X, y, intercept=not name.startswith("NoInt"), cov_type="classical")
    tolerance = 1e-5 if name == "Wampler5" else 1e-6
    assert_allclose(fit.params, np.array(certified["coef"], float), rtol=tolerance)
    errors = np.array(certified["se"], float)
    assert_allclose(fit.bse, errors, rtol=tolerance, atol=0 if errors.any() else 1e-8)
    assert fit.rsquared == pytest.approx(float(certified["r2"]), rel=1e-7)


def rational_fit(X, y):
    """Coefficients and classical variances by Gauss-Jordan elimination, with no rounding."""
    rows = np.vectorize(Fraction, otypes=[object])(np.column_stack([obvious.with_ones(X), y]))
    products, q = rows.T @ rows, X.shape[1] + 1
    system = np.hstack([products[:q], np.eye(q, dtype=int).astype(object)])
    for i in range(q):
        system[i] = system[i] / system[i, i]
        for other in set(range(q)) - {i}:
            system[other] = system[other] - system[other, i] * system[i]
    beta = system[:, q]
    variance = (products[q, q] - beta @ products[q, :q]) / (len(y) - q)
    return beta.astype(float), (np.diag(system[:, q + 1 :]) * variance).astype(float)


@pytest.mark.filterwarnings("ignore:Nearly a combination")
@pytest.mark.parametrize("block", [7, 10_000])
@pytest.mark.parametrize(("degree", "tolerance"), [(3, 1e-11), (5, 1e-9), (7, 1e-7), (9, 1e-5)])
def test_an_ill_conditioned_fit_equals_rational_arithmetic(small_blocks, block, degree, tolerance):
    small_blocks(block)
    rng = np.random.default_rng(degree)
    X = rng.uniform(3, 9, (80, 1)) ** np.arange(1, degree + 1)
    y = np.sin(X[:, 0]) + 0.01 * rng.normal(size=80)
    beta, variances = rational_fit(X, y)
    fit = kr.fit(X, y, cov_type="classical")
    assert_allclose(fit.params, beta, rtol=tolerance)
    assert_allclose(fit.bse, np.sqrt(variances), rtol=tolerance)


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    X, y = kr.simulate(3000, 4, "t5", seed=1, mean=3)
    groups = rng.integers(0, 40, 3000)
    y += rng.normal(size=40)[groups] + X[:, 0] * rng.normal(size=3000)
    extra = {"y": y, "w": rng.lognormal(0, 2, 3000), "g": [f"g{g}" for g in groups]}
    return pd.DataFrame(X).add_prefix("x").assign(**extra)


@pytest.mark.parametrize("method", [None, "spread", "slev", "iboss"])
@pytest.mark.parametrize("weights", [None, "weights", "sampling_weights"])
@pytest.mark.parametrize("cov_type", ["classical", "HC1", "HC3", "cluster"])
def test_errors_match_statsmodels(small_blocks, frame, method, weights, cov_type):
    small_blocks(333)
    options = {weights: "w"} if weights else {}
    options |= {"clusters": "g"} if cov_type == "cluster" else {}
    options |= {"k": 400, "method": method, "adjust_intercept": False} if method else {}
    fit = kr.fit(frame, "y ~ x0 + x1 + x2 + x3", cov_type=cov_type, check=False, **options)

    rows, position = np.unique(fit.selection.rows if method else frame.index, return_inverse=True)
    used = frame.iloc[rows]
    w = used["w"].to_numpy() if weights else np.ones(len(used))
    if method and fit.selection.weights is not None:
        w = w * np.bincount(position, fit.selection.weights)
    model = sm.WLS(used["y"].to_numpy(), obvious.with_ones(used.filter(like="x")), weights=w)
    groups = {"groups": pd.factorize(used["g"])[0]} if cov_type == "cluster" else None
    expected = model.fit(
        cov_type=cov_type.replace("classical", "nonrobust"), cov_kwds=groups, use_t=True
    )
    assert_allclose(fit.params, expected.params, rtol=1e-8)
    assert_allclose(fit.cov_params(), expected.cov_params(), rtol=1e-8, atol=1e-14)
    assert_allclose(fit.conf_int(), expected.conf_int(), rtol=1e-8)
    assert_allclose(fit.pvalues, expected.pvalues, rtol=1e-6, atol=1e-100)
    assert fit.rsquared == pytest.approx(expected.rsquared, rel=1e-9)


def test_default_errors_are_robust(frame):
    def kind(**options):
        return kr.fit(frame, "y ~ x0 + x1", check=False, **options).cov_type

    assert kind() == kind(weights="w") == kind(k=100, method="ssda") == "HC3"
    assert kind(k=100) == kind(k=100, method="uniform") == kind(sampling_weights="w") == "HC3"
    assert kind(clusters="g") == "CR2"


def test_the_adjusted_intercept_and_its_variance():
    X, y = kr.simulate(5000, 3, seed=2, mean=2)
    fit = kr.fit(X, y, 90, method="ssda", cov_type="classical")
    rows = fit.selection.rows
    plain = sm.OLS(y[rows], obvious.with_ones(X[rows])).fit()
    mean, V = X.mean(axis=0), plain.cov_params()[1:, 1:]
    assert_allclose(fit.params, [y.mean() - mean @ plain.params[1:], *plain.params[1:]])
    assert_allclose(fit.cov_params().iloc[0], [plain.scale / 5000 + mean @ V @ mean, *(-V @ mean)])
    assert_allclose(fit.cov_params().iloc[1:, 1:], V)


def test_sampling_weights_do_not_inflate_the_residual_variance():
    X, y = kr.simulate(40_000, 3, seed=3)
    w = np.random.default_rng(3).uniform(1, 4, 40_000)
    assert kr.fit(X, y, 3000).scale == pytest.approx(9, rel=0.1)
    assert kr.fit(X, y, sampling_weights=w * 50).scale == pytest.approx(9, rel=0.05)
    noisy = 1 + X.sum(axis=1) + (y - 1 - X.sum(axis=1)) / np.sqrt(w)
    assert kr.fit(X, noisy, 3000, weights=w).scale == pytest.approx(9, rel=0.1)


@pytest.mark.parametrize("closeness", [1e-2, 1e-3, 1e-5, 1e-8])
def test_nearly_collinear_columns_keep_their_digits(closeness, recwarn):
    X, y = kr.simulate(4000, 4, seed=4)
    X[:, 3] = X[:, 0] + closeness * X[:, 3]
    q, r = np.linalg.qr(obvious.with_ones(X))
    assert_allclose(kr.fit(X, y).params, np.linalg.solve(r, q.T @ y), rtol=1e-13 / closeness)
    assert bool(recwarn) == (closeness < 1e-6)


def test_a_row_drawn_twice_is_not_two_observations():
    covered = []
    for seed in range(150):
        limits = kr.fit(*kr.simulate(800, 4, "t2", seed), 600, method="lev", seed=seed).conf_int()
        covered.append((limits[0] <= 1) & (limits[1] >= 1))
    assert 0.93 <= np.mean(covered) <= 0.98


@pytest.mark.parametrize("method", ["spread", "uniform", "slev", "ssda", "iboss", "optimal"])
def test_intervals_cover_under_a_true_model(method):
    covered = []
    for seed in range(150):
        X, y = kr.simulate(2000, 4, ("normal", "lognormal", "t2")[seed % 3], seed, mean=1)
        limits = kr.fit(X, y, 100, method=method, seed=seed, check=False).conf_int()
        covered.append((limits[0] <= 1) & (limits[1] >= 1))
    assert 0.92 <= np.mean(covered) <= 0.98


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("width", [1, 3, 9, 17])
def test_a_tall_fit_counts_its_rows_and_takes_their_moments(width, gaps, order):
    rng = np.random.default_rng(width)
    X = np.asarray(rng.normal(size=(45_003, width)) + 100, order=order)
    y, w, usable = rng.normal(size=len(X)), rng.uniform(0.5, 2, len(X)), np.ones(len(X), bool)
    if gaps:
        X[5, -1], y[700], w[701], usable[[5, 700, 701]] = np.nan, np.nan, 0.0, False
    fit = kr.fit(X, y, weights=w)
    X, y, w, moments = X[usable], y[usable], w[usable], fit.problem.table.moments
    expected = sm.WLS(y, sm.add_constant(X), w).fit()
    assert_allclose(fit.params, expected.params, rtol=1e-7)
    assert (moments.count, moments.squared_weight) == pytest.approx((len(y), w @ w))
    assert_allclose(moments.mean, np.average(X, 0, w))
    assert_allclose(moments.variance, np.diag(np.atleast_2d(np.cov(X.T, aweights=w))), rtol=1e-4)
    assert moments.y_spread == pytest.approx(expected.centered_tss)
