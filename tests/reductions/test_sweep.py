import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from keyrows.reductions.block import Block
from keyrows.reductions.matrix import Matrix
from keyrows.reductions.roles import Role
from keyrows.reductions.rules import DISTANCE, LINEAR, OUTSIDE, Rule
from keyrows.reductions.sweep import Center

LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "every other": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "backwards": lambda X: X[::-1].copy()[::-1],
}


@given(
    st.sampled_from([1, 2, 3, 5, 1023, 1025, 2600]),
    st.integers(1, 21),
    st.sampled_from(list(LAYOUTS)),
    st.sampled_from([DISTANCE, OUTSIDE, LINEAR]),
    st.sampled_from([0, 1, 40]),
)
def test_a_sweep_equals_plain_numpy(n, p, layout, mode, spoilt):
    rng = np.random.default_rng(n * p + spoilt)
    X, y, w = rng.normal(size=(n, p)), rng.normal(size=n), rng.random(n)
    a, b, center = -rng.random(p), rng.random(p), rng.normal(size=p)
    for array, values in ((X, [np.nan, np.inf]), (y, [np.nan, -np.inf]), (w, [np.nan, 0, -1])):
        array.flat[rng.integers(0, array.size, spoilt)] = rng.choice(values, spoilt)
    block = Block(0, Matrix.of(LAYOUTS[layout](X)), {Role.RESPONSE: y, Role.PRECISION: w})
    scores, sums = block.sweep(Rule(mode, a, b), Center(center, 0.5))

    usable = np.isfinite(X).all(axis=1) & np.isfinite(y) & (w > 0)
    X, t, w = X[usable], y[usable] - 0.5, w[usable]
    cells = {DISTANCE: b * (X - a) ** 2, OUTSIDE: abs(X - X.clip(a, b)), LINEAR: b * (X - a)}[mode]
    assert (np.isnan(scores) == ~usable).all()
    assert_allclose(scores[usable], cells.sum(axis=1), atol=1e-12)
    if mode == LINEAR:
        t -= cells.sum(axis=1)
        assert_allclose(sums.x, (w * t) @ (X - center), atol=1e-9)
    else:
        assert_allclose([sums.x, sums.xx], [w @ (X - center), w @ (X - center) ** 2], atol=1e-9)
    assert_allclose(sums.totals, [len(w), w.sum(), w @ w, w @ t, w @ t**2], atol=1e-9)


@pytest.mark.parametrize(
    "call",
    [
        lambda block: block.scores(Rule(DISTANCE, np.zeros(2), np.ones(3))),
        lambda block: block.sweep(Rule(LINEAR, np.zeros(3), np.ones(3)), Center(np.zeros(1), 0)),
        lambda block: block.with_values({Role.RESPONSE: np.ones(9)}).usable(),
        lambda block: block.with_values({Role.PRECISION: np.ones(9)}).usable(),
        lambda block: block.x.take(np.array([10])),
        lambda block: block.x.take(np.array([-1])),
        lambda block: block.x.take(np.arange(4), np.empty((3, 3))),
        lambda block: block.x.first_gaps(np.array([10])),
        lambda block: block.x.slice(5, 11),
        lambda block: block.tile(Center(np.zeros(2), 0)),
    ],
)
def test_a_wrong_shape_never_reaches_a_kernel(call):
    with pytest.raises((ValueError, IndexError), match=r"Expected|within|do not fit"):
        call(Block(0, Matrix.of(np.ones((10, 3)))))
