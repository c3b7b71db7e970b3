"""The operators of a formula, against formulaic's parser."""

import re

import formulaic
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keyrows as kr
from keyrows.design.parsing import ParsedFormula

LEAVES = st.sampled_from(
    ["a", "b", "x.1", "log( c )", "{a*b}", "I((a + b)*c)", "C(c,levels=[1,2])"]
)
SPACES = st.sampled_from(["", " ", "\n"])


def _joined(parts):
    operators = st.sampled_from(["+", "*", ":", "/", "%in%"])
    return st.one_of(
        st.tuples(parts, SPACES, operators, SPACES, parts).map("".join),
        parts.map("({})".format),
        parts.map("({} + a + b)**2".format),
    )


PRODUCTS = st.recursive(LEAVES, _joined, max_leaves=6)
SIGNED = st.tuples(
    st.sampled_from(["+", "-", " + ", "+-", "- -"]), st.one_of(PRODUCTS, st.sampled_from("01"))
).map("".join)


@given(st.one_of(st.just(""), PRODUCTS), st.lists(SIGNED, max_size=4))
def test_terms_are_those_of_formulaic(first, rest):
    text = f"y ~ {first}{''.join(rest)}"
    found = ParsedFormula(text).expand(["y", "a", "b", "c", "x.1"])
    terms = [{factor.label for factor in term} for term in found.terms]
    expected = [{own.expr for own in term.factors} for term in formulaic.Formula(text).rhs]
    assert [{"1"}] * found.intercept + terms == expected


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("y ~ a b", "An operator such as + is missing before b"),
        ("y ~ a + log (b)", "An operator such as + is missing before ("),
        ("y ~ a +", "An operator has no term after it"),
        ("y ~ (a + b", "A ( is never closed"),
        ("y ~ log(a", "A ( is never closed"),
        ("y ~ {a * b]", "A { is never closed"),
        ("y ~ [a + b)", ") is out of place"),
        ("y ~ a, b", ", is out of place"),
        ("y ~ a:-b", "- is out of place"),
        ("y ~ a ~ b", "~ is out of place"),
    ],
)
def test_a_slip_is_named(text, reason):
    with pytest.raises(kr.FormulaError, match=re.escape(reason)):
        ParsedFormula(text)
