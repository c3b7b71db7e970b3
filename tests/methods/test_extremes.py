from dataclasses import replace

import numpy as np
import obvious
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import keyrows as kr
from keyrows.methods import farthest, highest_leverage
from keyrows.table.table import Table

pytestmark = pytest.mark.filterwarnings("ignore::keyrows.KeyrowsWarning")


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    n, p = draw(st.integers(40, 900)), draw(st.sampled_from([1, 2, 3, 5, 9]))
    X = rng.standard_t(draw(st.sampled_from([1, 30])), (n, p))
    for j in range(p):
        kind = draw(st.sampled_from(["plain", "tied", "binary", "constant"]))
        X[:, j] = {"plain": X[:, j], "tied": X[:, j].round(), "binary": X[:, j] > 1}.get(kind, 3.0)
    if draw(st.booleans()):
        X = X[np.argsort(X[:, 0] * draw(st.sampled_from([1, -1])))]
    if draw(st.booleans()):
        X[rng.integers(0, n, n // 8), rng.integers(0, p, n // 8)] = np.nan
    X = np.asarray(X, draw(st.sampled_from(["f8", "f4"])), order=draw(st.sampled_from("CF")))
    return X, draw(st.integers(p + 1, 30))


@pytest.mark.parametrize("method", ["ssda", "iboss", "levss", "oss"])
@given(problems(), st.integers(3, 400), st.integers(1, 4), st.integers(0, 5))
def test_equals_the_obvious_version(small_blocks, method, problem, block, threads, seed):
    small_blocks(block)
    X, k = problem
    picked = kr.select(X, k, method=method, threads=threads, seed=seed)
    assert_array_equal(picked.rows, getattr(obvious, method)(X.astype(float), k, seed))
    assert picked.weights is None


@given(problems(), st.integers(3, 400), st.integers(1, 4))
def test_independent_tails_equal_the_obvious_version(small_blocks, problem, block, threads):
    small_blocks(block)
    X, k = problem
    masked = np.where(np.isnan(X).any(axis=1)[:, None], np.nan, X.astype(float))
    picked = kr.select(X, k, method="iboss-independent", threads=threads)
    assert_array_equal(picked.rows, obvious.independent_tails(masked, k))

    y = np.random.default_rng(k).normal(size=len(X))
    ratios = y[:, None] / np.where(masked == 0, np.nan, masked)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    if not np.isnan(ratios).all():
        picked = kr.select(frame, k, formula="y ~ .", method="rbis", threads=threads)
        assert_array_equal(picked.rows, obvious.independent_tails(ratios, k))


@pytest.mark.parametrize("method", ["ssda", "iboss", "levss", "oss"])
@pytest.mark.parametrize("kind", ["normal", "t1", "sorted", "tied", "outlier", "rare"])
def test_large_tables_equal_the_obvious_version(small_blocks, method, kind):
    small_blocks(9000)
    X, _ = kr.simulate(40_000, 4, "t1" if kind == "t1" else "normal", seed=1)
    if kind == "sorted":
        X = np.sort(X, axis=0)
    elif kind == "tied":
        X = X.round()
    elif kind == "outlier":  # which no pilot sees, and which upsets the scale of its column
        X[1, 0] = 1e6
    elif kind == "rare":
        X[:, 1] = np.arange(len(X)) < 3
    assert_array_equal(kr.select(X, 101, method=method).rows, getattr(obvious, method)(X, 101))


def _count_passes(monkeypatch, size):
    passes, scan = [], Table.scan

    def counting(table, reduction):
        passes.extend([reduction] * (table.size == size))
        return scan(table, reduction)

    monkeypatch.setattr(Table, "scan", counting)
    return passes


@pytest.mark.parametrize("kind", ["normal", "tied", "sorted", "missing", "misleading"])
@pytest.mark.parametrize(("method", "k"), [("iboss", 801), ("ssda", 3000)])
def test_a_guessed_floor_changes_no_row(monkeypatch, method, k, kind):
    X, _ = kr.simulate(60_000, 2, seed=5)
    X = {"tied": X.round(), "sorted": np.sort(X, axis=0)}.get(kind, X)
    if kind == "missing":
        X[::7, 1] = np.nan
    looks, random_rows = [], Table.random_rows

    def look(table, count):
        looks.append(rows := random_rows(table, count))
        return replace(rows, x=rows.x * (3 if kind == "misleading" else 1))

    monkeypatch.setattr(Table, "random_rows", look)
    monkeypatch.setattr(farthest, "PILOT_CELLS", 0)
    passes = _count_passes(monkeypatch, len(X))
    assert_array_equal(kr.select(X, k, method=method).rows, getattr(obvious, method)(X, k))
    assert len(looks) == 1
    if kind not in ("sorted", "tied"):
        assert len(passes) == 1 + (kind == "misleading")


@pytest.mark.parametrize("seed", range(8))
def test_tails_of_many_columns_equal_the_obvious_version(small_blocks, seed):
    small_blocks(700)
    rng = np.random.default_rng(seed)
    p = int(rng.integers(7, 35))
    X = rng.standard_t(3, (3000, p))
    X = np.where(rng.random(p) < 0.5, X, rng.normal(size=p) < X)
    k = int(rng.integers(p + 1, 30 * p))
    assert_array_equal(kr.select(X, k, method="iboss").rows, obvious.iboss(X, k))
    independent = kr.select(X, k, method="iboss-independent")
    assert_array_equal(independent.rows, obvious.independent_tails(X, k))


@pytest.mark.parametrize("seed", range(12))
def test_rough_scores_change_no_row(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    X = (
        rng.standard_t(rng.choice([2, 4, 30]), (30_000, 6))
        + np.linspace(0, seed % 3, 30_000)[:, None]
    )
    options = {"method": ["ssda", "spread"][seed % 2], "seed": seed}
    options |= {"weights": rng.lognormal(size=len(X))} if seed % 4 < 2 else {}
    two_passes = kr.select(X, 500, **options)
    monkeypatch.setattr(farthest, "PILOT_CELLS", 0)
    assert_array_equal(kr.select(X, 500, **options).rows, two_passes.rows)


@pytest.mark.parametrize("method", ["ssda", "iboss", "uniform", "spread"])
def test_one_pass_serves_selection_validation_and_means(monkeypatch, method):
    X, y = kr.simulate(150_000, 8, seed=2)
    passes = _count_passes(monkeypatch, len(X))
    kr.fit(X, y, 200, method=method)
    assert len(passes) == 1


def test_iboss_matches_the_authors_package(shared):
    r = np.load(shared / "r-iboss.npz")
    adjusted = kr.fit(r["X"], r["y"], 100, method="iboss")
    assert_array_equal(adjusted.selection.rows, r["rows"])
    assert_allclose(adjusted.params, [r["adjusted_intercept"], *r["beta"][1:]], rtol=1e-10)
    plain = kr.fit(r["X"], r["y"], 100, method="iboss", adjust_intercept=False)
    assert_allclose(plain.params, r["beta"], rtol=1e-10)


def test_weights_enter_the_choice():
    X, _ = kr.simulate(3000, 3, seed=3)
    w = np.random.default_rng(3).lognormal(size=3000)
    centered = X - np.average(X, axis=0, weights=w)
    distance = (centered**2 / np.average(centered**2, axis=0, weights=w)).sum(axis=1) * 2999 / 3000
    expected = np.sort(np.argsort(-w * (1 + distance))[:40])
    assert_array_equal(kr.select(X, 40, method="ssda", weights=w).rows, expected)
    expected = obvious.iboss(centered * np.sqrt(w)[:, None], 40)
    assert_array_equal(kr.select(X, 40, method="iboss", weights=w).rows, expected)
    expected = obvious.oss(centered * np.sqrt(w)[:, None], 40)
    with_constant = np.column_stack([X, np.full(3000, 0.1)])
    assert_array_equal(kr.select(with_constant, 40, method="oss", weights=w).rows, expected)
    expected = obvious.levss(X, 40, weights=w)
    assert_array_equal(kr.select(X, 40, method="levss", weights=w).rows, expected)


def test_rows_can_be_chosen_on_main_effects_alone():
    X, y = kr.simulate(2000, 3, seed=4)
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=y)
    formula = "y ~ a * b + I(a**2) + c"
    fit = kr.fit(frame, formula, 60, method="iboss", main_effects=True)
    assert_array_equal(fit.selection.rows, obvious.iboss(X, 60))
    assert len(fit.params) == 6
    expanded = np.column_stack([X[:, :2], X[:, 0] ** 2, X[:, 2], X[:, 0] * X[:, 1]])
    assert_array_equal(
        kr.fit(frame, formula, 60, method="iboss").selection.rows, obvious.iboss(expanded, 60)
    )


@pytest.mark.parametrize("kind", ["normal", "repeated", "huge", "tiny", "collinear"])
def test_single_precision_changes_no_row_of_levss(monkeypatch, kind):
    monkeypatch.setattr(highest_leverage, "WIDE", 100)
    X, _ = kr.simulate(4000, 110, seed=6)
    plain = X = np.tile(X[:200], (20, 1)) if kind == "repeated" else X
    if kind == "collinear":  # other columns with the same span, and so the same leverages
        X = np.column_stack([X[:, :1], X[:, :1] + 1e-6 * X[:, 1:]])
    X = X * {"huge": 1e60, "tiny": 1e-60}.get(kind, 1)
    passes = _count_passes(monkeypatch, len(X))
    assert_array_equal(kr.select(X, 130, method="levss").rows, obvious.levss(plain, 130))
    assert passes[1].parts[0].score.rough if kind != "collinear" else len(passes) > 3
    assert kind != "normal" or len(passes) == 2
