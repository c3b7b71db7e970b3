"""Worksheets that release 0.1.0 wrote, and the fits that it made of them. They never change."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import keyrows as kr

DATA = Path(__file__).parents[1] / "data"
FITS = json.loads((DATA / "worksheet-1-fits.json").read_text())


@pytest.mark.filterwarnings("error::keyrows.KeyrowsWarning")
@pytest.mark.parametrize("name", FITS)
def test_a_released_worksheet_gives_the_released_fit(name):
    expected = FITS[name]
    fit = kr.fit(DATA / name, "y ~ . - k", cov_type=expected["cov_type"])
    assert fit.nobs == expected["nobs"]
    assert_allclose(fit.params, expected["params"], rtol=1e-12)
    assert_allclose(fit.bse, expected["bse"], rtol=1e-10)
    assert fit.scale == pytest.approx(expected["scale"])
    assert name.split("-")[2].partition(".")[0] in fit.notes[0]
