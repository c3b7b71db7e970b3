"""Wald tests, likelihoods and tables for a paper."""

import numpy as np
import pandas as pd
import pytest
from containers import reference, sample
from numpy.testing import assert_allclose

import keyrows as kr

FRAME = sample().assign(city=np.arange(600) % 20)
FORMULA = "y ~ a + log(a) + b + g + b:h"
KINDS = {
    "classical": {"cov_type": "nonrobust"},
    "HC1": {"cov_type": "HC1"},
    "HC3": {"cov_type": "HC3"},
    "cluster": {"cov_type": "cluster", "cov_kwds": {"groups": FRAME.city}},
}


def both(cov_type, formula=FORMULA, weighted=False):
    clusters = "city" if cov_type == "cluster" else None
    fit = kr.fit(
        FRAME, formula, cov_type=cov_type, clusters=clusters, weights="k" * weighted or None
    )
    return fit, reference(
        formula, FRAME, FRAME.k if weighted else 1.0, use_t=True, **KINDS[cov_type]
    )


@pytest.mark.parametrize("cov_type", KINDS)
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("g", "g[T.q] = 0, g[T.r] = 0"),
        ("h:b", "b:h[T.v] = 0"),
        (["g", "log(a)"], "g[T.q] = 0, g[T.r] = 0, log(a) = 0"),
        ("a = 2, b = -1", None),
        ("g[T.q] = g[T.r] + 1, 2*a + log(a)/2 = 4e0", None),
        ("`log(a)` = b + 1 = 0", "log(a) = 0, b = -1"),
        ("Intercept + a = 3, 2*Intercept + 2*a = 6", "Intercept + a = 3"),
        ((np.eye(7)[1:3], [2, 0]), None),
    ],
)
def test_wald_tests_match_statsmodels(cov_type, ours, theirs):
    fit, expected = both(cov_type)
    test, known = fit.wald_test(ours), expected.f_test(theirs or ours)
    assert_allclose([test.statistic, test.pvalue], [known.fvalue, known.pvalue], rtol=1e-7)
    assert (test.df_num, test.df_denom) == (known.df_num, known.df_denom)


@pytest.mark.parametrize("options", [{}, {"clusters": "city"}, {"k": 100}])
def test_a_test_of_one_coefficient_is_its_t_test(options):
    fit = kr.fit(FRAME, FORMULA, **options)
    for name in fit.params.index:
        test = fit.wald_test(name)
        assert_allclose([test.statistic, test.pvalue], [fit.tvalues[name] ** 2, fit.pvalues[name]])


def test_a_joint_test_on_few_clusters_keeps_its_size():
    rejected = []
    for seed in range(300):
        rng, city = np.random.default_rng(seed), np.arange(300) % 15
        X = rng.normal(size=(300, 5)) + rng.normal(size=(15, 5))[city]
        rejected.append(kr.fit(X, rng.normal(size=300) + rng.normal(size=15)[city], clusters=city))
    assert 0.01 <= np.mean([fit.f_pvalue < 0.05 for fit in rejected]) <= 0.08


@pytest.mark.filterwarnings("ignore::keyrows.KeyrowsWarning")
@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("gg", "no term or coefficient 'gg'"),
        ("a = cc", "no term or coefficient 'cc'"),
        ("g = a", "several coefficients"),
        ("a * b = 1", "Cannot read"),
        ("a = ", "Cannot read"),
        ("a = 1, a = 2", "contradict"),
        ("1 = 1", "names no coefficient"),
        ("I(2 * a) = 0", "there is no estimate"),
        ("lone", "there is no standard error"),
        (np.eye(2), "matrix with 7 columns"),
        (None, "matrix with 7 columns"),
    ],
)
def test_what_cannot_be_tested_is_refused(hypothesis, message):
    fit = kr.fit(FRAME.assign(lone=FRAME.index == 0), "y ~ a + b + g + I(2 * a) + lone")
    with pytest.raises(kr.OptionError, match=message):
        fit.wald_test(hypothesis)


@pytest.mark.parametrize("formula", ["y ~ a + b + c", "y ~ a + b + c | city + h"])
@pytest.mark.parametrize("count", [2, 3])
def test_more_restrictions_than_clusters_are_refused(formula, count):
    fit = kr.fit(FRAME, formula, clusters=np.arange(600) % count)
    assert np.isnan([fit.fvalue, fit.f_pvalue]).all() and fit.overall_test.df_denom == count - 1
    assert "too few clusters to test 3 slopes together" in fit.summary()
    with pytest.raises(kr.OptionError, match="too few clusters"):
        fit.wald_test("a, b, c")


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("cov_type", KINDS)
@pytest.mark.parametrize("formula", [FORMULA, "y ~ 0 + a + b", "y ~ 0 + g + a"])
def test_likelihoods_and_the_overall_test_match_statsmodels(formula, cov_type, weighted):
    fit, expected = both(cov_type, formula, weighted)
    for name in ("llf", "aic", "bic", "rsquared", "rsquared_adj", "df_model"):
        assert getattr(fit, name) == pytest.approx(getattr(expected, name), rel=1e-9), name
    assert fit.deviance == pytest.approx(expected.ssr)
    if formula == "y ~ 0 + g + a":  # statsmodels has no robust test without an explicit constant
        expected = both(cov_type, "y ~ g + a", weighted)[1]
    assert_allclose([fit.fvalue, fit.f_pvalue], [expected.fvalue, expected.f_pvalue], rtol=1e-6)


def test_a_weighted_sample_has_no_likelihood():
    assert np.isnan(
        [kr.fit(FRAME, FORMULA, 100).aic, kr.fit(FRAME, FORMULA, sampling_weights="k").llf]
    ).all()


def test_a_saved_model_keeps_its_tests(tmp_path):
    fit = kr.fit(FRAME, "y ~ 0 + g + a", clusters=["city", "h"], frequency_weights="k")
    fit.save(tmp_path / "model.json")
    loaded = kr.load(tmp_path / "model.json")
    assert loaded.to_dict() == fit.to_dict()
    assert loaded.wald_test("a = 2") == fit.wald_test("a = 2")


def test_maketables_takes_fits():
    maketables = pytest.importorskip("maketables")
    fits = [kr.fit(FRAME, "exp(c) ~ a"), kr.fit(FRAME, FORMULA, clusters="city")]
    table = maketables.ETable(fits, model_stats=["N", "r2", "se_type", "aic"])
    cells = pd.Series(table.df.to_numpy().ravel()).astype(str).str.cat(sep="|")
    for fit in fits:
        for figure in (fit.params["a"], fit.bse["a"], fit.rsquared):
            assert f"{figure:.3f}".rstrip("0") in cells
    assert "HC3|CR2" in cells
    assert "exp(c)" in str(table.df.columns)
    plug_in = maketables.extractors.PluginExtractor()
    assert_allclose(plug_in.coef_table(fits[1])[["b", "se"]].T, [fits[1].params, fits[1].bse])
    assert [plug_in.stat(fits[1], key) for key in ("N", "aic", "events")] == [
        600,
        fits[1].aic,
        None,
    ]
    assert plug_in.vcov_info(fits[1])["clustervar"] == ["city"]
    assert "log(a)" in maketables.ETable(fits).make(type="tex")
