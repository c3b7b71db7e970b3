"""Every container and type gives the same result, and bad arguments are explained."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from containers import KINDS, as_kind, assert_same_fit, sample

import keyrows as kr

pytestmark = pytest.mark.filterwarnings("ignore:The fit c")

# Small whole numbers, which every type holds exactly.
X = np.random.default_rng(0).integers(0, 100, (500, 3)).astype(float)
Y = np.round(X @ [0.5, 0.3, 0.1]) + np.random.default_rng(1).integers(0, 9, 500)
FRAME = pd.DataFrame(X, columns=["x0", "x1", "x2"])
TABLE = pa.table(FRAME)


def assert_same_results(data, y=Y, plain=X):
    for options in ({}, {"k": 60}, {"k": 60, "method": "iboss"}):
        fit, expected = kr.fit(data, y, **options), kr.fit(plain, Y, **options)
        assert_same_fit(fit, expected, rtol=1e-10)
        if options:
            np.testing.assert_array_equal(fit.selection.rows, expected.selection.rows)
    np.testing.assert_allclose(fit.predict(data), expected.predict(plain), rtol=1e-10)
    chosen = fit.selection.table().drop(columns=["_row", "_method", "_draw"])
    np.testing.assert_array_equal(chosen.astype(float), plain[fit.selection.rows])


def read_only(array):
    return np.frombuffer(array.tobytes()).reshape(array.shape)


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), offset=1).reshape(array.shape)


@pytest.mark.parametrize("dtype", ["f4", "f2", ">f8", ">i4", "g", "i1", "u1", "i8", "u8", "O"])
def test_any_numeric_type_gives_the_same_result(dtype):
    assert_same_results(X.astype(dtype), Y.astype(dtype))
    columns = {name: column.to_numpy().astype(dtype) for name, column in FRAME.items()}
    assert_same_results(pd.DataFrame(columns))


def test_booleans_are_zero_and_one():
    assert_same_results(X > 50, plain=(X > 50).astype(float))
    for flags in (FRAME > 50, (FRAME > 50).astype("boolean"), pa.table(FRAME > 50)):
        assert_same_results(flags, plain=(X > 50).astype(float))


LAYOUTS = {
    "Fortran": lambda: np.asfortranarray(X),
    "strided": lambda: np.repeat(np.repeat(X, 2, axis=0), 2, axis=1)[::2, ::2],
    "reversed": lambda: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": lambda: read_only(X),
    "unaligned": lambda: unaligned(X),
    "masked": lambda: np.ma.masked_array(X),
    "lists": X.tolist,
    "records": lambda: FRAME.to_records(index=False),
    "dict": lambda: FRAME.to_dict("list"),
    "dicts": lambda: FRAME.to_dict("records"),
    "mixed types": lambda: FRAME.astype({"x0": "int16", "x1": "float32"}),
    "nullable": lambda: FRAME.astype({"x0": "Int64", "x1": "Float32", "x2": "UInt8"}),
    "Arrow in pandas": lambda: FRAME.astype("float64[pyarrow]"),
    "sparse": lambda: FRAME.astype("Sparse[float]"),
    "Python decimals": lambda: FRAME.map(Decimal),
    "Arrow decimals": lambda: TABLE.cast(pa.schema(dict.fromkeys(FRAME, pa.decimal128(9, 2)))),
    "Arrow halves": lambda: pa.table(FRAME.astype("float16")),
    "record batch": lambda: TABLE.to_batches()[0],
    "small chunks": lambda: pa.Table.from_batches(TABLE.to_batches(7)),
    "uneven chunks": lambda: TABLE.set_column(0, "x0", pa.chunked_array([X[:9, 0], X[9:, 0]])),
    "sliced Arrow": lambda: pa.concat_tables([TABLE, TABLE]).combine_chunks()[500:],
    "Polars": lambda: pl.from_arrow(TABLE).cast(pl.UInt16),
    "wide integers": lambda: pl.from_arrow(TABLE).cast(pl.Int128),
    "lazy wide integers": lambda: pl.from_arrow(TABLE).lazy().cast(pl.Int128),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_same_result(layout):
    assert_same_results(LAYOUTS[layout]())


def test_files_give_the_same_result(tmp_path):
    np.save(tmp_path / "x.npy", X)
    FRAME.to_feather(tmp_path / "x.arrow")
    assert_same_results(np.load(tmp_path / "x.npy", mmap_mode="r"))
    for path in (tmp_path / "x.npy", tmp_path / "x.arrow"):
        assert_same_results(path)
    for kind in ("csv", "parquet"):
        assert_same_results(str(as_kind(FRAME, kind, tmp_path)))


@pytest.mark.parametrize(
    "vector",
    [list, pd.Series, pl.Series, pa.array, pd.DataFrame, read_only, lambda y: y[:, None]],
)
def test_the_response_may_be_any_vector(vector):
    assert_same_fit(kr.fit(X, vector(Y), weights=vector(Y)), kr.fit(X, Y, weights=Y))


def test_every_kind_of_gap_drops_its_row():
    gap = np.arange(500) % 50 == 0
    expected = kr.fit(X[~gap], Y[~gap])
    for column in (
        pd.array(FRAME.x0.mask(gap), "Int64"),
        pd.array(FRAME.x0.mask(gap), "float32[pyarrow]"),
        np.where(gap, None, X[:, 0]),
        np.where(gap, pd.NA, FRAME.x0.map(Decimal)),
    ):
        assert_same_fit(kr.fit(FRAME.assign(x0=column), Y), expected)
    assert_same_fit(kr.fit(np.ma.masked_array(X, np.tile(gap[:, None], 3)), Y), expected)
    assert_same_fit(kr.fit(X, pl.Series(np.where(gap, None, Y).tolist())), expected)
    assert_same_fit(kr.fit(X, np.ma.masked_array(Y, gap)), expected)


def test_every_kind_of_text_gives_the_same_levels():
    frame = sample()
    expected = kr.fit(frame, "y ~ g")
    tables = [frame.astype({"g": kind}) for kind in (object, "string", "category")]
    for kind in (pa.string(), pa.large_string(), pa.string_view()):
        tables.append(pa.table({"y": frame.y, "g": pa.array(list(frame.g), kind)}))
    tables.append(pl.from_pandas(frame).cast({"g": pl.Categorical}))
    for table in tables:
        assert_same_fit(kr.fit(table, "y ~ g"), expected)


def test_bins_and_periods_are_levels():
    frame = sample().assign(band=lambda f: pd.cut(10 * f.a, [5, 15, 25, 100]))
    frame["month"] = pd.period_range("2024-01", periods=3, freq="M")[frame.k - 1]
    names = ["band[T.(15, 25]]", "band[T.(25, 100]]", "month[T.2024-02]", "month[T.2024-03]"]
    assert list(kr.fit(frame, "y ~ band + month").params.index[1:]) == names


@pytest.mark.parametrize("kind", KINDS)
def test_dates_make_the_same_levels_in_any_unit(kind, tmp_path):
    frame = sample().assign(day=lambda f: pd.Timestamp("2024-01-01") + pd.to_timedelta(f.k, "D"))
    fit = kr.fit(frame.astype({"day": "M8[ns]"}), "y ~ C(day)")
    other = as_kind(frame.astype({"day": "M8[ms]"}), kind, tmp_path)
    assert_same_fit(kr.fit(other, "y ~ C(day)"), fit)


def test_the_data_is_left_as_it_was():
    frame = sample()
    frame.loc[3, "a"] = np.nan
    before = frame.copy()
    kr.fit(frame, "y ~ a + where(b > 0, a, b) + scale(c)", 100, weights="k").predict(frame)
    pd.testing.assert_frame_equal(frame, before)


NAMED = sample(50)
MISTAKES = [
    (lambda: kr.fit("y ~ a", NAMED), "data comes first"),
    (lambda: kr.fit("y ~ a", "table.csv"), "data comes first"),
    (lambda: kr.fit(NAMED, "y"), "formula with a response"),
    (lambda: kr.fit(NAMED, None), "formula with a response"),
    (lambda: kr.fit(None, Y), "Data must be"),
    (lambda: kr.fit(3, Y), "Data must be"),
    (lambda: kr.fit({1, 2}, Y), "Data must be"),
    (lambda: kr.fit([], []), "no rows"),
    (lambda: kr.fit(pd.DataFrame(), "y ~ ."), "no column 'y'"),
    (lambda: kr.fit(X[:, :0], Y[:9]), "Lengths differ"),
    (lambda: kr.fit([[1, 2], [3]], [1, 2]), "not a table of numbers"),
    (lambda: kr.fit({"y": [1, 2], "a": [3]}, "y ~ a"), "do not make a table"),
    (lambda: kr.fit(X[None], Y), "3 dimensions"),
    (lambda: kr.fit(X.astype(str), Y), "real numbers"),
    (lambda: kr.fit(X * 1j, Y), "real numbers"),
    (lambda: kr.fit(FRAME * 1j, Y), "real numbers"),
    (lambda: kr.fit(X, Y * 1j), "real numbers"),
    (lambda: kr.fit(Y, X), "one value for each row"),
    (lambda: kr.fit(X, Y[1:]), "500 rows, and y has 499"),
    (lambda: kr.fit(X, Y.astype(str)), "stored as text"),
    (lambda: kr.fit(FRAME, pd.Series(Y)[::-1]), "different indexes"),
    (lambda: kr.fit(NAMED[["y", "a", "a"]], "y ~ a"), "More than one column"),
    (lambda: kr.fit(NAMED.assign(z=[[1]] * 50), "y ~ ."), r"'z' holds list.*\. - z"),
    (lambda: kr.fit(NAMED.assign(z=[[1]] * 50), "y ~ C(z)"), "'z' holds list"),
    (lambda: kr.fit(NAMED.assign(z=pd.Timedelta(1)), "y ~ z"), "'z' holds duration"),
    (lambda: kr.fit({"y": [1], "g": pd.Series(["\udc80"], dtype=object)}, "y ~ g"), "Unicode"),
    (lambda: kr.fit("absent.csv", "y ~ a"), "absent.csv"),
    (lambda: kr.fit(NAMED, "y ~ a", weights="wt"), "no column 'wt'"),
    (lambda: kr.fit(NAMED, "y ~ a", weights="g"), "'g' is stored as text"),
    (lambda: kr.fit(NAMED, "y ~ a", weights=2.0), "one value for each row"),
    (lambda: kr.fit(NAMED, "y ~ a", clusters=[1, 2]), "Lengths differ"),
    (lambda: kr.fit(NAMED, "y ~ a", cov_type="HC9"), "no cov_type"),
    (lambda: kr.fit(NAMED, "y ~ a", cov_type="cluster"), "need clusters"),
    (lambda: kr.fit(NAMED, "y ~ a", text={"separator": ";"}), "TextFormat"),
    (lambda: kr.fit(X, Y, method="ssda"), "needs k"),
    (lambda: kr.fit(X, Y, 50, method="ibos"), "Did you mean 'iboss'"),
    (lambda: kr.fit(X, Y, 50, method=3), "method"),
    (lambda: kr.fit(X, Y, 0), "k must be at least 1"),
    (lambda: kr.fit(X, Y, 0.1), "k must be a whole number"),
    (lambda: kr.fit(X, Y, "50"), "k must be a whole number"),
    (lambda: kr.fit(X, Y, True), "k must be a whole number"),
    (lambda: kr.fit(X, Y, 50, seed=None), "seed must be a whole number"),
    (lambda: kr.fit(X, Y, threads=0), "threads must be at least 1"),
    (lambda: kr.select(X, Y), "k must be a whole number"),
    (lambda: kr.select(X, 50, formula=["x0"]), "formula must be text"),
    (lambda: kr.select(NAMED, 20), "needs a formula"),
    (lambda: kr.select(NAMED, 20, formula="~ 1"), "no terms"),
    (lambda: kr.select(X, 50).write(None), "path of a file"),
    (lambda: kr.fit(X, Y).save(None), "path of a file"),
]


@pytest.mark.parametrize(("call", "message"), MISTAKES, ids=[text for _, text in MISTAKES])
def test_a_bad_argument_is_explained(call, message):
    with pytest.raises(kr.KeyrowsError, match=message):
        call()


def test_whole_numbers_may_be_floats_or_numpy_integers():
    assert len(kr.select(X, 1e2, seed=np.uint8(3), threads=np.int64(2))) == 100
