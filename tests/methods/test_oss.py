import itertools

import numpy as np
import obvious
import pytest
from containers import KINDS, as_kind, sample
from numpy.testing import assert_array_equal

import keyrows as kr
from keyrows.methods import OSS

pytestmark = pytest.mark.filterwarnings("ignore::keyrows.KeyrowsWarning")


@pytest.mark.parametrize("p", [63, 64, 65, 130])
def test_signs_of_many_columns(p):
    X = np.random.default_rng(p).integers(-2, 3, (1500, p)) * 0.1 + 7
    assert_array_equal(kr.select(X, 140, method="oss").rows, obvious.oss(X, 140))


def test_it_finds_an_orthogonal_array_among_the_corners():
    corners = np.array(list(itertools.product([-1.0, 1.0], repeat=3)))
    inside = np.random.default_rng(0).uniform(-0.5, 0.5, (2000, 3))
    X = np.vstack([inside, *[corners] * 3])
    assert_array_equal(np.unique(X[kr.select(X, 8, method="oss").rows], axis=0), corners)


@pytest.mark.parametrize("kind", ["normal", "tied", "weighted"])
def test_a_large_table_is_cut_to_a_pool_and_the_result_says_so(small_blocks, kind):
    small_blocks(700)
    X, y = kr.simulate(9000, 4, seed=2)
    X = X.round() if kind == "tied" else X
    w = np.random.default_rng(2).lognormal(size=9000) if kind == "weighted" else None
    seen = X if w is None else (X - np.average(X, axis=0, weights=w)) * np.sqrt(w)[:, None]
    for pool, size in [(600, 600), (50, 300)]:
        fit = kr.fit(X, y, 30, method=OSS(pool), weights=w, threads=3)
        assert_array_equal(fit.selection.rows, obvious.oss(seen, 30, pool=size))
        assert f"pool of the {size} rows of largest norm, not on all 9,000" in str(fit.summary())
        assert "pool" in fit.selection.summary()
    for pool in (None, 9000):
        picked = kr.select(X, 30, method=OSS(pool), weights=w)
        assert_array_equal(picked.rows, obvious.oss(seen, 30))
        assert not picked.notes


@pytest.mark.parametrize("pool", [0, 2.5, "all"])
def test_a_pool_is_a_count(pool):
    with pytest.raises(kr.OptionError, match="pool"):
        OSS(pool)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", ["levss", "oss"])
def test_factors_and_missing_rows_from_every_source(small_blocks, tmp_path, method, kind):
    frame = sample(900)
    X = np.column_stack([frame.a, frame.b, frame.g == "q", frame.g == "r"])
    frame.loc[::7, "y"] = X[::7] = np.nan
    small_blocks(200)
    fit = kr.fit(as_kind(frame, kind, tmp_path), "y ~ a + b + g", 60, method=method)
    assert_array_equal(fit.selection.rows, getattr(obvious, method)(X, 60))
    assert (fit.method, fit.check.failed) == (method, False)
