"""Predictions and their intervals, in memory and to files."""

import numpy as np
import pandas as pd
import pytest
from containers import KINDS, as_kind, matrices, reference, sample

import keyrows as kr

FORMULA = "y ~ scale(a) * g + poly(b, 2) + bs(c, df=4, extrapolation='extend') + C(k)"


@pytest.fixture(scope="module")
def fit():
    return kr.fit(sample(), FORMULA)


@pytest.fixture
def new():
    frame = sample(300, seed=1).drop(columns="y").assign(code=[f"{i:04}" for i in range(300)])
    frame.loc[[0, 150], "a"] = np.nan
    frame.loc[299, "g"] = None
    return frame


def expected_intervals(results, formula, frame, alpha):
    x = matrices(formula, sample()).rhs.model_spec.get_model_matrix(frame)
    table = results.get_prediction(np.asarray(x), weights=1.0).summary_frame(alpha)
    return {
        "confidence": table[["mean", "mean_ci_lower", "mean_ci_upper"]],
        "prediction": table[["mean", "obs_ci_lower", "obs_ci_upper"]],
    }


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
@pytest.mark.parametrize("formula", [FORMULA, "y ~ 0 + a + g", "log(a) ~ b + c"])
def test_both_intervals_match_statsmodels(formula, cov_type, weighted):
    frame, new = sample(), sample(50, seed=1).eval("c = 1.2 * c")
    weights = np.exp(frame.c) if weighted else None
    fit = kr.fit(frame, formula, weights=weights, cov_type=cov_type)
    results = reference(formula, frame, weights if weighted else 1.0, cov_type=cov_type, use_t=True)
    for interval, expected in expected_intervals(results, formula, new, 0.1).items():
        ones = 1 if weighted and interval == "prediction" else None
        predicted = fit.predict(new, interval=interval, alpha=0.1, weights=ones)
        assert list(predicted) == ["prediction", "lower", "upper"]
        np.testing.assert_allclose(predicted, expected, rtol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_each_row_in_gives_one_row_out(fit, new, kind, tmp_path, small_blocks):
    expected = fit.predict(new.dropna(), interval="prediction").reindex(new.index)
    small_blocks(37)
    data = as_kind(new, kind, tmp_path)
    np.testing.assert_allclose(fit.predict(data, threads=3), expected.prediction, rtol=1e-12)
    np.testing.assert_allclose(fit.predict(data, interval="prediction"), expected, rtol=1e-12)
    for name, read in {
        "out.csv": lambda path: pd.read_csv(path, dtype={"code": str}),
        "out.tsv.gz": lambda path: pd.read_csv(path, sep="\t", dtype={"code": str}),
        "out.parquet": pd.read_parquet,
        "out.arrow": pd.read_feather,
    }.items():
        fit.predict_to(tmp_path / name, data, keep=["code", "g"])
        written = read(tmp_path / name)
        assert list(written) == ["_row", "code", "g", "prediction", "lower", "upper"]
        assert list(written._row) == list(range(300))
        assert list(written.code) == list(new.code)
        np.testing.assert_allclose(written.iloc[:, 3:], expected, rtol=1e-12)


def test_pandas_keeps_its_index(fit, new):
    new = new.set_index("code")[::-1]
    assert fit.predict(new).index.equals(new.index)
    assert fit.predict(new, interval="confidence").index.equals(new.index)
    assert len(fit.predict(new[:0])) == 0


def test_a_stored_index_can_be_kept(fit, new, tmp_path):
    new.set_index("code").to_parquet(tmp_path / "new.parquet")
    fit.predict_to(tmp_path / "out.parquet", tmp_path / "new.parquet", keep="code", interval=None)
    written = pd.read_parquet(tmp_path / "out.parquet")
    assert list(written) == ["_row", "code", "prediction"]
    assert list(written.code) == list(new.code)


def test_one_row_may_be_a_dict(fit, new):
    row, expected = new.iloc[5].to_dict(), fit.predict(new)[5]
    for data in (row, [row], {name: [value] for name, value in row.items()}, new[5:6]):
        assert list(fit.predict(data)) == pytest.approx([expected])


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_with_no_predictors_gives_its_mean(new, kind, tmp_path):
    predicted = kr.fit(sample(), "y ~ 1").predict(as_kind(new, kind, tmp_path))
    np.testing.assert_allclose(predicted, np.full(300, sample().y.mean()))


@pytest.mark.parametrize("kind", KINDS)
def test_levels_keep_their_meaning_in_any_container(kind, tmp_path):
    frame = sample().assign(zip=lambda f: f.g.map({"p": "007", "q": "7", "r": "7a"}))
    frame = frame.assign(flag=frame.c > 0, on=frame.b > 0, dose=frame.k / 2)
    fit = kr.fit(frame, "y ~ C(zip) + flag + C(on) + C(dose) + I(h == 'u')")
    new = frame.query("zip != '7a' and dose == 1").astype({"dose": int})
    predicted = fit.predict(as_kind(new, kind, tmp_path))
    np.testing.assert_allclose(predicted, fit.predict(frame)[new.index])


def test_an_array_must_have_the_columns_of_the_fit():
    frame = sample()
    x = frame[["a", "b", "c"]].to_numpy()
    fit = kr.fit(x, frame.y, weights=frame.a)
    np.testing.assert_allclose(fit.predict(x), fit.params.iloc[0] + x @ fit.params[1:])
    for wrong in (x[0], x[:, :2], np.hstack([x, x])):
        with pytest.raises(kr.DataError, match="fitted on 3 columns"):
            fit.predict(wrong)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("g", "P", "g has the level 'P' in row 200.*knows 'p', 'q', 'r'"),
        ("k", 9, r"C\(k\) has the level 9 in row 200"),
        ("b", np.inf, r"poly\(b, 2\).* in row 200 "),
    ],
)
def test_a_bad_row_stops_the_output(fit, new, tmp_path, small_blocks, column, value, message):
    small_blocks(37)
    new.loc[200, column] = value
    with pytest.raises(kr.DataError, match=message):
        fit.predict_to(tmp_path / "out.csv", new)
    assert not list(tmp_path.iterdir())


def test_bad_arguments_are_explained(fit, new, tmp_path):
    out = tmp_path / "out.csv"
    for call, message in [
        (lambda: fit.predict(new.drop(columns="a")), "no column 'a'"),
        (lambda: fit.predict(new.assign(a="x")), "'a' is stored as text"),
        (lambda: fit.predict(new.assign(g=[[1]] * 300)), "'g' holds list"),
        (lambda: fit.predict(None), "Data must be"),
        (lambda: fit.predict(new, interval=True), "interval must be"),
        (lambda: fit.predict(new, alpha=95), "alpha must lie"),
        (lambda: fit.conf_int("5%"), "alpha must lie"),
        (lambda: fit.predict_to(out, new, keep="cod"), "Did you mean 'code'"),
        (lambda: fit.predict_to(out, new, keep=3), "keep must be"),
        (lambda: fit.predict_to(out, new.assign(lower=1), keep="lower"), "Cannot keep 'lower'"),
        (lambda: fit.predict_to(new, out), "path of a file"),
        (lambda: fit.predict_to(tmp_path / "out.xls", new), "which format"),
    ]:
        with pytest.raises(kr.KeyrowsError, match=message):
            call()
    assert not list(tmp_path.iterdir())


def test_the_name_of_the_response_does_not_count_as_a_column_of_the_array():
    X, y = kr.simulate(100, 3)
    fit = kr.fit(X, pd.Series(y, name="xylose"))
    np.testing.assert_allclose(fit.predict(X), kr.fit(X, y).predict(X))
