"""Tables on which the textbook standard errors mislead."""

import numpy as np
import pandas as pd
import pytest
from containers import reference, sample
from numpy.testing import assert_allclose

import keyrows as kr


def coverage(fit_of, truth, runs):
    """That of the worst coefficient among those whose true value is given."""
    limits = [
        fit_of(np.random.default_rng(seed)).conf_int().loc[list(truth)] for seed in range(runs)
    ]
    values = np.array(list(truth.values()))
    return np.mean([(own[0] <= values) & (values <= own[1]) for own in limits], axis=0).min()


@pytest.mark.filterwarnings("ignore:The fit check failed")
@pytest.mark.parametrize("method", [None, "ssda", "iboss", "optimal"])
def test_a_variance_that_grows_with_x(method):
    def fit_of(rng):
        x = rng.lognormal(size=5000)
        return kr.fit(x, 1 + 2 * x + x * rng.normal(size=5000), method and 200, method=method)

    assert coverage(fit_of, {"Intercept": 1, "x0": 2}, 300) >= 0.91


def test_leaving_one_row_out_hardly_changes_the_errors():
    X, y = kr.simulate(400, 3, "t3", seed=1)
    y[:5] += 80
    fewer, every = kr.fit(X, y, 399), kr.fit(X, y, 400)
    assert fewer.cov_type == every.cov_type
    assert_allclose(fewer.bse, every.bse, rtol=0.02)


@pytest.mark.parametrize(("treated", "clusters"), [(3, 50), (5, 10)])
def test_few_treated_clusters(treated, clusters):
    def fit_of(rng):
        g = np.arange(20 * clusters) % clusters
        y = rng.normal(size=clusters)[g] + rng.normal(size=len(g))
        return kr.fit(np.column_stack([g < treated, rng.normal(size=len(g))]), y, clusters=g)

    assert coverage(fit_of, {"x0": 0}, 600) >= 0.93


@pytest.mark.parametrize(
    ("formula", "lacking"),
    [
        ("y ~ s", ["Intercept", *(f"s[T.{name}]" for name in "bcdef")]),
        ("y ~ a + treated", ["treated"]),
        ("y ~ a + lone", ["lone[T.rare]"]),
    ],
)
def test_a_coefficient_that_rests_on_one_cluster_has_no_error(formula, lacking):
    frame = sample().assign(s=list("abcdef") * 100, lone=["rare"] + ["common"] * 599)
    frame["treated"] = frame.s == "c"
    with pytest.warns(kr.KeyrowsWarning, match="No CR2 standard error.*too few clusters"):
        fit = kr.fit(frame, formula, clusters="s")
    assert list(fit.bse.index[fit.bse.isna()]) == list(fit.bse.index[fit.pvalues.isna()]) == lacking
    assert fit.params.notna().all()


def test_the_plain_cluster_formula_gives_no_error_of_zero():
    with pytest.warns(kr.KeyrowsWarning, match="No cluster standard error"):
        assert kr.fit(sample(), "y ~ g", clusters="g", cov_type="cluster").bse.isna().all()


@pytest.mark.parametrize(("errors", "least"), [("normal", 0.94), ("lognormal", 0.92)])
def test_a_rare_level_in_a_sample(errors, least):
    g, df = np.where(np.arange(5000) < 20, "rare", np.tile(["a", "b"], 2500)), []

    def fit_of(rng):
        e = rng.normal(size=5000) if errors == "normal" else rng.lognormal(size=5000)
        frame = pd.DataFrame({"x": rng.normal(size=5000), "g": g, "y": e})
        fit = kr.fit(frame, "y ~ x + g", 100, seed=rng.integers(10**6))
        df.append(fit.df["g[T.rare]"])
        return fit

    assert coverage(fit_of, {"g[T.rare]": 0}, 1000) >= least
    assert 4 < np.median(df) < 9


@pytest.mark.parametrize("saved", [False, True])
def test_a_prediction_interval_uses_the_new_rows_weight(tmp_path, saved):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=8000), "w": rng.choice([1e-3, 1, 100], 8000)})
    frame["y"] = frame.x + rng.normal(size=8000) / np.sqrt(frame.w)
    old, new = frame[:2000], frame[2000:]
    fit = kr.fit(old, "y ~ x", weights="w")
    if saved:
        fit.save(tmp_path / "model.json")
        fit = kr.load(tmp_path / "model.json")
    limits = fit.predict(new, interval="prediction")
    assert new.y.between(limits.lower, limits.upper).groupby(new.w).mean().between(0.93, 0.97).all()

    scaled = kr.fit(old.assign(w=old.w * 77), "y ~ x", weights="w")
    assert_allclose(scaled.predict(new.assign(w=new.w * 77), interval="prediction"), limits)
    assert_allclose(fit.predict(new[["x"]], interval="prediction", weights=new.w), limits)
    light = new.w == 1e-3
    assert_allclose(
        fit.predict(new[["x"]], interval="prediction", weights=1e-3)[light], limits[light]
    )
    fit.predict_to(tmp_path / "out.csv", new.rename(columns={"w": "v"}), weights="v")
    assert_allclose(pd.read_csv(tmp_path / "out.csv").upper, limits.upper)
    with pytest.raises(kr.DataError, match="no column 'w'"):
        fit.predict(new[["x"]], interval="prediction")
    with pytest.raises(kr.OptionError, match="Only interval"):
        fit.predict(new, weights="w")
    assert fit.predict(new[["x"]], interval="confidence").notna().all(axis=None)


def test_weighted_prediction_intervals_match_statsmodels():
    frame = sample()
    fit, expected = (
        kr.fit(frame, "y ~ a", weights="k", cov_type="classical"),
        reference("y ~ a", frame, frame.k, cov_type="nonrobust"),
    )
    new = frame.assign(k=frame.k.mask(frame.index == 0))
    limits = fit.predict(new, interval="prediction")
    assert_allclose(
        limits[["lower", "upper"]][1:], expected.get_prediction().conf_int(obs=True)[1:]
    )
    assert limits.iloc[0].isna().tolist() == [False, True, True]


def test_screening_respects_clusters():
    false, found = [], []
    for seed in range(40):
        rng, g = np.random.default_rng(seed), np.arange(5000) % 50
        X = np.column_stack([rng.normal(size=5000), rng.normal(size=(50, 20))[g]])
        y = X[:, 0] + 2 * X[:, 1] + rng.normal(size=50)[g] + rng.normal(size=5000)
        selected = set(kr.fit(X, y, screen=True, clusters=g).screening.selected)
        false.append(bool(selected - {"x0", "x1"}))
        found.append(selected >= {"x0", "x1"})
    assert np.mean(false) <= 0.05
    assert all(found)


@pytest.mark.parametrize("confirm", [True, False])
def test_a_kept_interaction_keeps_its_main_effects(confirm):
    frame = sample(3000)
    frame["y"] = 3 * frame.b * frame.c * (frame.g == "q") + np.random.default_rng(1).normal(
        size=3000
    )
    found = kr.screen(frame, "y ~ b * c * g + a", confirm=confirm)
    assert found.selected == ["b", "c", "g", "b:c", "b:g", "c:g", "b:c:g"]
    assert not found.dropped


def test_r_squared_is_centred_when_the_columns_span_a_constant():
    frame = sample().assign(y=lambda f: f.y + 1000)
    assert kr.fit(frame, "y ~ 0 + g").rsquared == pytest.approx(kr.fit(frame, "y ~ g").rsquared)
    assert kr.fit(frame, "y ~ 0 + a").rsquared > 0.9
