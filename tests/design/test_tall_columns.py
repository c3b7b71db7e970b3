"""Splines and dates take quicker ways on many rows, which must give the same columns."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from formulaic.transforms import TRANSFORMS
from numpy.testing import assert_allclose, assert_array_equal

from keyrows.design.dates import date_part
from keyrows.design.identities import identities
from keyrows.design.splines import Spline
from keyrows.errors import DataError

RNG = np.random.default_rng(0)
VALUES = {
    "skewed": RNG.lognormal(size=5000),
    "far": 1.7e9 + RNG.uniform(0, 1, 5000),
    "tied": RNG.poisson(2, 5000) * RNG.choice([0.3, 0.1 * 3], 5000),
}


@pytest.mark.parametrize("values", VALUES)
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *(("bs", {"df": 12, "degree": degree}) for degree in range(5)),
        ("bs", {"df": 6, "include_intercept": True, "extrapolation": "clip"}),
        ("bs", {"df": 6, "extrapolation": "zero"}),
        ("cr", {"df": 5}),
        ("cr", {"df": 5, "constraints": "center"}),
        ("cc", {"df": 5, "constraints": "center"}),
    ],
    ids=str,
)
def test_a_spline_has_the_columns_of_formulaic(kind, options, values):
    x, spline = VALUES[values], Spline(kind, **options)
    state = spline.state_from(spline.summarise(x, np.ones(len(x)), np.arange(len(x))))
    new = np.r_[x, x.min() - 0.1, x.max() + 0.1]
    options, learnt = {"extrapolation": "extend"} | options, {}
    TRANSFORMS[kind](x, **options, _state=learnt)
    expected = np.array(list(TRANSFORMS[kind](new, **options, _state=learnt).values()))
    found = spline.apply(np.r_[new, np.nan], state)
    assert_allclose(found[:, :-1], expected, rtol=1e-9, atol=1e-11)
    assert_array_equal(found[:, : len(x)].any(axis=1), expected[:, : len(x)].any(axis=1))
    assert np.isnan(found[:, -1]).all()


@pytest.mark.parametrize("repeats", [1, 5])
@pytest.mark.parametrize("offsets", [[""], ["Z", "-08:00", "+0530"], ["", "-08:00"], ["+01", ""]])
def test_times_in_text_have_the_parts_that_pandas_gives(offsets, repeats):
    local = pd.date_range("2023-12-30", periods=60, freq="181min").repeat(repeats)
    text = [f"{time.isoformat()}{offsets[at % len(offsets)]}" for at, time in enumerate(local)]
    days = [pd.Timestamp(own).timestamp() / 86_400 for own in text]
    for part, expected in [("days", days), ("year", local.year), ("weekday", local.weekday)]:
        for gap in (None, ""):
            found = date_part(part, "d", pa.array([gap, *text]))
            assert_allclose(found, [np.nan, *expected], rtol=1e-14)
    with pytest.raises(DataError, match="not '2024-02-30'"):
        date_part("days", "d", pa.array([*text, "2024-02-30"]))


@pytest.mark.parametrize("labels", [[1, -1, 2**24, np.nan], [3, 0.1], [3, 1e10, 123456790]])
def test_float32_labels_are_those_that_they_print_as(labels):
    for column in (np.float32(labels), pa.array(np.float32(labels))):
        assert_array_equal(identities(column), identities(np.array(labels, float)))
