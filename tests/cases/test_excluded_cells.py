"""What a text file holds in the rows that `where` excludes has no say in a column's type."""

import numpy as np
import pytest
from containers import assert_same_fit, sample
from sources.file_reading import Afar, values

import keyrows as kr
from keyrows.sources.delimited import records
from keyrows.sources.files import open_files
from keyrows.sources.row_set import Bits, RowSet

pytestmark = pytest.mark.filterwarnings("error::keyrows.KeyrowsWarning")

N = 600
CLEAN = sample(N)[["a", "y"]].assign(part=np.arange(N) % 3, g=["US", "DE"] * (N // 2))
PASSES = (CLEAN.part == 0).to_numpy()


@pytest.fixture(params=[8 << 20, 900], ids=["one chunk", "many chunks"])
def saved(request, tmp_path, monkeypatch):
    """Saves the table in three files, with a word in some rows of a column."""
    monkeypatch.setattr(records, "CHUNK_BYTES", request.param)

    def save(name, rows, word="refused"):
        table = CLEAN.astype({name: object})
        table.loc[rows, name] = word
        for first in (0, 200, 400):
            table[first : first + 200].to_csv(tmp_path / f"{first}.csv", index=False)
        return tmp_path

    return save


@pytest.mark.parametrize("rows", [[1, 500], ~PASSES], ids=["a few", "most"])
@pytest.mark.parametrize(("name", "word"), [("a", "refused"), ("y", "12o.5"), ("g", "NA")])
@pytest.mark.parametrize(
    ("where", "passes"),
    [("part == 0", PASSES), (PASSES, PASSES), ("a > 0 and part == 0", PASSES & (CLEAN.a > 0))],
    ids=["condition", "values", "tested too"],
)
def test_the_fit_is_that_of_the_filtered_table(saved, rows, name, word, where, passes):
    fit = kr.fit(saved(name, rows, word), "y ~ a + g", 50, where=where)
    assert_same_fit(fit, kr.fit(CLEAN[passes], "y ~ a + g", 50))
    assert fit.counts.dropped == {"excluded by where": N - passes.sum()}
    np.testing.assert_array_equal(fit.selection.table().a, CLEAN.a[fit.selection.rows])


def test_a_condition_may_name_the_word(saved):
    fit = kr.fit(saved("a", ~PASSES), "y ~ a", where="a != 'refused'")
    assert_same_fit(fit, kr.fit(CLEAN[PASSES], "y ~ a"))


@pytest.mark.parametrize("where", ["part == 0", "a > 0 and part == 0", "part == 0 and notna(a)"])
def test_a_word_in_a_row_that_may_pass_is_an_error(saved, where):
    with pytest.raises(kr.DataError, match=r"400\.csv, line 4, column 'a': 'refused' is not a"):
        kr.fit(saved("a", [1, 402]), "y ~ a", where=where)


def test_on_a_cluster(saved):
    source = open_files(saved("a", ~PASSES), kr.TextFormat())
    assert source.mixed_columns(["a", "y"], Afar(), {}) == {"a"}
    reading = source.reading_only(RowSet([Bits.of(0, PASSES)], N), ["a"]).read(["a"], Afar())
    assert values(reading)["a"] == [
        a if own else None for a, own in zip(CLEAN.a, PASSES, strict=True)
    ]
