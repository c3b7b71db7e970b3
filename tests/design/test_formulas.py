"""Names and matrices, against formulaic's own."""

import numpy as np
import pandas as pd
import pytest
from containers import matrices, sample
from hypothesis import given
from hypothesis import strategies as st

import keyrows as kr
from keyrows.api.options import DataOptions
from keyrows.api.problem import Problem

FRAME = sample(200).assign(
    **{
        "unit price": lambda f: f.a * f.c + 5,
        "class": lambda f: f.g.str.upper(),
        "2nd-kind": lambda f: f.h + "!",
        "Sepal.Length": lambda f: f.b**2,
        "flag": lambda f: f.c > 0,
        "grade": lambda f: pd.Categorical(f.g, ["r", "p", "q"], ordered=True),
        "day": lambda f: pd.Timestamp("2023-12-01") + pd.to_timedelta(np.arange(200) * 13, "h"),
    }
)


def design_of(formula, frame=FRAME):
    table = Problem.open(frame, formula, DataOptions()).table
    rows = table.take(np.arange(len(frame)))
    x = pd.DataFrame(rows.x, columns=table.design.names)
    if table.intercept:
        x.insert(0, "Intercept", 1.0)
    return rows.y, x, str(table.design.formula)


def assert_as_formulaic(formula, frame=FRAME):
    y, x, written = design_of(formula, frame)
    expected_y, expected = matrices(formula, frame)
    assert list(x.columns) == list(expected.columns)
    np.testing.assert_allclose(x, np.asarray(expected, float), rtol=1e-9, atol=1e-11)
    np.testing.assert_allclose(y, np.ravel(expected_y), rtol=1e-12)
    # A saved model holds the formula as it is written out.
    pd.testing.assert_frame_equal(design_of(written, frame)[1], x)


RIGHT_SIDES = """
1
a + b - 1
0 + g + h
-1 + a:g
a - 1 + 1
a * b * c
a * g
g * a
g:h
0 + g:h
g + g:h
h + g:h
g * h * C(k)
g:h:C(k)
a:g:h + g
a:b + b:a + a
(a + g) : (b + h)
(a + b + g) ** 2
(a + b + g + h) ^ 3 - a:b
g / a
g / h / a
(g + h) / a
a %in% g
(1 + a):g
flag + flag:g + C(flag)
grade * a
C(k) + C(a > 2) + C(k // 2) + C(np.floor(b))
C(g, contr.treatment("q"))
C(g, contr.treatment(base="r")):a + a
C(g, Treatment(reference="r")) * h
C(k, Treatment(2))
0 + C(g, contr.treatment("q"))
C(g, contr.sum) * a
C(g, Sum) * C(h, Sum)
0 + C(g, contr.sum)
C(g, contr.helmert)
C(g, contr.diff)
C(g, contr.poly)
C(k, contr.poly)
C(g, levels=["r", "q", "p"])
C(g, contr.sum, levels=["r", "q", "p"])
`unit price` + `2nd-kind` + `unit price`:`2nd-kind`
log(`unit price`) + C(`2nd-kind`) + log(`a`)
Q("unit price") + Q("g")
class + Sepal.Length
I(a**2) + I(a * b - 1) + {a / 2 + b}
I(a % 1) + I(-b) + I((a > 2) & (b < 0)) + I(g == "p") + I(h != "u")
log(a) + log2(a) + log10(a) + exp(b) + log1p(a) + sqrt(a)
np.abs(b) + np.sin(c) + np.maximum(a, 2) + np.where(b > 0, a, c) + np.clip(b, -1, 1)
center(a) + scale(b) + scale(c, center=False) + scale(a, ddof=0) + scale(c, scale=False)
poly(a) + poly(b, 4) + poly(c, degree=2, raw=True)
poly(a, 2) * g
poly(a, 2):poly(b, 3)
bs(a) + bs(b, df=6) + bs(c, df=3, degree=1)
bs(a, knots=[1.5, 2.5], lower_bound=0, upper_bound=4)
bs(a, df=5, include_intercept=True)
0 + bs(a, df=5, include_intercept=True)
g:bs(a, df=4)
0 + cr(a, df=4)
cr(a, df=4, constraints="center") + cc(c, df=3, constraints="center")
0 + cr(a, knots=[1.5, 2]) + cc(c, df=4)
scale(log(a)) + log(scale(a) + 5) + I(center(b) ** 2)
poly(scale(b), 2) + bs(center(log(a)), df=4) + scale(center(a) * scale(b))
C(scale(a) > 0)
"""


@pytest.mark.parametrize("right", RIGHT_SIDES.strip().splitlines())
def test_names_and_columns_are_formulaics(right):
    assert_as_formulaic(f"y ~ {right}")


@pytest.mark.parametrize(
    "formula",
    ["y ~ .", "y ~ . - g", "y ~ . + a:g - 1", "y ~ .**2", "log(a) ~ .", "I(y - a) ~ . + a"],
)
def test_the_dot_is_every_column_that_the_left_does_not_use(formula):
    assert_as_formulaic(formula, sample(200))


def test_the_response_may_be_transformed_over_the_whole_table():
    assert_as_formulaic("scale(y) ~ a")


FACTORS = st.sampled_from(
    ["a", "b", "g", "h", "C(k)", "log(a)", "scale(c)", "poly(b, 2)", "C(grade, contr.sum)"]
)
SUMS = st.recursive(
    FACTORS,
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from("++::**/"), inner),
        st.builds("({} + {} + {})**2".format, inner, FACTORS, FACTORS),
    ),
    max_leaves=4,
)


@pytest.mark.filterwarnings("ignore:In a formula")
@given(st.sampled_from(["", "0 + "]), SUMS, st.just("") | FACTORS.map(" - {}".format))
def test_random_formulas_are_coded_as_by_formulaic(start, terms, removed):
    assert_as_formulaic(f"y ~ {start}c + {terms}{removed}")


def test_parts_of_dates():
    _, x, _ = design_of("y ~ 0 + days(day) + year(day) + month(day) + weekday(day)")
    day = FRAME.day.dt
    days = (FRAME.day - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1)
    np.testing.assert_allclose(x, np.column_stack([days, day.year, day.month, day.day_of_week]))
    as_text = FRAME.astype({"day": str})
    pd.testing.assert_frame_equal(design_of(f"y ~ 0 + {' + '.join(x)}", as_text)[1], x)


@pytest.mark.parametrize(
    "name", ["a`b", "a'b", 'a"b', "a\\", "a\nb", "~", ".", "1", "", "in", "None", "e\u0301", "x²"]
)
@pytest.mark.parametrize("column", ["a", "g"])
def test_any_name_survives_being_written_in_a_formula(name, column):
    frame = sample(50)[["y", column]].rename(columns={column: name})
    _, x, written = design_of("y ~ .", frame)
    np.testing.assert_array_equal(design_of(written, frame)[1], x)


@pytest.mark.parametrize("level", ["(15, 25]", "it's", "a`b", "}", "a\\", "~ + `x`", "class"])
def test_any_level_can_be_named(level):
    frame = FRAME.replace({"g": {"q": level}})
    _, x, written = design_of(f"y ~ C(g, Treatment({level!r})) + I(g != {level!r})", frame)
    np.testing.assert_array_equal(
        x.iloc[:, 1:], np.c_[FRAME.g == "p", FRAME.g == "r", FRAME.g != "q"]
    )
    pd.testing.assert_frame_equal(design_of(written, frame)[1], x)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a +", "Cannot read"),
        ("y ~ unit price", "backticks"),
        ('y ~ "price (usd)"', r"backticks, not in quotes: 'price \(usd\)'"),
        ("y ~ I(g == 'p)", "Cannot read"),
        ("y ~ I(g`a`)", "Cannot read"),
        ("y ~ [)-", "Cannot read"),
        ("y ~ (a", "Cannot read"),
        ("y ~ `a", "Cannot read"),
        ("y ~ a ~ b", "Cannot read"),
        ("y ~ a + (1 | g)", "random effect|Cannot read"),
        ("y + a ~ b", "one response"),
        ("C(g) ~ b", "one column"),
        ("y ~ y + a", "also among the terms"),
        ("y ~ 0", "no terms"),
        ("y ~ 2*a", r"I\(\)"),
        ("y ~ a**0.5", r"I\(x\*\*p\)"),
        ("y ~ I(a^2)", r"power as \*\*"),
        ("y ~ I(3)", "uses no column"),
        ("y ~ I(a + scale(1))", "uses no column"),
        ("y ~ factor(g)", r"Write C\(x\)"),
        ("y ~ ns(a, 3)", "Write cr"),
        ("y ~ sqr(a)", "Did you mean 'sqrt'"),
        ("y ~ I(0 < a < 2)", "Join tests with &"),
        ("y ~ log(poly(a, 2))", "must stand alone"),
        ("y ~ poly(a, 0)", "degree must be"),
        ("y ~ poly(a, order=2)", "does not match poly"),
        ("y ~ poly(k, 3)", "more than 3 distinct"),
        ("y ~ bs(a, df=2)", r"Cannot compute bs\(a, df=2\)"),
        ("y ~ bs(a, knots='x')", "list of numbers"),
        ("y ~ scale(I(0 * a))", "constant"),
        ("y ~ C(g, Treatment('z'))", "no usable row has the level 'z'"),
        ("y ~ C(g, contr.odd)", "not a known contrast"),
        ("y ~ C(g, levels=['p'])", "does not list the level.* 'q', 'r'"),
        ("y ~ I(k == '1')", "without quotes"),
        ("y ~ log(g)", "'g' is stored as text"),
        ("g ~ a", "'g' is stored as text"),
        ("y ~ month(a)", "needs dates"),
        ("y ~ month(g)", "needs dates like"),
    ],
)
def test_a_mistake_is_explained(formula, message):
    with pytest.raises(kr.KeyrowsError, match=message):
        kr.fit(FRAME, formula)


def test_a_power_that_does_nothing_draws_a_warning():
    with pytest.warns(kr.KeyrowsWarning, match=r"Write I\(a\*\*2\)"):
        assert list(kr.fit(FRAME, "y ~ a + a**2").params.index) == ["Intercept", "a"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + (1|g)", r"\(1\|g\) is a random effect.* y ~ x \| g .*clusters"),
        ("y ~ (1 + x || g) + log(x)", r"\(1 \+ x \|\| g\) is a random effect"),
        ("y = x", "Write ~ between the response and the terms, as in y ~ x, and not =."),
        ("log(y) == poly(x, degree=2)", "Write ~ .* not ==."),
        ("y <- x", "Write ~ .* not <-."),
    ],
)
def test_other_notations_are_explained(formula, message):
    with pytest.raises(kr.FormulaError, match=message):
        kr.fit({"y": [1, 2], "x": [1, 2], "g": ["a", "b"]}, formula)


@pytest.mark.parametrize(
    ("response", "event"),
    [
        ("I(x > 2)", "x > 2"),
        ("I((x > 4) | (x < 2))", "(x > 4) | (x < 2)"),
        ("z", "z is 1 (or true)"),
    ],
)
def test_the_summary_says_what_the_event_is(response, event):
    table = {"x": [1, 2, 3, 4, 5, 6] * 2, "z": [0, 1, 1] * 4, "w": [0, 1, 3, 7] * 3}
    summary = kr.fit(table, f"{response} ~ w", family="binomial").summary()
    assert f"the event is that {event}\n" in str(summary)
