"""No existing file is lost, and no deleted one is fitted."""

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from containers import sample

import keyrows as kr
from keyrows.api import plots


def writers(data):
    fit, other = kr.fit(data, "y ~ a", 50), kr.fit(sample(), "y ~ a")
    race = kr.compare(data, "y ~ a", 50, methods=["uniform"], repeats=1, efficiency=False)
    return [
        fit.selection.write,
        fit.save,
        race.write,
        lambda to, **options: fit.predict_to(to, sample(), **options),
        lambda to, **options: other.predict_to(to, data, **options),
    ]


@pytest.mark.parametrize("read", [dd.read_csv, pl.scan_csv])
def test_a_query_replaces_a_file_only_when_told_to(tmp_path, read):
    sample().to_csv(path := tmp_path / "in.csv", index=False)
    before, output = path.read_bytes(), tmp_path / "out.csv"
    for write in writers(read(path)):
        output.write_text("earlier")
        for target in (path, output):
            with pytest.raises(kr.FileError, match=r"overwrite=True|one of the inputs"):
                write(target)
        assert (path.read_bytes(), output.read_text()) == (before, "earlier")
        write(output, overwrite=True)
        assert output.read_text() != "earlier"


def test_a_figure_follows_the_rule_of_its_data(tmp_path):
    figure = kr.select(pl.from_pandas(sample()).lazy(), 50, formula="~ a + b").plot()
    (path := tmp_path / "rows.png").write_text("earlier")
    with pytest.raises(kr.FileError, match="overwrite=True"):
        plots.save(figure, path)
    plots.save(figure, path, overwrite=True)
    assert path.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "given",
    [
        lambda folder: folder.as_uri(),
        lambda folder: folder / "*" / "*.parquet",
        lambda folder: pl.scan_parquet(folder / "*" / "*.parquet"),
        lambda folder: pl.scan_parquet((folder / "d d" / "in.parquet").as_uri()),
    ],
)
def test_a_known_input_is_never_replaced(tmp_path, given):
    for name in ("a", "b", "c", "d d"):
        (tmp_path / name).mkdir()
        sample().to_parquet(path := tmp_path / name / "in.parquet")
    for write in writers(given(tmp_path)):
        with pytest.raises(kr.FileError, match="one of the inputs"):
            write(path, overwrite=True)


def test_the_files_behind_views_of_maps_are_inputs(tmp_path):
    frame, paths = sample(), [tmp_path / "x.npy", tmp_path / "y.npy"]
    np.save(paths[0], frame[["a", "b"]].to_numpy())
    np.save(paths[1], frame["y"].to_numpy())
    x, y = (np.asarray(np.load(path, mmap_mode="r"))[10:] for path in paths)
    for path in paths:
        with pytest.raises(kr.FileError, match="one of the inputs"):
            kr.fit(x, y).save(path, overwrite=True)


@pytest.mark.parametrize("given", ["", "table", "table/data", "table/data/k=1", "*/*/*/*.parquet"])
@pytest.mark.parametrize(
    ("log", "call"),
    [
        ("_delta_log/0.json", "scan_delta"),
        ("metadata/v1.metadata.json", "scan_iceberg"),
        (".hoodie/hoodie.properties", "HudiTable"),
    ],
)
def test_a_lakehouse_table_is_refused(tmp_path, given, log, call):
    path, log = tmp_path / "table/data/k=1/part.parquet", tmp_path / "table" / log
    path.parent.mkdir(parents=True)
    log.parent.mkdir()
    sample().to_parquet(path)
    log.touch()
    with pytest.raises(kr.FileError, match=call):
        kr.fit(tmp_path / given, "y ~ a")
    assert kr.fit([path], "y ~ a").nobs == 600


def test_any_other_folder_of_metadata_is_skipped(tmp_path):
    (tmp_path / "metadata").mkdir()
    (tmp_path / "metadata" / "about.json").touch()
    sample().to_parquet(tmp_path / "part.parquet")
    assert kr.fit(tmp_path, "y ~ a").nobs == 600
