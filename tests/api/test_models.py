"""Each model where it meets weights, clusters, tests, prediction, plots and the saved model."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from containers import KINDS, as_kind, matrices, reference, sample
from numpy.testing import assert_allclose
from scipy.special import expit

import keyrows as kr

FAMILIES = {
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}
MODELS = [*({"family": name} for name in FAMILIES), {"quantile": 0.3}]
TERMS = "y ~ a + b + g"
FORMULA = f"{TERMS} + offset(c)"
every_model = pytest.mark.parametrize("model", MODELS, ids=[*FAMILIES, "quantile"])
every_family = pytest.mark.parametrize("family", FAMILIES)


def responses(rng, eta, family=None, quantile=None):
    match family:
        case "binomial":
            return rng.binomial(1, expit(eta))
        case "poisson":
            return rng.poisson(np.exp(eta))
        case "gamma":
            return rng.gamma(2, np.exp(eta) / 2)
    return eta + rng.uniform(size=len(eta)) - quantile


def table(n=600, seed=0, **model):
    frame, rng = sample(n, seed), np.random.default_rng(seed + 1)
    eta = (-1 + 0.5 * frame.a - 0.4 * frame.b + 0.3 * (frame.g == "q") + frame.c).to_numpy()
    return frame.assign(y=responses(rng, eta, **model), site=rng.integers(0, 40, n))


def statsmodels_fit(family, frame, weights=None, **options):
    y, x = matrices(TERMS, frame)
    model = sm.GLM(y.y, pd.DataFrame(x), FAMILIES[family], frame.c, var_weights=weights)
    return model.fit(tol=1e-13, **options)


@every_family
@pytest.mark.parametrize("weighted", [False, True])
def test_figures_match_statsmodels(family, weighted):
    frame = table(family=family)
    weights = frame.k if weighted else None
    fit = kr.fit(frame, FORMULA, family=family, weights=weights, cov_type="classical")
    known = statsmodels_fit(family, frame, weights)
    assert_allclose(fit.params, known.params, rtol=1e-6)
    assert_allclose(fit.bse, known.bse, rtol=1e-5)
    assert_allclose([fit.deviance, fit.null_deviance], [known.deviance, known.null_deviance], 1e-7)
    limits = fit.predict(frame, interval="confidence")
    assert_allclose(limits["prediction"], known.fittedvalues, rtol=1e-6)
    if family != "gamma":  # whose intervals use t
        predicted = known.get_prediction(known.model.exog, offset=frame.c, transform=False)
        assert_allclose(limits[["lower", "upper"]], predicted.conf_int(), rtol=1e-5)
    if family != "gamma" and not weighted:
        assert_allclose([fit.llf, fit.aic], [known.llf, known.aic])
        test = known.wald_test("g[T.q] = 0, g[T.r] = 0", scalar=True)
        assert fit.wald_test("g").pvalue == pytest.approx(test.pvalue, rel=1e-4)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_clustered_errors_match_statsmodels(family):
    frame = table(family=family)
    fit = kr.fit(frame, FORMULA, family=family, clusters="site", cov_type="cluster")
    known = statsmodels_fit(family, frame, cov_type="cluster", cov_kwds={"groups": frame.site})
    assert_allclose(fit.bse, known.bse, rtol=1e-5)


@every_model
@pytest.mark.parametrize("kind", KINDS)
def test_every_source_gives_the_same_fit(model, kind, tmp_path):
    frame = table(**model)
    frame.loc[::50, "c"] = np.nan
    options = {"clusters": "site", "sampling_weights": "k", **model}
    fit = kr.fit(as_kind(frame, kind, tmp_path), FORMULA, **options)
    known = kr.fit(frame.dropna(), FORMULA, **options)
    assert_allclose(fit.coefficients(), known.coefficients(), rtol=1e-5, atol=1e-12)


@every_family
@pytest.mark.parametrize("clusters", [None, "site"])
def test_frequency_weights_give_the_fit_of_the_expanded_table(family, clusters):
    frame = table(family=family)
    options = {"family": family, "clusters": clusters}
    fit = kr.fit(frame, FORMULA, frequency_weights="k", **options)
    known = kr.fit(frame.loc[frame.index.repeat(frame.k)], FORMULA, **options)
    assert_allclose(fit.coefficients(), known.coefficients(), rtol=1e-5, atol=1e-12)
    assert_allclose([fit.llf, fit.deviance, fit.nobs], [known.llf, known.deviance, known.nobs])


@every_model
def test_a_saved_model_is_the_same(model, tmp_path):
    frame = table(**model)
    fit = kr.fit(frame, FORMULA, clusters="site", **model)
    fit.save(tmp_path / "model.json")
    for again in (kr.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert str(again.summary()) == str(fit.summary())
        assert again.wald_test("g") == fit.wald_test("g")
        assert again.predict(frame, interval="confidence").equals(
            fit.predict(frame, interval="confidence")
        )


@every_model
def test_only_least_squares_has_prediction_intervals(model, tmp_path):
    frame = table(**model)
    fit = kr.fit(frame, FORMULA, **model)
    with pytest.raises(kr.OptionError, match="confidence"):
        fit.predict(frame, interval="prediction")
    fit.predict_to(tmp_path / "out.parquet", frame)
    written = pd.read_parquet(tmp_path / "out.parquet").drop(columns="_row")
    assert_allclose(written, fit.predict(frame, interval="confidence"))


@every_model
@pytest.mark.parametrize("option", ["screen", "refine"])
def test_what_is_for_least_squares_alone_is_refused(model, option):
    with pytest.raises(kr.OptionError, match=f"{option} is for least squares"):
        kr.fit(table(**model), FORMULA, 100, **model, **{option: True})


@every_model
def test_the_residual_plot_is_on_the_scale_of_the_response(model):
    frame = table(**model)
    fit = kr.fit(frame, FORMULA, **model)
    points = np.asarray(fit.plot("residuals").axes[0].collections[0].get_offsets())
    assert_allclose(points[:, 0], fit.predict(frame))
    assert (np.sign(points[:, 1]) == np.sign(frame.y - fit.predict(frame))).mean() > 0.98


@pytest.mark.parametrize(
    ("family", "word"), [("binomial", "odds ratio"), ("poisson", "rate ratio")]
)
def test_the_summary_gives_ratios(family, word):
    fit = kr.fit(table(family=family), FORMULA, family=family)
    assert word in str(fit.summary()).lower()
    assert f"{np.exp(fit.params['a']):.3g}"[:3] in str(fit.summary())


@pytest.mark.parametrize("method", [None, "spread", "iboss", "optimal"])
def test_an_offset_under_least_squares_moves_the_response(method):
    frame, k = sample(3000), method and 200
    options = {"method": method, "check": False}
    fit = kr.fit(frame.assign(y=frame.y + 5 * frame.c), f"{TERMS} + offset(5 * c)", k, **options)
    known = kr.fit(frame, TERMS, k, **options) if k else reference(TERMS, frame)
    assert_allclose([fit.params, fit.bse], [known.params, known.bse])
    assert_allclose(
        fit.predict(frame), kr.fit(frame, TERMS, k, **options).predict(frame) + 5 * frame.c
    )


@every_model
@pytest.mark.parametrize("clustered", [False, True])
def test_intervals_cover(model, clustered):
    """Rows of a cluster share their predictor and, in half of the cases, their response."""
    truth, covered = np.array([-0.5, 0.5]), []
    for seed in range(250):
        rng = np.random.default_rng(seed)
        site = np.arange(600) // (6 if clustered else 1)
        x = rng.normal(size=600)[site]
        y = responses(rng, truth[0] + truth[1] * x, **model)
        if clustered:
            y = np.where(rng.random(600) < 0.5, y, y[site * 6])
        limits = kr.fit(x, y, clusters=site if clustered else None, **model).conf_int()
        covered.append((limits[0] <= truth) & (truth <= limits[1]))
    assert 0.92 <= np.mean(covered) <= 0.98
