"""Logistic, Poisson, gamma and quantile regression on tables whose answers are known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import keyrows as kr

EXPOSED = pd.DataFrame({"y": [2, 4, 30, 10], "exposure": [1, 2, 5, 5], "g": list("aabb")})


def test_a_separated_slope_has_no_estimate(held):
    frame = pd.DataFrame({"x": [1, 2, 3, 3, 4, 5], "y": [0, 0, 0, 1, 1, 1]})
    with pytest.warns(kr.KeyrowsWarning, match="No finite estimate for .*'x'"):
        fit = kr.fit(held(frame), "y ~ x", family="binomial")
    assert fit.coefficients().loc["x"].isna().all()
    assert_allclose(fit.predict(frame), [0, 0, 0.5, 0.5, 1, 1], atol=1e-6)


def test_a_level_with_no_counts_has_no_estimate(held, tmp_path):
    frame = pd.DataFrame({"g": list("aaabbbccc"), "y": [1, 2, 3, 0, 0, 0, 4, 6, 8]})
    with pytest.warns(kr.KeyrowsWarning, match=r"No finite estimate for 'g\[T.b\]'"):
        fit = kr.fit(held(frame), "y ~ g", family="poisson")
    fit.save(tmp_path / "model.json")
    for own in (fit, kr.load(tmp_path / "model.json")):
        assert_allclose(own.params, [np.log(2), np.nan, np.log(3)])
        assert list(own.pvalues.isna()) == [False, True, False]
        assert_allclose(own.predict(frame), np.repeat([2, 0, 6], 3), atol=1e-6)


@pytest.mark.parametrize(
    ("labels", "event"),
    [((False, True), "True"), (("no", "Yes"), "Yes"), (("alive", "dead"), "dead")],
)
def test_a_response_of_two_labels(held, labels, event):
    x, happened = np.arange(8.0), np.array([0, 0, 1, 0, 1, 0, 1, 1])
    fit = kr.fit(held(pd.DataFrame({"x": x, "y": np.take(labels, happened)})), "y ~ x",
                 family="binomial")  # fmt: skip
    assert_allclose(fit.params, kr.fit(x, happened, family="binomial").params)
    assert event.lower() in str(fit.summary()).lower()


def test_least_squares_on_labels_offers_the_family(held):
    frame = pd.DataFrame({"x": np.arange(8.0), "y": ["no", "yes"] * 4})
    with pytest.raises(kr.KeyrowsError, match="binomial") as caught:
        kr.fit(held(frame), "y ~ x")
    assert "missing" not in str(caught.value)


def test_three_labels_are_refused(held):
    frame = pd.DataFrame({"x": np.arange(9.0), "y": ["no", "yes", "maybe"] * 3})
    with pytest.raises(kr.DataError, match="maybe"):
        kr.fit(held(frame), "y ~ x", family="binomial")


def test_rare_events():
    x, y = np.repeat([0.0, 1.0], 100_000), np.zeros(200_000)
    y[:2] = y[-6:] = 1
    fit = kr.fit(x, y, family="binomial", cov_type="classical")
    assert_allclose([*fit.params, fit.bse["x0"]], [-10.8198, 1.0987, 0.8165], atol=1e-4)


def test_rates_with_an_exposure(held, tmp_path):
    fit = kr.fit(
        held(EXPOSED), "y ~ g + offset(log(exposure))", family="poisson", cov_type="classical"
    )
    assert_allclose(np.exp(fit.params.cumsum()), [2, 4])
    assert fit.null_deviance == pytest.approx(13.4266, abs=1e-4)
    fit.save(tmp_path / "model.json")
    for own in (fit, kr.load(tmp_path / "model.json")):
        assert_allclose(own.predict({"g": ["b"], "exposure": [10]}), 40)
        with pytest.raises(kr.FormulaError, match="exposure"):
            own.predict({"g": ["b"]})


def test_gamma_over_many_orders_of_magnitude(held):
    frame = pd.DataFrame({"g": list("aaabbb"), "y": [1e-8, 1e-3, 3, 1e-6, 2, 10]})
    assert_allclose(kr.fit(held(frame), "y ~ g", family="gamma").params, [0.000333, 1.38596], 1e-3)


@pytest.mark.parametrize(("family", "value"), [("poisson", -1), ("gamma", 0), ("binomial", 2)])
@pytest.mark.parametrize("k", [None, 20])
def test_a_response_out_of_range(held, family, value, k):
    y = np.tile([0.25, 0.5, 1.0], 100)
    y[[170, 200, 250]] = value
    frame = pd.DataFrame({"x": np.arange(300.0), "claims": y})
    with pytest.raises(kr.DataError, match=r"claims.* 3 rows.*170"):
        kr.fit(held(frame), "claims ~ x", k, family=family)


@pytest.mark.parametrize("quantile", [0, 1, 50, "median"])
def test_a_quantile_out_of_range(quantile):
    with pytest.raises(kr.OptionError, match="strictly between 0 and 1"):
        kr.fit(EXPOSED, "y ~ g", quantile=quantile)


@pytest.mark.filterwarnings("ignore::keyrows.KeyrowsWarning")
def test_medians(held):
    frame = pd.DataFrame({"x": [1, 2, 3, 4, 5], "y": [1, 2, 3, 4, 50]})
    assert_allclose(kr.fit(held(frame), "y ~ x", quantile=0.5).params, [0, 1], atol=1e-12)
    medians = {kr.fit(held(frame[:4]), "y ~ 1", quantile=0.5).params.item() for _ in range(3)}
    assert len(medians) == 1
    assert 2 <= medians.pop() <= 3
