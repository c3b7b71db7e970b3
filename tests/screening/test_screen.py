import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import keyrows as kr
from keyrows.api.options import DataOptions
from keyrows.api.problem import Problem
from keyrows.reductions.gram import Gram
from keyrows.screening import confirmation, voting
from keyrows.screening.cross_products import SomeCrossProducts
from keyrows.sources.delimited.parser import Parser
from keyrows.table.table import Table


def simulated(*arguments, **options):
    simulation = kr.Simulation(*arguments, **options)
    return *simulation.arrays(), simulation.true_terms


@pytest.mark.parametrize("distribution", ["normal", "t2"])
@pytest.mark.parametrize("covariance", ["independent", "equicorrelated", "autoregressive"])
def test_the_dense_settings_of_the_thesis(distribution, covariance):
    options = {"covariance": covariance, "correlation": 0.8, "false_variables": 100}
    X, y, truth = simulated(30_000, 150, distribution, 1, **options)
    found = kr.screen(X, y)
    assert found.selected == truth
    assert found.added == found.dropped == []


@pytest.mark.parametrize("p", [30, 230])  # all cross products at once, and a few at a time
def test_confirmation_mends_what_the_votes_get_wrong(p):
    X, y, _ = simulated(20_000, p, seed=2, false_variables=p)
    assert kr.screen(X, y).selected == []
    X, y, truth = simulated(20_000, p, seed=2)
    assert kr.screen(X, y).selected == truth
    X, y, truth = simulated(
        20_000, p, seed=2, false_variables=p - 10, coefficients=np.linspace(1, 0.25, 10)
    )
    found = kr.screen(X, y)
    assert found.selected == truth
    assert found.added
    assert set(kr.screen(X, y, confirm=False).selected) == set(truth) - set(found.added) | set(
        found.dropped
    )


def test_the_confirmed_model_is_a_fixed_point_of_f_tests():
    X, y, _ = simulated(3000, 25, seed=3, coefficients=np.linspace(0, 0.6, 25))
    frame = pd.DataFrame(X).add_prefix("x")
    chosen = kr.screen(X, y).selected
    for name in frame:
        model = sm.OLS(y, sm.add_constant(frame[list({*chosen, name})]))
        pvalue = max(model.fit(cov_type=c, use_t=True).pvalues[name] for c in ("nonrobust", "HC1"))
        assert (pvalue < 0.01 / 25) == (name in chosen)


@pytest.fixture
def frame():
    rng = np.random.default_rng(4)
    X, y, _ = simulated(20_000, 8, seed=4, false_variables=6)
    factors = {name: rng.choice(list("abcdefgh"), 20_000) for name in ("real", "idle")}
    y += 0.8 * (factors["real"] == "a")
    X[rng.random(20_000) < 0.3, 7] = np.nan
    return pd.DataFrame(X).add_prefix("x").assign(**factors, constant=1.0, y=y)


def test_a_factor_is_one_term_and_kept_terms_stay(frame):
    found = kr.screen(frame, "y ~ .", keep=["x5"])
    assert found.selected == ["x0", "x1", "x5", "real"]
    assert found.formula == "y ~ x0 + x1 + x5 + real"
    assert list(found.votes.index) == list(frame.columns[:-1])
    with pytest.raises(kr.OptionError, match="'real'"):
        kr.screen(frame, "y ~ .", keep="reel")


def test_a_file_gives_the_same_votes(small_blocks, frame, tmp_path):
    expected = kr.screen(frame, "y ~ .", g=12)
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=3000)
    small_blocks(999)
    found = kr.screen(tmp_path / "t.parquet", "y ~ .", g=12, threads=3)
    assert found.votes.equals(expected.votes)
    assert found.selected == expected.selected


def test_the_whole_pipeline(frame):
    fit = kr.fit(frame, "y ~ .", 500, screen=True)
    assert_allclose(fit.params, kr.fit(frame, "y ~ x0 + x1 + real", 500).params)
    assert fit.screening.selected == ["x0", "x1", "real"]
    assert "p-values do not allow for that selection" in fit.summary()
    X, y, _ = simulated(5000, 6, seed=5, false_variables=6)
    assert list(kr.fit(X, y, 100, screen=True).params.index) == ["Intercept"]
    X, y, _ = simulated(5000, 6, seed=5, false_variables=4, covariance="autoregressive")
    assert_allclose(
        kr.fit(X, y, screen=True).predict(X), kr.fit(X[:, [0, 5]], y).predict(X[:, [0, 5]])
    )


def test_g_can_follow_the_number_of_terms():
    X, y, truth = simulated(10_000, 60, seed=6, false_variables=35)
    found = kr.screen(X, y, g="auto", penalty="cv")
    assert found.g == len(kr.screen(X, y, g=10, penalty="cv", confirm=False).selected) >= 25
    assert found.selected == truth


def test_a_lasso_that_does_not_converge_is_reported(monkeypatch):
    vote = voting.lasso_vote
    monkeypatch.setattr(voting, "lasso_vote", lambda *a: vote(*a)._replace(converged=False))
    with pytest.warns(kr.KeyrowsWarning, match="5 of the 5 lassos did not converge"):
        assert kr.screen(*kr.simulate(2000, 3), g=5).unconverged == 5


def test_an_infinity_in_a_subsample_is_an_error():
    X, y = kr.simulate(2000, 3)
    X[5, 1] = np.inf
    with pytest.raises(kr.DataError, match="x1 is infinite"):
        kr.screen(X, y, confirm=False)


def test_constant_and_collinear_columns_in_any_order_and_units(tables):
    frame = pd.read_parquet(tables["blogfeedback"][0])
    found = kr.screen(frame, "log1p(comments) ~ .")
    assert 5 < len(found.selected) < 100
    rng = np.random.default_rng(7)
    other = frame[rng.permutation(frame.columns)] * 10 ** rng.uniform(-4, 4, 281)
    again = kr.screen(other.assign(comments=frame["comments"]), "log1p(comments) ~ .")
    assert set(again.selected) == set(found.selected)


@pytest.mark.parametrize("p", [12, 240])
@pytest.mark.parametrize(
    "kind", ["difference", "outlier", "far from zero", "one huge slope", "exact"]
)
def test_confirmation_keeps_what_only_a_careful_fit_can_see(kind, p):
    rng = np.random.default_rng(8)
    X, noise = rng.normal(size=(20_000, p)), rng.normal(size=20_000)
    y, formula = X[:, 0] + X[:, 1] + noise, "y ~ ."
    if kind == "difference":  # of a start and an end time
        start = rng.uniform(1.6e9, 1.7e9, 20_000)
        X[:, 0], X[:, 1], y = start, start + 100 * X[:, 1], X[:, 1] + noise
    elif kind == "outlier":
        X[7, :2] = 999_999_999
        y = X[:, 0] - X[:, 1] + noise
    elif kind == "far from zero":
        X, y, formula = X + 1e5, y + 2e5, "y ~ 0 + ."
    elif kind == "one huge slope":
        y = 1e6 * X[:, 0] + 0.1 * X[:, 1] + noise
    else:
        y -= noise
    assert kr.screen(pd.DataFrame(X).add_prefix("x").assign(y=y), formula).selected == ["x0", "x1"]


def confirmed_with_precisions(monkeypatch, X, y):
    """The terms that screen selects, and the precision of each pass of cross products."""
    precisions, scan = [], Table.scan

    def watched(table, reduction):
        if isinstance(reduction, Gram) and table.size == len(y):
            precisions.append(reduction.precision)
        return scan(table, reduction)

    monkeypatch.setattr(Table, "scan", watched)
    return kr.screen(X, y, g=5).selected, precisions


@pytest.mark.parametrize("beyond", [-1, -1e-7, 1e-7, 1])
def test_single_precision_decides_only_the_tests_that_are_not_close(monkeypatch, beyond):
    X, y, truth = simulated(50_000, 40, seed=9, false_variables=35)
    idle = min(set(range(40)) - {int(name[1:]) for name in truth})
    model = sm.OLS(y, sm.add_constant(X[:, [idle, *(int(name[1:]) for name in truth)]])).fit()
    t = stats.t.isf(0.01 / 40 / 2, model.df_resid) + beyond
    y = 1e-3 * (y + X[:, idle] * (t * model.bse[1] - model.params[1]))
    monkeypatch.setattr(confirmation, "_BEYOND_DOUBT", 0)  # so that the classical tests decide
    selected, precisions = confirmed_with_precisions(monkeypatch, X, y)
    assert set(selected) == {*truth, *[f"x{idle}"] * (beyond > 0)}
    assert precisions == [np.float32, *[np.float64] * (abs(beyond) < 1)]


@pytest.mark.parametrize("kind", ["huge", "tiny", "outlier", "copy", "one huge slope"])
def test_what_single_precision_cannot_hold_is_summed_in_double(monkeypatch, kind):
    rng = np.random.default_rng(10)
    X = rng.normal(size=(50_000, 40))
    y = X[:, 0] + 0.1 * X[:, 1] + rng.normal(size=50_000)
    if kind in ("huge", "tiny"):
        X[:, 1] *= 1e30 if kind == "huge" else 1e-22
    elif kind == "outlier":
        X[7, :2] += 1e7, -1e8
    elif kind == "copy":
        X[:, 2] = X[:, 3] + X[:, 4]
    else:
        y += 1e5 * X[:, 0]
    selected, precisions = confirmed_with_precisions(monkeypatch, X, y)
    assert selected == ["x0", "x1"]
    assert precisions[-1] is np.float64
    assert (np.float32 in precisions) == (kind in ("huge", "tiny", "outlier"))  # unforeseen


def test_unequal_variances_and_sampling_weights_do_not_let_noise_in():
    mistakes = 0
    for seed in range(15):
        rng = np.random.default_rng(seed)
        X, noise = rng.standard_t(5, (8000, 15)), rng.normal(size=8000)
        mistakes += bool(kr.screen(X, noise * (X**2).sum(axis=1), g=5).selected)
        mistakes += bool(
            kr.screen(X, noise, g=5, sampling_weights=rng.lognormal(size=8000)).selected
        )
    assert mistakes <= 1


@pytest.mark.parametrize("where", [None, "group != 'b' and x9 > -2"])
def test_a_text_file_is_parsed_once(tmp_path, monkeypatch, where):
    X, y, truth = simulated(3000, 10, false_variables=7)
    table = pd.DataFrame(X).add_prefix("x").assign(y=y, group=list("abc") * 1000)
    table.to_csv(path := tmp_path / "a.csv", index=False)
    parsed, parse = [], Parser.parse
    monkeypatch.setattr(Parser, "parse", lambda *own: parsed.append(own[1].size) or parse(*own))
    assert kr.screen(path, "y ~ .", where=where).selected == truth
    assert sum(parsed) == 3000
    for k in (None, 300):
        parsed.clear()
        fit = kr.fit(path, "y ~ .", k, screen=True, where=where)
        assert sum(parsed) == 3000
        assert_allclose(fit.params, kr.fit(table, fit.screening.formula, k, where=where).params)


def test_some_cross_products_from_codes_are_those_of_the_dummies():
    rng, n = np.random.default_rng(0), 5000
    table = pd.DataFrame(rng.normal(size=(n, 6)), columns=[*"abcdy", "w"]).assign(
        f=rng.integers(30, size=n),
        g=rng.choice(12, n, p=[0.03, 0.67, *[0.03] * 10]),  # a dummy whose median is 1
        w=rng.random(n),
    )
    formula, options = "y ~ a + C(f) + b + C(g) + C(g):c + d", DataOptions(weights="w")
    coded = Problem.open(table, formula, options).table
    assert coded.coded
    rows, origin = coded.take(np.arange(n)), coded.origin
    z = np.column_stack([np.ones(n), rows.x - origin.x, rows.y - origin.y])
    for wanted in (
        np.arange(z.shape[1]),
        np.r_[0, np.sort(rng.permutation(z.shape[1] - 1)[:20]) + 1],
    ):
        found = coded.scan(SomeCrossProducts(origin, wanted))
        assert_allclose(found, (z[:, wanted].T * rows.weights) @ z, atol=1e-8)


def test_a_wide_table_with_a_factor():
    X, y, truth = simulated(8000, 230, seed=3, false_variables=225)
    rng = np.random.default_rng(0)
    real, idle = rng.integers(60, size=(2, 8000))
    table = pd.DataFrame(X).add_prefix("x")
    table = table.assign(
        y=y + rng.normal(size=60)[real], real=pd.Categorical(real), idle=pd.Categorical(idle)
    )
    assert kr.screen(table, "y ~ .", g=10).selected == [*truth, "real"]
