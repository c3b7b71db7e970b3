from collections import namedtuple

import numpy as np
import pytest
from sklearn.linear_model import LassoLars, lars_path

from keyrows.screening.lars import LassoPath, step
from keyrows.screening.lazy_gram import LazyGram
from keyrows.studies.simulation import simulate

Knot = namedtuple("Knot", "penalty coefficients size refit_rss")


def lasso_path(gram):
    """The end of each straight piece, with the size and RSS of the columns active along it."""
    path = LassoPath(gram)
    state = path.state
    while state.penalty[0] > 0:
        assert path.converged
        size, rss = state.size[0], state.outside[-1]
        path.follow(step, 0.0)
        yield Knot(state.penalty[0], state.coefficients.copy(), size, rss)


def unit_columns(x, y):
    z = np.column_stack([x, y]).astype(float)
    lengths = np.linalg.norm(z, axis=0)
    return z / np.where(lengths > 0, lengths, 1)


def test_the_path_is_scikit_learns():
    z = unit_columns(*simulate(60, 40, "t2", correlation=0.8, false_variables=30))
    alphas, _, coefficients = lars_path(z[:, :-1], 1e6 * z[:, -1], method="lasso")
    knots = list(lasso_path(LazyGram(z.T)))
    assert (np.diff([knot.size for knot in knots]) < 0).any(), "a column should leave"
    np.testing.assert_allclose([k.penalty for k in knots], alphas * len(z) / 1e6, atol=1e-10)
    np.testing.assert_allclose([k.coefficients for k in knots], coefficients.T / 1e6, atol=1e-8)


@pytest.mark.parametrize("covariance", ["independent", "equicorrelated"])
def test_a_wide_path_computes_few_rows_and_is_that_of_the_whole_matrix(covariance):
    z = unit_columns(*simulate(300, 700, covariance=covariance, false_variables=680))
    lazy = LazyGram(z.T.copy(), np.full((701, 701), np.nan))
    paths = zip(lasso_path(lazy), lasso_path(LazyGram.of_matrix(z.T @ z)), strict=True)
    for count, (knot, expected) in enumerate(paths):
        assert knot.size == expected.size
        np.testing.assert_allclose(knot.coefficients, expected.coefficients, atol=1e-7)
        assert count > 25 or lazy.known.sum() < 701 / 3
    np.testing.assert_allclose(lazy.whole(), z.T @ z, atol=1e-14)


def test_stopping_between_knots_gives_scikit_learns_lasso():
    z = unit_columns(*simulate(200, 30, "t2", correlation=0.8, false_variables=20))
    path = LassoPath(LazyGram(z.T))
    for penalty in 0.7 ** np.arange(25):
        rival = LassoLars(1e6 * penalty / len(z), fit_intercept=False)
        expected = rival.fit(z[:, :-1], 1e6 * z[:, -1]).coef_ / 1e6
        np.testing.assert_allclose(path.coefficients_at(penalty), expected, atol=1e-8)


def test_refit_rss_is_that_of_least_squares_on_the_active_columns():
    z = unit_columns(*simulate(40, 25, correlation=0.8))
    previous = np.zeros(25)
    for knot in lasso_path(LazyGram(z.T)):
        active = z[:, :-1][:, previous + knot.coefficients != 0]
        residual = z[:, -1] - active @ np.linalg.lstsq(active, z[:, -1])[0]
        assert knot.size == active.shape[1]
        assert knot.refit_rss == pytest.approx(residual @ residual)
        previous = knot.coefficients


def wide(rng):
    return rng.normal(size=(15, 40)), rng.normal(size=15)


def collinear(rng):
    x = rng.normal(size=(30, 6))
    x = np.column_stack([x, -x[:, :3], x[:, :3] + x[:, 3:], np.zeros(30)])
    return x, x.sum(axis=1) + rng.normal(size=30)


def tied(rng):
    return rng.integers(2, size=(8, 20)), rng.integers(3, size=8)


@pytest.mark.parametrize("table", [wide, collinear, tied])
def test_every_knot_is_optimal(table):
    for seed in range(100):
        z = unit_columns(*table(np.random.default_rng(seed)))
        x, y = z[:, :-1], z[:, -1]
        for penalty, beta, _, _ in lasso_path(LazyGram(z.T)):
            correlation = x.T @ (y - x @ beta)
            assert np.abs(correlation).max() <= penalty + 1e-9
            assert correlation @ beta == pytest.approx(penalty * np.abs(beta).sum(), abs=1e-9)
        assert penalty == 0
