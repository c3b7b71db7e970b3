"""Rows of totals, stray quotes, short headers, aligned columns and the limits on text files."""

import csv
import gzip

import numpy as np
import pandas as pd
import pytest
from containers import assert_same_fit, sample

import keyrows as kr
from keyrows.sources.delimited import records

pytestmark = pytest.mark.filterwarnings("error::keyrows.KeyrowsWarning")

FIRMS = sample(1500)[["a", "b", "y"]].round(3)
FIRMS.insert(0, "firm", ["TotalEnergies", "Summit", *(f"firm {i}" for i in range(1498))])


@pytest.fixture(params=[8 << 20, 997], ids=["one chunk", "many chunks"])
def saved(request, tmp_path, monkeypatch):
    monkeypatch.setattr(records, "CHUNK_BYTES", request.param)

    def save(text, name="t.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


def text_of(frame, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def sums_of(frame):
    return ",".join(f"{total:.3f}" for total in frame[["a", "b", "y"]].sum())


@pytest.mark.parametrize("rows", [12, 1500])
@pytest.mark.parametrize(
    "closing",
    ["Total,{}\n", "Total,{}\n" + ",,,\n" * 400, '"Grand total:",1,2,3', "Summe,{}\n", ",{}\n"],
    ids=["Total", "then blank rows", "not the sums", "Summe", "no label"],
)
def test_a_row_of_totals_is_left_out(saved, rows, closing):
    frame = FIRMS[:rows]
    path = saved(text_of(frame) + closing.format(sums_of(frame)))
    with pytest.warns(kr.KeyrowsWarning) as warned:
        assert_same_fit(kr.fit(path, "y ~ a"), kr.fit(frame, "y ~ a"))
    assert f"line {rows + 2} is a row of totals" in str(warned[0].message)


def test_rows_after_a_file_with_totals_keep_their_numbers(saved):
    paths = [
        saved(text_of(FIRMS) + f"Summe,{sums_of(FIRMS)}\n", name) for name in ("1.csv", "2.csv")
    ]
    with pytest.warns(kr.KeyrowsWarning, match="row of totals"):
        picked = kr.select(paths, 40, formula="~ a")
    assert list(picked.table().firm) == list(FIRMS.firm[picked.rows % 1500])


@pytest.mark.parametrize(
    "text",
    [
        text_of(FIRMS) + "Giant,3000,40,7000\n",
        text_of(FIRMS).replace("Summit", "Total") + "Total,3000,40,7000\n",
        "g,a,y\np,1,2\nq,2,4\nr,3,6\n",
        "g,a,y\np,0,1\nq,1,0\nr,0,0\ns,0,0\nt,1,1\n",
    ],
    ids=["an outlier", "a level", "few rows", "flags"],
)
def test_a_last_row_of_data_is_kept(saved, text):
    assert kr.fit(saved(text), "y ~ 1").nobs == text.count("\n") - 1


@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_row_names_from_r_beside_a_blank_last_column(saved, separator):
    frame = FIRMS[:40].assign(later="")
    rows = [[f'"{i + 1}"', *map(str, row)] for i, row in enumerate(frame.to_numpy()[:, 1:])]
    lines = [[f'"{name}"' for name in frame.columns[1:]], *rows]
    path = saved("".join(separator.join(line) + "\n" for line in lines), "t.txt")
    assert_same_fit(kr.fit(path, "y ~ a + b"), kr.fit(frame, "y ~ a + b"))


@pytest.mark.parametrize("text", ['"a","y"\n"p",1,\n"q",2,\n', "a,y\n1,5,\n2,7,\n3,8,\n"])
def test_a_short_header_that_could_go_either_way_is_named(saved, text):
    with pytest.raises(kr.DataError, match=r"one name short.*write\.table"):
        kr.fit(saved(text), "y ~ 1")


@pytest.mark.parametrize("line", ["{:>9} {:>9} {:>9} {:>9}\n", "{:<9} {:<9} {:<9} {:<9}\r\n"])
def test_columns_aligned_with_spaces(saved, line):
    frame = FIRMS.assign(firm=["New York", 'a "b" c', "Rome"] * 500)
    quoted = frame.replace({"New York": '"New York"', 'a "b" c': '"a ""b"" c"'})
    path = saved("".join(line.format(*row) for row in [frame.columns, *quoted.to_numpy()]), "t.txt")
    assert_same_fit(kr.fit(path, "y ~ ."), kr.fit(frame, "y ~ ."))
    picked = kr.select(path, 20, formula="y ~ .")
    assert picked.table().iloc[:, :-4].to_dict() == frame.iloc[picked.rows].to_dict()


def test_single_spaces_may_enclose_a_blank_cell(saved):
    frame = FIRMS[["a", "b", "y"]].assign(b=FIRMS.b.mask(FIRMS.index % 7 == 0))
    assert kr.fit(saved(text_of(frame, sep=" "), "t.txt"), "y ~ a").nobs == 1500


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\r\r\n"])
def test_blank_lines_of_a_single_column_are_rows(saved, ending):
    a, fit = FIRMS.a.mask(FIRMS.index % 3 != 1), kr.fit(FIRMS, "y ~ a")
    path = saved("".join(cell + ending for cell in ["a", *a.astype(object).fillna("").map(str)]))
    np.testing.assert_allclose(fit.predict(path), fit.predict(a.to_frame()))


@pytest.mark.parametrize(
    "strays", [{7: '"Big', 10: 'pipe 7"'}, {7: '"Big'}, {7: '"Big" one'}], ids=str
)
def test_stray_quotes_are_named_and_can_be_ordinary(saved, strays):
    frame = FIRMS.copy()
    frame.loc[list(strays), "firm"] = list(strays.values())
    path = saved(
        "".join("\t".join(map(str, r)) + "\n" for r in [frame, *frame.to_numpy()]), "t.tsv"
    )
    with pytest.raises(kr.DataError, match=r"line 9: .*quote.*--no-quoting"):
        kr.fit(path, "y ~ a")
    text = kr.TextFormat(quoting=False)
    assert_same_fit(kr.fit(path, "y ~ a", text=text), kr.fit(frame, "y ~ a"))
    assert list(kr.select(path, 1500, formula="~ a", text=text).table().firm) == list(frame.firm)


def test_a_cell_of_several_lines_is_one_cell(saved):
    prose = pd.DataFrame({"y": [1, 2, 4], "note": ["Good\nfast, cheap", "Bad", "a\n\nb"]})
    assert kr.fit(saved(text_of(prose)), "y ~ 1").nobs == 3
    rows = prose.assign(note=["Good\n5, cheap", "Bad", "Fine"])
    assert kr.fit(saved(text_of(rows, quoting=csv.QUOTE_NONNUMERIC)), "y ~ 1").nobs == 3
    assert kr.fit(saved(text_of(rows)), "y ~ 1", text=kr.TextFormat(quoting=True)).nobs == 3


@pytest.mark.parametrize("title", ["", "A title\n"])
def test_a_header_past_the_limit_is_named(tmp_path, title):
    header = ",".join(f"column{j}" for j in range(100_000))
    (tmp_path / "t.csv").write_text(f"{title}y,{header}\n1{',1' * 100_000}\n")
    with pytest.raises(kr.LimitError, match=r"header of .*t\.csv.* limit of 1 MiB"):
        kr.fit(tmp_path / "t.csv", "y ~ column1")


@pytest.mark.parametrize("start", [b"", b'"'])
def test_a_row_past_the_limit_is_named(tmp_path, start):
    line = start + b"x" * (65 << 20) + b",2\n"
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"note,y\na,1\n" + line + b"b,3\n", 1))
    with pytest.raises(kr.LimitError, match=r"line 3 .* limit of 64 MiB"):
        kr.fit(tmp_path / "t.csv.gz", "y ~ 1")
