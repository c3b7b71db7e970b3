"""Rows that are handed back, or paired with a response, are the rows that were scored."""

import os

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal

import keyrows as kr
from keyrows.sources import spill

N = 20_000


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    x = rng.normal(size=N)
    return pd.DataFrame({"id": rng.permutation(N), "x": x, "y": 2 * x + 0.01 * rng.normal(size=N)})


POLARS = {
    "unique": lambda q: q.unique("id"),
    "join": lambda q: q.select("id", "x").join(q.select("id", "y"), on="id"),
    "group_by": lambda q: q.group_by("id").agg(pl.all().sum()),
    "function": lambda q: q.map_batches(lambda rows: rows.sample(fraction=1, shuffle=True)),
    "expression": lambda q: q.sort(pl.col("id").shuffle(), maintain_order=True),
}
DASK = {
    "merge": lambda d: d[["id", "x"]].merge(d[["id", "y"]], on="id"),
    "shuffle": lambda d: d.shuffle("id"),
    "sort": lambda d: d.assign(few=d["id"] % 7).sort_values("few")[["id", "x", "y"]],
}


@pytest.fixture(params=[*POLARS, *DASK])
def varying(request, frame):
    if request.param in POLARS:
        return POLARS[request.param](pl.from_pandas(frame).lazy())
    return DASK[request.param](dd.from_pandas(frame, npartitions=8))


def assert_extremes(picked, frame):
    ends = frame.sort_values("x").iloc[np.r_[:10, -10:0]]
    for table in (picked.table(), picked.worksheet().to_pandas()):
        assert_array_equal(table.sort_values("x")[["id", "x", "y"]], ends)


def test_a_query_whose_order_varies_hands_back_the_chosen_rows(varying, frame, monkeypatch):
    monkeypatch.setattr(spill, "MEMORY_BYTES", 0)
    assert_extremes(kr.select(varying, 20, formula="~ x", method="iboss"), frame)
    fit, expected = (kr.fit(data, "y ~ x", 20, method="iboss") for data in (varying, frame))
    assert_allclose(fit.params, expected.params)


def test_a_shuffle_on_a_cluster(frame):
    options = {"host": "127.0.0.1", "dashboard_address": None, "set_as_default": False}
    with Client(n_workers=2, processes=False, protocol="tcp://", **options) as client:
        merged = DASK["merge"](dd.from_pandas(frame, npartitions=8))
        with client.as_current():
            picked = kr.select(merged, 20, formula="~ x", method="iboss", client=client)
        assert_extremes(picked, frame)
    with pytest.raises(kr.DataError, match="has been closed"):
        picked.table()


def test_positions_in_such_a_query_are_refused(varying, frame, tmp_path):
    fit, path = kr.fit(frame, "y ~ x"), tmp_path / "out.parquet"
    for call in (
        lambda: kr.fit(varying, "y ~ x", weights=np.arange(1.0, N + 1)),
        lambda: fit.predict(varying),
        lambda: fit.predict_to(path, varying),
    ):
        with pytest.raises(kr.DataError, match="another order on each run"):
            call()
    fit.predict_to(path, varying, keep="id")
    predicted = pd.read_parquet(path).set_index("id")["prediction"]
    assert_allclose(predicted[frame["id"]], fit.predict(frame))


@pytest.mark.parametrize(
    "fixed",
    [
        lambda q: q.unique("id", maintain_order=True),
        lambda q: q.join(q.select("id"), on="id", maintain_order="left"),
        lambda q: q.unique("id").sort("id").filter(pl.col("x") > 0),
        lambda q: q.map_batches(lambda rows: rows.reverse()),
    ],
)
def test_a_query_whose_order_is_fixed_can_be_paired(frame, fixed):
    query = fixed(pl.from_pandas(frame).lazy())
    fit = kr.fit(query.drop("y"), query.collect()["y"])
    assert fit.params["x"] == pytest.approx(2, abs=0.01)


def test_a_sort_with_ties_cannot_be_paired(frame):
    query = pl.from_pandas(frame).lazy().select("x", few=pl.col("id") % 7).sort("few")
    with pytest.raises(kr.DataError, match="another order"):
        kr.fit(query, frame["y"].to_numpy())


def save(frame, path):
    """Rewrite the file in place, so that a map of it sees the change."""
    if path.suffix == ".npy":
        np.save(path, frame[["x"]].to_numpy())
    elif path.suffix == ".csv":
        frame.to_csv(path, index=False)
    elif path.suffix == ".arrow":
        frame.reset_index(drop=True).to_feather(path, compression="uncompressed")
    else:
        frame.to_parquet(path, index=False, compression=None)


def resort_and_keep_the_date(frame, path):
    before = path.stat()
    save(frame.sort_values("x"), path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "re-sorted": resort_and_keep_the_date,
    "shortened": lambda frame, path: save(frame[:100], path),
    "deleted": lambda frame, path: path.unlink(),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(
    ("name", "read"),
    [
        *((f"a.{ending}", str) for ending in ("csv", "parquet", "arrow", "npy")),
        ("a.npy", lambda path: np.asarray(np.load(path, mmap_mode="r"))[1:]),
        ("a.parquet", pl.scan_parquet),
        ("a.parquet", dd.read_parquet),
        ("a.csv", dd.read_csv),
    ],
)
def test_data_that_changed_is_an_error(frame, tmp_path, name, read, change):
    save(frame, path := tmp_path / name)
    picked = kr.select(read(path), 20, formula="~ x0" if name == "a.npy" else "~ x")
    CHANGES[change](frame, path)
    for call in (picked.table, picked.efficiency, lambda: picked.write(tmp_path / "out.csv")):
        with pytest.raises(kr.DataError, match="data changed"):
            call()


def test_plots_notice_a_changed_file(frame, tmp_path):
    save(frame, path := tmp_path / "a.npy")
    fit = kr.fit(path, frame["y"], 50)
    save(frame[:100], path)
    for call in (fit.selection.plot, lambda: fit.plot("residuals")):
        with pytest.raises(kr.DataError, match="data changed"):
            call()


def test_a_polars_query_is_compared_with_its_first_run():
    values = np.arange(1000.0)
    picked = kr.select(
        pl.DataFrame({"x": values}).lazy().select(pl.col("x") + 1), 10, formula="~ x"
    )
    values[:] = values[::-1].copy()  # Polars shares this memory
    with pytest.raises(kr.DataError, match="gave other rows"):
        picked.table()


def test_a_random_dask_function_is_an_error(frame):
    data = dd.from_pandas(frame, npartitions=4).map_partitions(lambda rows: rows.sample(frac=1))
    with pytest.raises(kr.DataError, match="persist"):
        kr.select(data, 20, formula="~ x")


def test_a_response_with_another_index_is_an_error(frame):
    shuffled = frame.sample(frac=1, random_state=0)
    rotated = pd.concat([frame[N // 2 :], frame[: N // 2]])
    for x, y in [
        (dd.from_pandas(shuffled[["x"]], 3), shuffled["y"]),
        (dd.from_pandas(rotated[["x"]], 2), rotated["y"]),
        (shuffled[["x"]], dd.from_pandas(shuffled["y"], 3)),
        (dd.from_pandas(shuffled[["x"]], 3, sort=False), dd.from_pandas(shuffled["y"], 2)),
    ]:
        with pytest.raises(kr.DataError, match="different indexes"):
            kr.fit(x, y)


@pytest.mark.parametrize("step", [None, *DASK])
def test_columns_of_one_dask_frame_are_paired(frame, tmp_path, step):
    for at in range(8):
        frame[at * N // 8 : (at + 1) * N // 8].to_parquet(tmp_path / f"{at}.parquet", index=False)
    data = dd.read_parquet(tmp_path)
    data, expected = DASK[step](data) if step else data, kr.fit(frame, "y ~ x").params
    assert_allclose(kr.fit(data[["x"]], data["y"]).params, expected)
    assert_extremes(kr.select(data, 20, formula="~ x", method="iboss"), frame)
    if step is None:  # each file's index starts again at 0
        assert_allclose(kr.fit(data[["x"]], frame["y"]).params, expected)
    else:
        with pytest.raises(kr.DataError, match="cannot be paired"):
            kr.fit(data[["x"]], data.shuffle("x")["y"])


@pytest.mark.parametrize("use", ["table", "worksheet", "efficiency"])
@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.sort_values("x", inplace=True),
        lambda frame: frame.drop(index=[3], inplace=True),
        lambda frame: frame.drop(columns="x", inplace=True),
        lambda frame: frame.isetitem(0, frame.x.astype(str)),
    ],
)
def test_a_frame_that_was_changed_in_place_is_an_error(change, use):
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=500), "y": np.nan})
    picked = kr.select(frame, 20, formula="y ~ log(abs(x))")
    frame["y"] = 1.0
    assert getattr(picked, use)() is not None
    change(frame)
    with pytest.raises(kr.DataError, match="data has changed"):
        getattr(picked, use)()


def test_an_array_that_was_shuffled_in_place_is_an_error():
    X, y = kr.simulate(500, 3)
    picked = kr.fit(X, y, 20).selection
    np.random.default_rng(0).shuffle(X)
    with pytest.raises(kr.DataError, match="data has changed"):
        picked.table()
