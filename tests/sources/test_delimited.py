import csv
import gzip
import io
import tempfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sources.file_reading import Afar, Here, pick, read, travel, values

from keyrows.errors import DataError, FileError, KeyrowsWarning, OptionError
from keyrows.sources import spill
from keyrows.sources.base import Expect
from keyrows.sources.delimited import loading, records
from keyrows.sources.delimited.scan import unpadded
from keyrows.sources.files import open_files
from keyrows.sources.text_format import TextFormat
from keyrows.sources.writing import write_tables

CLEAN = "cut,price,n\nFair,1234.5,1\nVery Good,-0.25,2000\nFair,3,3\n"
EXPECTED = {"cut": ["Fair", "Very Good", "Fair"], "price": [1234.5, -0.25, 3], "n": [1, 2000, 3]}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAME_TABLE = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234", "1.234").replace("2000", "2.000"),
    "thousands spaces": EUROPEAN.replace("1234", "1\u202f234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("2000", '"2,000"'),
    "currency": CLEAN.replace("1234.5", '"$1,234.50"').replace("-0", "-$0"),
    "minus sign": CLEAN.replace("-", "−"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CRCRLF": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "title": "Prices, by cut\nMade: 2024\n\n" + CLEAN,
    "padded title": "Prices,,\nRows,3,\n,,\n" + CLEAN,
    "comma in a title": "Prices, by cut\n" + EUROPEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "spaces": CLEAN.replace(",", " , "),
    "spaces around quotes": CLEAN.replace("Fair,", ' "Fair" ,').replace(",2000", ', "2000" '),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing in the header": CLEAN.replace("\n", ",\n", 1),
    "trailing in the rows": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "repeated header": CLEAN.replace("Very", "cut,price,n\nVery"),
    "pandas index": ",cut,price,n\n0,Fair,1234.5,1\n1,Very Good,-0.25,2000\n2,Fair,3,3\n",
    "R row names": '"cut",price,n\n"1",Fair,1234.5,1\n"2",Very Good,-0.25,2000\n"3",Fair,3,3\n',
}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="a.csv", encoding="utf-8"):
        data = text.encode(encoding)
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return tmp_path / name

    return save


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(records, "CHUNK_BYTES", 600)
    monkeypatch.setattr(loading, "_PARTITION_BYTES", 1000)
    monkeypatch.setattr(spill, "MEMORY_BYTES", 1000)


def column(cells, separator=","):
    return f"i{separator}x\n" + "".join(f"{i}{separator}{cell}\n" for i, cell in enumerate(cells))


@pytest.mark.parametrize("form", SAME_TABLE)
def test_ways_to_save_one_table(saved, tmp_path, form):
    path = saved(SAME_TABLE[form])
    assert read(path) == read(saved(SAME_TABLE[form], "a.csv.gz")) == EXPECTED
    assert read(path, ["n", "price"]) == {"n": EXPECTED["n"], "price": EXPECTED["price"]}
    for output in (tmp_path / "picked.csv", tmp_path / "picked.parquet"):
        write_tables(output, [pick(path, [0, 1, 2])])
        assert read(output, list(EXPECTED)) == EXPECTED


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    rows=st.lists(st.tuples(*[st.text('ab ,"\n\ré', max_size=12)] * 2), min_size=1, max_size=8),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    chunk_bytes=st.integers(1, 64),
)
def test_chunks_may_end_anywhere(tmp_path_factory, rows, ending, chunk_bytes):
    text = io.StringIO()
    csv.writer(text, lineterminator=ending, quoting=csv.QUOTE_ALL).writerows([("p", "q"), *rows])
    path = tmp_path_factory.mktemp("chunks") / "a.csv"
    path.write_bytes(text.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "CHUNK_BYTES", chunk_bytes)
        found = read(path, ["p", "q"])
    assert list(zip(*found.values(), strict=True)) == [
        tuple(cell.strip() or None for cell in row) for row in rows
    ]


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        (["1", "NA", "#N/A", "", ".", "+2"], pa.int64(), [1, None, None, None, None, 2]),
        (["TRUE", "false", "NA"], pa.bool_(), [True, False, None]),
        (["", ""], pa.float64(), [None, None]),
        (["None", "Mild", "NA", "7"], pa.string(), ["None", "Mild", None, "7"]),
        (['5" nail', '6" nail'], pa.string(), ['5" nail', '6" nail']),
        (["2024-01-31", "36 months"], pa.string(), ["2024-01-31", "36 months"]),
        (["1" + "0" * 20, "1"], pa.float64(), [1e20, 1]),
        (["1"] * 300 + ["2.5"], pa.float64(), [1] * 300 + [2.5]),
        ([""] * 300 + ["a"], pa.string(), [None] * 300 + ["a"]),
        (["None"] * 300 + ["Mild"], pa.string(), ["None"] * 300 + ["Mild"]),
        (["01"] * 200 + ["a"] * 201, pa.string(), ["01"] * 200 + ["a"] * 201),
    ],
)
@pytest.mark.parametrize("workers", [Here(), Afar()])
def test_the_type_of_a_column(saved, small_chunks, workers, cells, kind, expected):
    reading = open_files(saved(column(cells)), TextFormat()).read(["x"], workers)
    assert reading.types == {"x": kind}
    assert values(reading) == {"x": expected}
    assert all(b.columns["x"].type != pa.null() for p in reading.partitions for b in p.batches())


def test_a_stray_value_is_an_error_unless_labels_are_expected(saved, small_chunks):
    cells = ["01"] * 400 + ["12o.5", "3"]
    path = saved("Title\n\n" + column(cells).replace("\n7,", '\n\n"7\n",'))
    with pytest.raises(DataError, match=r"a\.csv, line 406, column 'x': '12o\.5' is not a number"):
        read(path, ["x"])
    assert read(path, ["x"], {"x": Expect.LABEL}) == {"x": cells}
    assert read(path, ["i"], {"i": Expect.LABEL})["i"][:2] == [0, 1]
    assert read(path, ["i"], {"i": Expect.TEXT})["i"][:2] == ["0", "1"]
    with pytest.raises(DataError, match="line 2, column 'cut': 'Fair'"):
        read(saved(CLEAN), ["cut"], {"cut": Expect.NUMBER})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace(",1\n", "\n"), "line 2: expected 3 cells but found 2"),
        (CLEAN.replace("2000", "2,000"), "line 3: expected 3 cells but found 4"),
        (CLEAN + "\nSource: a survey", "line 6: expected 3 cells but found 1"),
        (CLEAN.replace("Very", '"Very'), "line 3: a quoted cell does not close"),
        (CLEAN.replace("Very", '"Very"'), "line 3: a quoted cell does not close"),
        (CLEAN.partition("\n")[2], "no header"),
        ("cut,price\n", "a header but no rows"),
        ("x,x\n1,2\n", "more than one column called 'x'"),
        (CLEAN.replace("\n", "\n,EUR,\n", 1), "line 2, .*units"),
        (column(["12%", "5%"]), "per cent"),
        (column(["$12", "€5"]), "one currency"),
        (column(["1.5 kg", "2.5 kg"]), "units"),
        (column(["1.5", "(2.5)"]), "minus sign"),
        (column(["1,234", "12"], ";"), "decimals or for thousands.*--decimal"),
        (column(["1.234", "12"], ";"), "decimals or for thousands.*TextFormat"),
        (column(["1,5"] * 300 + ["2.5"], ";"), "line 302.*decimal mark"),
    ],
)
def test_faults_are_named(saved, text, message):
    with pytest.raises(DataError, match=message):
        read(saved(text))


def test_decimal_commas_that_come_late(saved, small_chunks):
    assert read(saved(column(["1"] * 300 + ["2,5"], ";")))["x"][-1] == 2.5
    assert read(saved(column(["1,5"] * 300 + ["1.234"], ";")))["x"][-1] == 1234


def test_lists_in_an_unused_column_are_not_decimals(saved):
    assert read(saved('a,b,x\n"1,2","3,4",0.5\n"1,2","3,4",1.234\n'), ["x"]) == {"x": [0.5, 1.234]}


def test_a_wanted_name_among_the_data_is_not_the_header(saved):
    path = saved("ok,x\nn,1\ny,2\nn,3\n")
    assert open_files(path, TextFormat(), ["y"]).names == ["ok", "x"]


def test_text_that_looks_like_a_compressed_stream(saved):
    assert read(saved("term,x\nx^2,1\n")) == {"term": ["x^2"], "x": [1]}


def test_a_row_of_empty_cells_keeps_its_place(saved):
    assert read(saved("a,b\n1,2\n,\n\n3,4\n")) == {"a": [1, None, 3], "b": [2, None, 4]}


def test_totals_are_left_out_unless_they_are_a_level(saved):
    with pytest.warns(KeyrowsWarning, match="line 5 is a row of totals"):
        assert read(saved(CLEAN + "Total,1237.25,2004\n")) == EXPECTED
    assert read(saved("g,x\nTotal,1\nMen,2\nTotal,3\n"))["x"] == [1, 2, 3]


def test_options(saved):
    assert read(saved(column(["1,234"], ";")), decimal=",")["x"] == [1.234]
    assert read(saved(column(["1,234"], ";")), decimal=".")["x"] == [1234]
    assert read(saved(CLEAN.replace(",", ":")), separator=":") == EXPECTED
    assert read(saved("a b\n1 2\n", "a.txt")) == {"a": [1], "b": [2]}
    coded = saved(column(["1.5", "-999", "-999.0", "-"]))
    assert read(coded, missing=["-999", "-"])["x"] == [1.5, None, None, None]
    assert pick(coded, [1, 2, 3], missing=["-999", "-"])["x"].null_count == 3


@pytest.mark.parametrize(
    "bad", [{"separator": ";;"}, {"separator": '"'}, {"decimal": ";"}, {"encoding": "hex"}]
)
def test_bad_options(bad):
    with pytest.raises(OptionError):
        TextFormat(**bad)


@pytest.mark.parametrize(("encoding", "rows"), [("cp1252", 1), ("cp1252", 1500), ("utf-16", 1)])
def test_the_encoding_is_never_guessed(saved, encoding, rows):
    path = saved(column(["a"] * rows + ["Café"]), encoding=encoding)
    with pytest.raises(FileError, match="--encoding"):
        read(path)
    assert read(path, encoding=encoding)["x"][-1] == "Café"


def test_picked_cells_keep_their_spelling(saved, tmp_path):
    path = saved(",id,x,odd,y\n0,007,1.50,12o.5,\n\n1,010,NA,3,\n2,011,1e3,4,\n")
    write_tables(tmp_path / "b.csv", [pick(path, [0, 1])])
    assert (tmp_path / "b.csv").read_text().splitlines()[1:] == ["0,007,1.50,12o.5,", "1,010,NA,3,"]
    write_tables(tmp_path / "b.parquet", [pick(path, [0, 1])])
    table = pq.read_table(tmp_path / "b.parquet")
    assert table.select(["id", "x"]).to_pydict() == {"id": ["007", "010"], "x": [1.5, None]}
    assert table["y"].type == pa.float64()
    assert read(tmp_path / "b.csv", ["x"]) == {"x": [1.5, None]}


def test_decimal_commas_beside_a_stray_are_picked_as_points(saved):
    picked = pick(saved(column(["1,5", "2,5", "oops"], ";")), [0, 1, 2])
    assert picked["x"].to_pylist() == ["1.5", "2.5", "oops"]


def test_the_spill_has_no_name_and_outlives_its_text(saved, small_chunks, tmp_path, monkeypatch):
    path = saved(column(range(1000)))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    source = open_files(path, TextFormat())
    reading = source.read(["x"], Here())
    rows = np.array([3, 500, 999])
    assert source.frame(rows, source.pick(rows, Here()))["x"].tolist() == [3, 500, 999]
    path.unlink()
    assert not list(tmp_path.iterdir())
    assert values(reading) == values(reading) == {"x": list(range(1000))}


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_a_cluster_gets_partitions_that_parse_themselves(saved, small_chunks, name):
    path = saved(column(f'"line\n{i}"\n' for i in range(400)), name)
    reading = travel(open_files(path, TextFormat()).read(["i", "x"], Afar()))
    assert (len(reading.partitions) > 1) == (name == "a.csv")
    assert values(reading) == {"i": list(range(400)), "x": [f"line\n{i}" for i in range(400)]}


@pytest.mark.parametrize("seed", range(12))
def test_padded_cells_and_late_marks_in_several_files(saved, small_chunks, seed):
    rng, separator = np.random.default_rng(seed), ",;\t"[seed % 3]
    words = ["a b", f'"c {separator} d"', "e"]
    kinds = {
        "x": lambda: round(rng.normal(), 3),
        "n": lambda: int(rng.integers(100)) + 0.5 * (rng.random() < 0.01),
        "word": lambda: words[rng.integers(3)],
    }
    names = list(kinds)[: 1 if seed < 3 else 3]

    def spelt(value):
        text = rng.choice(["NA", "NA", "null"]) if value is None else str(value).removesuffix(".0")
        return " " * rng.integers(3) + text + " " * rng.integers(3)

    rows = [[None if rng.random() < 0.02 else kinds[n]() for n in names] for _ in range(600)]
    lines = [separator.join(map(spelt, row)) + ("\n", "\r\n")[seed % 2] for row in rows]
    header = separator.join(names) + "\n"
    paths = [saved(header + "".join(lines[at : at + 200]), f"{at}.csv") for at in (0, 200, 400)]
    expected = [[own.strip('"') if isinstance(own, str) else own for own in row] for row in rows]
    found = read(paths, names, decimal=".")
    assert [list(row) for row in zip(*found.values(), strict=True)] == expected


@pytest.mark.parametrize("seed", range(20))
def test_spaces_go_only_from_around_unquoted_cells(seed):
    rng = np.random.default_rng(seed)
    cells = ["", "7", "a  b", "x" * 31, "y" * 32, "z" * 70, '" p , ""q"" \n r "']
    rows = rng.choice(cells, (30, 3)).tolist()

    def padded(cell):
        return cell if '"' in cell else " " * rng.integers(3) + cell + " " * rng.choice([0, 1, 40])

    text = "".join(",".join(map(padded, row)) + "\r\n" for row in rows)
    assert unpadded(text.encode(), ",").decode() == "".join(",".join(row) + "\r\n" for row in rows)


def test_files_that_start_alike_keep_their_own_ways(saved):
    bodies = ["a;1,5\n", "b;2.5\n", "c;3,5;\n", "d;4,5\n", "Total;0,5\n", "e;1.234,5\n"]
    paths = [saved("g;x\n" + body, f"{at}.csv") for at, body in enumerate(bodies)]
    assert read(paths, ["g", "x"])["x"] == [1.5, 2.5, 3.5, 4.5, 0.5, 1234.5]
    paths = [saved("g,x\n" + body, f"{at}.csv") for at, body in enumerate(["a,1\n", 'b,"2,5"\n'])]
    assert read(paths)["x"] == [1, 2.5]


def test_an_error_names_the_right_one_of_many_small_files(saved):
    paths = [saved(column(["a"] * 1500), f"{at}.csv") for at in range(5)]
    saved(column(["a"] * 1500 + ["Café"]), "2.csv", "cp1252")
    with pytest.raises(FileError, match=r"2\.csv is not utf-8"):
        read(paths)
    paths = [saved(column([1, 2, "oops" if at == 3 else 3]), f"{at}.csv") for at in range(5)]
    with pytest.raises(DataError, match=r"3\.csv, line 4, column 'x'"):
        read(paths)
