"""With `where`, every result is that of the table filtered beforehand, in the table's numbers."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from containers import KINDS, as_kind, assert_same_fit, reference, sample
from numpy.testing import assert_allclose, assert_array_equal
from studied import FORMULA, filled, population

import keyrows as kr
from keyrows.sources import filtered

TABLE = sample(1500).assign(firm=np.arange(1500) % 40, event=lambda own: own.y > 5)
WHERE, PASSES = "c > -0.2 and g != 'p'", (TABLE.c > -0.2) & (TABLE.g != "p")
BEFORE, NUMBERS = TABLE[PASSES].reset_index(drop=True), np.flatnonzero(PASSES)
TERMS = "y ~ scale(a) + poly(b, 2) + g"


@pytest.fixture(params=["held", "streamed"])
def both_ways(request, monkeypatch, small_blocks):
    if request.param == "streamed":
        small_blocks(200)
        monkeypatch.setattr(filtered, "MEMORY_BYTES", 0)
        monkeypatch.setattr(filtered, "_PIECE_CELLS", 500)


@pytest.mark.usefixtures("both_ways")
@pytest.mark.parametrize("kind", [*KINDS, "dask"])
def test_every_source_gives_the_fit_and_the_rows_of_the_filtered_table(kind, tmp_path):
    data = dd.from_pandas(TABLE, 4) if kind == "dask" else as_kind(TABLE, kind, tmp_path)
    assert_same_fit(kr.fit(data, TERMS, where=WHERE, cov_type="HC3"), reference(TERMS, BEFORE))
    fit, expected = kr.fit(data, TERMS, 100, where=WHERE), kr.fit(BEFORE, TERMS, 100)
    assert_same_fit(fit, expected)
    assert_array_equal(fit.selection.rows, NUMBERS[expected.selection.rows])
    lines = fit.selection.table()
    assert_array_equal(lines["_row"], fit.selection.rows)
    assert_allclose(lines.y, TABLE.y[fit.selection.rows])


@pytest.mark.usefixtures("both_ways")
@pytest.mark.filterwarnings("ignore:The fit check failed")
@pytest.mark.parametrize(
    "options",
    [
        {"weights": "a"},
        {"sampling_weights": "a", "k": 150},
        {"frequency_weights": "k"},
        {"clusters": ["firm", "k"]},
        {"quantile": 0.7},
        {"family": "gamma", "k": 200, "formula": "exp(y / 5) ~ a + g"},
        {"family": "binomial", "formula": "event ~ a + g"},
        {"family": "binomial", "formula": "event ~ a + g", "k": 200, "method": "iboss"},
        {"k": 100, "method": "iboss"},
        {"k": 100, "method": "lev", "main_effects": True, "formula": "y ~ a * b"},
        {"k": 100, "refine": True},
        {"screen": True, "formula": "y ~ . - event"},
    ],
    ids=str,
)
def test_every_option_gives_the_fit_of_the_filtered_table(options):
    options = {"formula": TERMS} | options
    assert_same_fit(kr.fit(TABLE, where=WHERE, **options), kr.fit(BEFORE, **options), 1e-6)


@pytest.mark.usefixtures("both_ways")
@pytest.mark.parametrize("kind", ["C", "F", "dask", "npy"])
def test_arrays_are_filtered_with_the_values_beside_them(kind, tmp_path):
    X, y, w = TABLE[["a", "b", "c"]].to_numpy(), TABLE.y.to_numpy(), TABLE.a.to_numpy()
    np.save(path := tmp_path / "x.npy", X)
    data = {"C": X.copy("C"), "F": X.copy("F"), "dask": da.from_array(X, 400), "npy": path}[kind]
    for where, kept in [
        ("x2 > 0", X[:, 2] > 0),
        *((own, own) for own in (y > 4, TABLE.index > 99)),
    ]:
        fit = kr.fit(data, y, weights=w, where=where)
        assert_same_fit(fit, kr.fit(X[kept], y[kept], weights=w[kept]))
    assert_allclose(fit.predict(X[:5]), fit.params.iloc[0] + X[:5] @ fit.params.iloc[1:])


@pytest.mark.parametrize("kind", ["pandas", "parquet", "csv"])
def test_a_fault_in_a_row_that_does_not_pass_is_no_error(kind, tmp_path):
    frame = sample(12_000).assign(w=1.0, answer=lambda own: np.where(own.y > 5, "yes", "no"))
    out = frame.c < 0.5
    frame.loc[out, ["a", "b", "w", "answer"]] = [0.0, np.inf, -1.0, "refused"]
    frame.loc[out, "g"] = [f"id{at}" for at in range(out.sum())]
    options = {"formula": "answer ~ log(a) + b + g", "family": "binomial", "weights": "w"}
    fit = kr.fit(as_kind(frame, kind, tmp_path), where="c >= 0.5", **options)
    assert_same_fit(fit, kr.fit(frame[~out], **options), 1e-6)
    assert not fit.notes


def test_a_fault_in_a_row_that_passes_has_its_number_in_the_table():
    frame, row = TABLE.copy(), NUMBERS[300]
    frame.loc[row, ["b", "k"]] = [np.inf, -1]
    with pytest.raises(kr.DataError, match=f"the first is row {row} "):
        kr.fit(frame, "y ~ b", where=WHERE)
    with pytest.raises(kr.DataError, match=f"the first is row {row} "):
        kr.fit(frame, "k ~ a", family="poisson", where=WHERE)


def test_excluded_rows_are_counted_apart_and_raise_no_alarm(tmp_path):
    frame = TABLE.copy()
    frame.loc[:9, "c"], frame.loc[10:14, ["a", "c"]] = np.nan, [np.nan, 1.0]
    fit, excluded = kr.fit(frame, "y ~ a", where="c > 0.8"), int((frame.c <= 0.8).sum())
    assert fit.counts.read == 1500
    assert fit.counts.dropped == {
        "excluded by where": excluded,
        "missing a value in where": 10,
        "missing a": 5,
    }
    assert f"1,500 read, {excluded:,} excluded by where, 15 dropped" in str(fit.summary())
    fit.save(path := tmp_path / "model.json")
    loaded = kr.load(path)
    assert str(loaded.summary()) == str(fit.summary())
    assert loaded.to_dict()["where"] == "c > 0.8"
    assert_allclose(loaded.predict(TABLE[["a"]]), fit.params.iloc[0] + fit.params.a * TABLE.a)


def test_screen_plan_and_compare_are_those_of_the_filtered_table():
    counted = f"{len(BEFORE)} of the 1,500 rows meet the condition {WHERE}."
    screening = kr.screen(TABLE, "y ~ . - event", where=WHERE)
    assert screening.votes.equals(kr.screen(BEFORE, "y ~ . - event").votes)
    plan = kr.plan(TABLE, "~ a + g", 100, sd=1, where=WHERE)
    assert_allclose(plan.table.std_error, kr.plan(BEFORE, "~ a + g", 100, sd=1).table.std_error)
    options = {"formula": TERMS, "k": 60, "methods": ["iboss", "spread"], "repeats": 2}
    found, expected = kr.compare(TABLE, where=WHERE, **options), kr.compare(BEFORE, **options)
    pd.testing.assert_frame_equal(*(own.runs.drop(columns="seconds") for own in (found, expected)))
    assert all(counted in own.notes for own in (screening, plan, found))


def test_a_simulation_is_scored_on_fresh_rows_that_pass():
    found = kr.compare(kr.Simulation(20_000, 3), k=500, methods="spread", repeats=2, where="x0 > 0")
    assert found.runs.rows.max() < 11_000
    assert found.runs.excess_error.max() < 0.1


def test_chosen_rows_can_be_had_after_the_tested_column_is_filled_in():
    frame = TABLE.assign(y=TABLE.y.mask(PASSES))
    picked = kr.select(frame, 50, formula="y ~ a", where="isna(y)")
    frame.loc[picked.rows, "y"] = 1.0
    assert (picked.table().y == 1).all()
    assert picked.efficiency() == kr.select(BEFORE, 50, formula="y ~ a").efficiency()


@pytest.mark.parametrize("proxy", [None, "guess"])
def test_a_study_in_rounds_is_that_of_the_filtered_table(proxy, tmp_path):
    frame = population()
    fits = []
    for table, where in [(frame, "noise > 0"), (frame[frame.noise > 0], None)]:
        pool, options = table.drop(columns="y"), {"proxy": proxy, "where": where}
        sheet = None
        for k in (100, 150):
            picked = kr.select(pool, k, formula=FORMULA, measured=sheet, **options)
            filled(picked, table).to_csv(sheet := tmp_path / f"{k}.csv", index=False)
        assert len(picked.new_rows) == 150
        fits.append((kr.fit(pool, FORMULA, measured=sheet, **options), kr.fit(sheet, FORMULA)))
    for found, expected in zip(*fits, strict=True):
        assert_same_fit(found, expected, 1e-6)
    assert "chosen with where='noise > 0'" in " ".join(fits[0][1].notes)


def test_a_sheet_stands_only_for_the_rows_that_it_was_drawn_from():
    frame = population()
    sheet = filled(kr.select(frame, 200, formula=FORMULA, where="noise > 0"), frame)
    for wider in (None, "noise > -1"):
        with pytest.raises(kr.OptionError, match="chosen with where='noise > 0'"):
            kr.fit(frame, FORMULA, measured=sheet, proxy="guess", where=wider)
    assert kr.fit(frame, FORMULA, measured=sheet, where=frame.noise > 0).nobs == 200
    again = filled(kr.select(sheet, 80, formula=FORMULA, where="dose < 1"), frame)
    assert_allclose(again.dose, frame.dose[again["_row"]])
    with pytest.raises(kr.OptionError, match=r"\(noise > 0\) and \(dose < 1\)"):
        kr.fit(frame, FORMULA, measured=again, where="noise > 0")


def test_a_sheet_serves_a_part_of_its_table():
    frame, where = population(), "site != 'c'"
    sheet = filled(kr.select(frame, 300, formula=FORMULA), frame)
    inside = sheet.site != "c"
    sheet.loc[~inside, "y"] = np.inf
    part = sheet[inside].assign(site=lambda own: own.site.astype(str))
    expected = reference(FORMULA, part, part["_weight"]).params
    assert_allclose(kr.fit(sheet, FORMULA, where=where).params, expected)
    assert_allclose(kr.fit(frame, FORMULA, measured=sheet, where=where).params, expected)
    more = kr.select(frame, 100, formula=FORMULA, measured=sheet, where=where)
    lines = more.worksheet().to_pandas()
    assert len(lines) == 400
    assert_array_equal(lines["_weight"] == 0, lines.site == "c")
    assert_allclose(lines["_weight"].sum(), (frame.site != "c").sum(), rtol=0.1)
