import re

import pandas as pd
import pytest

import keyrows as kr
from keyrows.methods import METHODS
from keyrows.studies.comparing.advice import advise

ROWS = [
    ("spread", 500, 0.010, 0.040),
    ("uniform", 500, 0.005, 0.100),
    ("spread", 1000, 0.020, 0.020),
    ("slev", 1000, 0.020, 0.021),
    ("uniform", 1000, 0.005, 0.050),
    ("rbis", 1000, 0.010, 0.001),
]


def advice(precision=0.01, exact_seconds=1.0, exact_error=0.0, lost=(), separated=(), more=()):
    rows = [*ROWS, *more, ("exact", 100_000, exact_seconds, exact_error)]
    table = pd.DataFrame(rows, columns=["method", "k", "seconds", "excess_error"]).assign(
        excess_error_se=0.001,
        failed_check=0.0,
        one_cluster=0.0,
        rows=lambda t: t.k - 9 * (t.method == "slev"),
        separated=lambda t: 0.5 * t.method.isin(separated),
        lost_rank=lambda t: 0.5 * t.method.isin(lost),
    )
    methods = {row[0]: METHODS[row[0]] for row in rows[:-1]}
    return advise(table, methods, {name for name in methods if methods[name].random}, precision)


def test_the_best_method_is_never_a_biased_one_and_near_ties_are_named():
    assert advice()[0] == (
        "At k = 1,000, the best method is spread, with an excess error of 2% against uniform's 5%. "
        "Too close to tell from it: slev."
    )


def test_an_unbiased_method_that_uses_the_responses_is_ranked_with_a_caution():
    best, _, _, caution, unranked = advice(more=[("influence", 1000, 0.02, 0.004)])
    assert "the best method is influence" in best
    assert caution == (
        "Every row's response must be known to choose rows by influence. "
        "The best of the others is spread, with 2%."
    )
    assert unranked.endswith("is biased: rbis.")


def test_a_method_that_loses_rank_is_passed_over():
    best, smallest, *_ = advice(0.045, lost=["spread"])
    assert "keep rank most often is slev" in best
    assert "is 1,000, with slev" in smallest


def test_a_method_whose_samples_are_separated_is_passed_over():
    best, smallest, _, said, *_ = advice(0.045, separated=["spread"])
    assert "avoid separation most often is slev" in best
    assert "is 1,000, with slev" in smallest
    assert "samples of spread were separated" in said


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"precision": 0.045}, "is 500, with spread"),
        ({"precision": 0.03}, "is 1,000, with spread"),
        ({"precision": 0.003}, "spread needs about 6,400 rows"),
        ({"precision": 0.003, "exact_error": 0.0015}, "spread needs about 12,000 rows"),
        ({"precision": 0.003, "lost": ["spread"]}, "slev needs about 7,000 rows"),
        ({"precision": 1e-6}, "nearly all the rows"),
        ({"precision": 0.003, "exact_error": 0.004}, "even the exact fit has 0.4%"),
        ({"lost": ["spread", "slev", "uniform"]}, "Try a larger one"),
    ],
)
def test_the_smallest_k(options, words):
    assert words in advice(**options)[1]


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(0.015, "is cheaper"), (0.03, "little more"), (1.0, "50.0 times as long")],
)
def test_whether_the_exact_fit_is_cheaper(seconds, words):
    assert words in advice(exact_seconds=seconds)[2]


@pytest.mark.parametrize("simulated", [False, True])
def test_the_advised_k_reaches_the_precision_on_a_small_table(simulated):
    """Half the rows are needed. By 1/k alone, the advice would be to take all of them."""
    simulation = kr.Simulation(3000, 20)
    data = (simulation,) if simulated else simulation.arrays()
    precision = 21 / 1500 - (0 if simulated else 21 / 3000)
    options = {"methods": [], "repeats": 30, "precision": precision, "efficiency": False}
    said = re.search(r"needs about ([\d,]+) rows", kr.compare(*data, k=500, **options).advice)
    k = int(said[1].replace(",", ""))
    assert 1300 <= k <= 1800
    reached = kr.compare(*data, k=k, seed=100, **options).table.excess_error[0]
    assert reached == pytest.approx(precision, rel=0.25)
