import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import keyrows as kr


@pytest.mark.parametrize("gaps", [0, 9])
def test_nullable_columns_of_pandas_fit_as_plain_ones_do(gaps):
    rng = np.random.default_rng(gaps)
    frame = pd.DataFrame({"y": rng.normal(size=300), "count": rng.integers(0, 9, 300)})
    frame = frame.assign(flag=rng.random(300) < 0.5, size=rng.random(300))
    nullable = frame.convert_dtypes()
    nullable.loc[: gaps - 1, ["count", "flag", "size"]] = pd.NA
    fit, plain = kr.fit(nullable, "y ~ ."), kr.fit(frame[gaps:], "y ~ .")
    assert list(fit.params.index) == list(plain.params.index)
    assert_allclose(fit.params, plain.params)
