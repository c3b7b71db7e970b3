import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from keyrows.hashing import uniforms
from keyrows.reductions.block import Block
from keyrows.reductions.matrix import Matrix
from keyrows.reductions.roles import Role
from keyrows.reductions.rules import DISTANCE, LINEAR, OUTSIDE, Rule
from keyrows.reductions.sieve import NO_LOTTERY, PRIORITY, Sieve, sifted
from keyrows.reductions.sweep import Center

LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "single": lambda X: X.astype(np.float32),
    "some columns": lambda X: np.hstack([X, X[:, :1]])[:, :-1],
    "every other": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "backwards": lambda X: X[::-1].copy()[::-1],
}


SIZES = st.sampled_from([1, 2, 3, 5, 8, 1023, 1024, 1025, 2600])


def spoilt_block(n, p, layout, spoilt, weighted):
    """A block with some unusable rows; its x, y and weights; and which rows are usable."""
    rng = np.random.default_rng(n * p + spoilt)
    X, y = rng.normal(size=(n, p)).astype(np.float32).astype(float), rng.normal(size=n)
    w, values = rng.random(n), {Role.RESPONSE: y}
    for array, wrong in ((X, [np.nan, np.inf]), (y, [np.nan, -np.inf]), (w, [np.nan, 0, -1])):
        array.flat[rng.integers(0, array.size, spoilt)] = rng.choice(wrong, spoilt)
    w = values.setdefault(Role.PRECISION, w) if weighted else np.ones(n)
    usable = np.isfinite(X).all(axis=1) & np.isfinite(y) & (w > 0)
    return Block(70, Matrix.of(LAYOUTS[layout](X)), values), X, y, w, usable


@given(
    SIZES,
    st.integers(1, 21),
    st.sampled_from(list(LAYOUTS)),
    st.sampled_from([DISTANCE, OUTSIDE, LINEAR]),
    st.sampled_from([0, 1, 40]),
    st.booleans(),
)
@example(1024, 2, "rows", DISTANCE, 0, False)
@example(2600, 3, "single", OUTSIDE, 1, False)
@example(1025, 4, "rows", DISTANCE, 1, True)
def test_a_sweep_equals_plain_numpy(n, p, layout, mode, spoilt, weighted):
    block, X, y, w, usable = spoilt_block(n, p, layout, spoilt, weighted)
    rng = np.random.default_rng(p)
    a, b, center = -rng.random(p), rng.random(p), rng.normal(size=p)
    scores, sums = block.sweep(Rule(mode, a, b), Center(center, 0.5))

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


@given(
    SIZES,
    st.integers(1, 12),
    st.sampled_from(list(LAYOUTS)),
    st.sampled_from([0, 40]),
    st.booleans(),
    st.sampled_from([(0, NO_LOTTERY), (0.3, NO_LOTTERY), (1, NO_LOTTERY), (1, PRIORITY)]),
)
def test_a_sieve_lets_the_right_rows_through(n, p, layout, spoilt, weighted, chance):
    block, X, _, w, usable = spoilt_block(n, p, layout, spoilt, weighted)
    rule, (luck, lottery) = Rule(DISTANCE, np.zeros(p), np.ones(p), 2.0, weighted=True), chance
    sieve = Sieve(p + 2.0, 2.0 * p + 2, luck, 11, lottery)
    scores, hashes = np.full(n, np.nan), uniforms(11, 70 + np.arange(n))
    scores[usable] = w[usable] * (2 + (X[usable] ** 2).sum(axis=1))
    bars = sieve.low * hashes if lottery else np.where(hashes <= luck, sieve.low, sieve.high)
    expected = np.flatnonzero(scores >= bars)

    for found in (block.sifted(rule, sieve), sifted(block.scores(rule), sieve, block.start)):
        assert_array_equal(found.positions, expected)
        assert_allclose(found.scores, scores[expected])
        assert_allclose(found.total, np.nansum(scores) if lottery else 0)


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
