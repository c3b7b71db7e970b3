"""Worksheets of each version, and the fits that were made of them then. They never change."""

import json
import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import keyrows as kr

DATA = Path(__file__).parents[1] / "data"
FITS = {
    name: fit
    for version in (1, 2)
    for name, fit in json.loads((DATA / f"worksheet-{version}-fits.json").read_text()).items()
}


@pytest.mark.filterwarnings("error::keyrows.KeyrowsWarning")
@pytest.mark.parametrize("name", FITS)
def test_a_stored_worksheet_gives_the_stored_fit(name):
    expected = FITS[name]
    fit = kr.fit(DATA / name, "y ~ . - k", cov_type=expected["cov_type"])
    assert fit.nobs == expected["nobs"]
    assert_allclose(fit.params, expected["params"], rtol=1e-12)
    assert_allclose(fit.bse, expected["bse"], rtol=1e-10)
    assert fit.scale == pytest.approx(expected["scale"])
    assert name.split("-")[2].partition(".")[0] in fit.notes[0]


@pytest.mark.parametrize("name", [name for name in FITS if name.startswith("worksheet-2")])
def test_a_stored_worksheet_is_known_to_be_untouched(tmp_path, name):
    path = shutil.copy(DATA / name, tmp_path)
    kr.select(kr.simulate(50, 2)[0], 9).write(path)
    assert kr.fit(path, "x0 ~ x1").nobs == 9
