"""A worksheet that people have had their hands on gives the right fit, or says what is wrong."""

import warnings

import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from containers import KINDS, as_kind, assert_same_fit, sample
from numpy.testing import assert_allclose, assert_array_equal

import keyrows as kr
from keyrows.sources.stored_values import as_cells
from keyrows.storage.worksheet_guard import checksum

pytestmark = pytest.mark.filterwarnings("error::keyrows.KeyrowsWarning")

FULL = sample(2000).assign(w=lambda frame: np.exp(frame.c))
POOL = FULL.drop(columns="y")
FORMULA = "y ~ a + b + g"
ENDINGS = ["csv", "xlsx", "parquet"]


def choose(k=100, data=POOL, formula=FORMULA, **options):
    return kr.select(data, k, formula=formula, **options)


def measure(sheet, y=FULL.y):
    return sheet.assign(y=y.to_numpy()[sheet._row])


def filled(k=100, **options):
    return measure(choose(k, **options).worksheet().to_pandas())


def read(path):
    return getattr(pd, "read_" + {".xlsx": "excel"}.get(path.suffix, path.suffix[1:]))(path)


def save(sheet, path):
    getattr(sheet, "to_" + {".xlsx": "excel"}.get(path.suffix, path.suffix[1:]))(path, index=False)
    return path


def by_hand(sheet, formula=FORMULA, table=FULL, **options):
    """The weighted fit on the table's own rows, with no worksheet involved."""
    weights = sheet._weight.to_numpy()
    return kr.fit(table.iloc[sheet._row], formula, sampling_weights=weights, **options)


def test_transforms_are_learnt_with_the_weights():
    x = np.random.default_rng(0).lognormal(size=4000)
    table = pd.DataFrame({"x": x, "y": 3 * x + np.sin(np.arange(4000))})
    sheet = choose(300, table, "y ~ x").worksheet().to_pandas()
    assert sheet.x.std() > 1.5 * table.x.std()
    slope = kr.fit(sheet, "y ~ scale(x)").params.iloc[1]
    assert slope == pytest.approx(kr.fit(table, "y ~ scale(x)").params.iloc[1], rel=0.05)


@pytest.mark.parametrize("method", ["spread", "lev"])
@pytest.mark.parametrize("survey", [None, "w"])
def test_each_weight_is_applied_once(method, survey):
    options = {"method": method, "sampling_weights": survey}
    picked, expected = choose(400, **options), kr.fit(FULL, FORMULA, 400, **options)
    table, sheet = measure(picked.table()), measure(picked.worksheet().to_pandas())
    assert_array_equal(table._row, picked.rows)
    assert (len(sheet) < len(table)) == (method == "lev")
    assert table._weight.sum() == pytest.approx(sheet._weight.sum())
    for data, given in [
        (table, {}),
        (table, {"sampling_weights": picked.weights}),
        (table, {"weights": picked.weights}),
        (sheet, {"sampling_weights": "_weight"}),
        (sheet, {"sampling_weights": survey}),
        (sheet, {"sampling_weights": sheet._weight / sheet._weight.mean()}),
    ]:
        assert_same_fit(kr.fit(data, FORMULA, **given), expected)


def test_sampling_weights_that_select_never_saw_are_refused():
    with pytest.raises(kr.OptionError, match="multiply _weight by them"):
        kr.fit(filled(), FORMULA, sampling_weights="w")


@pytest.mark.parametrize(
    "options", [{"weights": "w"}, {"frequency_weights": "k"}, {"clusters": "site"}]
)
def test_other_weights_and_clusters_go_with_a_sheet(tmp_path, options):
    table = FULL.assign(site=np.arange(2000) % 40)
    choose(data=table, **{} if "clusters" in options else options).write(path := tmp_path / "s.csv")
    assert_same_fit(kr.fit(path, FORMULA, **options), kr.fit(table, FORMULA, 100, **options))


def test_a_logistic_fit_on_labels_and_its_saved_model(tmp_path):
    y = pd.Series(np.where(FULL.y + 3 * FULL.c > 5, "yes", "no"))
    sheet = measure(choose(200).worksheet().to_pandas(), y)
    fit = kr.fit(save(sheet, tmp_path / "s.xlsx"), FORMULA, family="binomial")
    assert_same_fit(fit, by_hand(sheet, table=FULL.assign(y=y), family="binomial"), rtol=1e-6)
    fit.save(tmp_path / "model.json")
    assert_array_equal(kr.load(tmp_path / "model.json").predict(POOL), fit.predict(POOL))


@pytest.mark.parametrize("kind", [*KINDS, "dask"])
def test_every_source_gives_the_same_sheet_and_reads_it(tmp_path, kind):
    def held(frame, name):
        if kind == "dask":
            return dd.from_pandas(frame, npartitions=3)
        return as_kind(frame, kind, tmp_path, name)

    expected = filled()
    choose(data=held(POOL, "pool")).write(tmp_path / "s.csv")
    sheet = measure(read(tmp_path / "s.csv"))
    pd.testing.assert_frame_equal(sheet, expected, check_dtype=False)
    assert_same_fit(kr.fit(held(sheet, "sheet"), FORMULA), by_hand(expected))
    with pytest.raises(kr.DataError, match="measured="):
        kr.fit(held(pd.concat([sheet, sheet], ignore_index=True), "twice"), FORMULA)


def test_rows_chosen_from_a_sheet_point_into_the_first_table(tmp_path):
    first = save(filled(400), tmp_path / "first.csv")
    second = choose(100, first).worksheet().to_pandas()
    assert_allclose(second.a, FULL.a[second._row])
    assert second._weight.sum() == pytest.approx(2000, rel=0.15)
    assert second._draw[0].startswith("100 of 2000 ")
    assert_same_fit(kr.fit(second, FORMULA), kr.fit(first, FORMULA, 100))
    kr.fit(first, FORMULA).predict_to(tmp_path / "p.parquet", first, keep=["_row"])
    assert_array_equal(read(tmp_path / "p.parquet")._row, read(first)._row)


def as_released(sheet):
    return sheet.drop(columns="_draw")


STACKS = {
    "twice": lambda: [filled(), filled()],
    "twice, then trimmed": lambda: [filled()[:40], filled()[:40]],
    "another k": lambda: [filled(), filled(150)],
    "another seed": lambda: [filled(10), filled(10, seed=1)],
    "optimal on spread": lambda: [filled(), filled(method="optimal")],
    "pasted under": lambda: [filled(), FULL[:5]],
    "pasted with rows": lambda: [filled(), FULL[:5].assign(_row=range(5))],
    "pasted under optimal": lambda: [filled(method="optimal"), FULL[:5]],
    "table twice": lambda: [measure(choose(400, method="lev").table())] * 2,
    "released twice": lambda: [as_released(filled())] * 2,
    "released methods": lambda: [as_released(filled(method=m)) for m in ("spread", "optimal")],
}


@pytest.mark.parametrize("stack", STACKS)
def test_stacked_sheets_are_an_error_that_shows_measured(tmp_path, stack):
    with pytest.raises(kr.DataError, match="measured="):
        kr.fit(save(pd.concat(STACKS[stack]()), tmp_path / "s.csv"), FORMULA)


def test_a_sheet_may_come_back_in_parts_or_with_replicates(tmp_path):
    sheet = filled()
    parts = [save(sheet[60:], tmp_path / "b.csv"), save(sheet[:60], tmp_path / "a.csv")]
    assert_same_fit(kr.fit(parts, FORMULA), by_hand(sheet))
    twice = pd.concat([sheet, sheet.assign(y=sheet.y + 1)])
    assert kr.fit(twice, FORMULA, clusters="_row").nobs == 200


@pytest.mark.parametrize("method", ["spread", "optimal"])
def test_deleted_lines_are_warned_of_as_blanks_are(method):
    sheet = filled(method=method)
    with_empty_lines = sheet[:90].reindex(range(95))
    with_empty_lines.loc[:4, "y"] = np.nan
    for data in (sheet[:85], sheet.assign(y=sheet.y[:85]), with_empty_lines):
        with pytest.warns(kr.KeyrowsWarning, match="^15 of the 100 chosen rows have no response"):
            assert kr.fit(data, FORMULA).nobs == 85


def test_the_top_of_a_sheet_is_a_fair_sample():
    rows = filled(400)._row
    assert abs(np.corrcoef(rows, np.arange(400))[0, 1]) < 0.15
    assert (rows[:300] >= 1500).mean() == pytest.approx(0.25, abs=0.06)
    every = [choose(2000, seed=seed).worksheet()["_row"].to_pylist() for seed in (0, 0, 1)]
    assert every[0] == every[1] != every[2]


def test_the_weights_outlive_r_and_the_other_marks():
    sheet = filled()[["a", "b", "g", "y", "_row", "_method", "_weight", "_draw"]]
    expected = by_hand(sheet)
    from_r = sheet.rename(columns=lambda name: f"X{name}" if name[0] == "_" else name)
    for data in (from_r, from_r.drop(columns="X_draw"), sheet.drop(columns=["_row", "_method"])):
        assert_same_fit(kr.fit(data, "y ~ ."), expected)
    alone = sheet.drop(columns=["_row", "_method", "_draw"])
    with pytest.raises(kr.OptionError, match="sampling_weights='_weight'"):
        kr.fit(alone, "y ~ .")
    assert_same_fit(kr.fit(alone, "y ~ .", sampling_weights="_weight"), expected)
    with pytest.raises(kr.DataError, match="Restore the column _weight"):
        kr.fit(sheet.drop(columns=["_row", "_method", "_weight"]), "y ~ .")


@pytest.mark.parametrize("kind", ["pandas", "csv"])
def test_a_table_may_have_its_own_column_of_that_name(tmp_path, kind):
    for own, formula in [(FULL.w, "y ~ a + {}"), (FULL.b, "y ~ ."), (FULL.g, "y ~ .")]:
        table = FULL[["a", "y"]].assign(_weight=own)
        fit = kr.fit(as_kind(table, kind, tmp_path), formula.format("_weight"))
        plain = kr.fit(table.rename(columns={"_weight": "z"}), formula.format("z"))
        assert_allclose(fit.params, plain.params)
    sheet = choose(data=table, formula="y ~ a").table()
    assert_array_equal(sheet._weight_of_table, FULL.g[sheet._row])


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_sheet_that_was_typed_into_is_not_replaced_unasked(tmp_path, ending):
    path = save(FULL[:5], tmp_path / f"sheet.{ending}")
    odd = POOL.assign(
        day=pd.date_range("2020", periods=2000, freq="12h"),
        note=["=1", "NA", " x", "007"] * 500,
        flag=POOL.b > 0,
        short=POOL.b.astype("float32"),
        id=2**60 + POOL.index,
    )
    choose(data=odd).write(path)
    choose(50).write(path)
    choose(60, FULL).write(path)
    untouched = read(path)
    for change in ({"remark": "bent"}, {"y": untouched.y.mask(untouched.index == 3, 1.0)}):
        before = save(untouched.assign(**change), path).read_bytes()
        fit = kr.fit(FULL, FORMULA)
        for write in (choose().write, fit.write, kr.Simulation(9, 2).write):
            with pytest.raises(kr.FileError, match="--overwrite"):
                write(path)
        with pytest.raises(kr.FileError, match="--overwrite"):
            fit.predict_to(path, POOL)
        assert path.read_bytes() == before
    choose().write(path, overwrite=True)
    assert len(read(path)) == 100


def test_other_traces_of_people_also_protect_a_sheet(tmp_path):
    choose().write(book_path := tmp_path / "s.xlsx")
    book = openpyxl.load_workbook(book_path)
    book.create_sheet("results").append([17, 2.5])
    book.save(book_path)
    filled().assign(g="é").to_csv(tmp_path / "windows.csv", sep=";", encoding="cp1252")
    save(as_released(filled()), tmp_path / "released.csv")
    for name in ("s.xlsx", "windows.csv", "released.csv"):
        with pytest.raises(kr.FileError, match="--overwrite"):
            choose().write(tmp_path / name)
    choose().write(save(as_released(filled()).drop(columns="y"), tmp_path / "untouched.csv"))


@pytest.mark.parametrize("kind", ["pandas", "csv"])
def test_a_factor_that_the_rows_were_not_chosen_for(tmp_path, kind):
    table = FULL.assign(g=FULL.g.mask(FULL.index.isin([7, 8]), "a"))
    sheet = filled(data=as_kind(table, kind, tmp_path), formula="y ~ a")
    assert "a" not in set(sheet.g)
    with pytest.warns(kr.KeyrowsWarning, match="levels of g, so its reference here, 'p'"):
        kr.fit(sheet, "y ~ a + g")
    # These lack no level, were added by people, or have a stated reference.
    kr.fit(sheet.assign(lab=["s", "t"] * 50), "y ~ h + C(k) + lab + C(g, levels=['q', 'p', 'r'])")
    assert "g[T.p]" in kr.fit(filled(data=table), FORMULA, cov_type="HC1").params


FACTORS = {
    "ordered": pd.Categorical(FULL.g + ' "x", y/z', [f'{g} "x", y/z' for g in "rpq"], ordered=True),
    "ordered numbers": pd.Categorical(FULL.k, [3, 1, 2], ordered=True),
    "categorical numbers": pd.Categorical(FULL.k * 10),
    "codes": pd.Categorical(FULL.k.map({1: "007", 2: "7", 3: "3+"})),
    "NA": FULL.g.map({"p": "NA", "q": "US", "r": "DE"}),
    "NA and None": FULL.g.map({"p": "NA", "q": "None", "r": "some"}),
}


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
@pytest.mark.parametrize("factor", FACTORS)
def test_a_factor_is_the_same_in_a_format_without_types(tmp_path, factor, ending):
    table, path = FULL.assign(g=FACTORS[factor]), tmp_path / f"s.{ending}"
    expected = kr.fit(table, FORMULA, 100)
    choose(data=table).write(path)
    assert_same_fit(fit := kr.fit(path, FORMULA), expected)
    assert_allclose(fit.predict(path), expected.predict(table)[read(path)._row])
    assert_same_fit(kr.fit(read(path)[::-1], FORMULA), expected)
    choose(data=path).write(again := tmp_path / "again.csv")
    assert_same_fit(kr.fit(again, FORMULA), expected)


def test_a_label_like_na_is_told_from_a_missing_one(tmp_path):
    table = FULL.assign(h=FULL.g.map({"p": "NA", "q": "US", "r": "DE"}).mask(FULL.c > 0.8))
    picked = choose(data=table)
    picked.write(path := tmp_path / "s.csv")
    with warnings.catch_warnings(action="ignore"):
        assert_same_fit(kr.fit(path, "y ~ h"), by_hand(picked.table(), "y ~ h", table))


@pytest.mark.parametrize("rename", [str.upper, lambda name: name.lstrip("_").title()])
def test_renamed_marks_are_refused(rename):
    sheet = filled().rename(columns=lambda name: rename(name) if name[0] == "_" else name)
    with pytest.raises(kr.DataError, match="Restore the names"):
        kr.fit(sheet, FORMULA)
    assert kr.fit(FULL.assign(draw="3 of 5"), FORMULA).nobs == len(FULL)


def test_a_draw_cell_may_lose_its_spaces_but_not_its_words():
    sheet = filled()
    spaced, edited, first = sheet.copy(), sheet.copy(), sheet.index[0]
    spaced.loc[first, "_draw"] = sheet["_draw"][first].replace(" ", "\N{NO-BREAK SPACE}")
    edited.loc[first, "_draw"] = "done"
    known = kr.fit(POOL, FORMULA, measured=sheet).params
    assert kr.fit(POOL, FORMULA, measured=spaced).params.equals(known)
    with pytest.raises(kr.DataError, match="_draw was edited"):
        kr.fit(POOL, FORMULA, measured=edited)


def test_a_sheet_that_was_trimmed_to_its_responses_is_not_replaced(tmp_path):
    path = save(filled()[["_row", "y"]], tmp_path / "sheet.csv")
    for write in (choose().write, kr.fit(FULL, FORMULA).save):
        with pytest.raises(kr.FileError, match="--overwrite"):
            write(path)


def test_a_sheet_that_agrees_with_the_table_costs_no_pass(tmp_path, monkeypatch):
    POOL.to_parquet(path := tmp_path / "pool.parquet")
    sheet = filled()
    with pytest.raises(kr.DataError, match="differs from the table"):
        choose(data=path, measured=sheet.assign(b=-sheet.b))
    monkeypatch.delattr("keyrows.storage.worksheet_filled.require_same_rows")
    assert len(choose(data=path, measured=sheet)) == 200


@pytest.mark.parametrize(
    "cells",
    [
        [0.1, -0.0, 1e-300, 1234567890123456.0, None, -2.5e10],
        [1.0, np.nan, 3.0],
        [1.5, np.inf, 1e300],
        [-(2**53) + 1, 0, 7, None],
        [-(2**63), 2**60 + 1],
        pa.nulls(3, pa.float64()),
    ],
)
def test_numbers_have_the_checksum_of_their_text(cells):
    column = pa.array(cells)
    assert checksum(pa.table({"a": column})) == checksum(pa.table({"a": as_cells("a", column)}))
