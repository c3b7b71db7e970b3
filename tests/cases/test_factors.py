"""Levels that are empty, rare, late, misspelt or not meant as levels at all."""

import numpy as np
import pandas as pd
import pytest
from containers import KINDS, TYPED_KINDS, as_kind, assert_same_fit, reference, sample

import keyrows as kr

pytestmark = pytest.mark.filterwarnings("error::keyrows.KeyrowsWarning")


def test_a_declared_level_with_no_rows_is_not_the_reference(held, threads):
    frame = sample()
    declared = frame.assign(g=pd.Categorical(frame.g, ["absent", "r", "q", "p"]))
    fit = kr.fit(held(declared), "y ~ a + g", threads=threads)
    assert_same_fit(fit, reference("y ~ a + g", frame))


@pytest.mark.parametrize("kind", ["pandas", "arrow", "parquet"])
def test_an_ordered_type_keeps_its_order(kind, tmp_path, threads):
    frame = sample().sort_values("g")
    frame["g"] = pd.Categorical(frame.g, ["absent", "r", "p", "q"], ordered=True)
    fit = kr.fit(as_kind(frame, kind, tmp_path), "y ~ g", threads=threads)
    assert list(fit.params.index) == ["Intercept", "g[T.p]", "g[T.q]"]


@pytest.mark.parametrize("late", ["a first", "z last"])
def test_one_coding_serves_the_whole_table(held, threads, late):
    frame = sample().sort_values("a", ignore_index=True)
    frame.loc[597:, "g"] = late
    formula = "y ~ g + scale(b) + poly(a, 2) + bs(c, df=4)"
    assert_same_fit(kr.fit(held(frame), formula, threads=threads), reference(formula, frame))


def test_knots_of_a_long_table_do_not_depend_on_the_blocks(small_blocks):
    frame = sample(110_000).sort_values("a")
    whole = kr.fit(frame, "y ~ bs(a, df=6)", threads=1)
    small_blocks(30_011)
    assert_same_fit(kr.fit(frame, "y ~ bs(a, df=6)", threads=2), whole)


@pytest.mark.parametrize("method", ["spread", "ssda", "iboss"])
def test_the_rows_chosen_do_not_depend_on_container_or_blocks(small_blocks, tmp_path, method):
    frame, formula = sample(2000), "~ g + scale(b) + poly(a, 2) + bs(c, df=4)"
    expected = kr.select(frame, 200, formula=formula, method=method).rows
    for kind, rows, threads in zip(
        KINDS, [61, 128, 333, 700, 999, 1500], [1, 2, 3] * 2, strict=True
    ):
        small_blocks(rows)
        data = as_kind(frame, kind, tmp_path)
        picked = kr.select(data, 200, formula=formula, method=method, threads=threads)
        np.testing.assert_array_equal(picked.rows, expected, err_msg=kind)


@pytest.mark.parametrize("term", ["g", "a:g", "C(g, contr.sum)", "h * g"])
def test_a_new_level_at_prediction_is_named(held, threads, term):
    fit, new = kr.fit(sample(), f"y ~ {term}"), sample(300, seed=1)
    new.loc[250, "g"] = "unseen"
    with pytest.raises(kr.DataError, match=r"g.* has the level 'unseen' in row 250"):
        fit.predict(held(new), threads=threads)


@pytest.mark.parametrize("level", ["p", "r"])
@pytest.mark.parametrize("column", ["a", "y"])
def test_a_level_whose_rows_are_all_dropped_is_left_out_aloud(held, threads, level, column):
    frame = sample()
    frame.loc[frame.g == level, column] = np.nan
    with pytest.warns(kr.KeyrowsWarning, match=f"'{level}' of g are left out"):
        fit = kr.fit(held(frame), "y ~ a + g", threads=threads)
    assert_same_fit(fit, reference("y ~ a + g", frame.dropna()))
    assert "left out" in fit.notes[0]


def test_flights_to_laguardia_are_left_out_aloud(tables):
    with pytest.warns(kr.KeyrowsWarning, match="'LGA' of dest are left out"):
        fit = kr.fit(tables["nycflights13"][0], "arr_delay ~ dep_delay + dest", cov_type="HC1")
    assert fit.params.notna().all()


@pytest.fixture(scope="module", params=[0, 2], ids=["as reference", "as last level"])
def three_in_a_million(request):
    rng, n = np.random.default_rng(0), 1_000_000
    codes = rng.choice([code for code in range(3) if code != request.param], n)
    rare = np.array([17, 500_000, 999_998])
    codes[rare] = request.param
    x, idle = rng.normal(size=(2, n))
    g = pd.Categorical.from_codes(codes, ["a", "b", "c"])
    y = x + codes + rng.normal(size=n)
    return pd.DataFrame({"x": x, "idle": idle, "g": g, "y": y}), rare


@pytest.mark.filterwarnings("ignore:No HC3")
def test_the_default_method_finds_a_rare_level(three_in_a_million):
    frame, rare = three_in_a_million
    fit = kr.fit(frame, "y ~ x + g", 1000)
    assert np.isin(rare, fit.selection.rows).any()
    assert fit.params.notna().all()


def test_screening_carries_on_without_a_rare_level(three_in_a_million):
    assert kr.screen(three_in_a_million[0], "y ~ .", g=10).selected == ["x", "g"]


def test_a_level_of_one_row_spoils_only_its_own_hc3_error(held, threads):
    frame = sample()
    frame.loc[300, "g"] = "z"
    with pytest.warns(kr.KeyrowsWarning, match=r"No HC3 standard error for 'g\[T.z\]':"):
        fit = kr.fit(held(frame), "y ~ a + g", cov_type="HC3", threads=threads)
    others = reference("y ~ a + g", frame.drop(300), cov_type="HC3")
    np.testing.assert_allclose(fit.bse.drop("g[T.z]"), others.bse, rtol=1e-8)
    assert np.isnan(fit.bse["g[T.z]"])
    assert np.isfinite(fit.params["g[T.z]"])


@pytest.mark.parametrize("n", [40, 3000])
def test_an_id_under_the_dot_is_refused_with_the_remedy(held, n):
    frame = sample(n).assign(**{"case id": [f"case-{i}" for i in range(n)]})
    with pytest.raises(kr.DataError, match=r"'case id'.*like an ID.*\. - `case id`.*\. \+ `case"):
        kr.fit(held(frame), "y ~ .")
    assert kr.fit(held(frame), "y ~ . - `case id`").nobs == n


@pytest.mark.parametrize(
    "spelling",
    [lambda d: d, lambda d: d.date, lambda d: d.tz_localize("UTC"), lambda d: d.astype(str)],
    ids=["timestamp", "date", "zoned", "text"],
)
def test_a_date_under_the_dot_is_refused_with_remedies_that_work(held, spelling):
    days = np.arange(600) % 90
    frame = sample().assign(day=spelling(pd.Timestamp("1970-01-01") + pd.to_timedelta(days, "D")))
    data = held(frame)
    with pytest.raises(kr.DataError, match=r"'day' holds dates.*\. - day.*days\(day\)"):
        kr.fit(data, "y ~ .")
    trend = kr.fit(data, "y ~ . - day + days(day)").params["days(day)"]
    assert trend == pytest.approx(kr.fit(frame.assign(day=days), "y ~ .").params["day"])
    assert kr.fit(data, "y ~ C(month(day))").params.index[-1] == "C(month(day))[T.3]"


@pytest.mark.parametrize("n", [100, 8000])
@pytest.mark.parametrize("formula", ["y ~ a", "y ~ ."])
@pytest.mark.parametrize("kind", TYPED_KINDS)
def test_numbers_stored_as_text_never_become_a_large_factor(kind, tmp_path, formula, n):
    frame = sample(n).astype({"a": str})
    with pytest.raises(kr.DataError, match=r"'a' is stored as text, though.*convert it.*C\(a\)"):
        kr.fit(as_kind(frame, kind, tmp_path), formula)
    frame.loc[7, "a"] = "12o.5"
    with pytest.raises(kr.DataError, match=r"'a' is stored as text, and holds '12o\.5'"):
        kr.fit(as_kind(frame, kind, tmp_path), formula)


@pytest.mark.parametrize("formula", ["y ~ a", "y ~ log(a)", "a ~ b"])
def test_a_word_among_python_numbers_is_named(formula):
    frame = sample().astype({"a": object})
    frame.loc[500, "a"] = "n.d."
    with pytest.raises(kr.DataError, match=r"'a' is stored as text, and holds 'n\.d\.'"):
        kr.fit(frame, formula)


def test_a_few_numerals_are_a_factor_with_a_warning_unless_that_was_asked_for():
    frame = sample().astype({"k": str})
    with pytest.warns(kr.KeyrowsWarning, match="k is fitted as a factor with 3 levels"):
        fit = kr.fit(frame, "y ~ k")
    np.testing.assert_allclose(kr.fit(frame, "y ~ C(k)").params, fit.params)
    assert_same_fit(kr.fit(frame.astype({"k": "category"}), "y ~ k"), fit)


@pytest.mark.parametrize(
    "other", ["são paulo", "São\u00a0Paulo", "Sa\u0303o Paulo", "São  Paulo", "São Paulo\u200b"]
)
def test_levels_that_look_alike_draw_a_warning(held, other):
    frame = sample().replace({"g": {"p": "São Paulo", "q": other}})
    with pytest.warns(kr.KeyrowsWarning, match="Levels of g that differ only in.*Paulo"):
        assert len(kr.fit(held(frame), "y ~ g").params) == 3


def test_spaces_around_a_level_draw_a_warning_when_rows_are_chosen():
    frame = sample().replace({"g": {"q": " p "}})
    with pytest.warns(kr.KeyrowsWarning, match="' p ' and 'p'"):
        kr.select(frame, 50, formula="~ g")
    assert not kr.select(frame, 50, formula="~ C(g, levels=['p', ' p ', 'r'])").notes
