import os
import pickle
import threading

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import keyrows as kr
from keyrows.engines import cluster
from keyrows.sources import filtered, spill

pytestmark = pytest.mark.filterwarnings("ignore::keyrows.KeyrowsWarning")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    workers = LocalCluster(n_workers=2, threads_per_worker=1, **options)
    with workers, Client(workers, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def frame():
    X, y = kr.simulate(24_000, 5, "t3", seed=1, false_variables=2)
    X[::70, 2] = np.nan
    g = np.random.default_rng(1).choice(list("abc"), len(y)).astype(object)
    g[-300:] = "late"
    return pd.DataFrame(X).add_prefix("x").assign(g=g, y=y + (g == "b"))


@pytest.fixture(scope="module")
def folder(frame, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    for at in range(6):
        part = frame.iloc[4000 * at : 4000 * (at + 1)]
        part.to_parquet(folder / f"{at}.parquet", index=False)
        part.to_csv(folder / f"{at}.csv", index=False)
    return folder


def assert_same(fit, expected):
    if expected.selection:
        assert_array_equal(fit.selection.rows, expected.selection.rows)
    assert_allclose(fit.params, expected.params, rtol=1e-9, atol=1e-12)
    assert_allclose(fit.bse, expected.bse, rtol=1e-9)
    assert fit.counts == expected.counts


@pytest.mark.parametrize("method", [None, *kr.methods.METHODS])
def test_every_method_equals_threads(client, frame, folder, method):
    options = {"k": 300, "method": method} if method else {"cov_type": "HC3"}
    fit = kr.fit(folder / "*.parquet", "y ~ .", client=client, **options)
    assert not fit.problem.table.engine.local
    assert_same(fit, kr.fit(frame, "y ~ .", **options))


def test_frames_text_and_screening(client, frame, folder):
    expected = kr.fit(frame, "y ~ . + poly(x0, 2) - x0", 300)
    for data in (dd.from_pandas(frame, npartitions=5), folder / "*.csv"):
        fit = kr.fit(data, "y ~ . + poly(x0, 2) - x0", 300, client=client)
        assert_same(fit, expected)
        assert_allclose(fit.selection.table()["y"], frame["y"].iloc[fit.selection.rows])
        assert_allclose(fit.predict(data, client=client), expected.predict(frame), rtol=1e-8)
        found, alone = kr.screen(data, "y ~ .", g=8, client=client), kr.screen(frame, "y ~ .", g=8)
        assert found.votes.equals(alone.votes)
        assert found.selected == alone.selected


def test_collections_need_no_client(frame):
    X, y = frame.filter(like="x").to_numpy(), frame["y"].to_numpy()
    expected = kr.fit(X, y, 200, method="iboss")
    lazy = da.from_array(X, chunks=(5000, 2))
    table = dd.from_pandas(frame, npartitions=4)
    for data, response in [
        (lazy, y),
        (lazy, da.from_array(y, chunks=7000)),
        (table[["x0", "x1", "x2", "x3", "x4"]], table["y"]),
        (table[["x0", "x1", "x2", "x3", "x4"]].to_dask_array(), table["y"].to_dask_array()),
    ]:
        assert_same(kr.fit(data, response, 200, method="iboss"), expected)
    with pytest.raises(kr.DataError, match="Lengths differ"):
        kr.fit(lazy, y[1:])
    some = table[table["g"] == "late"]  # all but one of its partitions are empty
    assert_same(kr.fit(some, "y ~ x0"), kr.fit(frame[frame["g"] == "late"], "y ~ x0"))


def test_a_fault_on_a_worker_is_the_same_error(client, frame):
    with pytest.raises(kr.DataError, match=r"log\(x0\) is infinite or undefined"):
        kr.fit(dd.from_pandas(frame, npartitions=3), "y ~ log(x0)", client=client)


def test_a_lost_worker_changes_nothing(client, frame, tmp_path, monkeypatch):
    marker, fold_run = tmp_path / "died", cluster._fold_run

    def die_once(reduction, prepare, run):
        if reduction.label == "Choosing rows" and run[0].start > 12_000 and not marker.exists():
            marker.touch()
            os._exit(1)
        return fold_run(reduction, prepare, run)

    monkeypatch.setattr(cluster, "_fold_run", die_once)
    fit = kr.fit(dd.from_pandas(frame, npartitions=12), "y ~ .", 300, method="iboss", client=client)
    assert marker.exists()
    assert_same(fit, kr.fit(frame, "y ~ .", 300, method="iboss"))


@pytest.mark.parametrize("method", [None, "spread", "ssda", "iboss", "slev"])
def test_states_do_not_grow_with_the_rows(monkeypatch, method):
    fold_run, sizes = cluster._fold_run, []

    def measured(*arguments):
        state = fold_run(*arguments)
        sizes[-1].append(len(pickle.dumps(state)))
        return state

    monkeypatch.setattr(cluster, "_fold_run", measured)
    for n in (150_000, 600_000):
        sizes.append([])
        X, y = kr.simulate(n, 8)
        kr.fit(da.from_array(X, chunks=(n // 2, 8)), y, method and 100, method=method)
    assert max(sizes[1]) < 1.1 * max(sizes[0])


def test_a_function_runs_here_and_is_never_sent_to_the_workers(client, frame):
    unpicklable = threading.Lock()

    def mine(X, k, seed):
        with unpicklable:
            return np.argsort(X[:, 0])[:: len(X) // k + 1]

    fit = kr.fit(dd.from_pandas(frame, npartitions=5), "y ~ .", 300, method=mine, client=client)
    assert_same(fit, kr.fit(frame, "y ~ .", 300, method=mine))


@pytest.mark.parametrize("kind", ["parquet", "csv", "dask"])
def test_workers_filter_their_own_rows(kind, client, frame, folder, monkeypatch):
    monkeypatch.setattr(filtered, "MEMORY_BYTES", 0)
    data = dd.read_parquet(folder / "*.parquet") if kind == "dask" else folder / f"*.{kind}"
    options = {"formula": "y ~ x1 + x2 + g", "k": 300, "where": "x0 > 0 and g != 'b'"}
    assert_same(kr.fit(data, client=client, **options), kr.fit(frame, **options))


def test_a_query_is_not_sent_to_workers(client, frame, monkeypatch):
    monkeypatch.setattr(spill, "MEMORY_BYTES", 0)
    with pytest.raises(kr.OptionError, match="Leave client out"):
        kr.fit(pl.from_pandas(frame).lazy(), "y ~ x0", client=client)
