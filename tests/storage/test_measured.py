"""Earlier measurements are read back, checked against their table, and carried on."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from containers import sample
from numpy.testing import assert_allclose, assert_array_equal

import keyrows as kr
from keyrows.engines.threads import Threads
from keyrows.sources.opening import open_source
from keyrows.storage.measured import read_measured

pytestmark = pytest.mark.filterwarnings("error::keyrows.KeyrowsWarning")

FULL = sample(1000)
POOL = FULL.drop(columns="y")


def choose(k=100, data=POOL, **options):
    return kr.select(data, k, formula="y ~ a + b + g", **options)


def measure(sheet):
    return sheet.assign(y=FULL.y.to_numpy()[sheet._row])


def filled(k=100, **options):
    return measure(choose(k, **options).worksheet().to_pandas())


def read(measured, pool=POOL, **options):
    source, predictors = open_source(pool), ["a", "b", "g"]
    found = read_measured(
        measured, ["y"], source, len(pool), Threads(1), predictors=predictors, **options
    )
    found.compare_with_table()
    return found


SHEET = filled()
SORTED = SHEET.sort_values("_row")
FORMS = {
    "as written": SHEET,
    "released": SHEET.drop(columns="_draw"),
    "from R": SHEET.rename(columns=lambda name: f"X{name}" if name[0] == "_" else name),
    "rounded": SHEET.round({"a": 2, "b": 1}),
    "doubled": pd.concat([SHEET, SHEET]),
    "twice": [SHEET, SHEET],
    "in parts": [SHEET[40:], SHEET[:40]],
    "results apart": [SHEET.assign(y=np.nan), SHEET[["_row", "y"]]],
    "empty lines": SHEET.reindex(range(105)),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_row_counts_once(form):
    measured = read(FORMS[form])
    assert_array_equal(measured.rows, SORTED._row)
    assert_array_equal(measured.responses["y"], SORTED.y)
    assert_allclose(measured.weights, SORTED._weight)
    assert (measured.method, measured.drawn) == ("spread", 100)


def test_files_of_several_formats(tmp_path):
    SHEET[:50].to_excel(tmp_path / "a.xlsx", index=False)
    european = SHEET[50:].assign(remark="é")
    european.to_csv(tmp_path / "b.csv", sep=";", decimal=",", encoding="cp1252", index=False)
    paths = [tmp_path / "a.xlsx", tmp_path / "b.csv"]
    measured = read(paths, text=kr.TextFormat(encoding="cp1252"))
    assert_allclose(measured.responses["y"], SORTED.y)
    assert measured.beside["remark"].null_count == 50


def test_the_weights_of_two_draws_combine():
    other = filled(300, seed=1)
    plain = pd.DataFrame({"_row": np.setdiff1d(range(30), [*SHEET._row, *other._row]), "y": 1.0})
    measured = read([pd.concat([SHEET, other]), plain])
    first, second = (own.set_index("_row")._weight for own in (SHEET, other))
    expected = (first / 4).add(second * 3 / 4, fill_value=0).reindex(measured.rows)
    assert_allclose(measured.weights, expected)
    assert np.isnan(measured.weights).sum() == len(plain)
    assert read(plain).weights is None


def test_sampling_weights_and_repeated_draws_are_told_apart():
    picked = choose(300, method="lev", sampling_weights="k")
    measured, merged = read(measure(picked.table())), picked.sample.merged()
    assert len(merged) < 300
    assert_allclose(measured.selection_weights, merged.weights)
    assert_allclose(measured.weights, merged.weights * FULL.k[merged.rows])


def test_blanks_labels_and_deleted_lines():
    measured = read(SORTED[:90].assign(y=["yes", "no", None] * 30))
    assert measured.responses["y"].to_pylist() == ["yes", "no", None] * 30
    assert (measured.answered.sum(), len(measured), measured.drawn) == (60, 90, 100)


def test_a_pool_that_is_a_sheet_is_found_by_its_own_rows():
    pool = choose(400).worksheet().to_pandas()
    picked = choose(50, pool)
    assert_array_equal(read(measure(picked.table()), pool).rows, picked.rows)


@pytest.mark.parametrize(
    ("measured", "pool", "message"),
    [
        (SHEET.drop(columns="_row"), POOL, "no column _row"),
        (SHEET.drop(columns="y"), POOL, "no column 'y'"),
        (SHEET.drop(columns="_weight"), POOL, "no valid _weight"),
        ({"_row": [1.5], "y": [1]}, POOL, "whole number from 0, but it is 1.5"),
        ({"_row": [-1], "y": [1]}, POOL, "whole number from 0, but it is -1"),
        ({"_row": [1000], "y": [1]}, POOL, "no such row among the table's 1,000"),
        ({"_row": [3, None], "y": [1, 2]}, POOL, "a value of 'y' but no _row"),
        ({"_row": [3, 3], "y": [1, 2]}, POOL, "two values of 'y' where _row is 3"),
        (SHEET, POOL[:999], "drawn from a table of 1,000 rows"),
        (SHEET, POOL.sort_values("c"), "the table was sorted"),
        (FULL[:9][["c", "y"]].assign(_row=range(1, 10)), POOL, "counting its rows from 0"),
        ([], POOL, "empty list"),
    ],
)
def test_what_cannot_be_right_is_refused(measured, pool, message):
    with pytest.raises(kr.KeyrowsError, match=message):
        read(measured, pool)


def test_one_corrected_cell_is_a_doubt():
    with pytest.warns(kr.KeyrowsWarning, match="in 1 of its 100 lines"):
        read(SHEET.assign(a=SHEET.a.mask(SHEET.index == 4, 9.0)))


def test_a_later_round_carries_what_was_typed(tmp_path):
    SHEET.assign(remark=[f"r{row}" for row in SHEET._row]).to_csv(first := tmp_path / "1.csv")
    picked = replace(choose(400, seed=1), earlier=read(first))
    sheet, table = picked.worksheet().to_pandas(), picked.table()
    assert set(sheet._row) == {*picked.rows, *SHEET._row}
    assert_array_equal(table._row, picked.rows)
    assert_array_equal(sheet._weight > 0, sheet._row.isin(picked.rows))
    for lines in (sheet, table):
        old = lines[lines._row.isin(SHEET._row)]
        assert_array_equal(old.y, FULL.y[old._row])
        assert list(old.remark) == [f"r{row}" for row in old._row]
        assert list(lines)[-1] == "remark"
        assert lines.y.count() == len(old) > 0
    assert_allclose(read([first, sheet]).weights, sheet.sort_values("_row")._weight)
    with pytest.raises(kr.FileError, match="one of the inputs"):
        picked.write(first, overwrite=True)
