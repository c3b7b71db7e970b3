"""Numbers on which regression tools lose digits, wrap around or lose rank."""

import numpy as np
import pandas as pd
import pytest
from containers import assert_same_fit, reference, sample

import keyrows as kr

METHODS = ["spread", "ssda", "iboss", "optimal", "levss", "oss", "uniform", "lev", "slev", "bfslev"]


@pytest.mark.parametrize("k", [None, 1000])
def test_a_million_float32_rows_fit_as_in_float64(k):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((1_000_000, 3), np.float32) + np.float32(1000)
    y = x.sum(axis=1) + rng.standard_normal(len(x), np.float32)
    assert_same_fit(kr.fit(x, y, k), kr.fit(x.astype(float), y.astype(float), k))


@pytest.mark.parametrize("k", [None, 50])
def test_a_huge_offset_costs_no_digits(held, threads, k):
    i = np.arange(1000)
    frame = pd.DataFrame({"x": 2e14 + 1000 * i, "y": 3 + 0.002 * i})
    fit = kr.fit(held(frame), "y ~ x", k, threads=threads)
    assert fit.params["x"] == pytest.approx(2e-6, rel=1e-11)
    assert fit.rsquared == pytest.approx(1, abs=1e-12)
    np.testing.assert_allclose(fit.predict(frame), frame.y, rtol=1e-9)


@pytest.mark.parametrize("factor", [1e-8, 1e12, 1e-100])
@pytest.mark.parametrize("method", METHODS)
def test_units_change_neither_t_values_nor_rows(method, factor):
    frame = sample(3000)
    before, after = (
        kr.fit(data, "y ~ a + b + c", 120, method=method, check=False)
        for data in (frame, frame.assign(b=frame.b * factor))
    )
    np.testing.assert_array_equal(before.selection.rows, after.selection.rows)
    np.testing.assert_allclose(before.tvalues, after.tvalues, rtol=1e-6)


@pytest.mark.parametrize("term", ["I(a**2)", "a:b", "I(a*b)", "square(a)"])
def test_int32_arithmetic_does_not_wrap_around(held, term):
    a = np.arange(49_990, 50_001, dtype=np.int32)
    frame = pd.DataFrame({"a": a, "b": a, "y": a.astype(float) ** 2})
    fit = kr.fit(held(frame), f"y ~ 0 + {term}")
    assert fit.params.iloc[0] == pytest.approx(1)
    assert fit.predict(frame).iloc[-1] == pytest.approx(2.5e9)


def test_small_and_unsigned_integers_do_not_wrap_around():
    frame = pd.DataFrame({"a": np.uint8([1, 2, 3, 250]), "b": np.uint8([9, 200, 7, 251])})
    frame["y"] = frame.a.astype(float) - frame.b
    assert kr.fit(frame, "y ~ 0 + I(a - b)").params.iloc[0] == pytest.approx(1)


@pytest.mark.parametrize("idle", ["a + b", "0.1 + 0 * a", "0 * a"])
def test_an_aliased_term_is_named_and_costs_no_degree_of_freedom(held, threads, idle):
    frame = sample()
    frame["c"] = frame.eval(idle)
    with pytest.warns(kr.KeyrowsWarning, match="No estimate for 'c'"):
        fit = kr.fit(held(frame), "y ~ a + b + c + g", threads=threads)
    assert fit.coefficients().loc["c"].isna().all()
    assert (fit.df_resid, fit.df_model) == (600 - 5, 4)
    expected = reference("y ~ a + b + g", frame)
    assert_same_fit(fit, expected)
    assert fit.rsquared_adj == pytest.approx(expected.rsquared_adj)


@pytest.mark.parametrize("method", METHODS)
def test_an_aliased_term_is_no_obstacle_to_choosing_rows(method):
    frame = sample(2000).assign(c=lambda f: f.a + f.b, one=1)
    with pytest.warns(kr.KeyrowsWarning, match="No estimate for 'c', 'one'"):
        fit = kr.fit(frame, "y ~ a + b + c + one", 100, method=method, check=False)
    assert fit.df_resid == fit.nobs - 3


def test_chosen_rows_that_lose_rank_are_an_error(tables):
    path, formula = tables["census1970_ak"]
    with pytest.raises(kr.RankError, match=r"'YR2\d'.*default method.*larger k"):
        kr.fit(path, formula, 1000, method="ssda")
    assert kr.fit(path, formula, 1000).params.notna().all()


@pytest.mark.parametrize(
    ("formula", "term", "value"),
    [
        ("y ~ a + b", "a", np.inf),
        ("y ~ b + a", "a", -np.inf),
        ("y ~ b + log(a)", r"log\(a\)", 0),
        ("y ~ b + log(a)", r"log\(a\)", -1),
        ("y ~ sqrt(a)", r"sqrt\(a\)", -1),
        ("log(a) ~ b", r"log\(a\)", 0),
        ("y ~ I(b / a)", r"I\(b / a\)", 0),
        ("y ~ scale(log(a))", r"scale\(log\(a\)\)", -1),
        ("y ~ bs(a, df=4)", r"bs\(a, df=4\)\S*", np.inf),
        ("y ~ C(floor(log(a)))", r"C\(floor\(log\(a\)\)\)\S*", -1),
        ("y ~ g:log(a)", r"g\S*log\(a\)", 0),
    ],
)
def test_an_undefined_value_is_an_error_with_term_count_and_row(
    held, small_blocks, formula, term, value
):
    small_blocks(150)
    frame = sample().assign(g="p")
    frame.loc[[123, 400, 599], "a"] = value
    with pytest.raises(kr.DataError, match=f"^{term} is infinite.* 3 rows; the first is row 123 "):
        kr.fit(held(frame), formula, threads=2)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_refuses_an_infinite_value(method):
    x = np.random.default_rng(0).normal(size=(5000, 3))
    x[4321, 1] = np.inf
    with pytest.raises(kr.DataError, match=r"x1 is infinite.* 1 row; the first is row 4321"):
        kr.select(x, 50, method=method)


@pytest.mark.parametrize("method", ["spread", "ssda", "iboss", "optimal", "lev", "levss", "oss"])
def test_ties_are_not_settled_by_position(method):
    x = np.repeat([0.0, 1.0, 2.0], 10_000)
    rows = kr.select(x, 400, method=method).rows
    counts = np.bincount(rows % 10_000 // 2500, minlength=4)
    assert counts.min() > 60
    assert not np.array_equal(rows, kr.select(x, 400, method=method, seed=1).rows)


@pytest.mark.parametrize("k", [590, 600, 10**9])
@pytest.mark.parametrize("method", METHODS)
def test_k_beyond_the_usable_rows_takes_them_all_and_says_so(method, k):
    frame = sample()
    frame.loc[:9, "a"] = np.nan
    fit = kr.fit(frame, "y ~ a + g", k, method=method)
    assert_same_fit(fit, reference("y ~ a + g", frame))
    np.testing.assert_array_equal(fit.selection.rows, np.arange(10, 600))
    assert "every row is used" in " ".join(fit.notes)


def test_screening_ignores_the_order_and_units_of_columns():
    rng = np.random.default_rng(3)
    x = pd.DataFrame(rng.normal(size=(5000, 16))).add_prefix("v")
    frame = x.assign(y=x.v1 + 0.5 * x.v7 - 0.3 * x.v12 + rng.normal(size=len(x)))
    changed = (x * 10.0 ** rng.integers(-8, 8, 16)).iloc[:, rng.permutation(16)].assign(y=frame.y)
    before, after = (kr.screen(data, "y ~ .", g=20) for data in (frame, changed))
    assert set(before.selected) == set(after.selected) == {"v1", "v7", "v12"}
    assert before.votes.to_dict() == after.votes.to_dict()
