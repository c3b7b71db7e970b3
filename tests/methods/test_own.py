"""Methods of one's own: functions, and subclasses of Method."""

import re
import sys
import warnings
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from containers import KINDS, as_kind, assert_same_fit, reference, sample
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import keyrows as kr
from keyrows.methods import Chosen, Method, function
from keyrows.table.table import Table

N, K = 600, 40
X, Y = kr.simulate(N, 3, seed=1)
ROWS = np.arange(K) * 7 + 3
MASK = np.isin(np.arange(N), ROWS)
WEIGHTS = np.linspace(5, 25, K)


def farthest(X, k, seed):
    X -= X.mean(axis=0)
    X /= X.std(axis=0)
    return np.argsort(-(X**2).sum(axis=1))[:k]


def by_norm(X, k, seed):
    chance = 1 + (X**2).sum(axis=1)
    chance /= chance.sum()
    rows = np.random.default_rng(seed).choice(len(X), k, p=chance)
    return rows, 1 / (k * chance[rows])


class Fixed(Method):
    def __init__(self, answer, **flags):
        self.answer = answer
        vars(self).update(flags)

    def choose(self, table, k, seed):
        return self.answer


@pytest.fixture(params=["function", "subclass"])
def returning(request):
    return lambda answer: Fixed(answer) if request.param == "subclass" else lambda *_: answer


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_a_function_sees_the_usable_design_and_may_change_it(
    small_blocks, tmp_path, kind, streamed
):
    frame = sample().assign(w=np.arange(N) % 11 > 0).astype({"w": float})
    frame.loc[::7, "y"] = frame.loc[3::13, "a"] = np.nan
    usable = frame[frame.w > 0].dropna()
    design = np.column_stack([np.log(usable.a), usable.b, usable.g == "q", usable.g == "r"])
    calls, formula = [], "y ~ log(a) + b + g"

    def mine(X, k, seed):
        calls.append((X.copy(), k, seed, X.flags.c_contiguous))
        X[:] = np.nan
        return ROWS[::-1]

    if streamed:
        small_blocks(90)
    data = as_kind(frame, kind, tmp_path)
    fit = kr.fit(data, formula, K, method=mine, seed=5, weights="w", adjust_intercept=False)
    ((seen, *others),) = calls
    assert_allclose(seen, design, rtol=1e-14, strict=True)
    assert others == [K, 5, True]
    assert_array_equal(fit.selection.rows, usable.index[ROWS])
    assert_same_fit(fit, reference(formula, usable.iloc[ROWS]))


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_a_function_gets_the_treatment_of_our_methods(dtype):
    x, y = kr.simulate(5000, 3, "lognormal", seed=2)
    x = x.astype(dtype)
    before, y = x.copy(), y + x[:, 0] ** 2
    fits = []
    for method in (farthest, "ssda"):
        with pytest.warns(kr.KeyrowsWarning, match="fit check failed.*(farthest|ssda) takes"):
            fits.append(kr.fit(x, y, 100, method=method))
    assert_array_equal(x, before)
    assert_allclose(fits[0].coefficients(), fits[1].coefficients())
    assert str(fits[0].summary()).replace("farthest", "ssda").split() == fits[1].summary().split()


@pytest.mark.parametrize(
    "answer",
    [
        ROWS.tolist(),
        tuple(ROWS),
        set(ROWS.tolist()),
        range(3, 7 * K, 7),
        ROWS[::-1].astype(np.uint16),
        ROWS.astype(float),
        pd.Index(ROWS),
        pd.Series(MASK),
        MASK.tolist(),
        np.nonzero(MASK),
        np.argwhere(MASK),
        (ROWS, None),
        Chosen(ROWS),
    ],
    ids=lambda answer: type(answer).__name__,
)
def test_the_ways_to_give_rows(returning, answer):
    picked = kr.select(X, K, method=returning(answer))
    assert_array_equal(picked.rows, ROWS, strict=True)
    assert (picked.weights, picked.notes) == (None, [])


@pytest.mark.parametrize(
    "answer",
    [
        (ROWS[::-1], WEIGHTS[::-1]),
        [ROWS.tolist(), WEIGHTS.tolist()],
        (MASK, WEIGHTS),
        (MASK, np.bincount(ROWS, WEIGHTS, N)),
        Chosen(ROWS, WEIGHTS),
    ],
)
def test_weights_are_used_without_being_declared(returning, answer):
    fit = kr.fit(X, Y, K, method=returning(answer))
    expected = sm.WLS(Y[ROWS], sm.add_constant(X[ROWS]), WEIGHTS).fit(cov_type="HC3")
    assert_allclose([fit.params, fit.bse], [expected.params, expected.bse])
    assert_array_equal(fit.selection.weights, WEIGHTS)
    assert (fit.check, fit.notes) == (None, [])


@given(st.integers(0, 10**6), st.integers(5, 200), st.integers(1, 3), st.booleans())
def test_any_draw_is_fitted_as_statsmodels_would(small_blocks, seed, block, threads, weighted):
    small_blocks(block)
    rng = np.random.default_rng(seed)
    x = np.where(rng.random(X.shape) < rng.uniform(0, 0.15), np.nan, X)
    usable = np.flatnonzero(~np.isnan(x).any(axis=1))
    drawn, weights = rng.integers(len(usable), size=K), rng.uniform(5, 25, K)
    answer = (drawn, weights) if weighted else drawn
    options = {"threads": threads, "adjust_intercept": False, "check": False}
    fit = kr.fit(x, Y, K, method=lambda *_: answer, **options)
    rows = usable[drawn if weighted else np.unique(drawn)]
    expected = sm.WLS(Y[rows], sm.add_constant(X[rows]), weights if weighted else 1.0).fit()
    assert_allclose(fit.params, expected.params)
    assert_array_equal(fit.selection.rows, np.sort(rows))


def test_other_shapes_of_answer():
    assert_array_equal(kr.select(X[:, 0], 2, method=lambda *_: (9, 4)).rows, [4, 9])
    assert_array_equal(kr.select(X, K, method=lambda *_: iter(ROWS)).rows, ROWS)
    assert_array_equal(kr.select(X, K, method=lambda *_: (ROWS, 15)).weights, np.full(K, 15.0))
    nested = kr.fit(X, Y, K, method=lambda X, k, seed: kr.select(X, k, method="lev", seed=seed))
    assert_allclose(nested.coefficients(), kr.fit(X, Y, K, method="lev").coefficients())


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (np.arange(5 * K), "200 rows for k = 40. It may return at most 40"),
        (np.arange(K + 1), "41 rows for k = 40"),
        ((np.arange(2 * K), 7.5), "80 rows for k = 40. It may return at most 71"),
        (MASK.astype(int), "type bool"),
        ([*ROWS[1:], N], "row 600, which is not among the 600"),
        ([*ROWS[1:], -1], "row -1, which is not among"),
        ([*ROWS[1:], np.inf], "row inf, which is not among"),
        (ROWS + 0.5, "3.5, which is not a whole number"),
        ([*ROWS[1:], np.nan], "nan, which is not a whole number"),
        (MASK[1:], "mask of 599 values for 600 rows"),
        (MASK & False, "no rows"),
        ([], "no rows"),
        (None, "not numbers: None"),
        (["a", "b", "c"], "not numbers"),
        ((ROWS, WEIGHTS, [1]), "not numbers"),
        (X[ROWS], r"shape \(40, 3\)"),
        (7, "a single number"),
        (np.ma.masked_greater(ROWS, 100), "rows of which some are masked"),
        ((ROWS, WEIGHTS[1:]), "39 weights for 40 rows"),
        ((ROWS, "equal"), "weights that are not numbers"),
        *(((ROWS, [*WEIGHTS[1:], bad]), f"weight {bad}") for bad in (0, -1, np.nan, np.inf)),
    ],
)
def test_a_wrong_answer_is_refused(returning, answer, message):
    with pytest.raises(kr.OptionError, match=f"^(fixed|lambda) returned .*{message}"):
        kr.fit(X, Y, K, method=returning(answer))


@pytest.mark.parametrize("options", [{}, {"main_effects": True}, {"family": "poisson"}])
@pytest.mark.parametrize("column", ["a", "y", "w", "g"])
def test_an_unusable_row_is_refused(column, options):
    frame = sample().assign(w=1.0, y=lambda frame: frame.k * 1.0)
    frame.loc[ROWS[2], column] = 0.0 if column == "w" else None
    with pytest.raises(kr.OptionError, match=f"1 row.* the first is row {ROWS[2]} "):
        kr.fit(frame, "y ~ a * b", K, method=Fixed(ROWS), weights="w", clusters="g", **options)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda table: table.take(np.array([3, N])), "ascending row numbers from 0 to 599"),
        (lambda table: table.take(np.array([-1, 3])), "ascending row numbers"),
        (lambda table: table.take(ROWS[::-1]), "ascending row numbers"),
        (lambda table: table.top(lambda block: np.ones(7), K, 1), "gave 7 values for a block"),
    ],
)
def test_a_wrong_use_of_the_table_is_refused(use, message):
    class Careless(Method):
        def choose(self, table, k, seed):
            use(table)
            return ROWS

    with pytest.raises(kr.OptionError, match=message):
        kr.select(X, K, method=Careless())


def test_flags_must_agree_with_the_answer():
    with pytest.raises(kr.OptionError, match="must return weights too"):
        kr.fit(X, Y, K, method=Fixed(ROWS, random=True))
    with pytest.warns(kr.KeyrowsWarning, match="fixed chose these rows by their responses"):
        kr.fit(X, Y, K, method=Fixed(ROWS, uses_response=True))
    assert not kr.fit(X, Y, K, method=Fixed((ROWS, WEIGHTS), uses_response=True)).notes


def test_repeats_and_other_counts_show_in_the_summaries(returning):
    twice = np.r_[ROWS[:30], ROWS[:10]]
    fit = kr.fit(X, Y, K, method=returning((twice, WEIGHTS)))
    assert_allclose(fit.params, sm.WLS(Y[twice], sm.add_constant(X[twice]), WEIGHTS).fit().params)
    assert "30 used" in fit.summary()
    assert "chose 40 of 600 rows, of which 30 are distinct" in fit.selection.summary()
    plain = kr.select(X, K, method=returning(twice))
    assert_array_equal(plain.rows, ROWS[:30])
    assert "10 repeated row(s) and no weights" in plain.summary()
    assert "returned 40 rows for k = 50" in kr.select(X, 50, method=returning(ROWS)).summary()
    assert "40 rows for k = 35" in kr.select(X, 35, method=returning((ROWS, WEIGHTS))).summary()


def test_the_scale_of_the_weights_changes_no_estimate_and_is_noted():
    small, right = (kr.fit(X, Y, K, method=Fixed((ROWS, WEIGHTS * c))) for c in (1e-3, 1))
    assert_allclose(small.coefficients(), right.coefficients())
    assert "sum to 0.6, far from the 600 usable rows" in small.notes[0]


def test_lost_rank_and_separation_are_refused(returning):
    frame = sample().assign(event=lambda frame: frame.c + frame.b > 0)
    few = np.flatnonzero(frame.g != "r")[:K]
    with pytest.raises(kr.RankError, match=r"cannot estimate 'g\[T.r\]'"):
        kr.fit(frame, "y ~ a + g", K, method=returning(few))
    with pytest.warns(kr.KeyrowsWarning, match="cannot estimate"):
        kr.select(frame, K, formula="~ a + g", method=returning(few))
    ends = np.argsort(frame.b.to_numpy())[np.r_[:20, -20:0]]
    with pytest.raises(kr.RankError, match="no finite estimate"):
        kr.fit(frame, "event ~ b", K, family="binomial", method=returning(ends))


@pytest.mark.parametrize("model", [{}, {"family": "poisson"}, {"quantile": 0.7}])
@pytest.mark.parametrize("kind", ["weights", "sampling_weights"])
def test_models_weights_and_clusters(model, kind):
    frame = sample().assign(y=lambda frame: frame.y.clip(0), site=np.arange(N) % 50)
    options = {**model, "clusters": "site"}
    fit = kr.fit(frame, "y ~ a + b", K, method=lambda *_: (ROWS, WEIGHTS), **{kind: "k"}, **options)
    rows = frame.iloc[ROWS]
    expected = kr.fit(rows, "y ~ a + b", sampling_weights=WEIGHTS * rows.k.to_numpy(), **options)
    assert_allclose(fit.params, expected.params, rtol=1e-6)


@pytest.mark.parametrize("method", [farthest, by_norm, "oss", "levss"])
def test_rows_under_a_filter_keep_their_numbers(method):
    frame = sample()
    frame.loc[::9, "a"] = np.nan
    passing = frame[frame.c > 0]
    picked = kr.select(frame, K, formula="~ a + b", where="c > 0", method=method)
    alone = kr.select(passing, K, formula="~ a + b", method=method)
    assert_array_equal(picked.rows, passing.index[alone.rows])


def test_an_exception_is_the_function_s_own():
    with pytest.raises(ZeroDivisionError, match="X of 600 rows and 3 columns, k = 40 and seed = 0"):
        kr.fit(X, Y, K, method=lambda *_: 1 / 0)


def test_what_cannot_be_a_method():
    for method, message in [
        (lambda X, k: ROWS, r"lambda\(X, k, seed\).*too many"),
        (kr.methods.SSDA, r"SSDA\(\)"),
        ("this:d", "Give the function itself"),
    ]:
        with pytest.raises(kr.OptionError, match=message):
            kr.select(X, K, method=method)
    with pytest.raises(kr.OptionError, match="proxy works with spread, and not with farthest"):
        kr.select(sample(), K, formula="y ~ a", proxy="b", method=farthest)


def test_a_design_past_the_limit_is_refused_before_any_pass(monkeypatch):
    monkeypatch.setattr(function, "FUNCTION_CELLS", X.size - 1)
    monkeypatch.delattr(Table, "scan")
    with pytest.raises(kr.LimitError, match="600 rows of 3"):
        kr.fit(X, Y > 0, K, family="binomial", method=farthest)


@pytest.mark.parametrize("k", [N - 5, N])
def test_a_function_is_not_asked_for_all_rows(k):
    x = np.where(np.arange(N)[:, None] < 5, np.nan, X)
    assert_same_fit(kr.fit(x, Y, k, method=lambda *_: 1 / 0), kr.fit(x, Y))


def named(name, chooser=farthest):
    own = partial(chooser)
    own.__name__ = name
    return own


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize(
    ("method", "name"),
    [
        (partial(farthest), "farthest"),
        (by_norm, "by_norm"),
        (named("uniform"), "own uniform"),
        (named("rbis", by_norm), "own rbis"),
        (named("exact"), "own exact"),
        (named("=1+\n1"), "own =1+ 1"),
        (named("this:d"), "this:d"),
    ],
)
def test_files_need_only_the_name(tmp_path, method, name, sampled):
    frame, options = sample(), {"sampling_weights": "k"} if sampled else {}
    fit = kr.fit(frame, "y ~ a + b", K, method=method, adjust_intercept=False, **options)
    fit.selection.write(tmp_path / "sheet.csv")
    fit.save(tmp_path / "model.json")
    again = kr.fit(tmp_path / "sheet.csv", "y ~ a + b")
    assert_same_fit(again, fit)
    unchecked = f"chosen by {name}. The fit could not be checked" in " ".join(again.notes)
    assert unchecked == (fit.selection.weights is None)
    with warnings.catch_warnings(action="ignore"):
        whole = kr.fit(frame, "y ~ a + b", measured=tmp_path / "sheet.csv", **options)
    assert fit.method == kr.load(tmp_path / "model.json").method == whole.method == name
    assert "this" not in sys.modules


def test_compare_labels_and_counts():
    half = lambda X, k, seed: farthest(X, k // 2, seed)  # noqa: E731
    methods = [farthest, farthest, "ssda", half, lambda *_: ROWS, named("uniform"), Fixed(ROWS)]
    result = kr.compare(X, Y, K, methods=methods, repeats=2)
    table = result.table.set_index("method")
    labels = ["farthest", "ssda", "lambda", "lambda 2", "own uniform", "fixed", "uniform", "exact"]
    assert list(table.index) == labels
    assert table.excess_error["farthest"] == pytest.approx(table.excess_error["ssda"])
    assert ["lambda", "40", "20"] in [line.split()[:3] for line in result.summary().splitlines()]
    with pytest.raises(kr.OptionError, match="greedy returned 200 rows for k = 40"):
        kr.compare(X, Y, K, methods={"greedy": lambda X, k, seed: np.arange(5 * k)})


@pytest.mark.parametrize("subclass", [False, True])
def test_compare_scores_the_rows_that_were_refused(subclass):
    frame = sample()
    answers = iter([ROWS, iter(np.flatnonzero(frame.g != "r")[:K]), ROWS])  # first, a warm-up

    class Changing(Method):
        def choose(self, table, k, seed):
            return next(answers)

    method = Changing() if subclass else lambda *_: next(answers)
    result = kr.compare(frame, "y ~ g", K, methods={"mine": method}, repeats=2)
    assert list(result.runs[result.runs.method == "mine"].lost_rank) == [True, False]


def test_compare_labels_objects_by_their_options_if_those_are_short():
    @dataclass
    class Given(Method):
        rows: object = field(default_factory=lambda: ROWS)

        def choose(self, table, k, seed):
            return self.rows

    @dataclass
    class Plain(Method):
        def choose(self, table, k, seed):
            return ROWS

    Given.__qualname__ = "Given"
    methods = [Given(), Given(ROWS + 1), Given(range(K)), Plain()]
    labels = list(kr.compare(X, Y, K, methods=methods, repeats=1, efficiency=False).methods)
    assert labels == ["given", "given 2", "Given(rows=range(0, 40))", "plain", "uniform"]


def test_compare_takes_weights_for_a_probability_sample_and_says_what_is_odd():
    """All rows but a few are nearly the exact fit, so this method wins by its extra rows."""
    most = Fixed((np.arange(590), N / 590), uses_response=True)
    result = kr.compare(X, Y, 500, methods=[most], repeats=3, precision=1e-9, efficiency=False)
    assert result.notes == ["fixed returned 590 rows for k = 500."]
    assert re.search("best method is fixed, .* though it used 590 rows", result.advice)
    assert "By extrapolation, fixed needs" in result.advice
    assert "Not ranked" not in result.advice


def test_compare_passes_on_a_method_s_note():
    result = kr.compare(X, Y, K, methods=[kr.methods.OSS(pool=500)], repeats=2)
    assert sum("pool of the 500 rows" in note for note in result.notes) == 1


def test_plan():
    own, ours = (kr.plan(X, k=[K], sd=1, method=method) for method in (farthest, "ssda"))
    pd.testing.assert_frame_equal(own.table, ours.table)
    assert own.method == "farthest"
