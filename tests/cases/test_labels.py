"""Codes, long IDs, dates, ordered factors and float32 values mean the same from every source."""

import json
import subprocess
import sys
from datetime import datetime
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from containers import as_kind, assert_same_fit, sample

import keyrows as kr
from keyrows.sources.delimited import records

pytestmark = pytest.mark.filterwarnings("error::keyrows.KeyrowsWarning")

N = 600
BASE = sample(N)[["a", "y"]]
GROUP = np.arange(N) % 100


def with_labels(labels, name="g"):
    """Each label in a run of rows, so that chunks and files differ in what they hold."""
    codes = np.arange(N) * len(labels) // N
    column = pd.Series(labels).take(codes).reset_index(drop=True)
    return BASE.assign(**{name: column, "y": BASE.y + codes})


def names(fit):
    return [name.partition("[")[2][2:-1] for name in fit.params.index if "[" in name]


def through_worksheet(data, formula, path):
    kr.select(data, N, formula=formula, method="ssda").write(path)
    return path


@pytest.fixture(params=[8 << 20, 2000], ids=["one chunk", "many chunks"])
def chunks(request, monkeypatch):
    monkeypatch.setattr(records, "CHUNK_BYTES", request.param)


@pytest.mark.parametrize(
    "codes",
    [
        ["001", "01", "8.1", "8.10"],
        ["1", "2", "03", "10"],
        ["250", "250.0"],
        ["0.50", "2.00", "10.00"],
        ["1000", "1e3"],
        [str(10**19 + i) for i in range(3)],
        ["0.5", str(2**53), str(2**53 + 1)],
    ],
    ids=str,
)
def test_codes_in_text_keep_their_spelling(tmp_path, chunks, codes):
    frame = with_labels(codes)
    path = as_kind(frame, "csv", tmp_path)
    numbered = frame.assign(g=frame.g.map(codes.index))
    fit = kr.fit(path, "y ~ a + C(g)")
    assert names(fit) == codes[1:]
    np.testing.assert_allclose(fit.params, kr.fit(numbered, "y ~ a + C(g)").params)
    np.testing.assert_allclose(fit.predict(path), fit.predict(frame))
    assert_same_fit(kr.fit(path, "y ~ a", clusters="g"), kr.fit(numbered, "y ~ a", clusters="g"))


@pytest.mark.parametrize("ending", ["csv", "parquet", "arrow"])
def test_codes_that_the_formula_did_not_use_survive_a_worksheet(tmp_path, ending):
    frame = with_labels(["8.1", "8.10", "8.2"])
    sheet = through_worksheet(as_kind(frame, "csv", tmp_path), "~ a", tmp_path / f"s.{ending}")
    assert_same_fit(kr.fit(sheet, "y ~ C(g)"), kr.fit(frame, "y ~ C(g)"))


@pytest.mark.parametrize("options", [{}, {"float_format": "%.17g"}, {"sep": ";", "decimal": ","}])
@pytest.mark.parametrize("numbers", [range(1, 13), [0.5, 2.0, 10.0], [-2, -1, 3], [False, True]])
def test_plain_numbers_in_text_are_the_typed_levels(tmp_path, chunks, numbers, options):
    frame = with_labels(numbers)
    frame.to_csv(tmp_path / "t.csv", index=False, **options)
    assert_same_fit(kr.fit(tmp_path / "t.csv", "y ~ a + C(g)"), kr.fit(frame, "y ~ a + C(g)"))


def test_whole_numbers_may_be_floats_in_another_file(tmp_path):
    frame = BASE.assign(g=GROUP)
    as_kind(frame[:300], "csv", tmp_path, "a")
    as_kind(frame[300:].astype({"g": float}), "csv", tmp_path, "b")
    assert_same_fit(kr.fit(tmp_path, "y ~ a", clusters="g"), kr.fit(frame, "y ~ a", clusters="g"))


def test_codes_with_decimal_commas_go_by_value_and_may_be_missing(tmp_path, chunks):
    with_labels(["10,00", ".", "0,50", "2,00"]).to_csv(tmp_path / "t.csv", sep=";", decimal=",")
    fit = kr.fit(tmp_path / "t.csv", "y ~ C(g)")
    assert (names(fit), fit.nobs) == (["2,00", "10,00"], 450)


def test_a_column_that_is_computed_with_stays_a_number(tmp_path):
    frame, errors = with_labels(["01", "02", "10"]), {"clusters": "g", "cov_type": "cluster"}
    for formula in ("y ~ g", "y ~ a:C(g) + log(g)"):
        fit = kr.fit(as_kind(frame, "csv", tmp_path), formula, **errors)
        assert_same_fit(fit, kr.fit(frame.astype({"g": int}), formula, **errors))


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_folders_keep_their_spelling(tmp_path, kind):
    frame = with_labels(["007", "7", "10"])
    for key, part in frame.groupby("g"):
        (tmp_path / f"g={key}").mkdir()
        as_kind(part.drop(columns="g"), kind, tmp_path / f"g={key}")
    assert_same_fit(kr.fit(tmp_path, "y ~ C(g)"), kr.fit(frame, "y ~ C(g)"))
    assert_same_fit(kr.fit(tmp_path, "y ~ a", clusters="g"), kr.fit(frame, "y ~ a", clusters="g"))
    assert_same_fit(kr.fit(tmp_path, "y ~ g"), kr.fit(frame.astype({"g": int}), "y ~ g"))
    assert set(kr.select(tmp_path, N, formula="~ a").table().g) == {"007", "7", "10"}


def test_a_model_finds_its_levels_in_another_container(tmp_path):
    spelt = with_labels(["01", "02", "10"])
    typed, path = spelt.astype({"g": int}), as_kind(spelt, "csv", tmp_path)
    formula = "y ~ C(g, contr.treatment(2), levels=[10, 2, 1])"
    expected = kr.fit(typed, formula).predict(typed)
    for fitted in (spelt, typed, path):
        for new in (spelt, typed, path):
            np.testing.assert_allclose(kr.fit(fitted, formula).predict(new), expected)


@pytest.mark.parametrize(
    ("levels", "new"),
    [(["01", "001"], 1), (["8.1", "8.2"], "8.10"), ([2**60, 2**60 + 1], float(2**60))],
)
def test_a_label_that_may_be_another_is_not_guessed(levels, new):
    with pytest.raises(kr.DataError, match="never saw"):
        kr.fit(with_labels(levels), "y ~ C(g)").predict({"g": new})


@pytest.mark.parametrize(
    ("stored", "column"),
    [
        ([1, 8.1], pa.array(["01", "8.10"])),
        ([1e19, 2e19], pa.array([Decimal(10**19 + 1), Decimal(2 * 10**19)])),
        ([0.10000000149011612, 0.20000000298023224], pa.array([0.1, 0.2], pa.float32())),
        ([1.0000000149011612, 3.333333432674408], pa.array([1, 3.3333334])),
        ([0.35000000000000003, 1.0], pa.array([Decimal("0.35"), Decimal("1.00")])),
        (
            ["2024-01-31 20:00:00.000000Z", "2024-02-01 00:00:00.000000Z"],
            pa.array([datetime(2024, 1, 31, 20), datetime(2024, 2, 1)], pa.timestamp("us", "UTC")),
        ),
    ],
)
def test_levels_as_the_first_release_saved_them_are_found(tmp_path, stored, column):
    fit = kr.fit(with_labels(["p", "q"]), "y ~ C(g)")
    fit.save(path := tmp_path / "model.json")
    levels = {"states": [{"levels": stored}], "columns": [f"C(g)[T.{stored[1]}]"]}
    path.write_text(json.dumps(json.loads(path.read_text()) | levels))
    new = pa.table({"g": column})
    if column.type == pa.string():
        new = as_kind(new.to_pandas(), "csv", tmp_path)
    np.testing.assert_array_equal(kr.load(path).predict(new), fit.predict({"g": ["p", "q"]}))


def long_ids(first):
    return [None, *(first + int(group) for group in GROUP[1:])]


def masked(ids):
    return np.ma.masked_equal([each or 0 for each in ids], 0)


LONG_IDS = {
    "decimal": lambda: pa.array(long_ids(10**19), pa.decimal128(38, 0)),
    "Int128": lambda: pl.Series(long_ids(10**30), dtype=pl.Int128),
    "UUIDs as UInt128": lambda: pl.Series(long_ids(2**127), dtype=pl.UInt128),
    "Polars Int64": lambda: pl.Series(long_ids(-(2**60))),
    "pandas Int64": lambda: pd.array(long_ids(2**60), "Int64"),
    "masked int64": lambda: masked(long_ids(2**60)),
    "a list": lambda: long_ids(2**60),
    "a list past 64 bits": lambda: long_ids(10**20),
}


@pytest.mark.parametrize("kind", LONG_IDS)
def test_long_ids_are_distinct_levels_and_clusters(kind):
    ids, short = LONG_IDS[kind](), BASE.assign(g=GROUP)[1:]
    container = {pa.Decimal128Array: pa.table, pl.Series: pl.DataFrame}.get(type(ids), dict)
    data = container({"a": BASE.a.to_numpy(), "y": BASE.y.to_numpy(), "g": ids})
    expected = kr.fit(short, "y ~ a", clusters="g")
    assert_same_fit(kr.fit(BASE, "y ~ a", clusters=ids), expected)
    assert_same_fit(kr.fit(data, "y ~ a", clusters="g"), expected)
    np.testing.assert_allclose(kr.fit(data, "y ~ C(g)").params, kr.fit(short, "y ~ C(g)").params)
    assert kr.select(data, N, formula="~ a").table().g.nunique() == 100


@pytest.mark.parametrize(
    "clusters",
    [
        GROUP - 9,
        GROUP / 2,
        (GROUP / 10).astype(np.float32),
        GROUP.astype(np.uint64) + np.uint64(2**63),
        pa.array([int(group).to_bytes(16) for group in GROUP], pa.uuid()),
    ],
    ids=["negative", "halves", "float32", "uint64", "UUIDs"],
)
def test_clusters_are_the_same_in_every_block(threads, clusters):
    fit = kr.fit(BASE, "y ~ a", clusters=clusters, threads=threads)
    assert_same_fit(fit, kr.fit(BASE, "y ~ a", clusters=GROUP))


def test_long_ids_in_a_masked_matrix_are_distinct_levels():
    matrix = np.ma.column_stack([masked(long_ids(2**60)), np.arange(N)])
    assert len(kr.fit(matrix, "x1 ~ C(x0)").params) == 100


def test_parts_of_a_zoned_time_are_local_in_text_too(held):
    times = pd.to_datetime(["2024-01-31 20:00", "2024-06-30 23:30", "2024-12-31 17:00"])
    frame = with_labels(times.tz_localize("America/Los_Angeles"), "t")
    assert names(kr.fit(held(frame), "y ~ C(month(t))")) == ["6", "12"]
    for formula in ("y ~ days(t) + weekday(t)", "y ~ C(t)"):
        assert_same_fit(kr.fit(held(frame), formula), kr.fit(frame, formula))


DAYS = with_labels(pd.to_datetime(["2024-01-02", "2024-03-04", "2024-05-06", "2024-12-31"]), "d")
DATED = "y ~ days(d) + month(d)"


def dates_as(form, frame=DAYS):
    return frame.assign(d=frame.d.dt.strftime(form))


@pytest.mark.parametrize(
    "form", ["%d.%m.%Y", "%m/%d/%Y", "%d/%m/%Y %H:%M", "%b %d, %Y", "%d %B %Y", "%Y/%m/%d"]
)
def test_dates_as_people_type_them(held, threads, form):
    data, expected = held(dates_as(form)), kr.fit(DAYS, DATED)
    assert_same_fit(kr.fit(data, DATED, threads=threads), expected)
    np.testing.assert_allclose(expected.predict(data), expected.predict(DAYS))
    with pytest.raises(kr.DataError, match="holds dates"):
        kr.fit(data, "y ~ .")


def test_dates_that_could_be_either_way_round_ask_for_the_format(held):
    data, text = held(dates_as("%m/%d/%Y", DAYS[:450])), kr.TextFormat(date_format="%m/%d/%Y")
    with pytest.raises(kr.DataError, match=r"'01/02/2024'.*day or the month.*--date-format"):
        kr.fit(data, DATED)
    for formula in (DATED, "y ~ C(d)"):
        assert_same_fit(kr.fit(data, formula, text=text), kr.fit(DAYS[:450], formula))


@pytest.mark.parametrize("form", ["%d/%m/%y", "%Y%m%d", "%d.%m.%Y %H:%M %z"])
def test_any_date_format_can_be_given(tmp_path, form):
    frame = DAYS.assign(d=DAYS.d.dt.tz_localize("Asia/Kolkata")) if "%z" in form else DAYS
    path = as_kind(dates_as(form, frame), "csv", tmp_path)
    formula = "y ~ days(d) + weekday(d)"
    fit = kr.fit(path, formula, text=kr.TextFormat(date_format=form))
    assert_same_fit(fit, kr.fit(frame, formula))


@pytest.mark.parametrize(
    ("cells", "form", "message"),
    [
        (["31/12/2024", "12/31/2024"], None, "all in one format.*'12/31/2024'"),
        (["31/12/24", "30/12/24"], None, "'31/12/24'.*--date-format"),
        (["31/12/24", "30/12/24"], "%d/%m/%Y", "in the format '%d/%m/%Y'.*'31/12/24'"),
        (["31.12.2024", "soon"], None, "'soon'"),
        (["12", "13"], "%H", "cannot be used as a date format"),
        (["31.12.2024", "30.12.2024"], "dd.mm.yyyy", "not a date format"),
    ],
)
def test_dates_that_fit_no_format_are_named(cells, form, message):
    with pytest.raises(kr.KeyrowsError, match=message):
        kr.fit(with_labels(cells, "d"), DATED, text=kr.TextFormat(date_format=form))


def test_dates_as_text_in_dask():
    data = dd.from_pandas(dates_as("%d.%m.%Y"), npartitions=4)
    assert_same_fit(kr.fit(data, DATED), kr.fit(DAYS, DATED))


def test_the_command_takes_a_date_format_and_turns_quoting_off(tmp_path):
    (tmp_path / "t.csv").write_text('note,d,y\n"a,01/02/24,1\nb",02/02/24,3\nc,04/02/24,7\n')
    command = [sys.executable, "-m", "keyrows", "fit", tmp_path / "t.csv", "-f", "y ~ days(d)"]
    output = subprocess.check_output(
        [*command, "--date-format", "%d/%m/%y", "--no-quoting", "--json"]
    )
    result = json.loads(output)
    assert result["coefficients"]["days(d)"]["estimate"] == pytest.approx(2)
    assert result["rows"]["used"] == 3


def test_the_last_day_that_spark_writes(tmp_path):
    days = pa.array([datetime(2024, 1, 1), datetime(9999, 12, 31)] * 300)
    table = pa.table({"y": BASE.y, "d": days})
    pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    assert names(kr.fit(tmp_path / "t.parquet", "y ~ C(year(d))")) == ["9999"]


ORDERED = with_labels(pd.Categorical(["mid", "high", "low"], ["low", "mid", "high"], ordered=True))
TREND = "y ~ a + C(g, contr.poly)"


@pytest.mark.parametrize("ending", ["arrow", "parquet"])
@pytest.mark.parametrize(
    "levels",
    [
        ORDERED.g[::200].array,
        pd.Categorical([1, 3, 2], [3, 1, 2], ordered=True),
        pd.Categorical([10, 30, 20]),
        pd.Categorical(map(str, range(30))),
        pd.cut([5, 50, 500], [0, 9, 99, 999]),
    ],
    ids=["ordered text", "ordered numbers", "numbers", "numerals", "bins"],
)
def test_a_typed_worksheet_keeps_a_factor(tmp_path, levels, ending):
    frame = with_labels(levels)
    sheet = through_worksheet(frame, "y ~ g", tmp_path / f"sheet.{ending}")
    again = through_worksheet(sheet, "y ~ a", tmp_path / f"again.{ending}")
    for path in (sheet, again):
        assert_same_fit(kr.fit(path, "y ~ g"), kr.fit(frame, "y ~ g"))


def test_predictions_in_several_batches_keep_a_factor(tmp_path):
    data = as_kind(pd.concat([ORDERED] * 2), "parquet", tmp_path)
    kr.fit(ORDERED, "y ~ a").predict_to(tmp_path / "p.arrow", [data, data], keep=["g", "y"])
    assert names(kr.fit(tmp_path / "p.arrow", "y ~ g")) == ["mid", "high"]


LOSSES = {
    "no dictionaries": lambda path: ORDERED.to_parquet(path, use_dictionary=False),
    "folders": lambda path: ORDERED.to_parquet(path, partition_cols=["g"]),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_an_order_that_is_lost_is_asked_for(tmp_path, loss):
    LOSSES[loss](path := tmp_path / "t.parquet")
    sheet = through_worksheet(path, "y ~ a", tmp_path / "sheet.arrow")
    for data in (path, sheet):
        with pytest.raises(kr.DataError, match=r"'g' is an ordered factor.*levels=\["):
            kr.fit(data, TREND)
        listed = kr.fit(data, "y ~ a + C(g, contr.poly, levels=['low', 'mid', 'high'])")
        np.testing.assert_allclose(listed.params, kr.fit(ORDERED, TREND).params)


def test_files_that_each_know_part_of_an_order(tmp_path):
    def save(name, *levels):
        part = ORDERED[ORDERED.g.isin(levels)]
        as_kind(part.assign(g=part.g.cat.remove_unused_categories()), "parquet", tmp_path, name)

    save("a", "low", "high")
    save("b", "mid")
    with pytest.raises(kr.DataError, match="ordered factor"):
        kr.fit(tmp_path, TREND)
    save("b", "low", "mid", "high")
    assert names(kr.fit(tmp_path, "y ~ g")) == ["mid", "high"]
    table = kr.select(tmp_path, 1000, formula="~ a").table()
    assert list(table.g.cat.categories) == ["low", "mid", "high"]


@pytest.mark.parametrize("kind", ["arrow", "parquet"])
@pytest.mark.parametrize(
    "levels", [pd.Categorical([10, 30, 20]), pd.period_range("2024-11", periods=3, freq="M")]
)
def test_factors_of_pandas_that_are_stored_as_integers(tmp_path, levels, kind):
    frame = with_labels(levels)
    assert_same_fit(kr.fit(as_kind(frame, kind, tmp_path), "y ~ g"), kr.fit(frame, "y ~ g"))


def test_a_period_in_a_process_where_pandas_has_not_met_one(tmp_path):
    frame = with_labels(pd.period_range("2024-11", periods=3, freq="M"))
    command = [sys.executable, "-m", "keyrows", "fit", as_kind(frame, "parquet", tmp_path)]
    assert b"g[T.2025-01]" in subprocess.check_output([*command, "-f", "y ~ g", "--json"])


DOSES = with_labels([0.1, 0.2, 0.3, 0.7], "dose")


@pytest.mark.parametrize(
    "term", ["I(dose > 0.2)", "I(dose * 10 <= 2)", "C(dose)", "C(floor(dose * 10))"]
)
def test_float32_values_are_the_decimals_that_they_print_as(held, tmp_path, term):
    data, formula = held(DOSES.astype({"dose": "float32"})), f"y ~ {term}"
    fit, expected = kr.fit(data, formula), kr.fit(DOSES, formula)
    assert_same_fit(fit, expected)
    np.testing.assert_allclose(fit.predict({"dose": 0.1}), expected.predict({"dose": 0.1}))
    assert_same_fit(kr.fit(through_worksheet(data, formula, tmp_path / "s.csv"), formula), expected)


def test_a_decimal_equals_the_number_that_it_prints_as():
    frame = with_labels([0.34, 0.35, 0.36], "dose")
    exact = frame.assign(dose=frame.dose.map(str).map(Decimal))
    for formula in ("y ~ I(dose > 0.35)", "y ~ C(dose)"):
        assert_same_fit(kr.fit(exact, formula), kr.fit(frame, formula))


WORDS = with_labels(["süd", None, "nord", "west"])


def string_views(path):
    nested = pl.concat_list("g").alias("list"), pl.struct("g").alias("struct")
    pl.from_pandas(WORDS).with_columns(*nested).write_ipc(path / "t.arrow")
    return path / "t.arrow"


def plain_binary(path):
    table = pa.table(WORDS)
    pq.write_table(table.set_column(2, "g", table["g"].cast(pa.binary())), path / "t.parquet")
    return path / "t.parquet"


def null_levels(path):
    chunks = [pa.array(WORDS.g[at : at + 50], pa.string()) for at in range(0, N, 50)]
    column = pa.chunked_array([each.dictionary_encode(null_encoding="encode") for each in chunks])
    return pa.table(WORDS).set_column(2, "g", column)


ENCODINGS = {
    "string views": string_views,
    "string views in memory": lambda path: pa.ipc.open_file(string_views(path)).read_all(),
    "plain binary": plain_binary,
    "null levels": null_levels,
    "Polars categorical": lambda path: pl.from_pandas(WORDS).cast({"g": pl.Categorical}),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_each_encoding_of_text(tmp_path, encoding):
    data, expected = ENCODINGS[encoding](tmp_path), kr.fit(WORDS, "y ~ a + g", 50)
    assert_same_fit(kr.fit(data, "y ~ a + g", 50), expected)
    picked = kr.select(data, 50, formula="y ~ a + g")
    weighted = kr.fit(WORDS.iloc[picked.rows], "y ~ g", sampling_weights=picked.weights)
    assert_same_fit(kr.fit(picked.table(), "y ~ g"), weighted)
    for ending in ("parquet", "arrow", *(() if "views" in encoding else ["csv"])):
        picked.write(tmp_path / f"sheet.{ending}")
        assert_same_fit(kr.fit(tmp_path / f"sheet.{ending}", "y ~ a + g"), expected)


@pytest.mark.parametrize(
    ("formula", "clusters"), [("y ~ a | g", None), ("y ~ a", "g"), ("y ~ a + g | h:g", "g")]
)
def test_groups_that_look_alike_draw_one_warning(held, formula, clusters):
    labels = [f"firm {own}" for own in range(96)] + ["Firm 7", "firm  8", "Caf\xe9", "Cafe\u0301"]
    table = held(BASE.assign(g=np.array(labels)[GROUP], h=GROUP % 2))
    with pytest.warns(kr.KeyrowsWarning) as caught:
        kr.fit(table, formula, clusters=clusters)
    (message,) = [str(own.message) for own in caught if "differ only" in str(own.message)]
    assert all(ascii(own) in message for own in ["firm 7", "firm 8", *labels[96:]])
    assert "firm 9" not in message


def test_groups_that_are_not_used_or_not_alike_draw_no_warning():
    labels = np.array(["a b", "ab", "c", "d", "C"])[GROUP % 5]
    table = BASE.assign(g=pd.Categorical(labels), keep=labels != "C")
    assert not kr.fit(table, "y ~ a", clusters="g", where="keep").notes
    assert not kr.fit(table[table.keep], "y ~ a | g").notes
