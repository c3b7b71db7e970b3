import numpy as np
import obvious
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import keyrows as kr
from keyrows.engines.threads import Threads
from keyrows.methods import BFSLev, Spread
from keyrows.methods.neighbours import neighbour_order, new_directions, set_directions
from keyrows.methods.pivotal import capped, pivotal


@pytest.mark.parametrize(("method", "share"), [("lev", 1.0), ("slev", 0.9)])
def test_draws_follow_the_leverage(method, share):
    X, _ = kr.simulate(60, 2, "t2", seed=1)
    probability = share * obvious.leverage(X) / 3 + (1 - share) / 60
    counts = np.zeros(60)
    for seed in range(200):
        picked = kr.select(X, 30, method=method, seed=seed)
        assert len(picked.rows) == 30
        assert_allclose(picked.weights, 1 / (30 * probability[picked.rows]))
        counts += np.bincount(picked.rows, minlength=60)
    assert stats.chisquare(counts, 6000 * probability).pvalue > 0.001


@pytest.mark.parametrize("dense", [False, True])
def test_fast_leverage_is_near_the_true_one(dense):
    X, _ = kr.simulate(3000, 30, "t3", seed=2)
    picked = kr.select(X, 1000, method=BFSLev(dense=dense))
    exact = 0.9 * obvious.leverage(X)[picked.rows] / 31 + 0.1 / 3000
    errors = np.log(1000 * picked.weights * exact)
    assert abs(errors.mean()) < 0.15
    assert errors.std() < 0.4 < np.log(exact).std()


@pytest.mark.parametrize("method", ["uniform", Spread(pool=3), "bfslev"])
def test_weights_are_unbiased_for_every_row(method):
    X, _ = kr.simulate(400, 2, "lognormal", seed=3)
    totals = np.zeros((400, 400))
    for seed, total in enumerate(totals):
        picked = kr.select(X, 40, method=method, seed=seed)
        np.add.at(total, picked.rows, picked.weights)
    groups = totals[:, np.argsort(obvious.leverage(X))].reshape(400, 10, 40).mean(axis=2)
    assert (abs(groups.mean(axis=0) - 1) < 4 * stats.sem(groups) + 1e-9).all()


@given(st.lists(st.floats(1e-3, 1e3), min_size=3, max_size=60), st.integers(0, 1000))
def test_pivotal_draws_exactly_k(sizes, seed):
    rng = np.random.default_rng(seed)
    k = int(rng.integers(1, len(sizes)))
    probability = capped(np.array(sizes), k)
    assert probability.sum() == pytest.approx(k)
    free = probability < 1
    assert_allclose(*np.broadcast_arrays((probability / sizes)[free], (probability / sizes).max()))
    chosen = pivotal(probability, np.flatnonzero(free), rng.random(len(sizes)), k)
    assert len(chosen) == k
    assert set(np.flatnonzero(~free)) <= set(chosen)


@pytest.mark.parametrize("width", [3, 16, 21, 70])
def test_like_rows_become_neighbours_on_any_number_of_threads(width):
    rng = np.random.default_rng(width)
    kinds = rng.integers(0, 12, 20_000)
    z = rng.normal(size=(12, width))[kinds] * rng.lognormal(size=(len(kinds), 1))
    probability = np.where(rng.random(len(z)) < 0.01, 1.0, 0.2)
    directions, squares = new_directions(*z.shape), np.empty(len(z))
    set_directions(z, directions, squares)
    unit = z[:, :64] / np.linalg.norm(z[:, :64], axis=1, keepdims=True)
    assert np.allclose(squares, (z**2).sum(axis=1))
    assert np.allclose(directions[:, : unit.shape[1]], unit, atol=1e-7)

    order = neighbour_order(directions, probability, Threads(1))
    assert np.array_equal(np.sort(order), np.flatnonzero(probability < 1))
    assert np.count_nonzero(np.diff(kinds[order])) < 40  # of 18,000 in a random order
    assert np.array_equal(order, neighbour_order(directions, probability, Threads(3)))


def test_pivotal_keeps_the_probabilities():
    rng, probability = np.random.default_rng(0), capped(np.arange(1.0, 9.0) ** 2, 4)
    order, counts = np.flatnonzero(probability < 1), np.zeros(8)
    for _ in range(5000):
        counts[pivotal(probability, order, rng.random(8), 4)] += 1
    assert_allclose(counts / 5000, probability, atol=0.025)


def test_spread_balances_a_factor_better_than_chance():
    frame = pd.DataFrame({"g": np.random.default_rng(4).choice(list("abcde"), 2000)})
    shares = [
        kr.select(frame, 100, formula="~ g", seed=seed).table()["g"].value_counts()
        for seed in range(20)
    ]
    assert np.std(shares) < 2  # a simple random sample has 4


@pytest.mark.parametrize("method", ["spread", "optimal"])
def test_a_direction_that_few_rows_span_is_reached(method):
    X, y = kr.simulate(200_000, 3, seed=5)
    few = [17, 90_000, 150_001]
    X[:, 2] = X[:, 0] + X[:, 1]
    X[few, 2] += 0.5  # no column is extreme there, so distance does not find them
    fit = kr.fit(X, y, 100, method=method, check=False)
    assert set(few) <= set(fit.selection.rows)
    assert np.isfinite(fit.params).all()


@pytest.mark.parametrize("method", ["spread", "optimal"])
def test_every_level_is_reached_when_k_is_barely_enough(method):
    levels = np.random.default_rng(6).zipf(1.5, 5000) % 40
    frame = pd.DataFrame({"g": levels})
    for seed in range(5):
        picked = kr.select(frame, 42, formula="~ C(g)", method=method, seed=seed)
        assert len(set(picked.rows)) == 42
        assert set(levels[picked.rows]) == set(levels)


@pytest.mark.filterwarnings("ignore::keyrows.KeyrowsWarning")
@pytest.mark.parametrize("method", kr.methods.METHODS)
def test_the_same_rows_whatever_the_container_blocks_and_threads(small_blocks, tmp_path, method):
    X, y = kr.simulate(12_000, 5, "t3", seed=7)
    X[:, 3], X[::50, 1] = X[:, 3].round(), np.nan
    expected = kr.fit(X, y, 150, method=method, seed=1)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=1700)
    small_blocks(777)
    for data, threads in [(frame, 1), (frame, 3), (tmp_path / "t.parquet", 2)]:
        fit = kr.fit(data, "y ~ .", 150, method=method, seed=1, threads=threads)
        assert_array_equal(fit.selection.rows, expected.selection.rows)
        assert_allclose(fit.coefficients(), expected.coefficients(), rtol=1e-8, atol=1e-12)
    picked = kr.select(frame, 150, formula="y ~ .", method=method, seed=1)
    assert_array_equal(picked.rows, expected.selection.rows)


@pytest.mark.filterwarnings("ignore::keyrows.KeyrowsWarning")
@pytest.mark.parametrize("name", ["diamonds", "blogfeedback"])
def test_spread_beats_uniform_on_real_tables(tables, name):
    path, formula = tables[name]
    frame = pd.read_parquet(path)
    exact = kr.fit(frame, formula).predict(frame)
    errors = [
        np.mean((kr.fit(frame, formula, 1000, seed=s).predict(frame) - exact) ** 2)
        for s in range(6)
    ]
    assert np.mean(errors) / kr.fit(frame, formula).scale < 0.06  # uniform has over 0.19


@pytest.mark.parametrize("method", kr.methods.METHODS)
def test_nothing_but_zeros_is_a_clear_error(method):
    with pytest.raises(kr.DataError, match="Every predictor is zero"):
        kr.fit(np.zeros((600, 3)), np.arange(600), 40, method=method, intercept=False)
