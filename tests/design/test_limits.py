"""Each limit is met by an error, before much is allocated."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from containers import sample

import keyrows as kr
from keyrows import limits
from keyrows.design.parsing import parse

NAMES = [f"v{i}" for i in range(200)]


def total(count):
    return f"({' + '.join(NAMES[:count])})"


@pytest.fixture(scope="module")
def wide():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 200)), columns=NAMES)
    return frame.assign(y=1.0)


@pytest.fixture(scope="module")
def tall():
    rows = np.arange(60_000)
    frame = sample(len(rows))
    return frame.assign(id=rows, many=rows % 3000, some=rows % 101, text=rows.astype(str) + "th")


def assert_refused_in_little_memory(data, formula, message, error=kr.LimitError):
    kr.fit(sample(30), "y ~ g + bs(a)")  # imports are not the formula's doing
    tracemalloc.start()
    try:
        with pytest.raises(error, match=message):
            kr.fit(data, formula)
        assert tracemalloc.get_traced_memory()[1] < 40e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("right", "message"),
    [
        pytest.param(".**2", "more terms", id="square"),
        pytest.param(f"{total(40)}**1000000000", "more terms", id="huge power"),
        pytest.param("*".join(NAMES[:60]), "more terms", id="long product"),
        pytest.param("v1 + " * 50_000 + "v2", "200,000 characters", id="length"),
        pytest.param("(" * 51 + "v1" + ")" * 51, "50 deep", id="brackets"),
        pytest.param("log(" * 5000 + "v1" + ")" * 5000, "50 deep", id="calls"),
        pytest.param(f"I({'v1 + ' * 250}v1)", "200 operations", id="long sum"),
        pytest.param(f"I({'v1 + ' * 4000}v1)", "200 operations", id="longer sum"),
        pytest.param(f"I({'-' * 9000}v1)", "200 operations", id="signs"),
        pytest.param("v1" + "**1" * 30_000, "5,000 powers", id="powers"),
        pytest.param("poly(v1, 31)", "at most 30", id="poly"),
        pytest.param("bs(v1, degree=1000000)", "at most 30", id="spline degree"),
    ],
)
def test_an_outsize_formula_is_refused(wide, right, message):
    assert_refused_in_little_memory(wide, f"y ~ {right}", message)


@pytest.mark.parametrize(
    "right",
    [f"{total(11)}**11 : {total(11)}**11", " + ".join(["."] * 20_000)],
    ids=["products that collapse", "dots"],
)
def test_few_terms_that_take_long_to_find_are_refused(wide, right):
    with pytest.raises(kr.LimitError, match="Multiplying the formula out"):
        kr.fit(wide, f"y ~ {right}")


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("C(id)", "more levels than the limit of 5,000"),
        ("text", "more levels than the limit of 5,000"),
        ("C(many) * C(some)", "more columns than the limit of 5,000"),
        ("C(many):poly(a, 2)", "more columns than the limit of 5,000"),
        (":".join(f"C(a > {1 + i / 20})" for i in range(13)), "more columns"),
        ("C(some):" + ":".join(f"C(a > {1 + i / 20})" for i in range(11)), "more columns"),
        ("bs(a, df=4000)", "at most 200"),
        (f"cr(a, knots={list(range(201))})", "at most 200"),
    ],
    ids=lambda text: text[:24],
)
def test_an_outsize_design_is_refused(tall, right, message):
    assert_refused_in_little_memory(tall, f"y ~ {right}", message)


def test_the_dot_takes_no_text_column_of_over_a_thousand_levels(tall):
    frame = tall[["y"]].assign(place=tall.many.astype(str) + "th")
    assert_refused_in_little_memory(frame, "y ~ .", "over 1,000 distinct", kr.DataError)


@pytest.mark.parametrize("columns", [limits.DESIGN_COLUMNS, 100_000])
def test_an_outsize_array_is_refused(columns):
    x = np.broadcast_to(1.0, (1_000_000, columns))
    assert_refused_in_little_memory(x, np.broadcast_to(1.0, len(x)), "limit of 5,000")


def test_formulas_near_the_limits_are_read():
    names = [f"column_{i}" for i in range(limits.DESIGN_COLUMNS - 1)]
    assert len(parse(f"y ~ {' + '.join(names)}").expand(names).terms) == len(names)
    assert len(parse(f"y ~ {total(99)}**2").expand(NAMES).terms) == 4950
    assert len(parse(f"y ~ {total(30)}**3").expand(NAMES).terms) == 4525
    assert parse("y ~ " + "abs(" * 50 + "a" + ")" * 50).predictors == ["a"]


def test_values_too_large_to_square_are_refused():
    with pytest.raises(kr.DataError, match=r"beyond 1e\+150"):
        kr.fit(sample().eval("a = a * 1e160"), "y ~ a")


@pytest.mark.parametrize("column", ["a", "y"])
@pytest.mark.parametrize(
    ("factor", "size"), [(1e-160, "small"), (1e-200, "small"), (1e153, "large")]
)
def test_values_that_cannot_be_squared_are_refused(tall, column, factor, size):
    with pytest.raises(kr.DataError, match=f"too {size}|beyond 1e"):
        kr.fit(tall.assign(**{column: tall[column] * factor}), "y ~ a")
