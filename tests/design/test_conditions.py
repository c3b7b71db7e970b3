"""Which rows a condition lets pass, and what it says when it cannot be used."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from containers import KINDS, as_kind
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import keyrows as kr
from keyrows.sources.row_set import Bits, RowSet

N = 240
_rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "x": _rng.normal(size=N),
        "year": _rng.integers(2018, 2023, N),
        "state": _rng.choice(["OH", "PA", "OR", "a & b"], N),
        "home": _rng.choice(["OH", "PA"], N),
        "flag": _rng.random(N) < 0.5,
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(_rng.integers(0, 90, N), "D"),
        "due": pd.Timestamp("2020-01-01") + pd.to_timedelta(_rng.integers(0, 90, N), "D"),
        "unit price": _rng.choice([0.1, 0.2, 0.3], N).astype(np.float32),
        "id": 2**53 + np.arange(N),
        "u": np.where(_rng.random(N) < 0.3, np.nan, _rng.normal(size=N)),
        "tag": _rng.choice(["p", "q", None], N),
    }
)
T = TABLE
RECENT_OHIO = (T.year >= 2020) & (T.state == "OH")
CASES = {
    "(year >= 2020) & (state == 'OH')": RECENT_OHIO,
    "year >= 2020 & state == 'OH'": RECENT_OHIO,
    "year>=2020 AND\nstate = 'OH'": RECENT_OHIO,
    '2020 <= year && !(state <> "OH")': RECENT_OHIO,
    "not (year < 2020 or state != 'OH')": RECENT_OHIO,
    "year == 2018 | year == 2022 & flag": (T.year == 2018) | ((T.year == 2022) & T.flag),
    "2019 < year <= 2021": T.year.between(2020, 2021),
    "state in ['OH', 'OR']": T.state.isin(["OH", "OR"]),
    "state %in% c('OH', 'a & b')": T.state.isin(["OH", "a & b"]),
    "state NOT IN ('OH')": T.state != "OH",
    "~state == 'OH'": T.state != "OH",
    "year not in (2019, 2021)": ~T.year.isin([2019, 2021]),
    "state == home": T.state == T.home,
    "flag": T.flag,
    "~flag": ~T.flag,
    "flag == TRUE": T.flag,
    "x > -0.5": T.x > -0.5,
    "x > 1 / 4": T.x > 0.25,
    "(x > 0 & flag) + (year > 2020) >= 1": ((T.x > 0) & T.flag) | (T.year > 2020),
    "log(x) < 0": (T.x > 0) & (T.x < 1),
    "abs(scale(x, ddof=0)) < 1": (T.x - T.x.mean()).abs() < T.x.std(ddof=0),
    "center(u) > 0": T.u > T.u.mean(),
    "day >= '2020-02-01'": T.day >= "2020-02-01",
    "'2020-01-15' < day < '2020-02-01 12:00'": T.day.between("2020-01-16", "2020-02-01"),
    f"day == '{T.day[0]:%Y-%m-%dT%H:%M:%S}'": T.day == T.day[0],
    "month(day) in [1, 3]": T.day.dt.month != 2,
    "day > due": T.day > T.due,
    "`unit price` <= 0.2": T["unit price"] < 0.25,
    "`unit price` in [0.1, 0.3]": (T["unit price"] - 0.2).abs() > 0.05,
    f"id > {2**53 + 100}": T.index > 100,
    f"id in [{2**53 + 1}, {2**53 + 5}]": T.index.isin([1, 5]),
    "u != 0": T.u.notna(),
    "not u > 0": T.u <= 0,
    "u > 0 or flag": (T.u > 0) | T.flag,
    "isna(u) or u < x": T.u.isna() | (T.u < T.x),
    "u IS NOT NULL": T.u.notna(),
    "isfinite(1 / (year - 2020))": T.year != 2020,
    "tag != 'p'": T.tag == "q",
    "tag == ''": T.tag.isna(),
}


def passing(data, where):
    return kr.select(data, 10**6, formula="~ x", where=where).rows


@pytest.mark.parametrize("kind", [*KINDS, "categorical"])
def test_conditions_pass_the_same_rows_from_every_container(kind, tmp_path):
    coded = dict.fromkeys(["state", "home", "year", "tag"], "category")
    data = T.astype(coded) if kind == "categorical" else as_kind(T, kind, tmp_path)
    for where, expected in CASES.items():
        assert_array_equal(passing(data, where), np.flatnonzero(expected), where)


_tests = st.sampled_from(["u > 0", "u <= x", "tag = 'p'", "tag <> 'q'", "year IN (2019, 2020)"])
_conditions = st.recursive(
    _tests | st.just("u IS NULL"),
    lambda own: (
        st.builds("NOT ({})".format, own)
        | st.builds("({}) AND ({})".format, own, own)
        | st.builds("{} OR {}".format, own, own)
    ),
    max_leaves=5,
)


@given(_conditions)
def test_missing_values_follow_the_logic_of_sql(condition):
    frame = pl.from_pandas(T[["x", "u", "tag", "year"]])
    truth = frame.select(pl.sql_expr(condition)).to_series()
    if not truth.any():
        with pytest.raises(kr.DataError, match="None of the 240 rows meets"):
            passing(frame, condition)
        return
    picked = kr.select(frame, 10**6, formula="~ x", where=condition)
    assert_array_equal(picked.rows, truth.arg_true())
    assert picked.counts.dropped.get("missing a value in where", 0) == truth.null_count()


def test_times_are_compared_on_their_own_clock_unless_an_offset_is_given(tmp_path):
    times = pd.date_range("2020-01-01", periods=N, freq="h", tz="America/New_York")
    for kind in ("pandas", "csv"):
        data = as_kind(T.assign(at=times), kind, tmp_path)
        assert passing(data, "at >= '2020-01-02'")[0] == 24
        assert passing(data, "at >= '2020-01-02T00:00Z'")[0] == 19


def test_dates_in_another_format_are_compared_as_dates(tmp_path):
    data = as_kind(T.assign(day=T.day.dt.strftime("%d.%m.%Y")), "csv", tmp_path)
    assert_array_equal(passing(data, "day < '2020-02-01'"), np.flatnonzero(T.day < "2020-02-01"))


@pytest.mark.parametrize(
    ("kind", "first"),
    [("pandas", 2**60), ("csv", 2**60), ("pandas", 2**63 + 2**60), ("parquet", 2**63 + 2**60)],
)
def test_arithmetic_on_long_ids_keeps_their_last_digits(kind, first, tmp_path):
    ids = [first + at for at in range(60)]
    frame = pd.DataFrame({"id": pd.array(np.array([*ids, first])), "x": np.sin(np.arange(61))})
    frame.loc[60, "id"] = pd.NA
    data = as_kind(frame, kind, tmp_path)
    for where, passes in {
        "id % 10 == 3": lambda own: own % 10 == 3,
        "id // 10 % 2 != 1": lambda own: own // 10 % 2 != 1,
        f"id in [{ids[1]}, {ids[7]}, 0.5, -1]": lambda own: own in (ids[1], ids[7]),
    }.items():
        expected = [at for at, own in enumerate(ids) if passes(own)]
        assert kr.select(data, 61, formula="~ x", where=where).rows.tolist() == expected
    fit = kr.fit(data, f"x ~ I(id == {ids[5]})", cov_type="classical")
    assert fit.nobs == 60 and fit.params.sum() == pytest.approx(np.sin(5))


def test_ids_that_a_text_file_gives_as_floats_are_matched_only_as_text(tmp_path):
    ids = [10**19 + at for at in range(9)]
    data = as_kind(pd.DataFrame({"id": ids, "x": range(9)}), "csv", tmp_path)
    for where in ("id % 10 == 3", f"id == {ids[3]}", f"id not in [1, {ids[3]}]"):
        with pytest.raises(kr.DataError, match="lost the last digits"):
            kr.select(data, 9, formula="~ x", where=where)
    found = kr.select(data, 9, formula="~ x", where=f"id in ['{ids[3]}', '{ids[4]}']")
    assert found.rows.tolist() == [3, 4]


def test_codes_in_a_text_file_keep_their_zeros(tmp_path):
    data = as_kind(T.assign(zip=np.where(T.flag, "01234", "1234")), "csv", tmp_path)
    assert_array_equal(passing(data, "zip == '01234'"), np.flatnonzero(T.flag))


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("yaer > 2020", "no column 'yaer'.*Did you mean 'year'"),
        ("state == OH", "put it in quotes: 'OH'"),
        ("state == 'Oh'", "None of the 240 rows meets.*Did you mean 'OH'"),
        ("u > 100", r"None of the 240 rows meets.*\d+ lack a value"),
        ("year", "true or false, but column 'year' holds 20"),
        ("state", "true or false, but column 'state' holds text"),
        ("year == 2019 | 2020", "2020 does not test a column"),
        ("state == 'OH' or 'PA'", "several values go in a list"),
        ("'year' > 2020", "A name takes no quotes"),
        ("year == '2020'", "gives numbers"),
        ("state == 3", "holds text, so write 3 in quotes"),
        ("state > 'M'", "< and > do not apply"),
        ("day > '1/2/2020'", "a date like '2024-12-31'"),
        ("day > '2020-13-45'", "2020-13-45"),
        ("day > 2020", "holds dates"),
        ("day > 2020-10-10", "holds dates"),
        ("day > 2020-01-01", "text and dates in quotes"),
        ("state in ['OH', 1]", "a list of numbers or of quoted text"),
        ("state in []", "a list of numbers or of quoted text"),
        ("poly(x, 2) > 0", "not a value to test"),
        ("x > mean(x)", r"center\(x\)"),
        ("x.isna()", r"isna\(x\)"),
        ("state.isin(['OH'])", r"in \["),
        ("__import__('os').getpid() > 0", "not a function that is allowed"),
        ("(x > 0", "Cannot read the condition"),
        ("x > 0 # and flag", "Cannot read the condition"),
        ("", "Cannot read the condition"),
        ("not " * 100 + "flag", "nest up to"),
        (["x > 0", "flag"], "one condition as text"),
        (pl.col("x") > 0, "one condition as text"),
        (np.arange(N), "true or false"),
        (np.ones(3, bool), "Lengths differ"),
    ],
    ids=lambda own: str(own)[:30],
)
def test_a_condition_that_cannot_be_used_says_why(where, message):
    with pytest.raises(kr.KeyrowsError, match=message):
        passing(T, where)


@pytest.mark.parametrize("where", ["state != 'Oh'", "state in ['PA', 'Oh']"])
def test_a_label_that_no_row_has_is_a_doubt(where):
    with pytest.warns(kr.KeyrowsWarning, match="No row has 'Oh'.*Did you mean 'OH'"):
        assert "No row has 'Oh'" in kr.fit(T, "x ~ year", where=where).notes[0]


@given(st.lists(st.booleans(), min_size=1, max_size=300), st.integers(0, 300))
def test_a_set_of_rows_numbers_them_both_ways(flags, cut):
    mask, cut = np.array(flags), min(cut, len(flags))
    rows = RowSet([Bits.of(cut, mask[cut:]), Bits.of(0, mask[:cut])], len(mask))
    members = np.flatnonzero(mask)
    assert_array_equal(rows.rows(np.arange(len(rows))), members)
    assert_array_equal(rows.ranks(members), np.arange(len(members)))
    assert_array_equal(rows.holds(np.arange(len(mask))), mask)
    assert_array_equal(rows.bits.part(cut, len(mask) - cut).mask(), mask[cut:])
