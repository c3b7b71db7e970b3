"""Awkward tables give the same rows and fit from every container, and through a worksheet."""

from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import keyrows as kr

ROWS, CHOSEN = 240, 120
ORDERS = ["low", "mid", "high"], ["none", "mild", "severe", "fatal"]
TIMES = ["2024-01-31 20:00", "2024-03-01 02:00", "2024-06-30 23:30", "2024-12-31 18:00"]


def draw(seed):
    """A table, and a formula that would notice if any of its values changed their meaning."""
    rng = np.random.default_rng(seed)

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    def column(values, gaps=True):
        drawn = pd.Series(values).take(rng.integers(len(values), size=ROWS)).reset_index(drop=True)
        return drawn.mask(rng.random(ROWS) < one_of(0, 0.04)) if gaps else drawn

    order = one_of(*ORDERS)
    zone = one_of("America/Los_Angeles", "Asia/Kolkata", "Pacific/Auckland")
    ids = one_of(
        pd.array([2**60 + i for i in range(30)], "Int64"),
        [Decimal(10**19 + i) for i in range(30)],
        [f"{'0' * (i % 3)}{i // 3}" for i in range(30)],
    )
    codes = one_of(["8.1", "8.10", "10.2"], ["01", "001", "1"], ["7", "007", "10"], [2, 10, 1])
    frame = pd.DataFrame(
        {
            "code": column(codes, gaps=False),
            "id": column(ids),
            "t": column(pd.to_datetime(TIMES).tz_localize(zone).as_unit(one_of("ms", "us", "ns"))),
            "grade": column(pd.Categorical(order, order, ordered=True)),
            "dose": column(np.array([0.1, 0.2, 0.3, 0.7], np.float32)),
            "x": column(rng.normal(size=ROWS)) + rng.normal(size=ROWS),
            "y": rng.normal(size=ROWS),
        }
    )
    terms = one_of("C(month(t))", "weekday(t)", "C(t)"), one_of("I(dose > 0.2)", "C(dose)")
    # Sorted as folders will be, so that every container has the rows in one order.
    key = frame.code.map(lambda code: (int(str(code).partition(".")[0]), str(code)))
    frame = frame.loc[key.sort_values(kind="stable").index].reset_index(drop=True)
    return frame, f"y ~ x + C(code) + {' + '.join(terms)} + C(grade, contr.poly{{}})", order


def containers(frame, folder):
    table = pa.Table.from_pandas(frame, preserve_index=False)
    enum = pl.Enum(list(frame.grade.cat.categories))
    polars = pl.from_arrow(table).cast({"grade": pl.String}).cast({"grade": enum})
    pq.write_table(table, folder / "groups.parquet", row_group_size=70)
    pq.write_table(table, folder / "plain.parquet", use_dictionary=False)
    polars.write_parquet(folder / "polars.parquet")
    polars.write_ipc(folder / "polars.arrow")
    polars.write_csv(folder / "polars.csv")
    frame.to_feather(folder / "pandas.arrow")
    frame.to_csv(folder / "pandas.csv", index=False)
    files = {path.name: path for path in sorted(folder.iterdir())}
    frame.to_parquet(folder / "folders", partition_cols=["code"], index=False)
    # Dask would turn the decimals into text, which is another table.
    exact = frame.astype({"id": pd.ArrowDtype(table["id"].type)})
    return files | {
        "folders": folder / "folders",
        "pandas": frame,
        "polars": polars,
        "lazy": polars.lazy(),
        "arrow": pa.Table.from_batches(table.to_batches(70)),
        "dask": dd.from_pandas(exact, npartitions=3),
    }


def assert_alike(fit, expected, where):
    def levels(fit):
        """A time that is stored as text is named as it is spelt, which varies with the writer."""
        found = [
            name.rpartition("[")[2].removeprefix("T.").rstrip("]") for name in fit.params.index
        ]
        return [pd.Timestamp(level) if level.startswith("2024-") else level for level in found]

    assert (levels(fit), fit.nobs) == (levels(expected), expected.nobs), where
    np.testing.assert_allclose(fit.params, expected.params, rtol=1e-7, err_msg=where)
    np.testing.assert_allclose(fit.bse, expected.bse, rtol=1e-7, err_msg=where)


@pytest.mark.parametrize("seed", range(6))
def test_the_same_rows_and_fit_or_a_clear_refusal(tmp_path, seed):
    frame, template, order = draw(seed)
    typed, listed = template.format(""), template.format(f", levels={order}")
    whole = kr.fit(frame, typed, clusters="id")
    chosen = kr.select(frame, CHOSEN, formula=typed)
    sampled = kr.fit(chosen.worksheet(), typed, clusters="id")
    refused = []
    for name, data in containers(frame, tmp_path).items():
        # Text has no way to say that a factor is ordered, so its formula lists the levels.
        formula = listed if name.endswith(".csv") else typed
        try:
            fit = kr.fit(data, formula, clusters="id")
        except kr.DataError as error:
            assert "does not keep the order of its levels" in str(error), name
            refused.append(name)
            fit = kr.fit(data, formula := listed, clusters="id")
        assert_alike(fit, whole, name)
        np.testing.assert_allclose(whole.predict(data), whole.predict(frame), err_msg=name)
        np.testing.assert_allclose(fit.predict(frame), whole.predict(frame), err_msg=name)
        picked = kr.select(data, CHOSEN, formula=formula)
        np.testing.assert_array_equal(picked.rows, chosen.rows, err_msg=name)
        for ending in (".csv", ".parquet", ".arrow"):
            picked.write(sheet := tmp_path / f"sheet of {name}{ending}")
            back = kr.fit(sheet, listed if ending == ".csv" else formula, clusters="id")
            assert_alike(back, sampled, sheet.name)
    assert refused == ["plain.parquet"]
