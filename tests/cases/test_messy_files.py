"""Files as people and spreadsheets save them, and files that are broken."""

import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from containers import as_kind, assert_same_fit, reference, sample

import keyrows as kr

FORMULA = "y ~ a + b + g"


def text_of(frame, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def test_a_late_fraction_or_an_early_na_leaves_a_column_numeric(tmp_path):
    x = np.append(np.arange(100_000) % 7, 2.5)
    lines = ["x,y", "NA,1", *(f"{value:g},{3 * value:g}" for value in x)]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    fit = kr.fit(tmp_path / "t.csv", "y ~ .")
    assert (fit.nobs, fit.counts.dropped) == (100_001, {"missing x": 1})
    assert fit.params["x"] == pytest.approx(3, rel=1e-12)
    assert fit.predict(tmp_path / "t.csv")[-1] == pytest.approx(7.5)


@pytest.mark.parametrize("row", [0, 2500, 4999])
@pytest.mark.parametrize("formula", ["y ~ .", "y ~ log(a)", "a ~ b"])
def test_a_typo_among_numbers_is_located(tmp_path, row, formula):
    frame = sample(5000).astype({"a": str})
    frame.loc[row, "a"] = "12o.5"
    with pytest.raises(kr.DataError, match=rf"table\.csv.* {row + 2}, column 'a': '12o\.5'"):
        kr.fit(as_kind(frame, "csv", tmp_path), formula)


DIALECTS = {
    "semicolons and decimal commas": lambda f: text_of(f, sep=";", decimal=","),
    "tabs": lambda f: text_of(f, sep="\t"),
    "tabs and decimal commas": lambda f: text_of(f, sep="\t", decimal=","),
    "byte-order mark": lambda f: "\ufeff" + text_of(f),
    "CRLF": lambda f: text_of(f).replace("\n", "\r\n"),
    "CR": lambda f: text_of(f).replace("\n", "\r"),
    "blank lines": lambda f: text_of(f).replace("\n", "\n\n", 40) + "\n\n",
    "empty rows": lambda f: text_of(f) + ",,,\n" * 3,
    "title": lambda f: "Survey of 2024, final\n\n" + text_of(f),
    "padded title": lambda f: "Survey,,,\n,,,\n" + text_of(f),
    "spaces": lambda f: text_of(f).replace(",", " , "),
    "all quoted": lambda f: text_of(f, quoting=1),
    "row labels": lambda f: f.to_csv(),
    "no last line end": lambda f: text_of(f).rstrip(),
    "all at once": lambda f: (
        "\ufeffTitle\r\n" + text_of(f, sep=";", decimal=",").replace("\n", "\r\n") + ";;;\r\n"
    ),
}


@pytest.mark.parametrize("name", ["t.csv", "t.txt.gz"])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_way_of_saving_gives_the_clean_result(tmp_path, dialect, name):
    frame = sample(300)[["y", "a", "b", "g"]]
    content = DIALECTS[dialect](frame).encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    assert_same_fit(kr.fit(tmp_path / name, "y ~ ."), kr.fit(frame, FORMULA))


def test_what_a_file_cannot_tell_is_asked_for(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("y;x\n1,250;1\n2,500;2\n3,750;3\n5,000;4\n")
    with pytest.raises(kr.KeyrowsError, match="decimal"):
        kr.fit(path, "y ~ x")
    fit = kr.fit(path, "y ~ x", text=kr.TextFormat(decimal=","))
    assert fit.params["x"] == pytest.approx(1.25)
    path.write_text("y,g\n1,é\n2,é\n3,à\n5,à\n-99,à\n", encoding="cp1252")
    with pytest.raises(kr.KeyrowsError, match="encoding"):
        kr.fit(path, "y ~ g")
    fit = kr.fit(path, "y ~ g", text=kr.TextFormat(encoding="cp1252", missing=["-99"]))
    assert fit.params["g[T.é]"] == pytest.approx(-2.5)


def test_columns_are_matched_by_name_across_files(tmp_path, threads):
    frame, rng = sample(), np.random.default_rng(0)
    for kind in ("parquet", "csv"):
        for i in range(12):
            part = frame.iloc[50 * i : 50 * i + 50, rng.permutation(frame.shape[1])]
            as_kind(part, kind, tmp_path, f"part.{i}")
        fit = kr.fit(tmp_path / f"*.{kind}", FORMULA, threads=threads)
        assert_same_fit(fit, reference(FORMULA, frame))


PEAKS = """
import sys, tracemalloc, pyarrow, keyrows
from keyrows.table import reader
reader.RESIDENT_CELLS = 0
keyrows.fit(sys.argv[1], "y ~ a + b + g", 500, threads=1)
tracemalloc.start()
for copies in (2, 20):
    keyrows.fit(sys.argv[2 : 2 + copies], "y ~ a + b + g", 500, threads=1)
    print(tracemalloc.get_traced_memory()[1] + pyarrow.default_memory_pool().max_memory())
"""


def test_ten_times_the_rows_take_the_same_memory(tmp_path):
    path = as_kind(sample(100_000), "parquet", tmp_path)
    for i in range(20):
        (tmp_path / f"copy{i}.parquet").write_bytes(path.read_bytes())
    command = [sys.executable, "-c", PEAKS, path, *tmp_path.glob("copy*")]
    small, large = map(int, subprocess.check_output(command).split())
    assert large < 1.25 * small


@pytest.mark.parametrize("share", [0.001, 0.5, 0.999])
def test_a_truncated_parquet_file_is_named(tmp_path, share):
    path = as_kind(sample(), "parquet", tmp_path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(kr.FileError, match=r"table\.parquet"):
        kr.fit(path, FORMULA)


@pytest.mark.parametrize("line", [2, 300, 601])
@pytest.mark.parametrize("change", [lambda s: s + ",9", lambda s: s.rpartition(",")[0]])
def test_a_ragged_line_is_located(tmp_path, line, change):
    lines = text_of(sample()).splitlines()
    lines[line - 1] = change(lines[line - 1])
    (tmp_path / "t.csv").write_text("\n".join(lines) + "\n")
    with pytest.raises(kr.KeyrowsError, match=rf"t\.csv, line {line}\b"):
        kr.fit(tmp_path / "t.csv", "a ~ b")


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.parquet", "t.arrow", "t.npy"])
def test_an_empty_file_is_named(tmp_path, name):
    (tmp_path / name).touch()
    with pytest.raises(kr.FileError, match=f"{name} is empty"):
        kr.fit(tmp_path / name, FORMULA)


def test_columns_without_rows_are_an_error(held):
    with pytest.raises(kr.DataError, match="no rows"):
        kr.fit(held(sample()[:0]), FORMULA)


def test_k_below_the_number_of_coefficients_is_an_error(held):
    with pytest.raises(kr.OptionError, match=r"k = 4 is too small.* 5 coefficients"):
        kr.fit(held(sample()), FORMULA, 4)


@pytest.mark.parametrize("formula", ["y ~ hieght", "Height ~ b", "y ~ log(heigt)", "y ~ . - hight"])
def test_a_misspelt_column_gets_the_nearest_name(held, formula):
    with pytest.raises(kr.FormulaError, match="Did you mean 'height'"):
        kr.fit(held(sample().rename(columns={"a": "height"})), formula)


def test_would_be_spreadsheet_formulas_stay_text(tmp_path):
    labels = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", "'=quoted", "plain"]
    frame = sample(60).assign(g=labels * 10, **{"=name": -1.5})
    kr.select(frame, 60, formula="~ a + g", method="ssda").write(tmp_path / "t.csv")
    written = pd.read_csv(tmp_path / "t.csv").sort_values("_row", ignore_index=True)
    assert not written.g.str.match(r"[-=+@]").any()
    assert (written["'=name"] == -1.5).all()
    fit = kr.fit(tmp_path / "t.csv", "y ~ a + g")
    assert_same_fit(fit, kr.fit(frame, "y ~ a + g"))
    fit.predict_to(tmp_path / "p.csv", frame, keep="g")
    assert pd.read_csv(tmp_path / "p.csv").g.equals(written.g)
