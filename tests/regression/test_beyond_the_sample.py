import numpy as np
import pytest
from numpy.testing import assert_allclose

import keyrows as kr
from keyrows.models import refinement


@pytest.mark.filterwarnings("ignore:No estimate")
@pytest.mark.parametrize("kind", ["normal", "t2", "lognormal", "weighted", "aliased", "origin"])
def test_refinement_reaches_the_exact_fit(monkeypatch, kind):
    monkeypatch.setattr(refinement, "FEWEST_COLUMNS", 0)
    X, y = kr.simulate(40_000, 30, kind if kind in ("t2", "lognormal") else "normal", seed=1)
    y += np.sin(X[:, 0]) * 5
    X[::100, 3] = np.nan
    options = {"intercept": kind != "origin"}
    if kind == "weighted":
        options["weights"] = np.random.default_rng(1).lognormal(size=len(y))
    if kind == "aliased":
        X[:, 5] = X[:, 1] - X[:, 2]
    exact, refined = kr.fit(X, y, **options), kr.fit(X, y, 1000, refine=True, **options)
    assert (refined.method, refined.cov_type) == ("refine", "approximate")
    assert refined.params.isna().equals(exact.params.isna())
    assert ((refined.params - exact.params) / exact.bse).abs().max() < 0.1
    assert_allclose(refined.bse, exact.bse, rtol=0.2)
    assert_allclose([refined.scale, refined.rsquared], [exact.scale, exact.rsquared], rtol=1e-5)


def test_refinement_gives_way_to_a_cheaper_exact_fit():
    X, y = kr.simulate(5000, 5, seed=2)
    refined = kr.fit(X, y, 100, refine=True)
    assert refined.method == "exact"
    assert_allclose(refined.params, kr.fit(X, y).params)


@pytest.mark.parametrize("p", [5, 150])
@pytest.mark.parametrize("method", ["ssda", "iboss", "optimal"])
def test_the_check_finds_a_bend_at_the_extremes(method, p):
    X, y = kr.simulate(20_000, p, "lognormal", seed=3)
    y = y - X.sum(axis=1) + 10 * np.sqrt(p) * np.tanh(X.mean(axis=1) / 3)
    with pytest.warns(kr.KeyrowsWarning, match="fit check failed.*spread"):
        fit = kr.fit(X, y, 1000, method=method, adjust_intercept=False)
    excess = np.mean((y - fit.predict(X)) ** 2) / kr.fit(X, y).scale - 1
    assert fit.check.excess == pytest.approx(excess, rel=0.35)


@pytest.mark.filterwarnings("ignore:The fit check failed")
def test_the_check_is_calibrated_under_true_models():
    pvalues = [
        kr.fit(
            *kr.simulate(3000, 6, ("normal", "t2")[seed % 2], seed), 30, method="iboss"
        ).check.pvalue
        for seed in range(200)
    ]
    assert np.mean(np.less(pvalues, 0.01)) <= 0.04
    assert 0.4 < np.mean(pvalues) < 0.6


def test_an_exact_relation_passes_the_check():
    X, _ = kr.simulate(5000, 4, seed=4)
    assert not kr.fit(X, 2 + X @ [1, 2, 3, 4], 50, method="ssda").check.failed


@pytest.mark.parametrize("name", ["diamonds", "casp"])
def test_the_check_fires_on_real_tables(tables, name):
    with pytest.warns(kr.KeyrowsWarning, match="fit check failed"):
        assert kr.fit(*tables[name], 1000, method="ssda").check.excess > 0.1
