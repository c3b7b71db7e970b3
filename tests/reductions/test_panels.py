import numpy as np
import pytest
from numpy.testing import assert_allclose

from keyrows.reductions.panels import Panels


@pytest.mark.parametrize("shape", [(5, 0), (7, 3), (130, 130), (210, 200), (150, 300)])
@pytest.mark.parametrize("form", [np.triu, np.tril, np.copy, np.zeros_like])
def test_products_by_panels_equal_plain_ones(shape, form):
    rng = np.random.default_rng(shape)
    matrix, rows = form(rng.normal(size=shape)), rng.normal(size=(9, shape[0]))
    assert_allclose(Panels(matrix).times(rows), rows @ matrix, atol=1e-12)
    assert_allclose(Panels(matrix).squared_lengths(rows), ((rows @ matrix) ** 2).sum(axis=1))
