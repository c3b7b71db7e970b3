import itertools

import numpy as np
import obvious
import pytest

import keyrows as kr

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
