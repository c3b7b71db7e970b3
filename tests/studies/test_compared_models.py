import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.optimize import linprog
from scipy.stats import norm
from sklearn.metrics import mean_pinball_loss

import keyrows as kr
from keyrows.studies.comparing.simulated_tables import table_of

PEERS = {
    "gaussian": sm.families.Gaussian(),
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}
ONCE = {"methods": [], "repeats": 1}


def frame_of(family, n=2000):
    x, y = kr.simulate(n, 2, family=family)
    rng = np.random.default_rng(0)
    return pd.DataFrame(x, columns=["a", "b"]).assign(
        y=y, o=rng.normal(0, 0.3, n), w=rng.integers(0, 4, n), g=rng.integers(0, 40, n)
    )


@pytest.mark.parametrize("kind", ["weights", "sampling_weights", "frequency_weights"])
@pytest.mark.parametrize("family", PEERS)
def test_the_excess_error_is_the_excess_deviance(family, kind):
    frame, formula, peer = frame_of(family), "y ~ a + b + offset(o)", PEERS[family]
    frame.loc[::50, "a"] = np.nan
    options = {"family": family, kind: "w"}
    run, exact_run = kr.compare(frame, formula, 150, **ONCE, **options).runs.itertuples()

    fit = kr.fit(frame, formula, 150, method="uniform", **options)
    used = frame.dropna().query("w > 0")
    x = sm.add_constant(used[["a", "b"]])
    exact = sm.GLM(used.y, x, peer, offset=used.o, var_weights=used.w).fit(tol=1e-12)
    means = peer.fitted(x @ fit.params.to_numpy() + used.o)
    assert run.excess_error == pytest.approx(
        peer.deviance(used.y, means, used.w) / exact.deviance - 1, rel=1e-4
    )
    assert run.prediction_error == pytest.approx(
        np.average((means - exact.mu) ** 2, weights=used.w), rel=1e-4
    )
    curvature = used.w * peer.weights(exact.mu)
    for own, rows in ((run, fit.selection.rows), (exact_run, used.index)):
        information = x.loc[rows].T @ x.loc[rows].mul(curvature[rows], axis=0)
        assert own.log_det == pytest.approx(np.linalg.slogdet(information)[1], rel=1e-5)
    assert 0 < run.efficiency < 1
    assert (exact_run.k, exact_run.excess_error) == (len(used), pytest.approx(0, abs=1e-12))


def test_the_excess_error_of_a_quantile_is_its_excess_loss():
    frame, formula = frame_of("gaussian"), "y ~ a + b + offset(o)"
    options = {"quantile": 0.8, "weights": "w"}
    result = kr.compare(frame, formula, 150, **ONCE, **options)
    sampled, least = (
        mean_pinball_loss(frame.y, fit.predict(frame), alpha=0.8, sample_weight=frame.w)
        for fit in (
            kr.fit(frame, formula, 150, method="uniform", **options),
            kr.fit(frame, formula, **options),
        )
    )
    assert result.runs.excess_error[0] == pytest.approx(sampled / least - 1)
    assert result.to_dict()["quantile"] == 0.8
    assert result.plot().axes[0].get_xlabel() == "excess quantile loss"


def test_labels_in_a_file_are_scored_as_zeros_and_ones(tmp_path, small_blocks):
    frame, options = frame_of("binomial"), {"k": 150, "family": "binomial", **ONCE}
    expected = kr.compare(frame, "y ~ a + b", **options).runs
    frame.assign(y=np.where(frame.y, "yes", "no")).to_parquet(tmp_path / "t.parquet")
    small_blocks(700)
    runs = kr.compare(tmp_path / "t.parquet", "y ~ a + b", **options).runs
    pd.testing.assert_frame_equal(runs.drop(columns="seconds"), expected.drop(columns="seconds"))


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma", None])
def test_a_simulation_is_scored_by_the_loss_on_new_rows(family):
    simulation = kr.Simulation(500, 3, family=family or "gaussian")
    model = {"family": family} if family else {"quantile": 0.9}
    run = kr.compare(simulation, k=60, **ONCE, **model).runs.iloc[0]

    fit = kr.fit(*table_of(simulation, 0).arrays(), 60, method="uniform", **model)
    x, y = kr.simulate(400_000, 3, seed=1, family=simulation.family)
    truth = np.array(list(simulation.true_coefficients.values()))
    truth[0] += 0 if family else norm.ppf(0.9, scale=3)

    def loss(params):
        eta = params[0] + x @ params[1:]
        if family:
            return PEERS[family].deviance(y, PEERS[family].fitted(eta))
        return mean_pinball_loss(y, eta, alpha=0.9)

    assert run.excess_error == pytest.approx(loss(fit.params.to_numpy()) / loss(truth) - 1, rel=0.1)
    assert run.intercept_error == pytest.approx((fit.params.Intercept - truth[0]) ** 2)


@pytest.mark.parametrize(
    "model", [{"family": "binomial"}, {"family": "poisson"}, {"family": "gamma"}, {"quantile": 0.3}]
)
def test_every_method_is_scored_on_samples_that_are_too_small(model):
    frame = frame_of(model.get("family", "gaussian"), 600)
    frame["rare"] = np.arange(600) % 60 == 0
    result = kr.compare(frame, "y ~ a + b + rare + offset(o)", 10, repeats=2, **model)
    assert np.isfinite(result.runs[["excess_error", "slope_error"]]).all(axis=None)
    assert result.runs.lost_rank.any()
    entered = {"influence", "osmac", "rbis"} & set(result.methods)
    assert entered == ({"influence", "osmac"} if "family" in model else {"influence"})
    assert "lost rank: they cannot" in result.summary()
    json.dumps(result.to_dict(), allow_nan=False)


def test_separated_samples_are_counted():
    x, y = kr.simulate(2000, 2, family="binomial", coefficients=3)
    result = kr.compare(x, y, 12, family="binomial", methods=[], repeats=8)
    separated = []
    for seed in range(8):  # rows are separated if some plane has each on its own side
        rows = kr.select(x, 12, method="uniform", seed=seed).rows
        signed = np.column_stack([np.ones(12), x[rows]]) * (1 - 2 * y[rows, None])
        separated.append(linprog(np.zeros(3), signed, -np.ones(12), bounds=(None, None)).success)
    runs = result.runs.query("method == 'uniform'")
    assert 0 < sum(separated) < 8
    assert runs.separated.tolist() == separated
    assert runs[runs.separated].excess_error.between(0, 3).all()
    assert "were separated" in result.advice


def test_a_term_that_the_table_separates_is_left_out_of_the_scores():
    frame = frame_of("binomial").assign(never=lambda t: t.g < 10)
    frame.loc[frame.never, "y"] = 0
    result = kr.compare(frame, "y ~ a + never", 200, family="binomial", **ONCE)
    run = result.runs.iloc[0]
    assert not run.separated and np.isnan(run.efficiency)
    assert 0 < run.excess_error < 0.1 and 0 < run.slope_error < 0.5
    assert "No finite estimate" in result.summary()
    wholly = kr.compare(frame.assign(y=frame.a > 0), "y ~ a", 200, family="binomial", **ONCE)
    assert "leaves no error" in wholly.summary()


def test_an_error_that_overflows_is_infinite():
    frame = frame_of("poisson")
    frame.loc[0, ["a", "y"]] = 1e4, 3
    result = kr.compare(frame, "y ~ a", 100, family="poisson", methods=[], repeats=2)
    assert result.table.excess_error[0] == np.inf
    assert "overflow" in result.summary()
    result.plot()


@pytest.mark.parametrize("options", [{"cov_type": "classical"}, {"clusters": "g"}])
def test_every_fit_has_the_errors_that_were_asked_for(options):
    frame = frame_of("gaussian").assign(y=lambda t: t.y * t.a**2 + t.g, b=lambda t: t.b + t.g)
    runs = kr.compare(frame, "y ~ a + b", 60, methods=[], repeats=20, **options).runs
    slopes = kr.fit(frame, "y ~ a + b").params[1:]

    def coverage(**errors):
        fits = (
            kr.fit(frame, "y ~ a + b", 60, method="uniform", seed=s, **errors) for s in range(20)
        )
        return [slopes.between(*fit.conf_int().to_numpy()[1:].T).mean() for fit in fits]

    assert runs.query("method == 'uniform'").coverage.tolist() == coverage(**options) != coverage()


@pytest.mark.parametrize(
    ("drawn", "options", "message"),
    [
        ("gaussian", {"family": "binomial"}, "to the Simulation"),
        ("poisson", {"family": "gaussian"}, "to the Simulation"),
        ("gamma", {"quantile": 0.5}, "not linear"),
        ("gaussian", {"clusters": "x0"}, "no clusters"),
        ("gaussian", {"quantile": 0.5, "cov_type": "classical"}, "no classical errors"),
    ],
)
def test_bad_options(drawn, options, message):
    with pytest.raises(kr.OptionError, match=message):
        kr.compare(kr.Simulation(500, 2, family=drawn), k=50, **options)
