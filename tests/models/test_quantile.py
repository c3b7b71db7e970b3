import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from containers import KINDS, as_kind, sample
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.stats import norm

import keyrows as kr
from keyrows.api.options import DataOptions
from keyrows.api.problem import Problem
from keyrows.engines.blas import serial_blas
from keyrows.inference.covariance import with_errors
from keyrows.models import quantile_band
from keyrows.models.quantile import Quantile
from keyrows.reductions.block import Block
from keyrows.reductions.matrix import Matrix
from keyrows.reductions.roles import Role
from keyrows.table.reader import Reader


@pytest.fixture(autouse=True)
def _one_blas_thread():
    with serial_blas():
        yield


@pytest.fixture
def small_pilot(monkeypatch):
    """Makes a table of a few thousand rows take several rounds, as one of millions does."""
    monkeypatch.setattr(quantile_band, "FEWEST_PILOT_ROWS", 60)
    monkeypatch.setattr(quantile_band, "_PILOT_ROWS_PER_COEFFICIENT", 10)


def table_of(data, model, **options):
    return Problem.open(data, model, DataOptions(**options)).table


def coefficients(solution):
    return solution.plane.about(np.zeros(len(solution.plane.center))).coefficients


def dense(table):
    rows = table.take(np.arange(table.size)).usable()
    z = np.column_stack([np.full(len(rows), float(table.intercept)), rows.x])
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    return z, rows.y - (0 if rows.offset is None else rows.offset), weights


def loss(residuals, weights, quantile):
    return weights @ (residuals * (quantile - (residuals < 0)))


def least_loss(z, y, weights, quantile):
    """By the dual linear programme, with identical rows merged."""
    merged = pd.Series(weights).groupby(list(np.column_stack([z, y]).T)).sum()
    cells, weights = merged.index.to_frame().to_numpy(), merged.to_numpy()
    z, y = cells[:, :-1], cells[:, -1]
    bounds = np.outer(weights, [quantile - 1, quantile])
    found = linprog(-y, A_eq=z.T, b_eq=np.zeros(z.shape[1]), bounds=bounds, method="highs-ipm")
    assert found.success
    return -found.fun


def assert_least(table, quantile):
    solution, (z, y, weights) = Quantile(quantile).solve(table), dense(table)
    close = partial(pytest.approx, rel=1e-9, abs=1e-13 * (weights @ np.abs(y)))
    least = least_loss(z, y, weights, quantile)
    assert loss(y - z @ coefficients(solution), weights, quantile) == close(least)
    assert solution.deviance == close(least)
    assert solution.null_deviance == close(least_loss(z[:, :1], y, weights, quantile))
    return solution


def hard_table(kind, n, seed=0):
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(n, 3)), rng.normal(size=n)
    line = 7 + x @ [0.1, 0.2, 0.3]
    level = np.minimum(rng.geometric(0.55, n), 12)
    dummies = (level[:, None] == np.unique(level)[:-1]) * 1.0  # the rarest is the reference
    wild, order = x / np.abs(rng.normal(size=(n, 1))), np.argsort(line + noise)
    return {
        "normal": (x, line + noise),
        "heavy tails": (wild, wild.sum(axis=1) + rng.standard_cauchy(n)),
        "unequal variances": (x, line + noise * np.exp(2 * x[:, 0])),
        "sorted": (x[order], (line + noise)[order]),
        "mostly zero": (x, np.maximum(x[:, 0] + noise - 1, 0)),
        "counts": (x, rng.poisson(3, n) * 1.0),
        "mostly on a plane": (x, line + noise * (rng.random(n) < 0.2)),
        "all on a plane": (x, line),
        "constant": (x, np.full(n, 3.0)),
        "rare levels": (np.column_stack([dummies, x]), line + level + noise),
        "whole numbers on dummies": (dummies, np.round(3 * noise + level / 3)),
        "ties in one level": (dummies[:, :1], np.where(level == 1, np.round(noise), noise)),
        "aliased": (np.column_stack([x, x[:, 0] - x[:, 1], np.ones(n)]), line + noise),
    }[kind]


HARD = [
    *("normal", "heavy tails", "unequal variances", "sorted", "mostly zero", "counts"),
    *("mostly on a plane", "all on a plane", "constant", "rare levels"),
    *("whole numbers on dummies", "ties in one level", "aliased"),
]


@pytest.mark.parametrize("kind", HARD)
@pytest.mark.parametrize("quantile", [0.002, 0.5, 0.9])
@pytest.mark.parametrize("n", [150, 4000])
def test_the_loss_is_the_least(kind, quantile, n, small_pilot, small_blocks):
    small_blocks(700)
    assert_least(table_of(*hard_table(kind, n)), quantile)


@given(
    st.integers(0, 10**6),
    st.sampled_from([1, 2, 3, 5, 12, 40, 600]),
    st.floats(0.01, 0.99) | st.sampled_from([0.25, 0.5]),
    st.sampled_from(["y ~ a + b", "y ~ 0 + a", "y ~ 1", "y ~ a * b", "y ~ 0 + a + b"]),
    st.booleans(),
)
def test_tables_full_of_ties(small_pilot, seed, n, quantile, formula, weighted):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers(-2, 3, (n, 3)) * 1.0, columns=["a", "b", "y"])
    weights = rng.lognormal(0, 2, n) if weighted else None
    assert_least(table_of(frame, formula, weights=weights), quantile)


@pytest.mark.parametrize("seed", range(25))
def test_a_band_that_misses_a_row_is_not_taken_for_proof(seed, small_pilot):
    x, y = hard_table("unequal variances", 3000, seed)
    residuals = y - Quantile(0.5).solve(table_of(x, y)).plane(x)
    z, pinned = np.column_stack([np.ones(len(y)), x]), np.argsort(np.abs(residuals))[:4]
    signs = np.sign(residuals)
    signs[pinned] = 0
    assert np.abs(np.linalg.solve(z[pinned].T, z.T @ signs)).max() <= 1


@pytest.mark.parametrize(
    "name", ["nycflights13", "diamonds", "casp", "census1970_ak", "bemtpl97", "blogfeedback"]
)
def test_real_tables(tables, name, small_pilot):
    path, formula = tables[name]
    assert_least(table_of(pd.read_parquet(path).sample(5000, random_state=1), formula), 0.75)


@pytest.mark.parametrize("quantile", [0, 1, -0.5, 50, np.nan, "0.5", True, None])
def test_a_quantile_must_lie_between_0_and_1(quantile):
    with pytest.raises(kr.OptionError, match="between 0 and 1"):
        Quantile(quantile)


def test_the_median_ignores_an_outlier():
    frame = pd.DataFrame({"x": [1, 2, 3, 4, 5], "y": [1, 2, 3, 4, 50]})
    solution = Quantile(0.5).solve(table_of(frame, "y ~ x"))
    np.testing.assert_allclose(coefficients(solution), [0, 1], atol=1e-14)


def test_an_optimum_that_is_not_unique_does_not_depend_on_the_order_of_rows():
    orders = ([1, 2, 3, 4], [4, 3, 2, 1], [2, 4, 1, 3], [1, 1, 2, 2, 3, 3, 4, 4])
    tables = (table_of(pd.DataFrame({"y": y}), "y ~ 1") for y in orders)
    medians = [Quantile(0.5).solve(table).plane.level for table in tables]
    assert 2 <= medians[0] <= 3
    assert medians == pytest.approx([medians[0]] * 4, abs=1e-14)


@pytest.mark.parametrize("quantile", [0.1, 0.5])
def test_whole_minutes_on_dummies(tables, quantile):
    assert_least(table_of(tables["nycflights13"][0], "arr_delay ~ carrier + origin"), quantile)


@pytest.fixture
def states(monkeypatch):
    """The pickled size of the state that each pass ends with."""
    sizes, run = [], Reader.run

    def measured(self, reduction, *arguments, **options):
        state = run(self, pickle.loads(pickle.dumps(reduction)), *arguments, **options)
        sizes.append(len(pickle.dumps(state)))
        return state

    monkeypatch.setattr(Reader, "run", measured)
    return sizes


@pytest.mark.parametrize("kind", ["sorted", "mostly zero", "mostly on a plane", "constant"])
def test_ties_and_order_cost_few_passes_and_little_memory(kind, states):
    x, y = hard_table(kind, 500_000)
    solution = Quantile(0.5).solve(table_of(x, y))
    assert len(states) <= 7
    assert max(states) < x.nbytes / 6
    if kind == "mostly on a plane":
        np.testing.assert_allclose(coefficients(solution), [7, 0.1, 0.2, 0.3], rtol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_every_container_gives_the_same_fit(kind, tmp_path, small_pilot, small_blocks):
    frame, formula = sample(3000), "y ~ g * h"  # cells of even size have no unique median
    frame.loc[::7, "y"] = np.nan
    expected = assert_least(table_of(frame, formula, threads=1), 0.5)
    small_blocks(256)
    solution = Quantile(0.5).solve(table_of(as_kind(frame, kind, tmp_path), formula, threads=3))
    np.testing.assert_allclose(coefficients(solution), coefficients(expected), atol=1e-12)
    assert solution.model.window.bandwidth == pytest.approx(expected.model.window.bandwidth)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_layouts_with_unusable_rows(order, dtype, small_pilot):
    x, y = hard_table("normal", 3001)
    x[::5, 1], y[::11] = np.nan, np.nan
    weights = np.arange(3001) % 3 * 1.0
    assert_least(table_of(np.array(x, dtype, order=order), y, weights=weights), 0.3)


def test_a_table_whose_rows_are_nearly_all_unusable(small_pilot):
    x, y = hard_table("normal", 40_000)
    y[30:] = np.nan
    assert_least(table_of(x, y), 0.3)


@pytest.mark.parametrize(("unit", "shift"), [(1e-12, 0), (1e12, 0), (1, 1e6)])
def test_units_do_not_matter(unit, shift, small_pilot):
    x, y = hard_table("normal", 3000)
    expected = Quantile(0.8).solve(table_of(x, y))
    solution = Quantile(0.8).solve(table_of(x / unit + shift, y * unit + shift))
    np.testing.assert_allclose(solution.plane.slopes, expected.plane.slopes * unit**2, rtol=1e-7)


def test_the_size_of_an_outlier_or_of_the_signal_does_not_matter(small_pilot):
    x, y = hard_table("normal", 3000)
    outliers = np.arange(3000) % 50 == 0
    expected = coefficients(Quantile(0.5).solve(table_of(x, y + 100 * outliers)))
    solution = Quantile(0.5).solve(table_of(x, y + 1e15 * outliers))
    np.testing.assert_allclose(coefficients(solution), expected, rtol=1e-10)
    solution = Quantile(0.5).solve(table_of(x, y + 100 * outliers + 1e8 * x[:, 0]))
    np.testing.assert_allclose(coefficients(solution) - [0, 1e8, 0, 0], expected, atol=1e-6)


@pytest.mark.parametrize("quantile", [0.25, 0.5])
def test_frequency_weights_give_the_fit_of_the_expanded_table(quantile):
    frame = sample(300)
    counted = table_of(frame, "y ~ g * h", frequency_weights="k")
    solution = Quantile(quantile).solve(counted)
    expected = Quantile(quantile).solve(
        table_of(frame.loc[frame.index.repeat(frame.k)], "y ~ g * h")
    )
    np.testing.assert_allclose(coefficients(solution), coefficients(expected), atol=1e-12)
    assert solution.basis.log_det == pytest.approx(expected.basis.log_det)


def test_an_offset_and_a_start(small_pilot):
    table = table_of(sample(3000), "y ~ b + g + offset(a)")
    solution = assert_least(table, 0.4)
    again = Quantile(0.4).solve(table, start=solution.plane)
    np.testing.assert_allclose(coefficients(again), coefficients(solution), atol=1e-12)


@pytest.mark.parametrize("kind", ["normal", "rare levels", "counts", "aliased"])
@pytest.mark.parametrize("n", [150, 4000])
def test_the_basis_is_that_of_the_curvature(kind, n, small_pilot):
    x, y = hard_table(kind, n)
    weights = np.random.default_rng(1).uniform(1, 3, n)
    solution = Quantile(0.7).solve(table_of(x, y, weights=weights))
    model, basis = pickle.loads(pickle.dumps(solution.model)), solution.basis
    z = np.column_stack([np.ones(n), x - solution.plane.center])
    u = z @ basis.whitener
    block = Block(0, Matrix.of(x), {Role.RESPONSE: y})
    curvature = (u.T * weights * model.derivatives(block, solution.plane(x))[1]) @ u
    np.testing.assert_allclose(curvature, np.eye(basis.rank), atol=1e-9)
    assert basis.aliased.sum() == 2 * (kind == "aliased")
    assert weights @ model.residual(y, solution.plane(x)) == pytest.approx(0, abs=1e-9)


def test_a_rare_level_widens_only_its_own_bandwidth():
    x, y = hard_table("normal", 50_000)
    rare = np.arange(len(y)) < 40
    plain = Quantile(0.5).solve(table_of(x, y))
    solution = Quantile(0.5).solve(table_of(np.column_stack([x, rare]), y))
    before, after = (np.linalg.norm(own.basis.whitener, axis=1) for own in (plain, solution))
    np.testing.assert_allclose(after[1:4], before[1:4], rtol=0.05)
    error = kr.fit(np.column_stack([x, rare]), y, quantile=0.5).bse.iloc[-1]
    assert error == pytest.approx(0.5 / 0.399 / 40**0.5, rel=0.4)
    # The curvature of m rows with standard normal errors is m φ(0).
    assert after[4] ** -2 == pytest.approx(40 * 0.399, rel=0.4)


@pytest.mark.parametrize("quantile", [0.1, 0.5])
def test_intervals_cover_under_unequal_variances(quantile):
    rng, scores = np.random.default_rng(5), []
    for _ in range(200):
        x = rng.normal(size=(400, 3))
        y = (rng.normal(size=400) - norm.ppf(quantile)) * np.exp(x[:, 0] / 2)
        table = table_of(x, y)
        estimate = with_errors(table, Quantile(quantile).solve(table), "HC3")
        scores.append(estimate.params / np.sqrt(np.diag(estimate.params_covariance)))
    assert 0.92 <= np.mean(np.abs(scores) < 1.96) <= 0.98


def test_on_a_cluster(tmp_path, small_pilot, small_blocks):
    distributed = pytest.importorskip("distributed")
    small_blocks(500)
    frame, formula = sample(3000), "y ~ a + b + g"
    expected = Quantile(0.3).solve(table_of(frame, formula))
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    workers = distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options)
    with workers, distributed.Client(workers, set_as_default=False) as client:
        table = table_of(as_kind(frame, "parquet", tmp_path), formula, client=client)
        solution = Quantile(0.3).solve(table)
    np.testing.assert_allclose(coefficients(solution), coefficients(expected), atol=1e-12)
    assert solution.null_deviance == pytest.approx(expected.null_deviance, rel=1e-12)
