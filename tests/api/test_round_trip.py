"""Choose rows that have no response, write them, measure them, and fit the file."""

import numpy as np
import pandas as pd
import pytest
from containers import as_kind, assert_same_fit, reference, sample

import keyrows as kr

pytestmark = pytest.mark.filterwarnings("error::keyrows.KeyrowsWarning")

FULL = sample(4000)[["a", "b", "g", "y"]]


@pytest.fixture(params=["csv", "parquet"])
def measured(request, tmp_path):
    """Selects from a file with no response, and gives the selection and the completed sheet."""
    kind = request.param

    def run(method, change=lambda sheet: sheet, k=300):
        source = as_kind(FULL.drop(columns="y"), kind, tmp_path)
        picked = kr.select(source, k, formula="y ~ .", method=method)
        picked.write(path := tmp_path / f"picked.{kind}")
        sheet = getattr(pd, f"read_{kind}")(path)
        sheet["y"] = FULL.y[sheet._row].to_numpy()
        return picked, as_kind(change(sheet), kind, tmp_path, "filled"), sheet

    return run


@pytest.mark.parametrize("method", ["spread", "uniform"])
def test_a_random_methods_weights_are_applied_unasked(measured, method):
    picked, path, sheet = measured(method)
    assert list(sheet) == ["a", "b", "g", "y", "_row", "_method", "_weight", "_draw"]
    np.testing.assert_array_equal(np.sort(sheet._row), picked.rows)
    fit = kr.fit(path, "y ~ .")
    direct = kr.fit(FULL, "y ~ .", 300, method=method)
    assert_same_fit(fit, direct)
    assert_same_fit(fit, reference("y ~ a + b + g", sheet, sheet._weight, cov_type="HC3"))
    assert fit.scale == pytest.approx(direct.scale)
    assert fit.cov_type == "HC3"
    assert f"drawn by {method}, so their _weight is applied" in fit.notes[0]


@pytest.mark.parametrize("method", ["lev", "slev"])
def test_a_row_drawn_twice_is_written_once_with_both_weights(measured, method):
    picked, path, sheet = measured(method, k=1000)
    assert len(sheet) == len(set(picked.rows)) < 1000
    assert sheet._weight.sum() == pytest.approx(picked.weights.sum())
    direct = kr.fit(FULL, "y ~ .", 1000, method=method)
    np.testing.assert_allclose(kr.fit(path, "y ~ .").params, direct.params, rtol=1e-9)


@pytest.mark.parametrize("method", ["ssda", "iboss", "optimal"])
def test_a_deterministic_method_says_that_it_was_not_checked(measured, method):
    _, path, sheet = measured(method)
    assert "_weight" not in sheet
    fit = kr.fit(path, "y ~ .")
    assert_same_fit(fit, kr.fit(FULL, "y ~ .", 300, method=method, adjust_intercept=False))
    assert "could not be checked" in fit.notes[0]


@pytest.mark.parametrize("method", ["spread", "ssda"])
def test_blank_responses_draw_a_warning(measured, method):
    _, path, _ = measured(method, lambda sheet: sheet.assign(y=sheet.y.mask(sheet.index < 7)))
    with pytest.warns(kr.KeyrowsWarning, match="7 of the 300 chosen rows have no response"):
        assert kr.fit(path, "y ~ .").nobs == 293


def test_a_sheet_with_no_response_yet_is_an_error(measured):
    _, path, _ = measured("spread", lambda sheet: sheet.assign(y=np.nan))
    with pytest.raises(kr.DataError, match="300 missing y"):
        kr.fit(path, "y ~ .")


def test_a_sheet_that_lost_its_weights_is_an_error(measured):
    _, path, _ = measured("spread", lambda sheet: sheet.drop(columns="_weight"))
    with pytest.raises(kr.DataError, match="Restore the column _weight"):
        kr.fit(path, "y ~ .")


@pytest.mark.parametrize("method", ["spread", "ssda"])
def test_a_sheet_may_be_shuffled_and_lose_its_method(measured, method):
    _, path, sheet = measured(method, lambda sheet: sheet.drop(columns="_method")[::-1])
    assert_same_fit(kr.fit(path, "y ~ ."), kr.fit(sheet, "y ~ ."))


def test_a_response_that_is_blank_so_far_costs_no_rows(tmp_path):
    path = as_kind(FULL.assign(y=np.nan), "csv", tmp_path)
    picked = kr.select(path, 300, formula="y ~ .")
    np.testing.assert_array_equal(picked.rows, kr.select(FULL, 300, formula="~ a + b + g").rows)
    assert picked.table().y.isna().all()
