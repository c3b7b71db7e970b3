"""A design whose factors are codes must give what the same design gives when written out."""

import pickle

import numpy as np
import pandas as pd
import pytest
from containers import matrices
from numpy.testing import assert_allclose, assert_array_equal

import keyrows as kr
from keyrows.design import assembly
from keyrows.design.design import Design
from keyrows.linalg import cross_products, decompose
from keyrows.reductions.block import Block
from keyrows.reductions.coded_matrix import CodedMatrix
from keyrows.reductions.gram import Gram
from keyrows.reductions.matrix import Matrix
from keyrows.reductions.roles import Role
from keyrows.reductions.rules import DISTANCE, LINEAR, OUTSIDE, Rule
from keyrows.reductions.sweep import Center
from keyrows.reductions.tiles import Metric
from keyrows.sources.frames import pandas_batch
from keyrows.triangular import outer_square, root_skipping, times_whitener, unwhitened, whitened

pytestmark = pytest.mark.filterwarnings("ignore::keyrows.KeyrowsWarning")

TERMS = [
    "g",
    "0 + g + h",
    "a + g + b + h",
    "g * a + h:b",
    "g * h",
    "g:h:a",
    "g:poly(a, 2) + b",
    "C(h, Sum) * g",
]


@pytest.fixture(autouse=True)
def small_factors_are_coded_too(monkeypatch):
    monkeypatch.setattr(assembly, "_FEWEST_LEVELS", 1)


def table(n=1500, seed=0, gaps=True):
    """g has a level that most rows share, and one that is rare."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "a": rng.uniform(1, 3, n),
            "b": rng.normal(size=n),
            "g": rng.choice(list("pqrst"), n, p=[0.1, 0.62, 0.1, 0.14, 0.04]),
            "h": rng.choice(list("uvw"), n),
            "w": rng.uniform(0.5, 2, n),
            "count": rng.integers(1, 4, n),
            "few": rng.integers(0, 12, n),
            "many": rng.integers(0, n // 3, n),
        }
    )
    frame["y"] = frame.a - frame.b + (frame.g == "q") + rng.normal(size=n) * frame.a / 2
    for name in "abghy" if gaps else "":
        frame.loc[rng.choice(n, 9), name] = None
    return frame


def blocks(terms):
    """One block with codes, and the same with formulaic's columns."""
    frame = table()
    fitted = kr.fit(frame, f"y ~ {terms}", cov_type="classical").design
    design = Design(fitted.formula, fitted.states, {Role.PRECISION: "w"})
    coded = design.block(pandas_batch(frame, design.columns), 0)
    assert isinstance(coded.x, CodedMatrix)
    complete = frame[design.columns].dropna().index
    x = np.full((len(frame), len(design.names)), np.nan)
    x[complete] = matrices(f"y ~ {terms}", frame.loc[complete]).rhs[design.names]
    return coded.slice(3, 1400), Block(0, Matrix.of(x), coded.values).slice(3, 1400)


@pytest.mark.parametrize("terms", TERMS)
def test_every_product_equals_that_of_the_columns(terms):
    coded, dense = blocks(terms)
    rng, usable, width = np.random.default_rng(1), dense.usable(), dense.x.width
    x = dense.x.take(usable)
    assert_array_equal(coded.usable(), usable)
    assert_allclose(coded.x.take(usable[::-1].copy()), x[::-1], atol=1e-12)
    assert_allclose(pickle.loads(pickle.dumps(coded)).x.take(usable), x, atol=1e-12)
    recoded = CodedMatrix.from_cells(coded.x.coding, coded.x.take(usable))
    assert_allclose(recoded.take(np.arange(len(x))), x, atol=1e-12)
    some = np.sort(rng.choice(width, width // 2, replace=False))
    assert_allclose(coded.x.select(some).take(usable), x[:, some], atol=1e-12)

    for center in (np.median(x, axis=0), x.mean(axis=0), np.zeros(width)):
        center = Center(center, 1.0)
        for mode in (DISTANCE, OUTSIDE, LINEAR):
            rule = Rule(mode, x.min(axis=0) + (rng.random(width) < 0.1), 0.5 + rng.random(width))
            rule = rule._replace(b=rule.a + rule.b)
            (scores, sums), (expected, wanted) = (b.sweep(rule, center) for b in (coded, dense))
            assert_allclose(scores, expected, atol=1e-11)
            for name in ("x", "xx", "totals"):
                assert_allclose(getattr(sums, name), getattr(wanted, name), atol=1e-8)
        for turn in (None, rng.normal(size=(width + 2, 3))):
            gram = Gram(center, turn)
            ours, theirs = (gram.finish(gram.add(gram.start(), b)) for b in (coded, dense))
            assert_allclose(ours, theirs, atol=1e-8)
        (tile,), (whole,) = coded.compact_tiles(center), dense.tiles(center)
        metric = Metric(rng.normal(size=(width + 1, 200)))
        assert_allclose(tile.squared_lengths(metric), whole.squared_lengths(metric))


def test_a_length_that_nearly_cancels_keeps_its_digits():
    frame = table(gaps=False).assign(b=lambda own: own.a + 1e-7 * own.b)
    problem = kr.fit(frame, "y ~ a + b + C(few)", cov_type="classical").problem
    coded, basis = problem.table, problem.table.basis
    block = coded.design.block(pandas_batch(frame, coded.design.columns), 0)
    (tile,) = block.compact_tiles(coded.origin)
    assert tile.squared_lengths(Metric(basis.whitener)).sum() == pytest.approx(basis.rank, 1e-7)


FITS = {
    "robust": {},
    "classical": {"cov_type": "classical", "weights": "w"},
    "HC1": {"cov_type": "HC1", "frequency_weights": "count"},
    "sampled": {"sampling_weights": "w"},
    "few clusters": {"clusters": "few", "weights": "w"},
    "many clusters": {"clusters": "many"},
    "two ways": {"clusters": ["few", "many"], "cov_type": "cluster"},
    "poisson": {"family": "poisson", "weights": "w"},
    "gamma": {"family": "gamma", "clusters": "few"},
    "quantile": {"quantile": 0.3},
    "ssda": {"k": 900, "method": "ssda"},
    "iboss": {"k": 900, "method": "iboss"},
    "spread": {"k": 300},
    "slev": {"k": 600, "method": "slev"},
    "influence": {"k": 600, "family": "poisson"},
}


@pytest.mark.parametrize("terms", ["a + g + b + h", "0 + g + h:a + b"])
@pytest.mark.parametrize("name", FITS)
def test_a_fit_equals_that_of_the_dummies(name, terms, monkeypatch, small_blocks):
    frame, options = table(3600), FITS[name]
    formula = f"{'I(y**2)' if 'family' in options else 'y'} ~ {terms}"
    small_blocks(1000)
    coded = kr.fit(frame, formula, **options)
    monkeypatch.setattr(assembly, "_LEAST_SHARE", 2.0)
    dense = kr.fit(frame, formula, **options)
    assert coded.problem.table.coded and not dense.problem.table.coded
    assert coded.counts == dense.counts
    pd.testing.assert_frame_equal(coded.coefficients(), dense.coefficients(), rtol=1e-6)
    ours, theirs = (own.predict(frame, interval="confidence") for own in (coded, dense))
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-6)


def test_rare_levels_of_a_tall_table_get_their_own_errors(monkeypatch):
    frame = table(30_000, gaps=False)
    frame.loc[:5, "g"], frame.loc[6, "g"] = "y", "z"
    coded = kr.fit(frame, "y ~ a + g")
    monkeypatch.setattr(assembly, "_LEAST_SHARE", 2.0)
    dense = kr.fit(frame, "y ~ a + g")
    assert np.isnan(coded.bse["g[T.z]"]) and coded.df["g[T.y]"] == pytest.approx(5, rel=0.05)
    assert_allclose(coded.bse, dense.bse, rtol=1e-3)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("options", [{}, {"cov_type": "HC1"}, {"clusters": "many"}], ids=str)
def test_a_rare_reference_level_that_is_fitted_exactly_has_no_error(options, seed):
    frame = table(5000 * (1 + seed), seed, gaps=False)
    frame.loc[:2, ["g", "y"]] = "a", 0.0
    assert kr.fit(frame, "y ~ g", **options).bse.isna().tolist() == [True, *[False] * 5]


@pytest.mark.parametrize("value", [np.inf, 1e200])
def test_a_multiplier_out_of_range_is_a_fault_in_any_level(value):
    frame = table(gaps=False)
    frame.loc[40, "b"] = value
    with pytest.raises(kr.DataError, match=r"infinite.* the first is row 40"):
        kr.fit(frame, "y ~ g:b")


@pytest.mark.parametrize("aliased", [[], [5, 130, 131, 299]])
def test_wide_triangular_products_equal_plain_ones(aliased):
    rng = np.random.default_rng(2)
    z = np.column_stack([np.ones(900), rng.normal(size=(900, 301))])
    z[:, aliased] = z[:, [1]] - 2 * z[:, [3]]
    calls = []
    basis = decompose(
        lambda turn: calls.append(turn) or cross_products(z, turn), np.zeros(300), True
    )
    w, products = basis.whitener, (z.T @ z)[:-1, :-1]
    assert np.flatnonzero(~basis.kept).tolist() == aliased and basis.inflation
    assert len(calls) == 1 + bool(aliased)
    assert_allclose(z[:, :-1] @ basis.null, 0, atol=1e-10)
    assert_array_equal(root_skipping(products, np.full(301, 1e-3))[1], basis.kept)
    meat = np.cov(rng.normal(size=(basis.rank, 400)))
    assert_allclose(whitened(products, w), np.eye(basis.rank), atol=1e-10)
    assert_allclose(outer_square(w), w @ w.T, atol=1e-14)
    assert_allclose(unwhitened(meat, w), w @ meat @ w.T, atol=1e-14)
    assert_allclose(times_whitener(w, meat[:, :7]), w @ meat[:, :7], atol=1e-13)
