import warnings

import numpy as np
import pandas as pd
import pytest
from containers import as_kind, assert_same_fit
from studied import FORMULA, measure, population

import keyrows as kr
from keyrows.api.options import DataOptions
from keyrows.api.problem import Problem
from keyrows.measuring.wild_values import ordinary_ranges

pytestmark = pytest.mark.filterwarnings("ignore:Some rows have a level of the proxy")


def with_guess(frame, rows, value):
    guess = frame.guess.to_numpy().copy()
    guess[rows] = value
    return frame.assign(guess=guess)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize(("count", "code"), [(1, -9999), (3, 999), (1200, -9999)])
def test_a_code_in_the_proxy_is_a_missing_value(family, count, code):
    frame = population(family=family)
    sheet = measure(frame, [300], family=family)
    rows = np.setdiff1d(np.arange(4000), sheet["_row"])[:count] if count < 9 else range(count)
    given = {"family": family, "measured": sheet, "proxy": "guess"}
    with pytest.warns(kr.KeyrowsWarning, match=f"In {count:,} rows?, the proxy guess .* {code},"):
        fit = kr.fit(with_guess(frame, rows, code), FORMULA, **given)
    assert_same_fit(fit, kr.fit(with_guess(frame, rows, np.nan), FORMULA, **given))
    assert (fit.bse / kr.fit(frame, FORMULA, family=family, measured=sheet).bse).mean() < 1


@pytest.mark.parametrize("kind", ["pandas", "csv", "parquet"])
def test_select_and_plan_see_the_same_proxy(kind, tmp_path):
    frame = population().drop(columns="y")
    coded = with_guess(frame, range(40), np.tile([-9999, -9998, 1e6, -99], 10))
    coded, blank = as_kind(coded, kind, tmp_path), with_guess(frame, range(40), np.nan)
    given = {"formula": FORMULA, "proxy": "guess + C(noise > 0)", "k": 200}
    with pytest.warns(kr.KeyrowsWarning, match="In 40 rows"):
        picked, plan = kr.select(coded, **given), kr.plan(coded, **given)
    assert np.array_equal(picked.rows, kr.select(blank, **given).rows)
    assert np.allclose(plan.table.std_error, kr.plan(blank, **given).table.std_error)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.lognormal(0, 2, n),
        lambda rng, n: rng.standard_t(3, n),
        lambda rng, n: 1.0 * (rng.random(n) < 0.01),
        lambda rng, n: (rng.random(n) < 0.1) * rng.integers(1, 5000, n) + (rng.random(n) < 0.01),
        lambda rng, n: 1e9 + rng.normal(size=n),
    ],
    ids=["lognormal", "t3", "rare flag", "mostly zero", "large offset"],
)
def test_long_tails_and_rare_values_are_kept(draw):
    frame = population()
    for seed in range(5):
        pool = frame.assign(guess=draw(np.random.default_rng(seed), len(frame)))
        with warnings.catch_warnings(action="error"):
            assert not kr.select(pool, 100, formula=FORMULA, proxy="guess").notes


@pytest.mark.parametrize("sign", [1, -1])
def test_the_true_extremes_of_a_pareto_tail_are_kept_and_a_code_is_not(sign):
    def wild_rows(values):
        frame = pd.DataFrame({"guess": sign * values, "y": 0.0})
        table = Problem.open(frame, "y ~ guess", DataOptions()).table
        return sum(own.wild_rows for own in ordinary_ranges(table._reader))

    tails = np.random.default_rng(0).pareto(1, (100, 2000))
    assert sum(map(bool, map(wild_rows, tails))) <= 3  # by the width of the gap alone, about 19
    assert wild_rows(np.append(tails[0], -1e9)) == 1
    assert wild_rows(np.append(tails[0], [20 * tails[0].max()] * 10)) == 10


def test_a_code_is_found_beside_values_that_vary_little():
    frame = population()
    kelvin = frame.assign(guess=290 + frame.guess.clip(-20, 20))
    with pytest.warns(kr.KeyrowsWarning, match="In 2 rows"):
        kr.select(with_guess(kelvin, [5, 6], -9999), 100, formula=FORMULA, proxy="guess")


def test_an_infinite_proxy_is_still_an_error():
    frame = with_guess(population(), [5, 6], [np.inf, -9999])
    with pytest.raises(kr.DataError, match="infinite"):
        kr.select(frame, 100, formula=FORMULA, proxy="guess")
