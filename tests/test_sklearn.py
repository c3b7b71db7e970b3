import functools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator, parametrize_with_checks

import keyrows as kr
from keyrows.sklearn import SubdataRegressor, VoteSelector


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([SubdataRegressor(), VoteSelector()])
def test_estimator_checks(estimator, check):
    check(estimator)


# The checks' tables are far smaller than the default k, so the test above never takes a sample.
SAMPLING = [SubdataRegressor(25), SubdataRegressor(25, method="optimal")]


def unsuited(estimator):
    reason = "a row of weight 2 is not as likely to be chosen as two rows of weight 1"
    return {"check_sample_weight_equivalence_on_dense_data": reason}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("estimator", SAMPLING, ids=repr)
def test_estimator_checks_on_a_sample(estimator, monkeypatch):
    sampled, plain_fit = [], SubdataRegressor.fit

    @functools.wraps(plain_fit)
    def fit(self, X, y, sample_weight=None):
        plain_fit(self, X, y, sample_weight)
        sampled.append(self.result_.method != "exact")
        return self

    monkeypatch.setattr(SubdataRegressor, "fit", fit)
    check_estimator(estimator, expected_failed_checks=unsuited(estimator), on_skip=None)
    assert sum(sampled) >= 20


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
