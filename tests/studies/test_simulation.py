import dataclasses

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from scipy import linalg, stats

from keyrows.errors import OptionError
from keyrows.studies.simulation import Simulation, simulate

N = 100_000


def follows(values, distribution):
    return stats.kstest(values, distribution.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("name", "marginal"),
    [
        ("normal", stats.norm()),
        ("lognormal", stats.lognorm(1)),
        ("uniform", stats.uniform(-1, 2)),
        ("t1", stats.cauchy()),
        ("t2.5", stats.t(2.5)),
    ],
)
def test_marginals(name, marginal):
    x, _ = simulate(N, 3, name, mean=4)
    assert all(follows(column - 4, marginal) for column in x.T)


@pytest.mark.parametrize(
    ("covariance", "correlation", "first_row"),
    [
        ("independent", 0.5, [1, 0, 0, 0]),
        ("equicorrelated", 0.5, [1, 0.5, 0.5, 0.5]),
        ("equicorrelated", -0.3, [1, -0.3, -0.3, -0.3]),
        ("autoregressive", -0.8, [1, -0.8, 0.64, -0.512]),
    ],
)
def test_covariance(covariance, correlation, first_row):
    x, _ = simulate(N, 4, covariance=covariance, correlation=correlation)
    np.testing.assert_allclose(np.cov(x.T), linalg.toeplitz(first_row), atol=0.02)


def test_uniform_columns_have_the_copulas_correlation():
    x, _ = simulate(N, 2, "uniform")
    assert np.corrcoef(x.T)[0, 1] == pytest.approx(6 / np.pi * np.arcsin(0.25), abs=0.01)


def test_t_is_multivariate():
    x, _ = simulate(N, 5, "t3", covariance="independent")
    assert follows((x**2).mean(axis=1), stats.f(5, 3))


def test_the_heaviest_tails_stay_finite():
    x, y = simulate(N, 2, "t0.01", interactions=[(0, 1)])
    assert np.isfinite(x).all() and np.isfinite(y).all()


def test_mixture_has_five_parts_across_columns():
    x, _ = simulate(N, 10, "mixture")
    parts = [stats.norm(1), stats.t(2, 1), stats.t(3, 1), stats.uniform(0, 2), stats.lognorm(1)]
    assert all(follows(x[:, j], parts[j // 2]) for j in range(10))
    correlation = np.corrcoef(x.T)
    np.testing.assert_allclose(correlation[[0, 6, 0], [1, 7, 8]], [0.5, 0, 0], atol=0.02)


def test_mixture_of_fewer_than_five_columns():
    x, _ = simulate(N, 2, "mixture")
    assert follows(x[:, 1], stats.t(2, 1))


def test_default_response():
    x, y = simulate(N, 3)
    assert follows(y - x.sum(axis=1), stats.norm(1, 3))


def test_formula_and_coefficients_give_the_response():
    simulation = Simulation(
        50,
        4,
        coefficients=[2, -1, 0.5],
        false_variables=1,
        interactions=[(1, 0), (0, 1), (2, 2), (1, 3)],
        intercept=7,
        noise=0,
    )
    x, y = simulation.arrays()
    assert simulation.formula == "y ~ x0 + x1 + x2 + x0:x1 + I(x2 ** 2) + x1:x3"
    table = pd.DataFrame(x, columns=simulation.columns).assign(y=y)
    _, design = model_matrix(simulation.formula, table)
    truth = pd.Series(simulation.true_coefficients)
    assert truth["x3"] == 0
    np.testing.assert_allclose(design.to_numpy() @ truth[design.columns].to_numpy(), y)


@pytest.mark.parametrize(
    ("options", "formula"),
    [
        ({"false_variables": 6}, "y ~ x0 + x1 + x2"),
        ({"false_variables": 6, "covariance": "autoregressive"}, "y ~ x0 + x4 + x8"),
        ({"false_variables": 9}, "y ~ 1"),
    ],
)
def test_where_the_true_variables_are(options, formula):
    assert Simulation(10, 9, **options).formula == formula


@pytest.mark.parametrize("distribution", ["normal", "t2", "mixture"])
def test_blocks_hold_the_same_values_as_arrays(distribution):
    simulation = Simulation(150_001, 7, distribution, seed=3)
    x, y = simulation.arrays()
    xs, ys = zip(*simulation.blocks(), strict=True)
    assert len(xs) > 1
    assert x.flags.c_contiguous and x.dtype == np.float64
    np.testing.assert_array_equal(np.concatenate(xs), x)
    np.testing.assert_array_equal(np.concatenate(ys), y)
    assert len(np.unique(y)) == len(y)


def test_a_block_of_a_huge_table_is_small():
    x, _ = next(Simulation(10**12, 2000).blocks())
    assert x.nbytes <= 32 * 2**20


def test_another_seed_gives_another_table():
    simulation = Simulation(10, 2, coefficients=np.array([1.0, 2.0]))
    other = dataclasses.replace(simulation, seed=1)
    assert len({simulation, other, dataclasses.replace(other, seed=0)}) == 2
    assert not np.isin(simulation.arrays()[0], other.arrays()[0]).any()


def test_sizes_may_be_written_as_1e3():
    assert Simulation(1e3, 2.0) == Simulation(1000, 2)
    assert simulate(1e3, 2.0)[0].shape == (1000, 2)


def test_write(tmp_path):
    simulation = Simulation(70_000, 2)
    simulation.write(tmp_path / "table.parquet")
    table = pd.read_parquet(tmp_path / "table.parquet")
    assert list(table) == ["x0", "x1", "y"]
    np.testing.assert_array_equal(table, np.column_stack(simulation.arrays()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 0}, "n must be"),
        ({"p": 2.5}, "p must be"),
        ({"seed": -1}, "seed must be"),
        ({"distribution": "t0"}, "Unknown distribution"),
        ({"distribution": "gamma"}, "Unknown distribution"),
        ({"covariance": "independant"}, "Did you mean 'independent'"),
        ({"correlation": 1}, "between -0.5 and 1"),
        ({"correlation": -0.6}, "between -0.5 and 1"),
        ({"mean": float("nan")}, "mean must be"),
        ({"noise": -1}, "standard deviation"),
        ({"false_variables": 4}, "from 0 to 3"),
        ({"coefficients": [1, 2]}, "3 true variables but 2"),
        ({"coefficients": [1, 2, "a"]}, "finite number"),
        ({"interactions": (0, 1)}, "pairs"),
        ({"interactions": [(0, 3)]}, "from 0 to 2"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(OptionError, match=message):
        Simulation(**{"n": 10, "p": 3, **options})
