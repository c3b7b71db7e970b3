import json
import signal
import sys

import numpy as np
import pandas as pd
import pytest
from containers import matrices
from studied import FORMULA, measure, population

import keyrows as kr
from keyrows import cli

FRAME = population()
POOL = FRAME.drop(columns="y")
X = pd.DataFrame(matrices(FORMULA, FRAME).rhs).astype(float)


def errors(plan, k):
    return plan.table[plan.table.k == k].set_index("term").std_error


@pytest.mark.parametrize(
    "options", [{}, {"focus": "dose"}, {"method": "optimal"}, {"method": "uniform"}]
)
def test_it_foresees_the_errors_of_the_rows_that_select_chooses(options):
    variances = []
    for seed in range(20, 21 if options.get("method") == "optimal" else 30):
        picked = kr.select(POOL, 200, formula=FORMULA, seed=seed, **options)
        x = X.to_numpy()[picked.rows]
        weighted = x.T * (1.0 if picked.weights is None else picked.weights)
        variances.append((np.linalg.solve(weighted @ x, weighted) ** 2).sum(axis=1))
    plan = kr.plan(POOL, "~ dose + site", k=[200, 400], sd=1.5, **options)
    np.testing.assert_allclose(errors(plan, 200), 1.5 * np.mean(variances, axis=0) ** 0.5, rtol=0.1)


@pytest.mark.parametrize(("family", "sd", "factor"), [("gaussian", 2, 2), ("binomial", 0.4, 2.5)])
def test_with_every_row_it_is_the_textbook_formula(family, sd, factor):
    plan = kr.plan(POOL, FORMULA, k=5000, sd=sd, family=family)
    expected = factor * np.sqrt(np.diag(np.linalg.inv(X.T @ X)))
    np.testing.assert_allclose(errors(plan, 5000), expected, rtol=1e-8)
    assert "Only 4,000 rows are left" in plan.summary()


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_after_a_round_it_foresees_the_errors_of_the_fit(family):
    frame = population(4000, family)
    options, ratios = {"proxy": "guess", "family": family}, []
    for seed in range(3):
        first, both = (measure(frame, own, seed=seed, **options) for own in ([300], [300, 700]))
        plan = kr.plan(frame, FORMULA, 700, measured=first, **options)
        ratios.append(errors(plan, 700) / kr.fit(frame, FORMULA, measured=both, **options).bse)
    np.testing.assert_allclose(np.mean(ratios, axis=0), 1, atol=0.15)


@pytest.mark.parametrize("given", [{"sd": 1.0}, {"measured": measure(FRAME, [100])}])
def test_the_k_that_it_finds_has_the_wanted_precision(given):
    plan = kr.plan(POOL, FORMULA, 100, precision={"dose": 0.04, "site": 0.12}, **given)
    assert list(plan.needed.index) == ["dose", "site[T.b]", "site[T.c]"]
    again = kr.plan(POOL, FORMULA, plan.needed.k, **given)
    for term, goal in plan.needed.iterrows():
        assert errors(again, goal.k)[term] == pytest.approx(goal.precision, rel=0.05)
    assert plan.k_needed == plan.needed.k.max()


def test_a_precision_may_be_out_of_reach_or_met_already():
    plan = kr.plan(POOL, FORMULA, 100, sd=1, precision=0.001, focus="dose")
    assert plan.k_needed is None
    assert "Even with every row measured, dose" in plan.summary()
    assert json.loads(json.dumps(plan.to_dict()))["needed"][0]["k"] is None
    assert kr.plan(POOL, FORMULA, 100, measured=measure(FRAME, [100]), precision=9).k_needed == 0


def test_the_plot_shows_the_table_and_an_aliased_term_has_no_error():
    plan = kr.plan(POOL.assign(twice=2 * POOL.dose), "~ dose + twice", [50, 100], precision=0.1)
    assert plan.table.std_error.isna().tolist() == [False] * 4 + [True] * 2
    dose = plan.plot().axes[0]
    assert dose.get_title() == "dose"
    assert list(dose.lines[-1].get_ydata()) == [errors(plan, k)["dose"] for k in (50, 100)]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"k": 2}, "too small"),
        ({"k": []}, "empty list"),
        ({"sd": -1}, "positive number"),
        ({"precision": {"does": 1}}, "Did you mean 'dose'"),
        ({"family": "poisson"}, "needs sd"),
        ({"family": "binomial", "sd": 1}, "at most 0.5"),
        ({"sd": 1, "measured": measure(FRAME, [50])}, "leave sd out"),
        ({"measured": measure(FRAME, [6])}, "too few responses"),
        ({"measured": measure(FRAME, [50]).assign(y=0), "family": "binomial"}, "needs sd"),
        ({"method": "rbis"}, "Use compare"),
    ],
)
def test_what_cannot_work_is_refused(options, words):
    with pytest.raises(kr.OptionError, match=words):
        kr.plan(POOL, FORMULA, **options)


def test_the_commands_give_what_the_functions_do(tmp_path, monkeypatch, capsys):
    def run(command, *flags):
        common = ["pool.csv", "-f", FORMULA, "--measured", "one.csv", "--proxy", "guess", "--json"]
        monkeypatch.setattr(sys, "argv", ["keyrows", command, *common, *flags])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return json.loads(capsys.readouterr().out) if stop.value.code == 0 else stop.value.code

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    POOL.to_csv("pool.csv", index=False)
    measure(FRAME, [100]).to_csv("one.csv", index=False)
    given = {"formula": FORMULA, "measured": "one.csv", "proxy": "guess"}
    picked = kr.select("pool.csv", 50, focus="dose", **given)
    assert run("select", "-k", "50", "--focus", "dose")["rows"] == picked.rows.tolist()
    assert run("fit")["coefficients"] == kr.fit("pool.csv", **given).to_dict()["coefficients"]
    plan = kr.plan("pool.csv", k=[0, 50], precision={"dose": 0.03}, **given)
    flags = ["-k", "0", "-k", "50", "--precision", "dose=0.03", "-o", "plan.csv"]
    assert run("plan", *flags) == plan.to_dict()
    pd.testing.assert_frame_equal(pd.read_csv("plan.csv"), plan.table, check_dtype=False)
    assert run("plan", "--precision", "0.1", "--precision", "dose=1") == 2
    assert run("select", "-k", "50", "-o", "one.csv", "--overwrite") == 2


def test_a_level_without_events_is_never_called_precise_enough():
    frame = population(family="binomial")
    sheet = measure(frame.assign(y=frame.y * (frame.site != "c")), [200])
    with pytest.warns(kr.KeyrowsWarning, match=r"no finite estimate for 'site\[T.c\]'"):
        plan = kr.plan(POOL, FORMULA, [0, 100], measured=sheet, family="binomial", precision=5)
    assert errors(plan, 0)["site[T.c]"] == np.inf
    assert plan.k_needed > 0


def test_a_term_without_an_estimate_has_no_planned_error():
    with pytest.warns(kr.KeyrowsWarning, match="No estimate for 'twice'"):
        plan = kr.plan(POOL.assign(twice=2 * POOL.dose), "~ dose + twice", 100, precision=0.1)
    assert np.isnan(plan.needed.least_std_error["twice"])


def test_a_plan_for_counts_allows_for_the_exposure():
    exposure = np.exp(1.5 * POOL.dose)
    pool, formula = POOL.assign(t=exposure / exposure.mean()), "y ~ dose + offset(log(t))"
    planned, estimates = errors(kr.plan(pool, formula, 200, family="poisson", sd=1), 200), []
    for seed in range(150):
        frame = pool.assign(y=np.random.default_rng(seed).poisson(pool.t))
        sheet = measure(frame, [200], formula, family="poisson", seed=seed)
        estimates.append(kr.fit(pool, formula, measured=sheet, family="poisson").params)
    np.testing.assert_allclose(planned, np.std(estimates, axis=0), rtol=0.2)


def test_a_plan_averages_over_the_draws_of_any_function_that_uses_its_seed():
    X, _ = kr.simulate(5000, 3, "t2")
    seeds = []

    def drawn(X, k, seed):
        seeds.append(seed)
        return np.random.default_rng(seed).choice(len(X), k, replace=False)

    def first(X, k, seed):
        seeds.append(seed)
        return np.arange(k)

    errors = kr.plan(X, k=100, method=drawn).table.std_error
    samples = [np.c_[np.ones(100), X[drawn(X, 100, seed)]] for seed in list(seeds)]
    assert len(samples) == 10
    expected = np.mean([np.diag(np.linalg.inv(z.T @ z)) for z in samples], axis=0) ** 0.5
    np.testing.assert_allclose(errors, expected)
    seeds.clear()
    kr.plan(X, k=100, method=first)
    assert len(seeds) == 2
