from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm

import keyrows as kr
from keyrows.studies.simulating.responses import RESPONSES

PEERS = {
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}


@pytest.mark.parametrize("family", PEERS)
def test_the_true_coefficients_are_those_of_the_table(family):
    simulation = kr.Simulation(
        30_000, 3, family=family, mean=0.5, false_variables=1, interactions=[(0, 1)]
    )
    x, y = simulation.arrays()
    design = np.column_stack([np.ones(len(x)), x, x[:, 0] * x[:, 1]])
    fit = sm.GLM(y, design, PEERS[family]).fit()
    assert np.abs((fit.params - list(simulation.true_coefficients.values())) / fit.bse).max() < 3.5
    assert fit.pearson_chi2 / len(y) == pytest.approx((simulation.noise or 1) ** 2, rel=0.05)


@pytest.mark.parametrize("distribution", ["normal", "uniform", "lognormal", "t2", "t1", "mixture"])
@pytest.mark.parametrize("options", [{}, {"mean": 30, "interactions": [(0, 0), (1, 2)]}])
def test_the_defaults_are_neither_separated_nor_overflowing(distribution, options):
    simulation = kr.Simulation(10_000, 50, distribution, family="binomial", **options)
    x, y = simulation.arrays()
    assert 0.4 < y.mean() < 0.6
    assert 0.6 < np.mean((simulation.population.linear_predictor(x) > 0) == y) < 0.8
    _, counts = kr.simulate(10_000, 50, distribution, family="poisson", **options)
    assert 2 <= np.median(counts) <= 3
    assert counts.max() < 1e6


def test_the_true_model_is_the_same_for_every_seed_and_keeps_what_was_given():
    first, second = (kr.Simulation(99, 4, "lognormal", seed, family="gamma") for seed in (0, 1))
    assert replace(first, seed=1) == second
    given = kr.Simulation(
        99, 2, family="poisson", coefficients=[2, 3], intercept=-4, interactions=[(0, 1)]
    )
    assert given.true_coefficients == {"Intercept": -4, "x0": 2, "x1": 3, "x0:x1": 1}


@pytest.mark.parametrize("family", PEERS)
@pytest.mark.parametrize("level", [-2.0, 1.0, 5.0])
def test_the_expected_deviance_is_the_mean_of_drawn_ones(family, level):
    eta, peer = np.full(400_000, level), PEERS[family]
    y = RESPONSES[family].draw(eta, 0.7, np.random.default_rng(0))
    drawn = peer.deviance(y, peer.fitted(eta)) / len(y)
    assert RESPONSES[family].deviance(eta[:3], 0.7) == pytest.approx(drawn, rel=0.04)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "binomal"}, "Did you mean 'binomial'"),
        ({"family": "binomial", "noise": 3}, "Leave noise out"),
        ({"family": "poisson", "noise": 0}, "Leave noise out"),
        ({"family": "poisson", "coefficients": 30}, "smaller coefficients"),
        ({"family": "gamma", "coefficients": 900}, "smaller coefficients"),
        ({"family": "gamma", "noise": 100}, "less noise"),
        ({"interaction_coefficient": 2}, "needs interactions"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(kr.OptionError, match=message):
        kr.simulate(100, 3, **options)
