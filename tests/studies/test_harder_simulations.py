"""Unequal variances, heavy-tailed errors, outliers, curvature, and a covariance of one's own."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import keyrows as kr
from keyrows.studies.comparing.simulated_tables import frame_of, seed_of, table_of

N = 100_000
SIGMA = np.array([[4.0, -1.2, 0.0], [-1.2, 1.0, 0.003], [0.0, 0.003, 1e-4]])
ALONE = {"k": 200, "methods": [], "repeats": 1, "efficiency": False}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [1.0414500096036, -1.77999235101, 1.7474567551229, 3.171806325995]),
        (
            {"distribution": "t2", "correlation": 0},
            [0.42699161972707, -25.590957090158, 5.034236378678, -7.4767929714729],
        ),
        (
            {"distribution": "mixture", "mean": 2, "noise": 0.5},
            [3.5239389043614, 4.8811784678421, 22.353058133359, 14.149207828444],
        ),
        (
            {
                "distribution": "uniform",
                "covariance": "autoregressive",
                "false_variables": 2,
                "interactions": [(0, 1)],
            },
            [0.39967896553134, -0.90346523363532, -2.6201887677135, 3.9927754941383],
        ),
    ],
)
def test_a_seed_gives_the_data_that_the_first_release_gave(options, expected):
    x, y = kr.simulate(70_000, 5, seed=3, **options)
    np.testing.assert_allclose([x[0, 0], x[-1, -1], y[0], y[-1]], expected, rtol=1e-12)


@pytest.mark.parametrize(("name", "law"), [("normal", stats.norm()), ("t2.5", stats.t(2.5))])
@pytest.mark.parametrize("h", [0, 1.5])
def test_the_errors_have_their_law_and_their_scale(name, law, h):
    options = {"error_distribution": name, "heteroscedasticity": h, "mean": 7, "noise": 2}
    x, y = kr.simulate(N, 3, "lognormal", **options)
    scales = 2 * (1 + h * np.sqrt(np.mean((x - 7) ** 2, axis=1)))
    assert stats.kstest((y - 1 - x.sum(axis=1)) / scales, law.cdf).pvalue > 1e-3


def test_outliers_change_their_own_cells_and_no_others():
    x, y = kr.simulate(N, 3, noise=2)
    same_x, moved = kr.simulate(N, 3, noise=2, outliers=0.02, outlier_size=7)
    np.testing.assert_array_equal(same_x, x)
    shares = pd.Series(moved - y).round(9).value_counts(normalize=True).to_dict()
    assert shares == pytest.approx({0: 0.98, 14: 0.01, -14: 0.01}, abs=0.002)

    scaled, same_y = kr.simulate(N, 3, noise=2, outliers=0.03, outliers_in="predictors")
    np.testing.assert_array_equal(same_y, y)
    wrong = scaled != x
    np.testing.assert_allclose(scaled[wrong], 10 * x[wrong])
    np.testing.assert_allclose(wrong.mean(axis=0), 0.01, atol=0.002)
    assert wrong.sum(axis=1).max() == 1


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "gamma"])
def test_the_formula_of_a_curved_model_recovers_its_coefficients(family):
    simulation = kr.Simulation(30_000, 2, "t5", curvature=2, interactions=[(0, 1)], family=family)
    fit = kr.fit(frame_of(simulation), simulation.formula, family=family)
    assert list(fit.params.index) == list(simulation.true_coefficients)
    assert ((fit.params - pd.Series(simulation.true_coefficients)).abs() < 4 * fit.bse).all()


def test_the_curve():
    x, y = kr.simulate(50, 2, curvature=0.5, coefficients=[2, -1], noise=0)
    np.testing.assert_allclose(y, 1 + np.log(x / 2 + np.hypot(x / 2, 1)) @ [4, -2])


@pytest.mark.parametrize(("name", "back"), [("normal", np.array), ("lognormal", np.log)])
@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, pd.DataFrame])
def test_a_covariance_matrix(name, back, form):
    simulation = kr.Simulation(N, 3, name, covariance=form(SIGMA))
    sds = np.sqrt(np.outer(SIGMA.diagonal(), SIGMA.diagonal()))
    x = simulation.arrays()[0]
    np.testing.assert_allclose(np.cov(back(x).T) / sds, SIGMA / sds, atol=0.02)
    np.testing.assert_array_equal(np.vstack([own for own, _ in simulation.blocks()]), x)
    assert len({simulation, dataclasses.replace(simulation, covariance=SIGMA)}) == 1


def test_a_singular_covariance_matrix_gives_collinear_columns():
    x, _ = kr.simulate(100, 2, covariance=[[1, 2], [2, 4]])
    np.testing.assert_allclose(x[:, 1], 2 * x[:, 0])


@pytest.mark.parametrize(
    ("options", "quantile"),
    [
        ({"error_distribution": "t5", "heteroscedasticity": 1}, None),
        ({"error_distribution": "t3", "heteroscedasticity": 1}, 0.5),
        ({"error_distribution": "t1.5"}, 0.8),
        ({"outliers": 0.05}, 0.9),
        ({"outliers": 0.05, "outliers_in": "predictors"}, None),
        ({"covariance": SIGMA}, None),
    ],
)
def test_the_excess_error_equals_that_from_numerical_integration(options, quantile):
    simulation = kr.Simulation(2000, 3, noise=2, **options)
    result = kr.compare(simulation, quantile=quantile, **ALONE)
    table = table_of(simulation, 0)
    fit = kr.fit(frame_of(table), "y ~ .", 200, method="uniform", quantile=quantile)

    clean = dataclasses.replace(table, outliers=0, outliers_in=None, n=5000)
    x, _ = dataclasses.replace(clean, seed=seed_of(table.seed, "fresh")).arrays()
    law = stats.t(float(options.get("error_distribution", "t1e9")[1:]))
    scales = 2 * (1 + simulation.heteroscedasticity * np.sqrt(np.mean(x**2, axis=1)))
    gaps = sm.add_constant(x) @ (fit.params.to_numpy() - 1)
    if quantile is None:
        expected = np.mean(gaps**2) / np.mean(scales**2) / law.var()
    else:
        # The expected loss has the derivative F(u) - τ in the prediction u.
        best, (nodes, weights) = law.ppf(quantile), np.polynomial.legendre.leggauss(20)
        lengths = gaps / scales - best
        slopes = law.cdf(best + np.outer(lengths, (nodes + 1) / 2)) - quantile
        least = law.expect(lambda e: e - best, lb=best) + (1 - quantile) * best
        expected = np.mean(scales * lengths * (slopes @ weights) / 2) / (scales.mean() * least)
    assert result.has_truth
    assert result.runs.excess_error[0] == pytest.approx(expected, rel=1e-5)
    json.dumps(result.to_dict(), allow_nan=False)


@pytest.mark.parametrize(
    ("options", "quantile", "words"),
    [
        ({"curvature": 1}, None, "mean is curved"),
        ({"curvature": 1}, 0.3, "mean is curved"),
        ({"curvature": 1, "family": "poisson"}, None, "mean is curved"),
        ({"heteroscedasticity": 1}, 0.9, "no quantile but the median"),
        ({"error_distribution": "t2"}, None, "infinite expected loss"),
        ({"error_distribution": "t1"}, 0.5, "infinite expected loss"),
    ],
)
def test_without_a_true_model_the_table_is_scored_as_a_real_one(options, quantile, words):
    simulation = kr.Simulation(2000, 3, "lognormal", **options)
    result = kr.compare(simulation, quantile=quantile, **ALONE)
    model = {"quantile": quantile} if quantile else {"family": simulation.family}
    real = kr.compare(frame_of(table_of(simulation, 0)), "y ~ .", **model, **ALONE)
    pd.testing.assert_frame_equal(*(own.runs.drop(columns="seconds") for own in (result, real)))
    assert words in result.summary()
    assert result.to_dict()["errors_from"] == "exact fit"


def test_a_curved_model_is_true_under_its_own_formula():
    simulation = kr.Simulation(2000, 3, curvature=1)
    result = kr.compare(simulation, simulation.formula, **ALONE)
    assert "from the true model" in result.summary()
    assert "curvature 1" in result.summary()
    assert 0 < result.runs.excess_error[1] < 0.01


@pytest.mark.parametrize(
    "options", [{"curvature": 1}, {"outliers": 0.01, "outliers_in": "predictors"}]
)
def test_extreme_rows_lose_their_lead(options):
    def ratio(**given):
        simulation = kr.Simulation(20_000, 5, "lognormal", **given)
        table = kr.compare(
            simulation, **ALONE | {"methods": ["ssda", "spread"], "repeats": 5}
        ).table
        return table.excess_error[0] / table.excess_error[1]

    assert ratio() < 0.5
    assert ratio(**options) > 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"error_distribution": "cauchy"}, "Unknown error_distribution"),
        ({"error_distribution": "t0"}, "Unknown error_distribution"),
        ({"error_distribution": "t3", "family": "poisson"}, "a poisson response has none"),
        ({"heteroscedasticity": 1, "family": "gamma"}, "a gamma response has none"),
        ({"heteroscedasticity": 1, "noise": 0}, "no effect with noise=0"),
        ({"heteroscedasticity": -1}, "cannot be negative"),
        ({"curvature": float("inf")}, "finite number"),
        ({"outliers": 5}, "share of the rows"),
        ({"outliers": 0.1, "family": "binomial"}, 'outliers_in="predictors"'),
        ({"outliers": 0.1, "outliers_in": "predictor"}, "Did you mean 'predictors'"),
        ({"outlier_size": 5}, "need outliers"),
        ({"covariance": np.eye(2)}, "3 × 3 matrix"),
        ({"covariance": None}, "3 × 3 matrix"),
        ({"covariance": [[1], [1, 2]]}, "matrix of numbers"),
        ({"covariance": np.triu(SIGMA)}, "symmetric"),
        ({"covariance": np.diag([1, 0, 1])}, "positive diagonal"),
        ({"covariance": 2 * np.eye(3) - 1}, "semidefinite"),
        ({"covariance": SIGMA, "correlation": 0.5}, "Leave correlation out"),
        ({"covariance": SIGMA, "distribution": "uniform"}, "ones on its diagonal"),
        ({"covariance": SIGMA, "distribution": "mixture"}, "no covariance matrix"),
        ({"covariance": 1e6 * np.eye(3), "distribution": "lognormal"}, "of their logarithms"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(kr.OptionError, match=message):
        kr.Simulation(10, 3, **options)
