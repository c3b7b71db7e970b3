"""Workbooks as keyrows writes them, and as people save them. openpyxl is the other party."""

import sys
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from containers import assert_same_fit, sample

import keyrows as kr
from keyrows.sources import excel_writing
from keyrows.sources.writing import write_tables

pytestmark = pytest.mark.filterwarnings("error::keyrows.KeyrowsWarning")

FRAME = sample(60)[["a", "b", "g", "y"]].assign(b=lambda frame: frame.b * 1e-11)
HEADER, BODY = list(FRAME), FRAME.to_numpy().tolist()
FORMULA = "y ~ a + b + g"


@pytest.fixture
def saved(tmp_path):
    def save(hidden=(), **tabs):
        book = openpyxl.Workbook(write_only=True)
        for name, rows in tabs.items():
            tab = book.create_sheet(name)
            tab.sheet_state = "hidden" if name in hidden else "visible"
            for row in rows:
                tab.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


def with_response(change):
    return [HEADER, *([*row[:3], change(i, row[3])] for i, row in enumerate(BODY))]


CLEAN = {
    "plain": {"data": [HEADER, *BODY]},
    "numbers as text": {"data": with_response(lambda i, y: f" {y}" if i % 2 else y)},
    "commas as text": {
        "data": with_response(lambda i, y: str(y).replace(".", ",") if i % 2 else y)
    },
    "title": {"data": [["Trial of March"], [], *([None, *row] for row in [HEADER, *BODY])]},
    "blank rows": {"data": [HEADER, [], *BODY[:9], [], [], *BODY[9:], [], [""]]},
    "other tabs": {"notes": [["y", "the yield"]], "empty": [], "data": [HEADER, *BODY]},
    "hidden tab": {"hidden": ["old"], "old": [HEADER, *BODY[:20]], "data": [HEADER, *BODY]},
}


@pytest.mark.parametrize("form", CLEAN)
def test_a_workbook_gives_the_clean_fit(saved, form):
    assert_same_fit(kr.fit(saved(**CLEAN[form]), FORMULA), kr.fit(FRAME, FORMULA), rtol=1e-11)


def test_line_breaks_in_cells_do_not_count_as_rows(saved):
    rows = [[*row, 'two\n"lines"'] for row in with_response(lambda i, y: "?!" if i == 7 else y)]
    with pytest.raises(kr.DataError, match="line 9, column 'y'"):
        kr.fit(saved(data=rows), FORMULA)


@pytest.mark.parametrize("stray", ["broken", "#DIV/0!", "12%", date(2024, 5, 1)])
def test_a_stray_among_numbers_is_named_with_its_row(saved, stray):
    path = saved(data=[[], *with_response(lambda i, y: stray if i == 7 else y)])
    with pytest.raises(kr.DataError, match=f"book.xlsx, line 10, column 'y': '{stray}' is not a"):
        kr.fit(path, FORMULA)


def test_marks_of_missing_values(saved):
    path = saved(data=with_response(lambda i, y: ["#N/A", "NA", -999][i] if i < 3 else y))
    assert kr.fit(path, FORMULA).nobs == 58
    assert kr.fit(path, FORMULA, text=kr.TextFormat(missing=["NA", -999])).nobs == 57


def test_what_cannot_be_read_says_why(saved, tmp_path):
    with pytest.raises(kr.FileError, match="could be the table: 'March', 'April'"):
        kr.fit(saved(March=[HEADER, *BODY], April=[HEADER, *BODY]), FORMULA)
    with pytest.raises(kr.FileError, match="is empty"):
        kr.fit(saved(data=[]), FORMULA)
    FRAME.to_csv(tmp_path / "renamed.xlsx")
    with pytest.raises(kr.FileError, match="as an Excel workbook"):
        kr.fit(tmp_path / "renamed.xlsx", FORMULA)


def test_a_workbook_beside_other_data_is_no_part_of_a_folder(saved, tmp_path):
    saved(data=[HEADER, *BODY[:30]])
    assert kr.fit(tmp_path, FORMULA).nobs == 30
    FRAME.to_csv(tmp_path / "data.csv")
    assert kr.fit(tmp_path, FORMULA).nobs == 60


def test_values_are_written_as_what_they_are(tmp_path):
    columns = {
        "=text": ["=1+1", "http://a.b", "007", "'=x", "{=A1}", "<r>a</r>", 'a\tb\n"c"', "TRUE"],
        "float": [0.1 + 0.2, 1e-300, -2.5e17, 1 / 3, 7.0, None, 5e-324, 123456.78901234567],
        "whole": list(range(10**14, 10**14 + 8)),
        "flag": [True, False] * 4,
        "time": [datetime(2024, 1, 2, hour, 4, 5) for hour in range(8)],
    }
    as_text = {
        "id": [2**62 + i for i in range(8)],
        "old": [date(1850, 1, 1)] * 8,
        "exact": [Decimal("1.0000000000000001")] * 8,
    }
    table = pa.table(columns | as_text)
    write_tables(path := tmp_path / "out.xlsx", [table[:3], table[3:]])
    written = {own[0].value: own[1:] for own in openpyxl.load_workbook(path).active.columns}
    expected = columns | {name: list(map(str, own)) for name, own in as_text.items()}
    assert {name: [cell.value for cell in own] for name, own in written.items()} == expected
    assert {(cell.data_type, cell.hyperlink) for cell in written["=text"]} == {("s", None)}
    back = kr.select(path, 8, formula="~ whole").table()
    for name in ("=text", "whole", "flag", "id"):
        assert back[name].tolist() == expected[name]
    np.testing.assert_array_equal(back["float"], table["float"])


def test_dates_are_dates(tmp_path):
    frame = FRAME.assign(day=pd.date_range("2024-01-01", periods=60, freq="36h"))
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    assert_same_fit(kr.fit(tmp_path / "t.xlsx", "y ~ days(day)"), kr.fit(frame, "y ~ days(day)"))


@pytest.mark.parametrize(
    ("table", "limit"),
    [
        (lambda: pa.table({"x": np.zeros(excel_writing.ROWS + 1)}), "1,048,575 rows"),
        (lambda: pa.table({str(j): pa.nulls(1) for j in range(16_385)}), "16,384 columns"),
        (lambda: pa.table({"x": ["a" * 32_768]}), "32,767 characters"),
    ],
)
def test_excels_limits_are_refused(tmp_path, table, limit):
    with pytest.raises(kr.LimitError, match=limit):
        write_tables(tmp_path / "out.xlsx", [table()])
    assert not list(tmp_path.iterdir())


def test_the_extra_is_named(saved, tmp_path, monkeypatch):
    path = saved(data=[HEADER, *BODY])
    monkeypatch.setitem(sys.modules, "fastexcel", None)
    monkeypatch.setitem(sys.modules, "xlsxwriter", None)
    with pytest.raises(kr.MissingExtraError, match="'excel' extra"):
        kr.fit(path, FORMULA)
    with pytest.raises(kr.MissingExtraError, match="'excel' extra"):
        kr.fit(FRAME, FORMULA).predict_to(tmp_path / "out.xlsx", FRAME)
