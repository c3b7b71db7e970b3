"""What methods and models may assume of a Table, from memory and from a file."""

import itertools
from dataclasses import dataclass

import numpy as np
import obvious
import pytest
import statsmodels.api as sm
from containers import as_kind, sample
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from keyrows.api.options import DataOptions
from keyrows.api.problem import Problem
from keyrows.methods.scores import equal
from keyrows.models.least_squares import LeastSquares
from keyrows.plane import Plane
from keyrows.reductions.roles import Role
from keyrows.reductions.rules import Rule
from keyrows.table.reader import Reader
from keyrows.table.sample import Sample

FRAME = sample(500).assign(y=lambda f: (f.y > 5) * 1.0, b=lambda f: f.b.mask(f.index % 9 == 0))
COMPLETE = FRAME.dropna()


@pytest.fixture(params=["pandas", "parquet"])
def open_table(request, tmp_path, small_blocks):
    small_blocks(64)
    data = as_kind(FRAME, request.param, tmp_path)
    return lambda **options: Problem.open(data, "y ~ a + b", DataOptions(**options)).table


@dataclass(frozen=True)
class LogisticStep:
    plane: Plane

    def __call__(self, block):
        eta = block.scores(Rule.linear(self.plane)) + self.plane.level
        variance = expit(eta) * expit(-eta)
        working = eta + (block.y - expit(eta)) / variance
        return block.with_values({Role.RESPONSE: working, Role.WORKING: variance})


def test_least_squares_on_a_mapped_table_is_a_newton_step(open_table):
    table = open_table(weights="k")
    plane = Plane(np.zeros(2), np.zeros(3))
    for _ in range(9):
        mapped = table.map(LogisticStep(plane))
        plane = LeastSquares().solve(mapped).plane
    x = obvious.with_ones(COMPLETE[["a", "b"]])
    expected = sm.GLM(COMPLETE.y, x, sm.families.Binomial(), var_weights=COMPLETE.k).fit()
    assert_allclose(plane.about(np.zeros(2)).coefficients, expected.params, rtol=1e-8)
    assert mapped.counts == table.counts
    rows = COMPLETE.index[::40].to_numpy()
    variance = expected.fittedvalues * (1 - expected.fittedvalues)
    assert_allclose(mapped.take(rows).weights, (variance * COMPLETE.k)[rows], rtol=1e-6)


def test_the_order_of_calls_changes_no_answer(open_table):
    rows = np.array([1, 1, 7, 300, 499])
    calls = {
        "take": lambda table: table.take(rows).x,
        "moments": lambda table: table.moments.mean,
        "top": lambda table: table.take(table.top(equal, 200, 3).rows).x,
        "taker": lambda table: table.taker(rows)(rows[2:]).x,
    }
    expected = {name: call(open_table()) for name, call in calls.items()}
    assert_array_equal(expected["take"], FRAME[["a", "b"]].iloc[rows])
    for order in itertools.permutations(calls):
        table = open_table().expecting(rows[:3])
        for name in order:
            assert_allclose(calls[name](table), expected[name], rtol=1e-13)


def test_rows_that_a_scan_met_cost_no_further_pass(tmp_path, small_blocks, monkeypatch):
    small_blocks(64)
    table = Problem.open(as_kind(FRAME, "parquet", tmp_path), "y ~ a + b", DataOptions()).table
    table = table.expecting(wanted := np.array([3, 250, 499]))
    leaders = table.top(equal, 20, 0)
    monkeypatch.setattr(Reader, "take", lambda *_: pytest.fail("another pass"))
    both = np.union1d(wanted, leaders.rows)
    assert_array_equal(table.take(both).x, FRAME[["a", "b"]].iloc[both])


def test_a_subset_keeps_each_kind_of_weight_apart(open_table):
    drawn = Sample(np.array([1, 2, 2, 40]), np.array([10.0, 20, 5, 30]), "by hand")
    subset = open_table(weights="k", sampling_weights="a").subset(drawn)
    values, own = subset.take(np.arange(3)).values, FRAME.iloc[[1, 2, 40]]
    assert_array_equal(values[Role.SELECTION], [10, 25, 30])
    assert_array_equal(values[Role.PRECISION], own.k)
    assert subset.moments.represented == pytest.approx(own.a @ [10, 25, 30])
    assert subset.moments.weight == pytest.approx((own.a * own.k) @ [10, 25, 30])
