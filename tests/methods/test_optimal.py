import itertools

import numpy as np
import obvious
import pytest

import keyrows as kr
from keyrows.methods import exchange

pytestmark = pytest.mark.filterwarnings("ignore::keyrows.KeyrowsWarning")


def determinant(X, rows):
    Z = obvious.with_ones(X[np.unique(rows)])
    return max(np.linalg.det(Z.T @ Z), 0.0)


@pytest.mark.parametrize("seed", range(12))
def test_the_bound_holds_against_brute_force(seed):
    rng = np.random.default_rng(seed)
    p, k = int(rng.integers(1, 4)), int(rng.integers(4, 7))
    X = rng.standard_t(3, (12, p)).round(seed % 3)
    best = max(determinant(X, rows) for rows in itertools.combinations(range(12), k))
    for method in ("optimal", "ssda", "iboss", "uniform", "lev"):
        picked = kr.select(X, k, method=method, seed=seed)
        true = (determinant(X, picked.rows) / best) ** (1 / (p + 1))
        assert 0.85 * true - 1e-3 <= picked.efficiency() <= true + 1e-9
        if method == "optimal":
            assert true > 0.97


@pytest.mark.parametrize("distribution", ["normal", "lognormal", "t2", "mixture"])
def test_optimal_is_nearly_optimal(distribution):
    X, _ = kr.simulate(60_000, 10, distribution, seed=1)
    picked, rival = (kr.select(X, 500, method=method) for method in ("optimal", "iboss"))
    assert len(set(picked.rows)) == 500
    assert picked.efficiency() >= 0.995
    ratio = (determinant(X, rival.rows) / determinant(X, picked.rows)) ** (1 / 11)
    assert rival.efficiency() == pytest.approx(ratio * picked.efficiency())


def test_optimal_on_real_tables(tables):
    for path, formula in tables.values():
        assert kr.select(path, 1000, formula=formula, method="optimal").efficiency() >= 0.98


@pytest.mark.parametrize("kind", ["normal", "tied"])
def test_trades_in_batches_reach_the_same_optimum(monkeypatch, kind):
    X, _ = kr.simulate(3000, 20, seed=2)
    X = (X > 0.5).astype(float) if kind == "tied" else X
    one_by_one = kr.select(X, 300, method="optimal")
    monkeypatch.setattr(exchange, "_BATCH", 6)
    in_batches = kr.select(X, 300, method="optimal")
    ratio = determinant(X, in_batches.rows) / determinant(X, one_by_one.rows)
    assert ratio ** (1 / 21) == pytest.approx(1, abs=2e-3)
    assert in_batches.efficiency() > 0.995


def test_optimal_on_many_columns_repeats_and_is_nearly_optimal():
    X, _ = kr.simulate(6000, 150, "t5", seed=3)
    one, three = (kr.select(X, 900, method="optimal", threads=count) for count in (1, 3))
    assert (one.rows == three.rows).all()
    assert one.efficiency() > 0.99
