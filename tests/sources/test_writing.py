import errno
import io
import os

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sources.file_reading import read

from keyrows.errors import DataError, FileError
from keyrows.sources.cell_text import guard, unguard
from keyrows.sources.destinations import replacing
from keyrows.sources.inputs import Inputs
from keyrows.sources.writing import check_output, write_csv, write_tables

TABLE = pa.table({"x": [1, 2]})


def as_csv(**columns):
    file = io.BytesIO()
    write_csv(file, [pa.table(columns)])
    return file.getvalue().decode()


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.parquet", "a.arrow"])
@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space"), FileError)],
)
def test_a_failed_write_leaves_only_the_earlier_file(tmp_path, name, failure, raised):
    def tables():
        yield TABLE
        raise failure

    (tmp_path / name).write_text("earlier")
    with pytest.raises(raised):
        write_tables(tmp_path / name, tables())
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "earlier"}


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_never_replaced(tmp_path, link):
    data = tmp_path / "data.csv"
    data.write_text("x\n")
    link(data, tmp_path / "link.csv")
    for path in (data, tmp_path / "link.csv"):
        with (
            pytest.raises(FileError, match="one of the inputs"),
            replacing(path, Inputs((str(data),))),
        ):
            pass
    assert data.read_text() == "x\n"


def test_permissions_are_the_usual_or_the_earlier_ones(tmp_path):
    (tmp_path / "usual").touch()
    path = tmp_path / "a.csv"
    write_tables(path, [TABLE])
    assert path.stat().st_mode == (tmp_path / "usual").stat().st_mode
    path.chmod(0o600)
    write_tables(path, [TABLE])
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.xls", "which format"), ("absent/a.csv", "no folder"), ("taken.csv", "is a folder")],
)
def test_bad_outputs_are_refused_early(tmp_path, name, message):
    (tmp_path / "taken.csv").mkdir()
    with pytest.raises(FileError, match=message):
        check_output(tmp_path / name)


def test_formulas_stay_text_and_read_back(tmp_path):
    cells = ["=1+1", "-2+3", "@x", "\tx", "'=y", "-1.5", "it's", 'a,"b"']
    text = as_csv(**{"=name": cells})
    assert text.split("\n")[:4] == ["'=name", "'=1+1", "'-2+3", "'@x"]
    assert "\n-1.5\n" in text
    (tmp_path / "a.csv").write_text(text)
    assert read(tmp_path / "a.csv") == {"=name": cells}


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("'=+-@\t\r\n1a", max_size=4), min_size=1))
def test_the_guard_is_reversible(cells):
    assert unguard(guard(pa.array(cells))).to_pylist() == cells


def test_floats_read_back_exactly(tmp_path):
    rng = np.random.default_rng(0)
    wide = rng.normal(size=500) * 10.0 ** rng.integers(-300, 300, 500)
    table = pa.table({"wide": wide, "single": rng.normal(size=500).astype(np.float32)})
    write_tables(tmp_path / "a.csv", [table])
    assert read(tmp_path / "a.csv") == table.to_pydict()


def test_missing_values_are_blank_and_keep_their_row(tmp_path):
    assert as_csv(x=[np.nan, None], y=[True, None]) == "x,y\n,true\n,\n"
    write_tables(tmp_path / "a.csv", [pa.table({"x": [1, np.nan, 2]})])
    assert read(tmp_path / "a.csv") == {"x": [1, None, 2]}


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.arrow"])
def test_later_tables_may_bring_new_levels(tmp_path, name):
    write_tables(
        tmp_path / name, [pa.table({"g": pa.array([g]).dictionary_encode()}) for g in "ab"]
    )
    assert read(tmp_path / name) == {"g": ["a", "b"]}


def test_nested_columns_do_not_go_into_csv():
    with pytest.raises(DataError, match=r"'x'.*\.parquet"):
        as_csv(x=[[1]])


def test_a_long_column_of_floats_reads_back_exactly(tmp_path):
    rng = np.random.default_rng(0)
    x = np.r_[
        250,
        -0.0,
        1e22,
        1e-7,
        np.inf,
        np.nan,
        rng.normal(size=20_000) * 10.0 ** rng.integers(-9, 18, 20_000),
    ]
    write_tables(tmp_path / "a.csv", [pa.table({"x": x, "y": np.full(len(x), 0.5)})])
    cells = [line.partition(",")[0] for line in (tmp_path / "a.csv").read_text().splitlines()[1:]]
    assert cells[:6] == ["250", "-0", "1e+22", "1e-7", "inf", ""]
    assert list(map(float, cells[6:])) == x[6:].tolist()
