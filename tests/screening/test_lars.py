import numpy as np
import pytest
from sklearn.linear_model import lars_path

from keyrows.screening.lars import lasso_path
from keyrows.studies.simulation import simulate


def unit_columns(x, y):
    z = np.column_stack([x, y]).astype(float)
    lengths = np.linalg.norm(z, axis=0)
    return z / np.where(lengths > 0, lengths, 1)


def test_the_path_is_scikit_learns():
    z = unit_columns(*simulate(60, 40, "t2", correlation=0.8, false_variables=30))
    alphas, _, coefficients = lars_path(z[:, :-1], 1e6 * z[:, -1], method="lasso")
    knots = list(lasso_path(z.T @ z))
    assert (np.diff([knot.size for knot in knots]) < 0).any(), "a column should leave"
    np.testing.assert_allclose([k.penalty for k in knots], alphas * len(z) / 1e6, atol=1e-10)
    np.testing.assert_allclose([k.coefficients for k in knots], coefficients.T / 1e6, atol=1e-8)


def test_refit_rss_is_that_of_least_squares_on_the_active_columns():
    z = unit_columns(*simulate(40, 25, correlation=0.8))
    previous = np.zeros(25)
    for knot in lasso_path(z.T @ z):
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
        for penalty, beta, _, _ in lasso_path(z.T @ z):
            correlation = x.T @ (y - x @ beta)
            assert np.abs(correlation).max() <= penalty + 1e-9
            assert correlation @ beta == pytest.approx(penalty * np.abs(beta).sum(), abs=1e-9)
        assert penalty == 0
