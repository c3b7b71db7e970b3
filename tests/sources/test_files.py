import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sources.file_reading import Afar, Here, pick, read, travel, values

from keyrows.errors import DataError, FileError
from keyrows.sources import ipc, npy, spill
from keyrows.sources.files import open_files
from keyrows.sources.lazy import LazyFrameSource
from keyrows.sources.text_format import TextFormat
from keyrows.sources.writing import write_tables

TABLE = pa.table(
    {
        "x": np.random.default_rng(0).normal(size=3000),
        "n": np.arange(3000),
        "cut": ["Fair", "Good", None] * 1000,
    }
)
FORMATS = pytest.mark.parametrize("ending", [".parquet", ".arrow", ".csv", ".tsv.gz"])


def save(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_tables(path, [pa.table(columns)])


@FORMATS
def test_every_format_reads_back_by_path_and_by_url(tmp_path, ending):
    path = tmp_path / f"my data [1]{ending}"
    write_tables(path, [TABLE[:1000], TABLE[1000:]])
    assert read(path) == read(path.as_uri()) == TABLE.to_pydict()
    source = open_files(path, TextFormat())
    assert source.inputs.paths == (str(path),)
    assert source.read([], Here()).size == 3000
    rows = np.array([0, 0, 1000])
    frame = source.frame(rows, source.pick(rows, Here()))
    assert frame.to_dict("list") == TABLE.take([0, 0, 1000]).to_pydict()
    assert list(frame.index) == [0, 0, 1000]


@FORMATS
def test_columns_match_by_name_and_numbers_unify(tmp_path, ending):
    save(tmp_path / f"part.10{ending}", b=[4.5], a=[3], extra=["z"])
    save(tmp_path / f"part.2{ending}", a=[1], b=[2])
    for junk in ("_SUCCESS", f".hidden{ending}", "README.md"):
        (tmp_path / junk).write_text("junk")
    for place in (tmp_path, tmp_path / "part*", f"{tmp_path.as_uri()}/part*"):
        source = open_files(place, TextFormat())
        reading = source.read(["a", "b"], Here())
        assert reading.types == {"a": pa.int64(), "b": pa.float64()}
        assert values(reading) == {"a": [1, 3], "b": [2, 4.5]}
    assert pick(tmp_path, [0, 1])["extra"].to_pylist() == [None, "z"]
    with pytest.raises(DataError, match=r"part\.2.* no column 'extra'"):
        read(tmp_path, ["extra"])


@FORMATS
def test_text_against_numbers_names_the_file(tmp_path, ending):
    save(tmp_path / f"a{ending}", x=[1, 2])
    save(tmp_path / f"odd{ending}", x=["one"])
    with pytest.raises(DataError, match="odd"):
        read(tmp_path)


@FORMATS
def test_key_value_folders_give_columns(tmp_path, ending):
    save(tmp_path / "year=2024" / "site=New%20York" / f"0{ending}", x=[1, 2])
    save(tmp_path / "year=2025" / "site=__HIVE_DEFAULT_PARTITION__" / f"0{ending}", x=[3])
    sites = ["New York", "New York", None]
    assert read(tmp_path) == {"x": [1, 2, 3], "year": [2024, 2024, 2025], "site": sites}
    assert read(tmp_path, ["year"]) == {"year": [2024, 2024, 2025]}
    assert pick(tmp_path, [1, 2])["site"].to_pylist() == sites[1:]


@pytest.mark.parametrize("name", [None, "id"])
def test_a_stored_index_is_picked_but_no_predictor(tmp_path, name):
    path = tmp_path / "a.parquet"
    pd.DataFrame({"x": [1, 2, 3]}, index=pd.Index([9, 4, 7], name=name)).to_parquet(path)
    assert open_files(path, TextFormat()).names == ["x"]
    assert pick(path, [1]).to_pydict() == {"x": [2], name or "__index_level_0__": [4]}
    assert ("id" in open_files(path, TextFormat(), ["id"]).names) == (name == "id")


def test_tiny_row_groups_are_joined_and_large_ones_are_cut(tmp_path):
    pq.write_table(TABLE, tmp_path / "tiny.parquet", row_group_size=7)
    pq.write_table(TABLE, tmp_path / "one.parquet")
    for name in ("tiny.parquet", "one.parquet"):
        reading = travel(open_files(tmp_path / name, TextFormat()).read(["cut", "x"], Afar()))
        (partition,) = reading.partitions
        assert max(batch.size for batch in replace(partition, batch_bytes=1).batches()) <= 1024
        assert values(reading) == TABLE.select(["cut", "x"]).to_pydict()


@pytest.mark.parametrize("compression", [None, "zstd"])
@pytest.mark.parametrize("new_writer", [pa.ipc.new_file, pa.ipc.new_stream])
def test_one_large_record_batch_comes_in_pieces(tmp_path, monkeypatch, new_writer, compression):
    monkeypatch.setattr(ipc, "_LARGE_BATCH_BYTES", 100)
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with new_writer(tmp_path / "a.ipc", TABLE.schema, options=options) as writer:
        writer.write_table(TABLE)
    reading = open_files(tmp_path / "a.ipc", TextFormat()).read(["cut", "x"], Here())
    (partition,) = reading.partitions
    reading = replace(reading, partitions=[replace(partition, batch_bytes=10_000)])
    assert max(batch.size for batch in reading.partitions[0].batches()) < 1000
    assert values(reading) == TABLE.select(["cut", "x"]).to_pydict()


@pytest.mark.parametrize("ending", [".parquet", ".arrow", ".csv.gz"])
def test_a_truncated_file(tmp_path, ending):
    path = tmp_path / f"cut{ending}"
    write_tables(path, [TABLE])
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(FileError, match=f"Cannot read .*cut{ending}"):
        read(path)


def test_a_corrupt_page_fails_in_the_pass(tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(TABLE, path)
    path.write_bytes(b"PAR1" + b"\xff" * 50 + path.read_bytes()[54:])
    reading = open_files(path, TextFormat()).read(["x"], Here())
    with pytest.raises(FileError, match=r"a\.parquet"):
        values(reading)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([], "list of files is empty"),
        (["absent.csv"], "no file or folder"),
        (["*.tsv"], "no data files"),
        (["a.xls"], "Cannot tell the format"),
        (["empty.parquet"], "is empty"),
        (["a.csv", "a.parquet"], "one format"),
    ],
)
def test_paths_that_give_no_table(tmp_path, names, message):
    for name in ("a.xls", "a.csv", "a.parquet"):
        (tmp_path / name).write_text("x")
    (tmp_path / "empty.parquet").touch()
    with pytest.raises(FileError, match=message):
        open_files([tmp_path / name for name in names], TextFormat())


def test_npy_files_are_stacked(tmp_path, monkeypatch):
    monkeypatch.setattr(npy, "_PARTITION_BYTES", 40)
    matrix = np.arange(20.0).reshape(10, 2)
    np.save(tmp_path / "a.npy", matrix[:5])
    np.save(tmp_path / "b.npy", np.asfortranarray(matrix[5:]))
    assert not open_files(tmp_path, TextFormat()).named
    assert read(tmp_path) == {"x0": list(matrix[:, 0]), "x1": list(matrix[:, 1])}
    assert pick(tmp_path, [4, 5])["x1"].to_pylist() == [9, 11]
    np.save(tmp_path / "c.npy", np.ones((2, 3)))
    with pytest.raises(DataError, match=r"c\.npy has 3 columns"):
        read(tmp_path)


def test_npy_files_are_never_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{"a": 1}], dtype=object))
    with pytest.raises(FileError, match="as an array of numbers"):
        read(tmp_path / "a.npy")


def test_parquet_does_not_import_polars(tmp_path):
    save(tmp_path / "a.parquet", x=[1])
    code = (
        "import sys; from keyrows.sources.files import TextFormat, open_files; "
        "open_files(sys.argv[1], TextFormat()); sys.exit('polars' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path]).returncode == 0


@pytest.mark.parametrize("memory", [0, 1 << 20])
def test_a_lazy_frame_can_be_read_again(monkeypatch, memory):
    monkeypatch.setattr(spill, "MEMORY_BYTES", memory)
    query = pl.DataFrame(TABLE).lazy().filter(pl.col("n") >= 1000).cast({"cut": pl.Categorical})
    source = LazyFrameSource(query)
    reading = source.read(["cut", "n"], Here())
    assert values(reading) == values(reading) == TABLE[1000:].select(["cut", "n"]).to_pydict()
    picked = source.pick(np.array([0, 0, 5]), Here())
    assert picked.to_pydict() == TABLE.take([1000, 1000, 1005]).to_pydict()


def test_a_failing_query():
    source = LazyFrameSource(pl.LazyFrame({"x": ["a"]}).cast({"x": pl.Int64}))
    with pytest.raises(DataError, match="query failed"):
        source.read(["x"], Here())
