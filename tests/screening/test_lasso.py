import numpy as np
import pytest

from keyrows.errors import OptionError
from keyrows.screening import lars
from keyrows.screening.lasso import RULES, lasso_vote
from keyrows.screening.votes import default_subsample_size, upper_group
from keyrows.studies.simulation import Simulation, simulate

each_rule = pytest.mark.parametrize("rule", RULES)


def chosen(x, y, rule, weights=None, terms=None, forced=(), intercept=True):
    terms = np.arange(x.shape[1]) if terms is None else np.array(terms)
    vote = lasso_vote(np.ascontiguousarray(x), y, weights, terms, forced, rule, intercept)
    assert vote.converged
    return np.flatnonzero(vote.terms).tolist()


@pytest.fixture
def table():
    """Three of eight columns matter. The noise is orthogonal to all, so none can be lucky."""
    x, noise = simulate(500, 8, covariance="independent", coefficients=0, intercept=0, noise=1)
    return x, 1 + x[:, :3].sum(axis=1) + noise - x @ np.linalg.lstsq(x, noise)[0]


@each_rule
def test_finds_the_true_columns_and_leaves_its_input_alone(table, rule):
    x, y = table
    x.flags.writeable = y.flags.writeable = False
    assert chosen(x, y, rule) == [0, 1, 2]


@each_rule
@pytest.mark.parametrize("response", [np.full(500, 0.1), np.random.default_rng(5).normal(size=500)])
def test_nothing_to_find(table, rule, response):
    assert chosen(table[0], response, rule) == []


@each_rule
def test_an_exact_fit(table, rule):
    x, _ = table
    assert chosen(x, x[:, 1] - 2 * x[:, 6], rule) == [1, 6]


@each_rule
def test_constant_columns_never_enter_and_copies_enter_together(table, rule):
    x, y = table
    x = np.column_stack([x, np.full(500, 0.1), np.zeros(500), 1 - 3 * x[:, 0], x[:, 4] + x[:, 5]])
    assert chosen(x, y, rule) == [0, 1, 2, 10]


@each_rule
def test_more_columns_than_rows(rule):
    x, y = simulate(60, 200, covariance="independent", false_variables=197, noise=0.3)
    found = chosen(x, y, rule)
    assert found[:3] == [0, 1, 2] and len(found) <= 30


@each_rule
@pytest.mark.parametrize("shape", [(1, 3), (2, 3), (3, 1), (10, 0)])
def test_tiny_tables_with_a_constant_response(rule, shape):
    x = np.random.default_rng(0).normal(size=shape)
    assert chosen(x, np.ones(len(x)), rule) == []


@each_rule
@pytest.mark.parametrize("seed", range(5))
def test_order_and_scale_of_columns_do_not_matter(rule, seed):
    x, y = simulate(200, 40, "t2", seed, correlation=0.8, false_variables=30)
    x = np.column_stack([x, x[:, :5]])
    rng = np.random.default_rng(seed)
    order, scales = rng.permutation(45), rng.choice([1e-200, -3, 1, 1e200], 45)
    assert sorted(order[chosen(x[:, order] * scales, y * 1e-9, rule)]) == chosen(x, y, rule)


@each_rule
def test_a_column_far_from_zero(table, rule):
    x, y = table
    x[:, 7] = 2e14 + 1000 * np.arange(500)
    assert chosen(x, y + np.arange(500) / 100, rule) == [0, 1, 2, 7]


@each_rule
def test_weights_silence_rows(table, rule):
    x, y = table
    x, y = np.vstack([x, x]), np.append(10 * x[:, 7] + 50, y)
    assert chosen(x, y, rule, weights=np.repeat([1e-3, 1e6], 500)) == [0, 1, 2]


@each_rule
def test_without_an_intercept_a_constant_column_can_matter(table, rule):
    x, y = table
    x[:, 7] = 2
    assert chosen(x, y, rule, intercept=False) == [0, 1, 2, 7]


@each_rule
def test_forced_terms_are_kept_and_unpenalised(table, rule):
    x, y = table
    x[:, 6] = 0
    x[:, 7] = x[:, 0]
    assert chosen(x, y, rule, forced=[5, 6, 7]) == [1, 2, 5, 6, 7]
    assert chosen(x, y, rule, forced=np.ones(8, dtype=bool)) == list(range(8))


@each_rule
def test_a_factor_is_one_term_even_with_a_level_absent(table, rule):
    x, y = table
    dummies = np.eye(5)[np.arange(500) % 4]
    terms = [*range(8), 8, 8, 8, 8, 8]
    assert chosen(np.hstack([x, dummies]), y + 2 * dummies[:, 1], rule, terms=terms) == [0, 1, 2, 8]


def test_many_levels_do_not_win_votes_by_luck():
    idle = real = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        dummies = np.eye(150)[rng.integers(150, size=1000)]
        noise, terms = rng.normal(size=1000), [0] * 150
        idle += len(chosen(dummies, noise, "bic", terms=terms))
        real += len(chosen(dummies, noise + dummies @ rng.normal(size=150), "bic", terms=terms))
    assert idle <= 1 and real == 20


@each_rule
def test_a_path_that_is_cut_short_is_reported(monkeypatch, rule):
    monkeypatch.setattr(lars, "_MOST_STEPS_PER_COLUMN", 0)
    x, y = simulate(500, 30)
    assert not lasso_vote(x, y, None, np.arange(30), (), rule).converged


def test_unknown_rule(table):
    with pytest.raises(OptionError, match="Did you mean 'bic'"):
        chosen(*table, "BIC")


@pytest.mark.parametrize("covariance", ["equicorrelated", "autoregressive"])
def test_votes_recover_the_thesis_model(covariance):
    simulation = Simulation(
        20_000, 150, "t2", covariance=covariance, correlation=0.8, false_variables=100
    )
    x, y = simulation.arrays()
    subsamples = np.random.default_rng(0).integers(len(y), size=(50, default_subsample_size(150)))
    ballots = [lasso_vote(x[rows], y[rows], None, np.arange(150), (), "bic") for rows in subsamples]
    upper, _ = upper_group(np.sum([ballot.terms for ballot in ballots], axis=0))
    assert np.array(simulation.columns)[upper].tolist() == simulation.true_terms
