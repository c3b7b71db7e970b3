"""Formulas that try to run code or would mislead, and names that look like something else."""

import io
import json

import pytest
from containers import assert_same_fit, reference, sample

import keyrows as kr

CODE = [
    'I(__import__("os").getcwd())',
    'I(a + open("MARK", "w").write("x"))',
    '{a + len(open("MARK", "w").name)}',
    'np.save("MARK", a)',
    'C(g, levels=[open("MARK", "w")])',
    'C(g, contr.treatment(open("MARK", "w")))',
    'bs(a, df=open("MARK", "w"))',
    'Q(open("MARK", "w"))',
    "I(f\"{open('MARK', 'w')}\")",
    'a.tofile("MARK")',
    "I(a.__class__)",
    "I((lambda: a)())",
    "I([v for v in a])",
    "I(a[0])",
    "I((z := a))",
    "log(*a)",
    "log(a, out=b)",
    "scale(a, **b)",
]


@pytest.mark.parametrize("term", CODE)
def test_code_is_refused_whether_typed_or_in_a_model_file(tmp_path, monkeypatch, term):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(kr.FormulaError):
        kr.fit(sample(), f"y ~ {term}")
    document = tmp_path / "model.json"
    kr.fit(sample(), "y ~ a").save(document)
    document.write_text(json.dumps(json.loads(document.read_text()) | {"formula": f"y ~ {term}"}))
    with pytest.raises(kr.KeyrowsError, match=r"model\.json"):
        kr.load(document)
    assert list(tmp_path.iterdir()) == [document]


def test_the_callers_variables_are_out_of_reach():
    nearby = sample().a
    with pytest.raises(kr.FormulaError, match="no column 'nearby'"):
        kr.fit(sample(len(nearby)), "y ~ log(nearby)")


@pytest.mark.parametrize("term", ["I(a - a.mean())", "I(a / np.std(a))", "I(a - min(a))"])
def test_a_summary_of_a_column_is_refused_with_the_remedy(term):
    with pytest.raises(kr.FormulaError, match=r"row by row.*center\(x\)"):
        kr.fit(sample(), f"y ~ {term}")


@pytest.mark.parametrize("name", ["log", "scale", "C", "I", "np", "class", "x.1", "µ", "größe"])
def test_a_column_may_have_the_name_of_a_function_or_keyword(held, name):
    frame = sample()
    data = held(frame.rename(columns={"a": name}))
    fit = kr.fit(data, f"y ~ {name} + log({name}) + scale(b) + C(k)")
    expected = reference("y ~ a + log(a) + scale(b) + C(k)", frame)
    assert list(fit.params.index[1:3]) == [name, f"log({name})"]
    assert list(fit.params) == pytest.approx(list(expected.params))


MARKUP = {"a": "[bold]", "b": "<b>", "c": "$x^$"}


def test_markup_in_names_stays_text():
    frame = sample().rename(columns=MARKUP).replace({"g": {"q": "q\x1b[2J<i>"}})
    fit = kr.fit(frame, "y ~ .")
    text, html = str(fit.summary()), fit._repr_html_()
    assert all(name in text for name in MARKUP.values())
    assert "\x1b" not in text
    assert "&lt;b&gt;" in html
    assert "<b>" not in html
    assert "<i>" not in html


def test_markup_in_names_stays_text_in_a_plot():
    pytest.importorskip("matplotlib")
    figure = kr.fit(sample().rename(columns=MARKUP), "y ~ .").plot()
    figure.savefig(io.BytesIO(), format="svg")  # $x^$ is not valid as mathematics
    labels = [label.get_text() for axes in figure.axes for label in axes.get_yticklabels()]
    assert {"[bold]", "<b>"} <= set(labels)


def test_a_response_given_beside_its_own_column_is_refused():
    frame = sample()[["a", "b", "y"]]
    for response in (frame.y, frame.y**2, frame[["y"]]):
        with pytest.raises(kr.FormulaError, match="predict itself"):
            kr.fit(frame, response)
    assert_same_fit(kr.fit(frame[["a", "b"]], frame.y), reference("y ~ a + b", frame))


@pytest.mark.parametrize(("name", "formula"), [("Intercept", "y ~ ."), ("a:b", "y ~ . + a:b")])
def test_two_coefficients_cannot_share_a_name(name, formula):
    with pytest.raises(kr.FormulaError, match=f"would be called '{name}'"):
        kr.fit(sample().rename(columns={"c": name}), formula)
