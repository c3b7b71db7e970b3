"""Sampling for any model: influence, osmac, and the other methods on the reweighted design."""

import warnings

import numpy as np
import pandas as pd
import pytest
from containers import KINDS, as_kind, sample
from scipy.special import expit

import keyrows as kr
from keyrows.api.options import DataOptions
from keyrows.api.problem import Problem
from keyrows.hashing import stream
from keyrows.methods import METHODS, OSMAC, Influence, Method
from keyrows.methods.base import Chosen
from keyrows.methods.osmac import _case_control
from keyrows.methods.pilot import Guess
from keyrows.methods.scores import Leverage
from keyrows.models import FAMILIES
from keyrows.table.reader import Reader

MODELS = {
    "gaussian": {},
    "binomial": {"family": "binomial"},
    "poisson": {"family": "poisson"},
    "gamma": {"family": "gamma"},
    "quantile": {"quantile": 0.7},
}
FORMULA = "y ~ a + b + g + offset(c)"
each_model = pytest.mark.parametrize("model", MODELS)


def study(model, n=6000, seed=0):
    """A table on which FORMULA is the true model, with weights w and k, and clusters."""
    frame, rng = sample(n, seed), np.random.default_rng(seed + 10_000)
    eta = -1.5 + 0.4 * frame.a - 0.5 * frame.b + 0.5 * (frame.g == "q") + frame.c
    y = {
        "binomial": lambda: 1.0 * (rng.random(n) < expit(eta)),
        "poisson": lambda: 1.0 * rng.poisson(np.exp(eta)),
        "gamma": lambda: rng.gamma(2, np.exp(eta) / 2),
    }.get(model, lambda: eta + rng.normal(size=n))()
    return frame.assign(y=y, w=rng.uniform(0.5, 2, n), cluster=rng.integers(0, 150, n))


def distance(fit, exact):
    """Of the worst coefficient from the exact fit's, in the fit's standard errors."""
    return (np.abs(fit.params - exact.params) / fit.bse).max(skipna=False)


@pytest.fixture
def passes(monkeypatch):
    """Grows by one for each pass over a table that is not in memory."""
    made, run = [], Reader._run

    def counted(self, reduction, partitions, *rest):
        made.extend([reduction] * (not self.random_access and partitions is self.partitions))
        return run(self, reduction, partitions, *rest)

    monkeypatch.setattr(Reader, "_run", counted)
    return made


@each_model
def test_errors_match_the_spread_over_new_tables_and_seeds(model):
    truth = np.array([-1.5 + 0.5244 * (model == "quantile"), 0.4, -0.5, 0.5, 0.0])
    errors, reach = [], []
    for seed in range(30):
        frame = study(model, 5000, seed)
        fit = kr.fit(frame, FORMULA, 200, method="influence", seed=seed, **MODELS[model])
        names = ["Intercept", "a", "b", "g[T.q]", "g[T.r]"]
        errors.append(fit.params[names] - truth)
        reach.append((fit.conf_int()[1] - fit.params)[names])
    errors, reach = np.array(errors), np.array(reach)
    spread = errors.std(axis=0)
    assert (np.abs(errors.mean(axis=0)) < 3.5 * spread / np.sqrt(len(errors))).all()
    assert np.mean(np.abs(errors) < reach) >= 0.92
    assert np.mean(reach.mean(axis=0) / (1.96 * spread)) < 1.4


@pytest.mark.parametrize("method", ["influence", "osmac"])
@pytest.mark.parametrize("model", ["gaussian", "binomial"])
def test_weighted_totals_are_unbiased(method, model):
    frame = study(model, 4000)
    values = np.column_stack([np.ones(len(frame)), frame.y, frame.y**2 * frame.b**2, frame.w])
    totals = []
    for seed in range(30):
        chosen = kr.select(frame, 80, formula=FORMULA, method=method, seed=seed, **MODELS[model])
        assert len(chosen) == 80
        totals.append(chosen.weights @ values[chosen.rows])
    error = np.std(totals, axis=0) / np.sqrt(len(totals))
    assert (np.abs(np.mean(totals, axis=0) - values.sum(axis=0)) < 3.5 * error).all()


@each_model
def test_influence_is_far_nearer_the_exact_fit_than_uniform_rows(model):
    frame, options = study(model, 10_000), MODELS[model]
    exact = kr.fit(frame, FORMULA, **options)

    def excess(method):
        fits = (kr.fit(frame, FORMULA, 400, method=method, seed=s, **options) for s in range(4))
        return np.mean([((fit.params - exact.params) / exact.bse) ** 2 for fit in fits])

    assert excess("uniform") > 3 * excess("influence")


@each_model
def test_defaults(model):
    frame, options = study(model, 1000), MODELS[model]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        fit = kr.fit(frame, FORMULA, 200, **options)
    assert (fit.method, fit.nobs) == ("spread" if model == "gaussian" else "influence", 200)
    blind = kr.select(frame.drop(columns="y"), 200, formula="y ~ a + b", **options)
    np.testing.assert_array_equal(blind.rows, kr.select(frame, 200, formula="~ a + b").rows)


def test_only_rbis_is_biased():
    assert [name for name, method in METHODS.items() if method.biased] == ["rbis"]


@each_model
@pytest.mark.parametrize("method", [name for name in METHODS if name != "rbis"])
def test_each_method_fits_each_model(method, model):
    frame = study(model, 3000)
    frame.loc[::17, "b"] = np.nan
    options = {"weights": "w", "clusters": "cluster", **MODELS[model]}
    fit = kr.fit(frame, FORMULA, 500, method=method, check=False, **options)
    assert fit.nobs <= 500
    assert frame.b.iloc[fit.selection.rows].notna().all()
    assert distance(fit, kr.fit(frame, FORMULA, **options)) < 4
    # The working weights only choose the rows, and must not reach the fit.
    rows = frame.iloc[fit.selection.rows]
    if fit.selection.weights is not None:
        rows = rows.assign(w=rows.w * fit.selection.weights)
    np.testing.assert_allclose(fit.params, kr.fit(rows, FORMULA, **options).params, atol=1e-5)


@each_model
@pytest.mark.parametrize("kind", ["weights", "sampling_weights", "frequency_weights"])
def test_the_errors_allow_for_each_kind_of_weight(kind, model):
    frame, options = study(model), {kind: "k", **MODELS[model]}
    exact = kr.fit(frame, FORMULA, **options)
    fit = kr.fit(frame, FORMULA, 3000, method="influence", **options)
    assert distance(fit, exact) < 2
    np.testing.assert_allclose(fit.bse, exact.bse, rtol=0.3 if model == "quantile" else 0.15)


@pytest.mark.parametrize("model", ["gaussian", "binomial", "gamma"])
def test_named_errors(model):
    frame, options = study(model), {"method": "influence", **MODELS[model]}
    default, classical, plain = (
        kr.fit(frame, FORMULA, 300, cov_type=kind, **options) for kind in (None, "classical", "HC3")
    )
    np.testing.assert_allclose(classical.bse, default.bse, rtol=0.1)
    assert (plain.bse > 1.3 * default.bse).all()


def test_classical_errors_of_a_glm_include_the_draw():
    frame, options = study("binomial"), {"family": "binomial", "method": "uniform"}
    robust = kr.fit(frame, FORMULA, 500, **options)
    classical = kr.fit(frame, FORMULA, 500, cov_type="classical", **options)
    np.testing.assert_allclose(classical.bse, robust.bse, rtol=0.05)


@pytest.mark.parametrize("model", ["gaussian", "quantile"])
def test_main_effects(model):
    frame, formula, options = study(model), "y ~ a * b + offset(c)", MODELS[model]
    fit = kr.fit(frame, formula, 400, method="influence", main_effects=True, **options)
    assert fit.cov_type == "two-phase"
    assert distance(fit, kr.fit(frame, formula, **options)) < 3.5


def test_a_row_of_leverage_one_has_no_error():
    frame = study("gaussian").assign(lone=lambda own: 1.0 * (own.index == 77))
    with pytest.warns(kr.KeyrowsWarning, match="standard error for 'lone'"):
        fit = kr.fit(frame, "y ~ a + lone", 200, method="influence")
    assert fit.bse.isna().tolist() == [False, False, True]


@each_model
@pytest.mark.parametrize("method", ["influence", "osmac"])
def test_a_worksheet_gives_the_same_fit_with_the_ordinary_sandwich(method, model, tmp_path):
    frame, options = study(model, 3000), MODELS[model]
    kr.select(frame, 300, formula=FORMULA, method=method, **options).write(tmp_path / "sheet.csv")
    direct = kr.fit(frame, FORMULA, 300, method=method, cov_type="HC3", **options)
    with warnings.catch_warnings():
        warnings.simplefilter("error", kr.KeyrowsWarning)
        sheet = kr.fit(tmp_path / "sheet.csv", FORMULA, **options)
    np.testing.assert_allclose(sheet.params, direct.params, atol=1e-7)
    np.testing.assert_allclose(sheet.bse, direct.bse, rtol=1e-5)


@each_model
def test_the_same_rows_from_every_source(model, tmp_path, small_blocks):
    frame = study(model, 5000)
    frame.loc[::13, "y"] = np.nan

    def chosen(data, method, threads=1):
        options = {"method": method, "threads": threads, "check": False, **MODELS[model]}
        return kr.fit(data, FORMULA, 150, **options).selection

    methods = ("influence", "osmac", "spread", "iboss")
    expected = {method: chosen(frame, method) for method in methods}
    small_blocks(900)
    for kind, method in [
        *((kind, "influence") for kind in KINDS),
        *(("parquet", m) for m in methods),
    ]:
        own = chosen(as_kind(frame, kind, tmp_path), method, threads=3)
        np.testing.assert_array_equal(own.rows, expected[method].rows)
        if own.weights is not None:
            np.testing.assert_allclose(own.weights, expected[method].weights, rtol=1e-6)


@pytest.mark.parametrize(
    ("method", "model", "count"),
    [
        ("influence", "gaussian", 2),
        ("influence", "binomial", 2),
        ("influence", "quantile", 2),
        ("osmac", "binomial", 3),
        ("ssda", "poisson", 2),
    ],
)
def test_passes_over_a_file(method, model, count, tmp_path, small_blocks, passes):
    path = as_kind(study(model), "parquet", tmp_path)
    small_blocks(2000)
    kr.fit(path, "y ~ a + b + c", 200, method=method, **MODELS[model])
    assert len(passes) == count


@pytest.mark.parametrize("flipped", [False, True])
def test_rare_events_are_all_kept(flipped):
    group = np.repeat([0.0, 1.0], 100_000)
    events = [5, 70_000, *range(100_100, 190_000, 15_000)]
    y = np.isin(np.arange(len(group)), events) != flipped
    fit = kr.fit(group[:, None], 1.0 * y, 200, family="binomial")
    assert set(events) <= set(fit.selection.rows)
    sign = -1 if flipped else 1
    np.testing.assert_allclose(sign * fit.params, [-10.8198, 1.0987], atol=0.05)
    assert 0.8 < fit.bse.iloc[1] < 1.5


def test_events_that_are_well_predicted_are_kept_too():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40_000, 1))
    y = 1.0 * (rng.random(len(x)) < expit(8 * x[:, 0] - 23))
    fit = kr.fit(x, y, 2 * int(y.sum()), family="binomial")
    assert set(np.flatnonzero(y)) <= set(fit.selection.rows)


def barely_overlapping():
    x = np.linspace(-1, 1, 30_000)
    y = 1.0 * (x > 0)
    y[[14_990, 15_010]] = 1, 0
    return x[:, None], y


@pytest.mark.parametrize("seed", range(3))
def test_influence_finds_the_rows_where_the_classes_overlap(seed):
    exact = kr.fit(*barely_overlapping(), family="binomial")
    fit = kr.fit(*barely_overlapping(), 100, family="binomial", seed=seed)
    assert fit.params.iloc[1] == pytest.approx(exact.params.iloc[1], rel=0.3)


@pytest.mark.parametrize("method", ["uniform", "ssda"])
def test_rows_that_are_separated_by_chance_are_refused(method):
    with pytest.raises(kr.RankError, match=r"though the whole table does.*larger k"):
        kr.fit(*barely_overlapping(), 100, family="binomial", method=method)


@pytest.mark.parametrize("model", ["binomial", "poisson"])
@pytest.mark.parametrize("method", ["influence", "spread"])
def test_a_level_without_events_is_reported_as_in_the_exact_fit(method, model):
    frame = study(model)
    frame.loc[frame.g == "r", "y"] = 0.0
    with pytest.warns(kr.KeyrowsWarning, match=r"No finite estimate for 'g\[T.r\]'"):
        fit = kr.fit(frame, FORMULA, 400, family=model, method=method)
    assert fit.params.isna().sum() == 1


@each_model
def test_no_rare_level_is_lost(model):
    frame = study(model, 30_000)
    rare = frame.index % 2500 == 7
    frame.loc[rare, "g"] = "a"  # the reference level, which no column shows
    for seed in range(3):
        fit = kr.fit(frame, FORMULA, 100, method="influence", seed=seed, **MODELS[model])
        assert np.isfinite(fit.bse).all()


@pytest.mark.parametrize("method", ["influence", "osmac", "spread", "uniform"])
@pytest.mark.parametrize("model", ["binomial", "gamma"])
def test_a_response_out_of_range_is_a_fault_even_if_not_chosen(method, model):
    frame = study(model)
    frame.loc[4321, "y"] = -1.0
    with pytest.raises(kr.DataError, match="row 4321"):
        kr.fit(frame, FORMULA, 50, family=model, method=method)


@pytest.mark.parametrize("criterion", ["A", "L"])
def test_osmac_has_the_published_probabilities(criterion):
    frame, model, k = study("binomial"), FAMILIES["binomial"], 500
    x, y = np.column_stack([np.ones(len(frame)), frame.a, 10 * frame.b]), frame.y.to_numpy()
    table = Problem.open(x[:, 1:], y, DataOptions(), model).table
    pilot, chance = _case_control(table, model, k // 5, 0)
    np.testing.assert_allclose(chance, np.where(pilot.y, 0.5 / y.sum(), 0.5 / (1 - y).sum()))
    p = expit(Guess.fitted(model, table, pilot.selected_with(1 / chance)).plane(x[:, 1:]))
    lengths = x @ np.linalg.inv((x.T * p * (1 - p)) @ x) if criterion == "A" else x
    sizes = np.abs(y - p) * np.linalg.norm(lengths, axis=1)

    chosen = kr.fit(x[:, 1:], y, k, family="binomial", method=OSMAC(criterion)).selection
    later = np.isclose(1 / (k * chosen.weights), sizes[chosen.rows] / sizes.sum(), 1e-5, 0)
    np.testing.assert_array_equal(chosen.rows[~later], pilot.index)
    np.testing.assert_allclose(1 / (k * chosen.weights[~later]), chance)
    assert later.sum() == k - k // 5


def test_options_are_checked():
    for make in (lambda: OSMAC("D"), lambda: OSMAC(pilot_share=1), lambda: Influence(pool=0)):
        with pytest.raises(kr.OptionError):
            make()


class TopLeverage(Method):
    def choose(self, table, k, seed):
        leverage = Leverage(table.origin.x, table.basis.whitener)
        return Chosen(table.top(leverage, k, stream(seed, "ties")).rows)


def test_an_outside_method_sees_the_reweighted_design():
    rng = np.random.default_rng(0)
    x = rng.uniform(-8, 8, (20_000, 1))
    y = 1.0 * (rng.random(len(x)) < expit(x[:, 0]))
    rows = kr.fit(x, y, 600, family="binomial", method=TopLeverage()).selection.rows
    assert np.abs(x[rows]).max() < 3  # further out, the response is all but certain
    rows = kr.fit(x, y, 600, quantile=0.5, method=TopLeverage()).selection.rows
    assert np.abs(x[rows]).min() > 7


@pytest.mark.parametrize("model", ["binomial", "poisson", "gamma"])
def test_the_fit_check_of_a_glm(model):
    frame = study(model, 20_000)
    assert not kr.fit(frame, FORMULA, 400, family=model, method="ssda").check.failed
    bent = frame.assign(b=np.where(frame.b.abs() > 1.5, -frame.b, frame.b))
    with pytest.warns(kr.KeyrowsWarning, match="fit check failed.*influence"):
        assert kr.fit(bent, "y ~ b", 400, family=model, method="iboss").check.failed


def test_a_quantile_says_that_it_has_no_check():
    fit = kr.fit(study("quantile"), FORMULA, 400, quantile=0.5, method="ssda")
    assert fit.check is None
    assert any("no fit check" in note for note in fit.notes)


@pytest.mark.parametrize("options", [{}, {"quantile": 0.5}, {"family": "gamma"}])
def test_an_exact_relation(options, tmp_path, small_blocks):
    frame = sample(5000)
    frame["y"] = np.exp(frame.a - frame.b) if "family" in options else frame.a - frame.b
    fit = kr.fit(frame, "y ~ a + b", 100, method="influence", **options)
    np.testing.assert_allclose(fit.params, [0, 1, -1], atol=1e-8)
    small_blocks(700)
    path = as_kind(frame, "parquet", tmp_path)
    again = kr.fit(path, "y ~ a + b", 100, method="influence", threads=3, **options)
    np.testing.assert_array_equal(again.selection.rows, fit.selection.rows)


@each_model
@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ 0 + b", "y ~ a + I(2 * a)"])
def test_small_designs(formula, model):
    frame = pd.concat([study(model, 3000), study(model, 9000).assign(y=np.nan)], ignore_index=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", kr.KeyrowsWarning)
        exact = kr.fit(frame, formula, **MODELS[model]).params
        fit = kr.fit(frame, formula, 100, method="influence", **MODELS[model])
    assert fit.params.isna().equals(exact.isna())
    assert (np.abs(fit.params - exact) / fit.bse).max() < 4
