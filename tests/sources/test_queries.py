"""DuckDB relations, Arrow's datasets and scanners, and streams that can be read only once."""

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from containers import assert_same_fit, reference, sample
from numpy.testing import assert_allclose, assert_array_equal
from studied import FORMULA, filled, population

import keyrows as kr
from keyrows.sources import datasets, queries, spill

TABLE = sample(900).assign(**{'odd."name"': np.arange(900)})
TERMS = 'y ~ scale(a) + g + `odd."name"`'
KINDS = ("duckdb", "dataset", "scanner", "reader", "capsule")


class Capsule:
    """Has nothing but the Arrow stream interface."""

    def __init__(self, reader):
        self.reader = reader

    def __arrow_c_stream__(self, requested_schema=None):
        return self.reader.__arrow_c_stream__(requested_schema)


def reader_of(frame, height=7):
    table = pa.Table.from_pandas(frame, preserve_index=False)
    return pa.RecordBatchReader.from_batches(table.schema, iter(table.to_batches(height)))


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(queries, "BATCH_BYTES", 8000)
    monkeypatch.setattr(spill, "MEMORY_BYTES", 10_000)


@pytest.fixture
def db():
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.from_df(TABLE).create("t")
        yield connection


@pytest.fixture(params=KINDS)
def make(request, db, tmp_path_factory):
    def made(frame=TABLE):
        if request.param == "duckdb":
            return db.from_df(frame)
        if request.param in ("reader", "capsule"):
            return reader_of(frame) if request.param == "reader" else Capsule(reader_of(frame))
        folder = tmp_path_factory.mktemp("parts")
        for at, rows in enumerate(np.array_split(np.arange(len(frame)), 3)):
            frame.iloc[rows].to_parquet(folder / f"{at}.parquet", index=True, row_group_size=100)
        return ds.dataset(folder) if request.param == "dataset" else ds.dataset(folder).scanner()

    return made


def test_fits_and_predictions_are_those_of_the_frame(make, tmp_path):
    fit = kr.fit(make(), TERMS, cov_type="HC3")
    expected = kr.fit(TABLE, TERMS, cov_type="HC3")
    assert_same_fit(fit, expected)
    assert_same_fit(
        kr.fit(make(TABLE[["a", "g", "y"]]), "y ~ .", cov_type="HC3"), reference("y ~ a + g", TABLE)
    )
    assert_allclose(fit.predict(make()), expected.predict(TABLE))
    fit.predict_to(path := tmp_path / "out.parquet", make(), keep="h")
    assert_allclose(pd.read_parquet(path).prediction, expected.predict(TABLE))
    options = {
        "family": "poisson",
        "clusters": "h",
        "weights": TABLE.a.to_numpy(),
        "where": "c > 0",
    }
    assert_same_fit(kr.fit(make(), "k ~ b", **options), kr.fit(TABLE, "k ~ b", **options), 1e-6)


def test_chosen_rows_can_be_had_again_and_again(make, tmp_path):
    picked = kr.select(make(), 60, formula=TERMS)
    assert_array_equal(picked.rows, kr.select(TABLE, 60, formula=TERMS).rows)
    pd.testing.assert_frame_equal(
        picked.table()[TABLE.columns], TABLE.iloc[picked.rows], check_dtype=False
    )
    picked.write(path := tmp_path / "sheet.csv")
    assert_same_fit(kr.fit(path, TERMS), kr.fit(picked.table(), TERMS))


def test_a_study_and_a_comparison_take_them_too(make):
    frame = population(900)
    sheet = filled(kr.select(frame, 100, formula=FORMULA), frame)
    fit = kr.fit(make(frame), FORMULA, measured=make(sheet), proxy="guess")
    assert_same_fit(fit, kr.fit(frame, FORMULA, measured=sheet, proxy="guess"))
    assert_same_fit(kr.fit(make(sheet), FORMULA), kr.fit(sheet, FORMULA))
    assert_same_fit(kr.fit(make(), "y ~ .", screen=True), kr.fit(TABLE, "y ~ .", screen=True))
    options = {"k": 50, "methods": "iboss", "repeats": 1, "efficiency": False}
    found, expected = (kr.compare(own, TERMS, **options).runs for own in (make(), TABLE))
    assert_allclose(found.slope_error, expected.slope_error, atol=1e-12)


def test_an_input_is_never_replaced(db, tmp_path):
    TABLE.to_parquet(path := tmp_path / "table.parquet")
    before = path.read_bytes()
    named = [db.read_parquet(str(path)), db.sql(f"from '{tmp_path}/*.parquet'"), ds.dataset(path)]
    for data in [*named, ds.dataset(path).scanner(), reader_of(TABLE)]:
        known = any(data is own for own in named)
        with pytest.raises(kr.FileError):
            kr.select(data, 20, formula=TERMS).write(path, overwrite=known)
    assert path.read_bytes() == before


def test_only_the_columns_in_use_are_computed(db, tmp_path):
    query = db.sql("select a, y, error('not wanted: ' || g) as other from t")
    assert_same_fit(kr.fit(query, "y ~ a"), kr.fit(TABLE, "y ~ a"))
    with pytest.raises(kr.DataError, match="not wanted"):
        kr.fit(query, "y ~ other")
    assert db.sql("select count(*) from t").fetchall() == [(900,)]
    TABLE.to_parquet(path := tmp_path / "table.parquet")
    schema = pa.schema(dict.fromkeys("ayg", pa.float64()))  # to which g cannot be cast
    dataset = ds.dataset(path, schema=schema).filter(ds.field("a") > 2)
    assert_same_fit(kr.fit(dataset, "y ~ a"), kr.fit(TABLE[TABLE.a > 2], "y ~ a"))


@pytest.mark.parametrize(
    "sql",
    [
        "from t order by random()",
        "from t where random() < 0.5",
        "from t using sample 500",
        "select * replace (a + random() as a) from t",
        "from shuffled",
        "from t join (select c from shuffled) s on t.c = s.c",
    ],
)
def test_a_query_whose_rows_vary_gives_those_that_were_chosen(db, sql):
    db.execute("create view shuffled as from t order by random()")
    query = db.sql(sql)
    fit = kr.fit(query, "y ~ a + b", 40, method="iboss", adjust_intercept=False, check=False)
    assert_allclose(fit.params, reference("y ~ a + b", fit.selection.table()).params)
    with pytest.raises(kr.DataError, match=r"another order on each run.*ORDER BY"):
        fit.predict(query)


def test_a_query_that_ends_in_a_sort_can_be_predicted(db):
    fit = kr.fit(TABLE, "y ~ a")
    query = db.sql("select avg(a) as a, b from t group by b order by b")
    assert_allclose(fit.predict(query), fit.predict(TABLE.sort_values("b")))


def test_a_table_that_was_changed_or_closed_is_an_error(db):
    picked = kr.select(db.table("t"), 40, formula=TERMS)
    db.execute("update t set a = a + 1")
    with pytest.raises(kr.DataError, match="data changed"):
        picked.table()
    db.close()
    with pytest.raises(kr.DataError, match="DuckDB query could not be read"):
        picked.table()


@pytest.mark.parametrize("wrap", [Capsule, lambda reader: reader])
def test_a_stream_outlives_a_misspelt_column_but_not_a_fit(wrap):
    stream = wrap(reader_of(TABLE))
    with pytest.raises(kr.FormulaError):
        kr.fit(stream, "y ~ z")
    fit = kr.fit(stream, "y ~ a")
    assert fit.nobs == 900
    with pytest.raises(kr.DataError, match="has been read already"):
        fit.predict(stream)


def test_the_rest_of_an_interrupted_stream_is_not_taken_for_the_table(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    stream = reader_of(TABLE)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(spill.Spill, "append", interrupt)
        kr.fit(stream, "y ~ a")
    with pytest.raises(kr.DataError, match="has been read already"):
        kr.fit(stream, "y ~ a")


def test_the_types_of_sql_can_be_fitted_and_written(db, tmp_path):
    query = db.sql(
        "select y, a::decimal(8, 2) a, g::enum('r', 'q', 'p') g, k::hugeint k, uuid() id, "
        "interval '1 day 1.5 seconds' wait from t"
    )
    fit = kr.fit(query, "y ~ a + g + k", 100)
    assert_same_fit(fit, kr.fit(TABLE.round({"a": 2}), "y ~ a + g + k", 100))
    for ending, read in [("csv", pd.read_csv), ("parquet", pd.read_parquet)]:
        fit.selection.write(path := tmp_path / f"sheet.{ending}")
        assert set(read(path).wait) == {"P0M1DT1.5S"}


def test_a_partitioned_dataset_is_read_by_row_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets, "_PARTITION_ROWS", 100)
    monkeypatch.setattr(queries, "Spill", None)  # nothing is copied
    folders = ds.partitioning(pa.schema({"g": pa.string()}), flavor="hive")
    table = pa.Table.from_pandas(TABLE.astype({"g": "str"}), preserve_index=False)
    options = {"format": "parquet", "partitioning": folders}
    ds.write_dataset(table, tmp_path, max_rows_per_group=60, **options)
    dataset = ds.dataset(tmp_path, **options)
    frame = dataset.to_table().to_pandas()
    assert_same_fit(kr.fit(dataset, TERMS), kr.fit(frame, TERMS))
    picked = kr.select(dataset, 40, formula=TERMS)
    pd.testing.assert_frame_equal(picked.table(), kr.select(frame, 40, formula=TERMS).table())

    fragments = [own.subset(row_group_ids=[2, 0]) for own in dataset.get_fragments()]
    some = ds.FileSystemDataset(fragments, dataset.schema, dataset.format, dataset.filesystem)
    assert_allclose((fit := kr.fit(frame, TERMS)).predict(some), fit.predict(some.to_table()))
