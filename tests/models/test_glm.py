import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from scipy.special import expit

from keyrows.api.options import DataOptions
from keyrows.api.problem import Problem
from keyrows.errors import DataError, OptionError
from keyrows.inference.covariance import with_errors
from keyrows.models import glm, glm_search
from keyrows.models.families import Binomial, Gamma, Poisson
from keyrows.models.glm_pilot import draw_pilot
from keyrows.plane import Plane
from keyrows.reductions import strips
from keyrows.reductions.base import Together
from keyrows.reductions.block import Block
from keyrows.reductions.likelihood import row_terms
from keyrows.reductions.matrix import Matrix
from keyrows.reductions.roles import Role
from keyrows.table.reader import Reader
from keyrows.table.table import Table

PEERS = {
    Binomial(): sm.families.Binomial(),
    Poisson(): sm.families.Poisson(),
    Gamma(): sm.families.Gamma(sm.families.links.Log()),
}
families = pytest.mark.parametrize("family", PEERS, ids=lambda family: family.name)


@pytest.fixture(params=["direct", "pilot", "streamed"])
def path(request, monkeypatch, small_blocks):
    """The ways of a small table, of a large one in memory, and of one that is read on each pass."""
    if request.param != "direct":
        monkeypatch.setattr(glm, "PILOT_ROWS", 150)
        monkeypatch.setattr(glm, "PILOT_ROWS_PER_TERM", 1)
    if request.param == "streamed":
        small_blocks(700)


def table_of(data, formula, **options):
    return Problem.open(data, formula, DataOptions(**options)).table


def table_with(X, y, intercept=True, **values):
    """A table of arrays, whose rows carry these values by the name of their role."""
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    like = table_of(frame, "y ~ ." if intercept else "y ~ 0 + .")
    roles = {Role[name.upper()]: own for name, own in values.items()}
    block = Block(0, Matrix.of(X), {Role.RESPONSE: y, **roles})
    return Table.open(like.design, [block], like.engine)


def fitted(family, table, cov_type="classical", start=None):
    solution = family.solve(table, start)
    estimate = with_errors(table, solution, cov_type)
    own = slice(0 if table.intercept else 1, None)
    return solution, estimate.params[own], np.sqrt(np.diag(estimate.params_covariance))[own]


def responses(family, eta, rng):
    if family == Binomial():
        return 1.0 * (rng.random(len(eta)) < expit(eta))
    return rng.poisson(np.exp(eta)) * 1.0 if family == Poisson() else rng.gamma(2, np.exp(eta) / 2)


def simulated(family, n=2000, p=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, responses(family, 0.3 + X @ rng.normal(size=p) / 3, rng), rng


def peer_fit(family, X, y, intercept=True, **options):
    Z = np.column_stack([np.ones(len(y)), X]) if intercept else X
    return sm.GLM(y, Z, PEERS[family], **options).fit(tol=1e-13, tol_criterion="params")


def assert_matches(family, table, peer, columns=slice(None)):
    solution, params, errors = fitted(family, table)
    assert_allclose(params[columns], peer.params, rtol=1e-6, atol=1e-7)
    assert_allclose(errors[columns], peer.bse, rtol=5e-5)
    assert_allclose(solution.deviance, peer.deviance, rtol=1e-9)
    assert_allclose(solution.dispersion, peer.scale, rtol=1e-5)
    assert_allclose(solution.log_likelihood, peer.llf, rtol=1e-6)
    return solution


def named(table, solution):
    names = np.array(["Intercept", *table.design.names])
    return [] if solution.unbounded is None else names[solution.unbounded].tolist()


@families
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "carried", [(), ("offset",), ("precision", "frequency", "offset"), ("frequency",)]
)
def test_matches_statsmodels(family, intercept, carried, path):
    X, y, rng = simulated(family)
    drawn = {
        "offset": rng.normal(size=len(y)) / 2,
        "precision": rng.uniform(0.5, 2, len(y)),
        "frequency": rng.integers(1, 4, len(y)) * 1.0,
    }
    values = {name: drawn[name] for name in carried}
    keywords = {"offset": "offset", "precision": "var_weights", "frequency": "freq_weights"}
    options = {keywords[name]: own for name, own in values.items()}
    peer = peer_fit(family, X, y, intercept, **options)
    solution = assert_matches(family, table_with(X, y, intercept, **values), peer)
    null = peer_fit(family, X[:, :0], y, **options).mu if intercept else None
    null = family.mean(values.get("offset", 0 * y)) if null is None else null
    weights = {name: own for name, own in options.items() if name != "offset"}
    assert_allclose(solution.null_deviance, PEERS[family].deviance(y, null, **weights), rtol=1e-9)
    assert solution.unbounded is None


@families
@pytest.mark.parametrize("p", [1, 3, 4, 7, 18, 37])
@pytest.mark.parametrize("layout", ["rows", "columns", "float32", "strided"])
def test_layouts_with_unusable_rows(family, p, layout):
    X, y, _ = simulated(family, 1203, p)
    X = X.astype(np.float32)
    X[[0, 77, 1202], [0, p // 2, p - 1]], y[[5, 600]] = np.nan, np.nan
    wide = X.astype(float)
    laid = {"rows": wide, "columns": np.asfortranarray(wide), "float32": X}
    laid["strided"] = np.repeat(wide, 2, axis=1)[:, ::2]
    usable = np.isfinite(wide.sum(axis=1) + y)
    assert_matches(family, table_of(laid[layout], y), peer_fit(family, wide[usable], y[usable]))


@families
def test_factors_aliases_and_missing_clusters_from_a_file(family, path, tmp_path):
    X, y, rng = simulated(family, p=2)
    g, firm = rng.choice(list("abc"), len(y)), rng.choice(["p", "q", None], len(y))
    frame = pd.DataFrame({"a": X[:, 0] + 1e4, "b": X[:, 1], "g": g, "y": y, "firm": firm})
    frame.assign(c=2 * frame.b + 1).to_parquet(tmp_path / "t.parquet", row_group_size=500)
    table = table_of(tmp_path / "t.parquet", "y ~ a + b + c + g", clusters="firm")
    used = frame.firm.notna().to_numpy()
    dense = np.column_stack([frame.a, frame.b, g == "b", g == "c"])
    solution = assert_matches(
        family, table, peer_fit(family, dense[used], y[used]), [0, 1, 2, 4, 5]
    )
    assert solution.basis.aliased.tolist() == [False, False, True, False, False]
    assert solution.plane.slopes[2] == 0
    assert solution.unbounded is None


@pytest.mark.parametrize("family", [Binomial(), Gamma()])
@pytest.mark.parametrize(
    ("p", "kind", "single"),
    [(25, "plain", True), (110, "plain", True), (25, "collinear", False), (25, "huge", False)],
)
def test_single_precision_is_used_only_where_it_is_safe(family, p, kind, single, monkeypatch):
    monkeypatch.setattr(glm, "PILOT_ROWS", 1500)
    monkeypatch.setattr(glm, "PILOT_ROWS_PER_TERM", 1)
    rng, used = np.random.default_rng(0), set()
    X = rng.normal(size=(5000, p))
    y = responses(family, X[:, :4].sum(axis=1) / 3, rng)
    if kind == "collinear":
        X[:, 1] = X[:, 0] + X[:, 1] / 1000
    peer, unit = peer_fit(family, X, y), 1e25 if kind == "huge" else 1.0

    def spy(*arguments, original=strips.cross_products):
        used.add(arguments[-1])
        return original(*arguments)

    monkeypatch.setattr(strips, "cross_products", spy)
    _, params, errors = fitted(family, table_with(X * unit, y))
    assert (np.float32 in used) == single
    assert_allclose(params[1:] * unit, peer.params[1:], rtol=1e-6, atol=1e-7)
    assert_allclose(errors[1:] * unit, peer.bse[1:], rtol=5e-5)


@families
def test_no_predictors(family, path):
    X, y, _ = simulated(family)
    assert_matches(family, table_of(pd.DataFrame({"y": y}), "y ~ 1"), peer_fit(family, X[:, :0], y))


@families
def test_nearly_collinear_columns(family, path):
    X, y, _ = simulated(family, p=3)
    mixing = np.array([[1, 1, 1], [0, 1e-7, 0], [0, 0, 1e-4]])
    _, params, _ = fitted(family, table_of(X @ mixing, y))
    assert_allclose(mixing @ params[1:], peer_fit(family, X, y).params[1:], atol=1e-6)


@families
def test_blocks_and_threads_change_only_rounding(family, small_blocks, monkeypatch):
    monkeypatch.setattr(glm, "PILOT_ROWS", 400)
    X, y, _ = simulated(family, 5000)
    _, params, errors = fitted(family, table_of(X, y, threads=1))
    small_blocks(333)
    _, again, errors_again = fitted(family, table_of(X, y, threads=3))
    assert_allclose(again, params, rtol=1e-10)
    assert_allclose(errors_again, errors, rtol=1e-10)


@families
@pytest.mark.parametrize("size", [0.1, 30.0, 1e4])
def test_any_start_gives_the_same_fit(family, size, path):
    X, y, rng = simulated(family)
    start = Plane(np.ones(5), size * rng.normal(size=6))
    _, params, _ = fitted(family, table_of(X, y), start=start)
    assert_allclose(params, peer_fit(family, X, y).params, atol=1e-6)


def test_proportions_and_large_counts():
    X, _, rng = simulated(Binomial())
    trials = rng.integers(1, 9, len(X)) * 1.0
    share = rng.binomial(trials.astype(int), expit(X[:, 0])) / trials
    peer = peer_fit(Binomial(), X, share, var_weights=trials)
    assert_matches(Binomial(), table_of(X, share, weights=trials), peer)
    counts = rng.poisson(np.exp(6 + X[:, 0])) + 0.5 * (X[:, 1] > 0)
    assert_matches(Poisson(), table_of(X, counts), peer_fit(Poisson(), X, counts))


@families
def test_an_offset_whose_exponential_overflows(family):
    X, y, _ = simulated(family)
    plain, params, _ = fitted(family, table_with(X, y))
    moved, moved_params, _ = fitted(family, table_with(X, y, offset=np.full(len(y), 900.0)))
    assert_allclose(moved_params, params - 900 * np.eye(6)[0], atol=1e-9)
    assert_allclose(moved.null_deviance, plain.null_deviance, rtol=1e-9)


def test_row_terms_are_exact_to_rounding():
    eta = np.concatenate([np.linspace(-590, 590, 20_001), np.linspace(-3, 3, 20_001)])
    close = partial(assert_allclose, rtol=1e-15)
    for y, sign in [(0.0, 1), (1.0, -1)]:
        loss, residual, curvature = row_terms(Binomial.code, np.full(len(eta), y), eta)
        close(loss, np.logaddexp(0, sign * eta))
        close(residual, -sign * expit(sign * eta))
        close(curvature, expit(eta) * expit(-eta), rtol=2e-15)
    close(Poisson().curvature(0 * eta, eta), np.exp(eta), rtol=4e-16)


@families
def test_extreme_predictors_are_safe(family):
    eta = np.array([-1e300, -800, 800, 1e300])
    assert np.isfinite(family.residual(np.ones(4), eta)).all()
    assert pickle.loads(pickle.dumps(family)) == family
    with pytest.raises(ValueError, match="Expected 4 numbers"):
        family.residual(np.ones(3), eta)


def test_rare_events_in_two_groups():
    group, y = np.repeat([0.0, 1.0], 100_000), np.zeros(200_000)
    events = [10, 99_000, 100_001, 120_000, 140_000, 160_000, 180_000, 199_999]
    y[events] = 1
    _, params, errors = fitted(Binomial(), table_of(group[:, None], y))
    assert_allclose([*params, errors[1]], [-10.8198, 1.0987, 0.8165], atol=5e-5)


@pytest.mark.parametrize("streamed", [False, True])
def test_a_pilot_holds_the_events_and_every_level(streamed, small_blocks):
    rng = np.random.default_rng(0)
    g = np.repeat(list("abcde"), [3, 30_000, 20_000, 2, 1])  # sorted, so that a guess is poor
    frame = pd.DataFrame({"g": g, "x": rng.normal(size=len(g)), "y": 0.0})
    frame.loc[rng.choice(len(g), 8, replace=False), "y"] = 1.0
    if streamed:
        small_blocks(5000)
    pilot, _ = draw_pilot(table_of(frame, "y ~ x + g"), 1000, Together())
    assert pilot.take(np.arange(pilot.size)).y.sum() == 8
    assert not pilot.basis.aliased.any()
    assert_allclose(pilot.moments.weight, len(g), rtol=0.15)


def test_rates_with_an_exposure():
    X, y = np.array([[0.0], [0], [1], [1]]), np.array([2.0, 4, 30, 10])
    solution, params, _ = fitted(Poisson(), table_with(X, y, offset=np.log([1.0, 2, 5, 5])))
    assert_allclose(np.exp(np.cumsum(params)), [2, 4])
    assert_allclose(solution.null_deviance, 13.4266, atol=5e-5)


def test_gamma_over_many_orders_of_magnitude():
    X, y = np.repeat([[0.0], [1]], 3, axis=0), np.array([1e-8, 1e-3, 3, 1e-6, 2, 10])
    assert_allclose(fitted(Gamma(), table_of(X, y))[1], [0.000333, 1.38596], atol=5e-6)
    y[:3] *= 1e-40
    means = np.exp(np.cumsum(fitted(Gamma(), table_of(X, y))[1]))
    assert_allclose(means, [y[:3].mean(), y[3:].mean()], rtol=1e-9)


@pytest.mark.parametrize(
    ("family", "value"), [(Poisson(), -1), (Gamma(), 0), (Binomial(), 2), (Binomial(), -0.5)]
)
def test_a_response_out_of_range(family, value, path):
    X, y, _ = simulated(family, p=1)
    X[[3, 900]], y[[3, 901, 1500]] = np.nan, value
    with pytest.raises(DataError, match=r"claims is not in 2 rows; the first is row 901 "):
        family.solve(table_of(pd.DataFrame({"x": X[:, 0], "claims": y}), "claims ~ x"))


def test_failure_to_converge_is_an_error(monkeypatch):
    monkeypatch.setattr(glm_search, "MOST_PASSES", 2)
    with pytest.raises(DataError, match="did not converge"):
        Binomial().solve(table_of(*simulated(Binomial())[:2]))


def test_separation_with_a_tie():
    X, y = np.array([[1.0], [2], [3], [3], [4], [5]]), np.array([0.0, 0, 0, 1, 1, 1])
    solution, _, _ = fitted(Binomial(), table_of(X, y), "HC1")
    assert solution.unbounded.all()
    assert_allclose(expit(solution.plane(X)), [0, 0, 0.5, 0.5, 1, 1], atol=1e-12)
    assert_allclose(solution.deviance, 4 * np.log(2))


def test_complete_separation(path):
    X, _, _ = simulated(Binomial())
    y = 1.0 * (X[:, 0] + X[:, 1] > 0.3)
    solution, _, _ = fitted(Binomial(), table_of(X, y), "HC3")
    assert solution.unbounded.all()
    assert_allclose(expit(solution.plane(X)), y, atol=1e-15)
    assert solution.deviance == 0


@pytest.mark.parametrize(("family", "value"), [(Binomial(), 0), (Binomial(), 1), (Poisson(), 0)])
def test_a_constant_response_at_its_limit(family, value, path):
    X, y = simulated(family)[0], np.full(2000, float(value))
    solution = family.solve(table_of(X, y))
    assert solution.unbounded[0]
    assert_allclose(family.mean(solution.plane(X)), y, atol=1e-15)
    assert np.isfinite(family.solve_shrunk(table_of(X, y), 1.0).plane.coefficients).all()


@pytest.mark.parametrize("family", [Binomial(), Poisson()], ids=["binomial", "poisson"])
@pytest.mark.parametrize("kind", ["dummy", "reference", "combination", "light"])
def test_the_other_terms_have_their_limits(family, kind, path):
    X, y, rng = simulated(family, p=3)
    apart, weights = np.isin(np.arange(len(y)), [4, 800, 1999]), np.ones(len(y))
    y[apart], weights[apart] = 0, 1e-9 if kind == "light" else 1
    column = {"reference": ~apart, "combination": X[:, 2] + apart * rng.uniform(1, 9, len(y))}
    full = np.column_stack([X, column.get(kind, apart)])
    table = table_with(full, y, precision=weights)
    unbounded = {"reference": ["Intercept", "x3"], "combination": ["x2", "x3"]}.get(kind, ["x3"])
    for cov_type, peer_type in [("classical", "nonrobust"), ("HC1", "HC0")]:
        solution, params, errors = fitted(family, table, cov_type)
        assert named(table, solution) == unbounded
        peer = sm.GLM(y[~apart], sm.add_constant(X[~apart]), PEERS[family])
        peer, finite = peer.fit(tol=1e-13, cov_type=peer_type), ~solution.unbounded[:4]
        assert_allclose(params[:4][finite], peer.params[finite], rtol=1e-7)
        assert_allclose(
            errors[:4][finite], peer.bse[finite], rtol=2e-3 if cov_type == "HC1" else 1e-5
        )
    assert_allclose(family.mean(solution.plane(full))[~apart], peer.mu, rtol=1e-7)
    assert family.mean(solution.plane(full))[apart].max() < 1e-16


@pytest.mark.parametrize("family", [Binomial(), Poisson()], ids=["binomial", "poisson"])
@pytest.mark.parametrize("empty", ["c", "ce", "a"])
@pytest.mark.parametrize("terms", ["x + g", "x * g"])
def test_levels_with_no_events(family, empty, terms, path):
    X, y, rng = simulated(family, p=1)
    frame = pd.DataFrame({"x": X[:, 0], "g": rng.choice(list("abcdef"), len(y))})
    apart = frame.g.isin(list(empty)).to_numpy()
    frame["y"] = y * ~apart
    table = table_of(frame, f"y ~ {terms}")
    assert table.coded
    solution = family.solve(table)
    peer = sm.GLM.from_formula(f"y ~ {terms}", frame[~apart], family=PEERS[family]).fit(tol=1e-13)
    means = family.mean(solution.plane(table.take(np.arange(len(y))).x))
    assert_allclose(means[~apart], peer.mu, rtol=1e-6)
    assert means[apart].max() < 1e-16
    assert_allclose(solution.deviance, peer.deviance, rtol=1e-9)
    unbounded = [name for name in named(table, solution) if name.startswith("g")]
    assert unbounded == [f"g[T.{level}]" for level in ("bcdef" if empty == "a" else empty)]


def test_a_level_whose_only_event_the_pilot_lacks(monkeypatch):
    X, y, rng = simulated(Binomial(), p=1)
    frame = pd.DataFrame({"x": X[:, 0], "g": rng.choice(list("abcdef"), len(y)), "y": y})
    frame.loc[frame.g == "c", "y"] = 0.0
    frame.loc[1999, ["g", "y"]] = "c", 1.0

    def without_the_last_row(table, size, beside):
        rows = table.take(np.arange(500)).selected_with(np.full(500, 4.0))
        return table.stand_in(rows), table.scan(beside)

    monkeypatch.setattr(glm, "PILOT_ROWS", 500)
    monkeypatch.setattr(glm, "draw_pilot", without_the_last_row)
    peer = sm.GLM.from_formula("y ~ g + x", frame, family=PEERS[Binomial()]).fit(tol=1e-13)
    assert assert_matches(Binomial(), table_of(frame, "y ~ g + x"), peer).unbounded is None


@pytest.mark.parametrize("outlier", [1e3, 1e12, 1e40])
@pytest.mark.parametrize("family", [Binomial(), Poisson()], ids=["binomial", "poisson"])
def test_an_outlier_that_fits_changes_nothing(family, outlier, path):
    X, _, rng = simulated(family, p=2)
    y = responses(family, X[:, 0], rng)
    X[7, 0], y[7] = -outlier, 0
    peer = peer_fit(family, np.delete(X, 7, axis=0), np.delete(y, 7))
    solution = family.solve(table_of(X, y))
    assert solution.unbounded is None
    assert_allclose(solution.plane.about(np.zeros(2)).coefficients, peer.params, atol=1e-7)


def test_a_steep_table_whose_pilot_is_separated(path):
    x = np.linspace(-1, 1, 3000)
    y = 1.0 * (x > 0)
    y[[1499, 1500]] = 1, 0
    solution, params, _ = fitted(Binomial(), table_of(x[:, None], y))
    assert solution.unbounded is None
    residuals = y - expit(params[0] + params[1] * x)
    assert_allclose([residuals.sum(), residuals @ x], 0, atol=1e-9)


def separated_rows(Z, side):
    """By a linear programme: the most rows that one direction can move towards their limits."""
    n, q = Z.shape
    gains = {"A_ub": np.hstack([-side[:, None] * Z, np.eye(n)]), "b_ub": np.zeros(n)}
    still = {"A_eq": np.hstack([Z * (side == 0)[:, None], np.zeros((n, n))]), "b_eq": np.zeros(n)}
    bounds = [(None, None)] * q + [(0, 1)] * n
    return linprog(np.repeat([0, -1], [q, n]), **gains, **still, bounds=bounds).x[q:] > 0.5


@given(st.integers(0, 10**6), st.sampled_from([Binomial(), Poisson()]), st.booleans())
def test_separation_agrees_with_a_linear_programme(seed, family, intercept):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(4, 30), rng.integers(1, 7)
    X = rng.integers(-1, 3, (n, p)) * (rng.random((n, p)) < rng.uniform(0.2, 1)) * 1.0
    y = responses(family, np.minimum(X @ rng.normal(size=p) - 1, 3), rng)
    Z = np.column_stack([np.full(n, intercept), X])
    apart = separated_rows(Z, (y == 1) * float(family == Binomial()) - (y == 0))
    table = table_with(X, y, intercept)
    solution, kept = family.solve(table), table.basis.kept
    assert (solution.unbounded is not None) == apart.any()
    means = family.mean(solution.plane(X))
    assert_allclose(means[apart], y[apart], atol=1e-15)
    assert_allclose((y - means) @ Z, 0, atol=1e-7)
    if apart.any():
        rest = Z[~apart][:, kept]
        undetermined = np.diag(np.linalg.pinv(rest) @ rest) < 1 - 1e-9
        assert solution.unbounded[kept].tolist() == undetermined.tolist()


def test_a_shrunk_fit_minimises_the_loss_with_its_ridge():
    X = simulated(Binomial(), 300, 3)[0] @ np.triu(np.ones((3, 3))) + 5
    y = 1.0 * (X[:, 0] > 5)
    table = table_of(X, y)
    solution = Binomial().solve_shrunk(table, 3.0)
    ridge = 3.0 * y.var() * np.cov(X.T, bias=True)
    residuals = y - expit(solution.plane(X))
    assert_allclose(residuals.sum(), 0, atol=1e-9)
    assert_allclose(residuals @ X, ridge @ solution.plane.slopes, atol=1e-8)
    with pytest.raises(OptionError, match="rows_worth"):
        Binomial().solve_shrunk(table, 0)


@families
@pytest.mark.parametrize("signal", [True, False])
def test_a_file_takes_at_most_five_passes(family, signal, tmp_path, small_blocks, monkeypatch):
    X, y, rng = simulated(family, 200_000, 10)
    y = y if signal else rng.permutation(y)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_parquet(tmp_path / "t.parquet")
    small_blocks(50_000)
    table, passes, run = table_of(tmp_path / "t.parquet", "y ~ ."), [], Reader.run

    def counted(reader, *arguments, **options):
        passes.append(reader.size == len(y))
        return run(reader, *arguments, **options)

    monkeypatch.setattr(Reader, "run", counted)
    family.solve(table)
    assert 2 <= sum(passes) <= 5


def test_on_dask(monkeypatch):
    distributed = pytest.importorskip("distributed")
    import dask.dataframe as dd

    monkeypatch.setattr(glm, "PILOT_ROWS", 300)
    X, y, _ = simulated(Poisson(), p=2)
    apart = np.arange(len(y)) < 5
    frame = pd.DataFrame(X).add_prefix("x").assign(d=1.0 * apart, y=y * ~apart)
    options = {"processes": False, "n_workers": 2, "dashboard_address": None}
    with distributed.Client(**options) as client:
        table = table_of(dd.from_pandas(frame, npartitions=3), "y ~ .", client=client)
        solution, params, _ = fitted(Poisson(), table)
    assert named(table, solution) == ["d"]
    assert_allclose(params[:3], peer_fit(Poisson(), X[~apart], y[~apart]).params, rtol=1e-8)


@pytest.mark.parametrize(
    ("name", "family", "response", "terms"),
    [
        ("nycflights13", Binomial(), "arr_delay > 60", "distance + hour + origin + carrier"),
        ("bemtpl97", Poisson(), "bm", "ageph + power + agec + coverage + sex + fuel"),
        ("diamonds", Gamma(), "price", "log(carat) + depth + table + cut + color + clarity"),
    ],
)
def test_real_tables(shared, name, family, response, terms):
    frame = pd.read_parquet(shared / f"{name}.parquet").dropna()[:100_000]
    table = table_of(frame.assign(response=frame.eval(response) * 1.0), f"response ~ {terms}")
    rows = table.take(np.arange(table.size))
    assert_matches(family, table, peer_fit(family, rows.x, rows.y))
