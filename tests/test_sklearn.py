import functools
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import (
    GammaRegressor,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    QuantileRegressor,
)
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator, parametrize_with_checks

import keyrows as kr
from keyrows.sklearn import SubdataClassifier, SubdataRegressor, VoteSelector

MODELS = [{"family": "poisson"}, {"family": "gamma"}, {"quantile": 0.5}]


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [
        SubdataRegressor(),
        SubdataClassifier(),
        VoteSelector(),
        *(SubdataRegressor(**own) for own in MODELS),
    ]
)
def test_estimator_checks(estimator, check):
    weights = "sample_weight_equivalence" in str(check)
    if weights and isinstance(estimator, SubdataClassifier) and sklearn.__version__[:4] == "1.6.":
        pytest.skip("this version of the check gives its two fits different classes")
    check(estimator)


# The checks' tables are far smaller than the default k, so the test above never takes a sample.
SAMPLING = [
    SubdataRegressor(25),
    SubdataRegressor(25, method="optimal"),
    SubdataClassifier(25),
    *(SubdataRegressor(30, **own) for own in MODELS),
]


def unsuited(estimator):
    reason = "a row of weight 2 is not as likely to be chosen as two rows of weight 1"
    return {"check_sample_weight_equivalence_on_dense_data": reason}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("estimator", SAMPLING, ids=repr)
def test_estimator_checks_on_a_sample(estimator, monkeypatch):
    sampled, plain_fit = [], type(estimator).fit

    @functools.wraps(plain_fit)
    def fit(self, X, y, sample_weight=None):
        plain_fit(self, X, y, sample_weight)
        sampled.append(self.result_.method != "exact")
        return self

    monkeypatch.setattr(type(estimator), "fit", fit)
    check_estimator(estimator, expected_failed_checks=unsuited(estimator), on_skip=None)
    assert sum(sampled) >= 15


def test_it_is_keyrows_fit():
    X, y = kr.simulate(20_000, 4, seed=1)
    w = np.random.default_rng(1).random(20_000)
    model = SubdataRegressor(200, method="iboss", random_state=3).fit(X, y, sample_weight=w)
    expected = kr.fit(X, y, 200, method="iboss", seed=3, weights=w)
    assert_allclose([model.intercept_, *model.coef_], expected.params)
    assert list(model.rows_) == list(expected.selection.rows)
    assert len(pickle.dumps(model)) < 10_000
    exact = SubdataRegressor(None, fit_intercept=False).fit(X, y, w)
    assert_allclose(exact.predict(X), LinearRegression(fit_intercept=False).fit(X, y, w).predict(X))


def test_a_pipeline_in_a_grid_search_keeps_names():
    X, y = kr.simulate(6000, 6, seed=2, false_variables=4)
    frame = pd.DataFrame(X, columns=list("abcdef"))
    pipeline = make_pipeline(VoteSelector(g=10), SubdataRegressor()).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"subdataregressor__k": [5, 2000]}, cv=3).fit(frame, y)
    assert search.best_params_ == {"subdataregressor__k": 2000}
    assert list(search.best_estimator_[0].transform(frame).columns) == ["a", "b"]
    assert list(search.best_estimator_[1].feature_names_in_) == ["a", "b"]


TIGHT = {"solver": "newton-cholesky", "tol": 1e-12}


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("options", "peer"),
    [
        ({"family": "poisson"}, PoissonRegressor(alpha=0, **TIGHT)),
        ({"family": "gamma"}, GammaRegressor(alpha=0, **TIGHT)),
        ({"quantile": 0.8}, QuantileRegressor(alpha=0, quantile=0.8)),
    ],
)
def test_an_exact_regressor_is_scikit_learns_own(options, peer, fit_intercept):
    X, y = kr.simulate(400, 3, family=options.get("family", "gaussian"))
    w = np.random.default_rng(1).random(400)
    model = SubdataRegressor(None, fit_intercept=fit_intercept, **options).fit(X, y, w)
    peer.set_params(fit_intercept=fit_intercept).fit(X, y, w)
    assert_allclose([model.intercept_, *model.coef_], [peer.intercept_, *peer.coef_], atol=1e-6)
    assert_allclose(model.predict(X), peer.predict(X), atol=1e-5)


@pytest.mark.parametrize("labels", [("no", "yes"), (7, -1), (True, False), (2.0, 3.0)])
def test_an_exact_classifier_is_logistic_regression(labels):
    X, events = kr.simulate(2000, 3, family="binomial", mean=2)
    y, w = np.where(events, *labels), np.random.default_rng(1).random(2000)
    model = SubdataClassifier(None).fit(X, y, w)
    peer = LogisticRegression(C=np.inf, **TIGHT).fit(X, y, w)
    assert model.classes_.tolist() == peer.classes_.tolist()
    assert model.predict(X).tolist() == peer.predict(X).tolist()
    assert_allclose(model.coef_, peer.coef_, atol=1e-6, strict=True)
    assert_allclose(model.intercept_, peer.intercept_, atol=1e-6, strict=True)
    for name in ("decision_function", "predict_proba", "predict_log_proba"):
        assert_allclose(getattr(model, name)(X), getattr(peer, name)(X), atol=1e-6)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (SubdataClassifier(300), {"family": "binomial"}),
        *((SubdataRegressor(300, **own), own) for own in MODELS),
    ],
)
def test_the_default_method_follows_the_model(model, options):
    X, y = kr.simulate(5000, 3, family=options.get("family", "gaussian"))
    expected = kr.fit(X, y, 300, **options)
    assert model.fit(X, y).result_.method == expected.method
    assert_allclose(np.append(model.intercept_, model.coef_), expected.params)


@pytest.mark.parametrize("k", [None, 100])
def test_separated_classes_get_a_finite_boundary_and_graded_probabilities(k):
    X = kr.simulate(6000, 2)[0]
    y = X[:, 0] - X[:, 1] > 0.5
    with pytest.warns(kr.KeyrowsWarning, match="separat"):
        model = SubdataClassifier(k, method="uniform").fit(X[:3000], y[:3000])
    model, X, y = pickle.loads(pickle.dumps(model)), X[3000:], y[3000:]
    assert model.score(X, y) > 0.95
    assert_allclose(model.decision_function(X), X @ model.coef_[0] + model.intercept_, atol=1e-9)
    assert 0.1 < model.predict_proba([[0.5, 0.0]])[0, 1] < 0.9


def test_a_rare_group_without_events_is_unlikely_but_not_impossible():
    X, y = kr.simulate(3000, 2, family="binomial")
    rare = np.arange(3000) < 5
    X, y = np.column_stack([X, rare]), np.where(rare, 0, y)
    with pytest.warns(kr.KeyrowsWarning, match="separat"):
        model = SubdataClassifier(None).fit(X, y)
    peer = LogisticRegression(C=np.inf, **TIGHT).fit(X[~rare, :2], y[~rare])
    assert_allclose(model.coef_[0, :2], peer.coef_[0], rtol=0.01)
    assert 1e-6 < model.predict_proba([[0, 0, 1]])[0, 1] < 0.05


def test_a_sample_that_is_separated_by_chance_gives_way_to_all_rows():
    X, y = kr.simulate(3000, 2, family="binomial", coefficients=20)
    with pytest.warns(kr.KeyrowsWarning, match="all rows are used"):
        model = SubdataClassifier(10, method="uniform").fit(X, y)
    assert model.rows_ is None
    assert_allclose(model.coef_, LogisticRegression(C=np.inf, **TIGHT).fit(X, y).coef_, rtol=1e-6)


@pytest.mark.parametrize("estimator", [SubdataRegressor, SubdataClassifier])
def test_a_function_as_the_method(estimator):
    X, y = kr.simulate(2000, 3, family="binomial")
    model = estimator(method=lambda X, k, seed: (seed + 2 * np.arange(k), len(X) / k), k=300)
    fitted = clone(model).set_params(random_state=7).fit(X, y)
    rows = 7 + 2 * np.arange(300)
    np.testing.assert_array_equal(fitted.rows_, rows)
    np.testing.assert_allclose(fitted.coef_, estimator(k=None).fit(X[rows], y[rows]).coef_, 1e-6)
