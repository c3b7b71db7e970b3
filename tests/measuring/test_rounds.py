import itertools

import numpy as np
import pandas as pd
import pytest
from studied import FORMULA, filled, measure, population

import keyrows as kr

FRAME = population()
POOL = FRAME.drop(columns="y")


def select(k, data=POOL, **options):
    return kr.select(data, k, formula=FORMULA, **options)


@pytest.mark.parametrize("method", ["spread", "optimal"])
def test_later_rounds_add_k_new_rows_at_the_same_seed(method):
    sheet, rows = None, set()
    for k in (60, 100, 2):
        picked = select(k, method=method, measured=sheet)
        assert len(picked.new_rows) == k
        assert len(set(picked.rows)) == len(picked) == len(rows) + k
        assert rows < set(picked.rows)
        written = picked.worksheet().to_pandas().set_index("_row")
        assert set(written.y.dropna().index) == rows
        sheet, rows = filled(picked, FRAME), set(picked.rows)
    assert kr.fit(sheet, FORMULA).nobs == 162


def test_the_combined_weights_estimate_totals_without_bias():
    frame = population(600)  # so small that the rounds take a large share of it
    values = np.column_stack([np.ones(600), frame.dose**2, frame.site == "c", frame.y > 1])
    sheets = [measure(frame, (80, 120, 40), seed=seed, focus="dose") for seed in range(30)]
    totals = np.array([sheet["_weight"] @ values[sheet["_row"]] for sheet in sheets])
    errors = totals.std(axis=0) / np.sqrt(len(totals))
    assert (np.abs(totals.mean(axis=0) - values.sum(axis=0)) < 3.5 * errors).all()
    assert (errors < 0.03 * values.sum(axis=0)).all()


def test_each_round_counts_in_proportion_to_its_rows():
    first = measure(FRAME, [100]).set_index("_row")
    both = measure(FRAME, [100, 300]).set_index("_row")
    shares = (both["_weight"][first.index] - 1) / (first["_weight"] - 1)
    assert np.ptp(shares) < 1e-9
    assert shares.iloc[0] == pytest.approx(0.25, abs=0.04)


def test_rows_measured_for_other_reasons_stand_for_themselves():
    highest = FRAME.y.nlargest(200)
    others = pd.DataFrame({"_row": highest.index, "y": highest.to_numpy()})
    sheet = filled(select(300, measured=others), FRAME)
    assert (sheet.set_index("_row")["_weight"][highest.index] == 1).all()
    fit, exact = kr.fit(sheet, FORMULA), kr.fit(FRAME, FORMULA)
    assert (abs(fit.params - exact.params) < 3 * fit.bse).all()


@pytest.mark.parametrize("method", ["spread", "optimal"])
def test_replacements_restore_a_level_that_could_not_be_measured(method):
    sheet = filled(select(60, method=method), FRAME)
    failed = sheet["_row"][sheet.site == "c"]
    sheet.loc[sheet.site == "c", "y"] = np.nan
    more = select(2, method=method, measured=sheet)
    assert not set(more.new_rows) & set(failed)
    assert "c" in set(FRAME.site[more.new_rows])


def test_rows_with_a_response_stand_in_for_the_blank_ones():
    sheet = filled(select(200), FRAME)
    sheet.loc[100:, "y"] = np.nan
    more = select(100, measured=sheet)
    weights = pd.Series(more.weights, more.rows)
    old, new = weights[sheet["_row"][:100]].sum(), weights[more.new_rows].sum()
    assert old + new == pytest.approx(len(POOL), rel=0.1)
    assert old == pytest.approx(new, rel=0.25)


def test_a_round_that_takes_every_row_left_is_a_census():
    frame = population(150)
    sheet = measure(frame, [50, 500])
    assert list(sheet["_row"]) == list(range(150))
    assert (sheet["_weight"] == 1).all()
    with pytest.raises(kr.DataError, match="none is left"):
        select(5, frame, measured=sheet)


def test_optimal_adds_the_best_rows_for_those_in_hand():
    frame = population(40, seed=3)
    held = frame.dose.nlargest(8).index.to_numpy()
    x = np.column_stack([np.ones(40), frame.dose, frame.guess])

    def log_det(rows):
        own = x[[*held, *rows]]
        return np.linalg.slogdet(own.T @ own)[1]

    best = max(map(log_det, itertools.combinations(set(range(40)) - set(held), 3)))
    measured = pd.DataFrame({"_row": held})
    picked = kr.select(frame, 3, formula="~ dose + guess", method="optimal", measured=measured)
    assert picked.weights is None
    assert log_det(picked.new_rows) == pytest.approx(best, abs=0.01)


@pytest.mark.parametrize("method", ["spread", "optimal"])
def test_a_later_logistic_round_goes_where_the_outcome_is_in_doubt(method):
    rng = np.random.default_rng(0)
    dose = rng.uniform(-4, 4, 4000)
    frame = pd.DataFrame({"dose": dose, "y": 1.0 * (rng.logistic(size=4000) < 3 * dose)})
    options = {
        "formula": "y ~ dose",
        "measured": measure(frame, [150], "y ~ dose"),
        "method": method,
    }
    aimed, plain = (
        kr.select(frame, 200, family=own, **options) for own in ("binomial", "gaussian")
    )
    assert np.abs(dose[aimed.new_rows]).mean() < 0.9 * np.abs(dose[plain.new_rows]).mean()


def test_a_later_round_of_least_squares_leans_to_large_errors():
    frame = FRAME.assign(y=FRAME.noise * (0.2 + 2 * (FRAME.site == "a")))
    first = measure(frame, [200])
    later = select(200, measured=first).new_rows
    assert (frame.site[later] == "a").mean() > 1.3 * (frame.site[first["_row"]] == "a").mean()


@pytest.mark.parametrize("focus", ["dose", "site[T.c]", ["site"]])
def test_a_focus_lowers_the_variance_of_its_own_coefficients(focus):
    x = np.column_stack([np.ones(len(POOL)), POOL.site == "b", POOL.site == "c", POOL.dose])
    influence = x @ np.linalg.inv(x.T @ x)

    def variances(**options):
        picked = select(400, **options)
        return picked.weights**2 @ influence[picked.rows] ** 2

    ratios = variances(focus=focus) / variances()
    own, other = {"dose": ([3], 2), "site[T.c]": ([2], 3)}.get(str(focus), ([1, 2], 3))
    assert ratios[own].mean() < (0.9 if len(own) == 1 else 0.98)
    assert ratios[other] > 1


def test_the_rows_are_spread_over_the_proxy():
    def error(seed, **options):
        picked = select(100, seed=seed, **options)
        return np.average(FRAME.y[picked.rows], weights=picked.weights) - FRAME.y.mean()

    spread, plain = ([error(seed, proxy=own) for seed in range(20)] for own in ("guess", None))
    assert np.std(spread) < 0.7 * np.std(plain)


def test_main_effects_and_other_models_take_further_rounds():
    options = {"formula": "y ~ dose * site", "measured": measure(FRAME, [50])}
    assert kr.select(POOL, 30, main_effects=True, **options).table().shape[0] == 80
    assert len(kr.select(POOL, 30, quantile=0.5, **options)) == 80


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"measured": pd.DataFrame({"_row": [1], "y": [1]}), "method": "iboss"}, "spread and opt"),
        ({"proxy": "guess", "method": "optimal"}, "proxy works with spread"),
        ({"focus": "dose", "method": "uniform"}, "focus works with spread"),
        ({"focus": "dose", "quantile": 0.5}, "not for a quantile"),
        ({"proxy": "guess", "family": "gamma"}, "not for a gamma"),
        ({"focus": "does"}, "Did you mean 'dose'"),
        ({"focus": []}, "must name a term"),
        ({"proxy": FRAME.guess}, "add them to the table"),
        ({"proxy": "gues"}, "Did you mean 'guess'"),
        ({"proxy": "dose"}, "does not have"),
        ({"proxy": "log(y)"}, "the response itself"),
    ],
)
def test_what_cannot_work_is_refused(options, words):
    with pytest.raises((kr.OptionError, kr.FormulaError), match=words):
        select(50, **options)
