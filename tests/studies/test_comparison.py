import json
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import keyrows as kr
from keyrows.methods import METHODS, Spread
from keyrows.methods.optimal import Relaxation
from keyrows.sources.delimited import source as delimited
from keyrows.studies.comparing import simulated_tables
from keyrows.studies.comparing.simulated_tables import table_of

UNTIMED = ["method", "k", "excess_error", "slope_error", "coverage", "efficiency", "rows"]


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.lognormal(size=(3000, 3)) + 50, columns=list("abc"))
    table["w"] = rng.uniform(0.5, 2, len(table))
    return table.assign(y=table.a - table.b + np.sin(table.c) + rng.normal(size=len(table)))


def run_of(comparison, method):
    return comparison.runs.set_index("method").loc[method]


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("method", ["spread", "ssda", "lev"])
def test_a_run_is_scored_against_the_exact_fit(frame, method, weights):
    options = {"seed": 4, "weights": weights}
    formula = "y ~ a + b + c"
    run = run_of(kr.compare(frame, formula, 60, methods=method, repeats=1, **options), method)

    fit = kr.fit(frame, formula, 60, method=method, check=False, **options)
    x, w = sm.add_constant(frame[list("abc")].to_numpy()), frame.w if weights else np.ones(3000)
    exact = sm.WLS(frame.y.to_numpy(), x, w).fit()
    gap, limits = fit.params.to_numpy() - exact.params, fit.conf_int().to_numpy()[1:]
    rows = np.unique(fit.selection.rows)
    assert run.excess_error == pytest.approx(w @ (frame.y - x @ fit.params) ** 2 / exact.ssr - 1)
    assert run.prediction_error == pytest.approx(np.average((x @ gap) ** 2, weights=w))
    assert run.slope_error == pytest.approx(gap[1:] @ gap[1:])
    assert run.intercept_error == pytest.approx(gap[0] ** 2)
    assert run.coverage == np.mean((limits.T - exact.params[1:]).prod(axis=0) < 0)
    assert run.efficiency == pytest.approx(fit.selection.efficiency())
    information = x[rows].T @ (x[rows] * np.asarray(w)[rows, None])
    assert run.log_det == pytest.approx(np.linalg.slogdet(information)[1])


def test_the_table_holds_means_and_their_errors(frame):
    result = kr.compare(frame, "y ~ a + b", k=[80, 40], methods=["slev"], repeats=4)
    table, runs = result.table, result.runs.query("method == 'slev' and k == 80")
    assert table[["method", "k"]].to_numpy().tolist() == [
        ["slev", 40],
        ["uniform", 40],
        ["slev", 80],
        ["uniform", 80],
        ["exact", 3000],
    ]
    assert runs.seed.tolist() == [0, 1, 2, 3]
    assert table.slope_error[2] == pytest.approx(np.mean(runs.slope_error))
    assert table.slope_error_se[2] == pytest.approx(np.std(runs.slope_error, ddof=1) / 2)
    assert table.seconds[2] == np.median(runs.seconds)
    assert table.excess_error[4] == 0


def test_every_method_runs_quietly_with_one_relaxation_for_each_k(frame, monkeypatch):
    solved, solve = [], Relaxation.solve
    monkeypatch.setattr(
        Relaxation, "solve", lambda *given: solved.append(given[1]) or solve(*given)
    )
    others = [name for name in METHODS if name != "optimal"]
    with warnings.catch_warnings(action="error"):
        result = kr.compare(frame, "y ~ a + b + c", k=[60, 120], methods=others, repeats=2)
    assert solved == [60, 120]
    assert result.table.efficiency[:-1].between(0.01, 1).all()
    assert set(kr.compare(frame, "y ~ a", k=20, repeats=1).table.method) == {*METHODS, "exact"} - {
        "osmac"
    }


@pytest.mark.parametrize("method", ["uniform", "ssda"])
def test_lost_rank_is_scored_by_the_minimum_norm_fit(method):
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=2000), np.arange(2000) < 40, np.arange(2000) == 1999])
    y = x @ [1, 2, 3] + 5 + rng.normal(size=2000)
    result = kr.compare(x, y, k=30, methods=[method], repeats=1)

    with pytest.warns(kr.KeyrowsWarning, match="cannot estimate"):
        rows = kr.select(x, 30, method=method).rows
    q = np.linalg.qr(sm.add_constant(x))[0]
    fitted = q @ np.linalg.pinv(q[rows], 1e-9) @ y[rows]
    if method == "ssda":
        fitted += y.mean() - fitted.mean()
    run, least = run_of(result, method), np.sum((y - q @ (q.T @ y)) ** 2)
    assert run.excess_error == pytest.approx(np.sum((y - fitted) ** 2) / least - 1)
    assert (run.lost_rank, run.efficiency) == (True, 0)
    assert "lost rank: they cannot" in result.advice
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["table"][0]["coverage"] is None


def test_an_aliased_term_is_a_note_and_changes_no_score(frame):
    options = {"k": 60, "methods": "uniform", "repeats": 2}
    plain = kr.compare(frame, "y ~ a + b", **options)
    aliased = kr.compare(frame, "y ~ a + b + I(a + b)", **options)
    pd.testing.assert_frame_equal(aliased.table[UNTIMED], plain.table[UNTIMED], rtol=0.01)
    assert "No estimate for" in aliased.summary()


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_file_read_in_blocks_gives_the_same_scores(frame, tmp_path, small_blocks, ending):
    options = {"k": 50, "methods": ["spread", "iboss"], "repeats": 2}
    expected = kr.compare(frame, "y ~ 0 + a + b", **options)
    path = tmp_path / f"table.{ending}"
    if ending == "csv":
        frame.to_csv(path, sep=";", decimal=",", index=False)
        options["text"] = kr.TextFormat(";", ",")
    else:
        frame.to_parquet(path)
    small_blocks(700)
    result = kr.compare(path, "y ~ 0 + a + b", threads=2, **options)
    pd.testing.assert_frame_equal(result.table[UNTIMED], expected.table[UNTIMED])
    with pytest.raises(kr.FileError, match="one of the inputs"):
        result.write(path)


@pytest.mark.parametrize("name", ["table.csv", "table.csv.gz"])
@pytest.mark.parametrize(
    "options", [{}, {"weights": np.arange(1, 3001)}, {"quantile": 0.5}, {"where": "b > 51"}]
)
def test_a_text_file_is_parsed_once(frame, tmp_path, monkeypatch, name, options):
    frame.assign(g=np.resize(list("pqr"), 3000)).to_csv(path := tmp_path / name, index=False)
    parses, load = [], delimited.load
    monkeypatch.setattr(delimited, "load", lambda *given: parses.append(1) or load(*given))
    result = kr.compare(path, "y ~ a + g", [60, 90], methods="iboss", repeats=2, **options)
    assert (len(parses), len(result.runs)) == (1, 10)
    assert "parsed once" in result.summary()
    kr.compare(path, "y ~ a", 60, methods=[], repeats=1)
    assert len(parses) == 2  # nothing is kept from one call to the next


@pytest.mark.parametrize("options", [{}, {"cov_type": "cluster"}, {"family": "gamma"}])
def test_a_sample_in_a_single_cluster_is_scored_without_intervals(frame, options):
    table = frame.assign(y=np.exp(frame.y / 10), firm=np.maximum(np.arange(3000) - 2900, 0))
    given = {"k": 25, "methods": [], "repeats": 8}
    result = kr.compare(table, "y ~ a", clusters="firm", **given, **options)
    plain = kr.compare(table, "y ~ a", **given, family=options.get("family"))
    np.testing.assert_allclose(result.runs.excess_error, plain.runs.excess_error, atol=1e-9)
    runs = result.runs.query("method == 'uniform'")
    for run in runs.itertuples():
        rows = kr.select(table, 25, formula="~ a", method="uniform", seed=run.seed).rows
        assert run.one_cluster == (table.firm[rows].nunique() == 1)
    assert runs.coverage[runs.one_cluster].isna().all()
    assert 0 < runs.one_cluster.mean() < 1
    assert "samples of uniform lay in a single cluster" in result.advice
    assert "one cluster" in result.summary()
    with pytest.raises(kr.DataError, match="at least two clusters"):
        kr.compare(table.assign(firm=1), "y ~ a", clusters="firm", **given)


def test_a_simulation_is_drawn_afresh_and_scored_against_the_truth():
    simulation = kr.Simulation(2000, 3, coefficients=[2, -1], false_variables=1, noise=2)
    runs = kr.compare(simulation, k=50, methods=[], repeats=2, seed=7).runs
    exact = runs[runs.method == "exact"]
    assert exact.slope_error.nunique() == 2
    for run in exact.itertuples():
        x, y = table_of(simulation, run.seed).arrays()
        gap = sm.OLS(y, sm.add_constant(x)).fit().params - [1, 2, -1, 0]
        expected = gap[0] ** 2 + gap[1:] @ (0.5 + 0.5 * np.eye(3)) @ gap[1:]
        assert run.slope_error == pytest.approx(gap[1:] @ gap[1:])
        assert run.prediction_error == pytest.approx(expected, rel=0.1)
        assert run.excess_error == pytest.approx(run.prediction_error / 4)


def test_a_simulation_too_large_to_hold_goes_through_a_file(monkeypatch):
    simulation = kr.Simulation(1500, 3, interactions=[(0, 1), (2, 2)])
    options = {"k": 60, "methods": "ssda", "repeats": 2}
    held = kr.compare(simulation, **options)
    monkeypatch.setattr(simulated_tables, "IN_MEMORY_CELLS", 0)
    spilled = kr.compare(simulation, "y ~ . + x1:x0 + I(x2**2)", **options)
    pd.testing.assert_frame_equal(spilled.table[UNTIMED], held.table[UNTIMED], rtol=0.01)
    assert spilled.table.slope_error.iloc[-1] < 0.2


def test_a_true_variable_left_out_is_said_and_costs_its_own_variance():
    simulation = kr.Simulation(5000, 2, covariance="independent", coefficients=[3, 1])
    result = kr.compare(simulation, "y ~ x1", k=100, methods=[], repeats=1)
    assert "lacks the true term(s) 'x0'" in result.notes[0]
    assert run_of(result, "exact").prediction_error == pytest.approx(9, rel=0.1)


@pytest.mark.parametrize(
    ("formula", "options", "true_slopes"),
    [
        ("y ~ I(2 * x0) + center(x1)", {}, [0.5, 1]),
        ("y ~ x0 + offset(x1)", {}, [1]),
        ("y ~ 0 + x0 + I(x0 + x1)", {"intercept": 0}, [0, 1]),
        ("y ~ arcsinh(x0) + arcsinh(x1)", {"curvature": 1}, [1, 1]),
        ("y ~ x0 + x1", {"covariance": [[1, 2], [2, 4]]}, [3]),  # x1 is twice x0
    ],
)
def test_the_true_model_may_be_written_in_other_terms(formula, options, true_slopes):
    simulation = kr.Simulation(2000, 2, **options)
    result = kr.compare(simulation, formula, k=100, methods=[], repeats=1, efficiency=False)
    with warnings.catch_warnings(action="ignore", category=kr.KeyrowsWarning):
        fit = kr.fit(simulated_tables.frame_of(table_of(simulation, 0)), formula)
    gaps = fit.params.dropna().drop("Intercept", errors="ignore") - true_slopes
    assert result.has_truth
    assert "lacks" not in result.summary()
    assert run_of(result, "exact").slope_error == pytest.approx(gaps @ gaps)


@pytest.mark.parametrize(("where", "has_truth"), [("x0 > 1", True), ("y > 5", False)])
def test_a_filtered_simulation_has_one_line_for_the_exact_fit(where, has_truth):
    result = kr.compare(kr.Simulation(3000, 2), k=100, where=where, methods=[], repeats=3)
    sizes = result.runs.rows[result.runs.method == "exact"]
    assert sizes.nunique() > 1
    assert list(result.table.k) == [100, round(sizes.mean())]
    assert result.has_truth == has_truth
    assert "the best method is uniform" in result.summary()
    with pytest.raises(kr.OptionError, match="give where as a condition"):
        kr.compare(kr.Simulation(3000, 2), where=np.ones(3000, bool))


@pytest.mark.parametrize("distribution", ["lognormal", "t2"])
def test_the_thesis_main_finding(distribution):
    options = {"k": 200, "methods": ["ssda", "iboss"], "repeats": 15, "efficiency": False}
    small, large = (
        kr.compare(kr.Simulation(n, 10, distribution), **options)
        .table.set_index("method")
        .slope_error
        for n in (1000, 50_000)
    )
    assert (large / small)[["ssda", "iboss"]].max() < 0.25
    assert (large / small).uniform > 0.6
    if distribution == "lognormal":
        assert large.ssda < large.iboss


def test_methods_with_options_get_labels_of_their_own(frame):
    def labels(methods):
        result = kr.compare(frame, "y ~ a", k=30, methods=methods, repeats=1, efficiency=False)
        return result.table.method.tolist()

    tuned = Spread(pool=4)
    assert labels(["spread", "exact", tuned, Spread()]) == [
        "spread",
        repr(tuned),
        "uniform",
        "exact",
    ]
    assert labels({"mine": tuned}) == ["mine", "uniform", "exact"]


def test_no_noise_leaves_nothing_to_advise(frame):
    result = kr.compare(frame.assign(y=2 * frame.a), "y ~ a + b", k=30, methods=[], repeats=2)
    assert result.table.excess_error.isna().all()
    assert "leaves no error" in result.summary()


def test_k_beyond_the_rows_is_the_exact_fit(frame):
    result = kr.compare(frame[:50], "y ~ a", k=80, methods="ssda", repeats=1)
    assert result.table.excess_error.max() < 1e-20
    assert result.table.efficiency[0] == pytest.approx(1)
    assert "every fit is the exact one" in result.advice
    assert kr.compare(frame[:50], "y ~ a", k=[10, 80], repeats=1).advice.startswith("At k = 10,")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": []}, "at least one k"),
        ({"k": "500"}, "whole number"),
        ({"k": 2}, "too small"),
        ({"repeats": 0}, "at least 1"),
        ({"precision": 0}, "positive share"),
        ({"methods": ["sdda"]}, "Did you mean 'ssda'"),
        ({"methods": {"uniform": "ssda"}}, "baselines"),
        ({"formula": 500}, "draws its own response"),
        ({"formula": "x0 ~ x1"}, "true model is of y"),
        ({"weights": "x0"}, "no weights"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(kr.KeyrowsError, match=message):
        kr.compare(kr.Simulation(2000, 3), **options)
