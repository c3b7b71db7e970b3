"""NA is Namibia where a file shows that, missing where it shows that, and otherwise an error."""

import csv

import numpy as np
import pandas as pd
import pytest
from containers import assert_same_fit, sample
from sources.file_reading import Afar, Here, read, values

import keyrows as kr
from keyrows.sources.delimited import records
from keyrows.sources.files import open_files

pytestmark = pytest.mark.filterwarnings("error::keyrows.KeyrowsWarning")

N = 400
TABLE = sample(N)[["a", "y"]].assign(g=np.array(["US", "DE", "NA", "FR", None])[np.arange(N) % 5])
WITHOUT = TABLE.assign(g=TABLE.g.mask(TABLE.g == "NA"))
FORMULA = "y ~ a + g"


def as_r_writes(table, path):
    cells = (f'"{own}"' if isinstance(own, str) else "NA" for own in table.g)
    lines = (
        f'"{i}",{a},{y},{g}\n'
        for i, (a, y, g) in enumerate(zip(table.a, table.y, cells, strict=True))
    )
    path.write_text('"","a","y","g"\n' + "".join(lines))
    return path


@pytest.fixture(params=[8 << 20, 300], ids=["one chunk", "many chunks"])
def path(request, tmp_path, monkeypatch):
    monkeypatch.setattr(records, "CHUNK_BYTES", request.param)
    return tmp_path / "table.csv"


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ('"US" NA "DE"', "US - DE"),
        ('"US" "NA" NA', "US NA -"),
        ('US "NA" NA', "US NA -"),
        ('"EMEA" "NA" "APAC"', "EMEA NA APAC"),
        ("YES NA NO", "YES - NO"),
        ("USD NA EUR", "USD - EUR"),
        ("MALE MALE NA FEMALE", "MALE MALE - FEMALE"),
        ('"red" "NA" "OK" "blue"', "red - OK blue"),
        ("US NA DE", None),
        ("US NA DE Other", None),
        ("EMEA NA APAC", None),
    ],
)
@pytest.mark.parametrize("workers", [Here(), Afar()])
def test_what_na_means(path, workers, cells, expected):
    """Each cell fills some chunks, so no chunk shows it all."""
    path.write_text("i,note,g\n" + "".join(f'1,"a,""b",{own}\n' * 60 for own in cells.split()))
    source = open_files(path, kr.TextFormat())
    if expected is None:
        with pytest.raises(
            kr.DataError, match=r"line 62, column 'g'.*--missing ''.*--missing 'NA'"
        ):
            source.read(["g"], workers)
    else:
        found = values(source.read(["g"], workers))["g"]
        assert [own or "-" for own in found] == np.repeat(expected.split(), 60).tolist()


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_the_options_settle_a_doubt(path, quoting):
    TABLE.to_csv(path, index=False, quoting=quoting)
    for options in ({"formula": FORMULA}, {"formula": "y ~ a | g"}, {"clusters": "g"}):
        with pytest.raises(kr.DataError, match="Namibia"):
            kr.fit(path, **{"formula": "y ~ a", **options})
    assert_same_fit(kr.fit(path, FORMULA, text=kr.TextFormat(missing="")), kr.fit(TABLE, FORMULA))
    as_missing = kr.fit(path, FORMULA, text=kr.TextFormat(missing="NA"))
    assert_same_fit(as_missing, kr.fit(WITHOUT, FORMULA))
    assert kr.fit(path, "y ~ a").nobs == N


@pytest.mark.parametrize("table", [TABLE, WITHOUT], ids=["Namibia", "only missing"])
@pytest.mark.parametrize("chosen_by", ["~ a", "~ a + g"])
@pytest.mark.parametrize("ending", ["csv", "parquet", "xlsx"])
def test_files_from_r_and_their_worksheets(path, table, chosen_by, ending):
    fit, expected = kr.fit(as_r_writes(table, path), FORMULA), kr.fit(table, FORMULA)
    assert_same_fit(fit, expected)
    np.testing.assert_allclose(fit.predict(path), expected.predict(table))
    picked = kr.select(path, 150, formula=chosen_by)
    assert picked.table().g.fillna("-").tolist() == table.g[picked.rows].fillna("-").tolist()
    picked.write(sheet := path.with_name(f"sheet.{ending}"))
    assert_same_fit(kr.fit(sheet, FORMULA), kr.fit(picked.table(), FORMULA))


def test_chosen_rows_keep_a_doubtful_na_and_the_doubt(path):
    TABLE.to_csv(path, index=False)
    picked = kr.select(path, 100, formula="~ a")
    assert picked.table().g.fillna("-").tolist() == TABLE.g[picked.rows].fillna("-").tolist()
    picked.write(sheet := path.with_name("sheet.csv"))
    with pytest.raises(kr.DataError, match="Namibia"):
        kr.fit(sheet, FORMULA)


def test_a_written_label_reads_back(path):
    kr.fit(TABLE, "y ~ a").predict_to(path, TABLE, keep="g")
    assert read(path)["g"] == [own if isinstance(own, str) else None for own in TABLE.g]


def test_a_folder_is_named_by_a_code(tmp_path):
    known = TABLE.dropna().sort_values("g")
    for code, rows in known.groupby("g"):
        (tmp_path / f"g={code}").mkdir()
        rows[["a", "y"]].to_csv(tmp_path / f"g={code}" / "part.csv", index=False)
    assert_same_fit(kr.fit(tmp_path, FORMULA), kr.fit(pd.DataFrame(known), FORMULA))
