import numpy as np
import pytest
from numpy.testing import assert_allclose

from keyrows.reductions.panels import Panels


@pytest.mark.parametrize(
    "shape", [(5, 0), (1, 1), (7, 3), (130, 130), (210, 200), (150, 300), (700, 690)]
)
@pytest.mark.parametrize("form", [np.triu, np.tril, np.asarray, np.zeros_like])
def test_panels_multiply_as_numpy_does(shape, form):
    rng = np.random.default_rng(0)
    matrix = form(rng.normal(size=shape))
    panels, every = Panels(matrix), rng.normal(size=(20, shape[0] + 1))
    for rows in (every[:, 1:], np.asfortranarray(every)[:13, :-1], every[::-4, 1:], every[:0, 1:]):
        assert_allclose(panels.times(rows), rows @ matrix, atol=1e-12)
        assert_allclose(panels.squared_lengths(rows), ((rows @ matrix) ** 2).sum(axis=1))


def test_a_wrong_shape_never_reaches_the_kernel():
    panels = Panels(np.eye(3))
    with pytest.raises(ValueError, match="Expected rows of 3"):
        panels.squared_lengths(np.ones((5, 2)))
    with pytest.raises(ValueError, match="does not fit"):
        panels.times(np.ones((5, 3)), np.empty((4, 3)))
