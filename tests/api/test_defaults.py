"""Defaults that a user would not think to check, and arguments that can have no effect."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import keyrows as kr


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(3)
    x, z = rng.normal(size=(2, 3000))
    event = rng.random(3000) < 1 / (1 + np.exp(-3 * x))
    return pd.DataFrame({"x": x, "z": z, "y": x + rng.normal(size=3000), "event": event})


@pytest.mark.parametrize(
    ("event", "other"),
    [
        ("case", "control"),
        ("Case", "Control"),
        ("fraud", "not fraud"),
        ("default", "no_default"),
        ("carrier", "noncarrier"),
        ("abnormal", "normal"),
        ("ja", "nein"),
        ("Yes", "no"),
        ("north", "east"),  # neither says that nothing happened, so the later one, as in R
    ],
)
def test_the_event_is_the_label_that_says_something_happened(frame, event, other):
    labelled = frame.assign(status=np.where(frame.event, event, other))
    fit = kr.fit(labelled, "status ~ x", family="binomial")
    assert_allclose(fit.params, kr.fit(frame, "event ~ x", family="binomial").params)
    assert f"status is {event!r}" in fit.summary()


def test_an_ordered_response_keeps_its_order(frame):
    status = pd.Categorical(np.where(frame.event, "case", "control"), ["case", "control"], True)
    fit = kr.fit(frame.assign(status=status), "status ~ x", family="binomial")
    assert "status is 'control'" in fit.summary()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("seed", {"seed": 4}),
        ("refine", {"refine": True}),
        ("check", {"check": True}),
        ("check", {"check": True, "k": 100}),
        ("adjust_intercept", {"adjust_intercept": True}),
        (
            "adjust_intercept",
            {"adjust_intercept": True, "k": 99, "method": "ssda", "quantile": 0.5},
        ),
    ],
)
def test_an_argument_without_effect_gets_a_note(frame, name, options):
    fit = kr.fit(frame, "y ~ x", **options)
    without = kr.fit(frame, "y ~ x", **{n: own for n, own in options.items() if n != name})
    assert_allclose(fit.params, without.params)
    (note,) = set(fit.notes) - set(without.notes)
    assert note.startswith(f"{name} had no effect")


def test_arguments_that_are_obeyed_get_no_note(frame):
    assert not kr.fit(frame, "y ~ x", check=False, adjust_intercept=False).notes
    fit = kr.fit(frame, "y ~ x", 100, method="iboss", seed=4, check=True, adjust_intercept=True)
    assert fit.check is not None
    assert "no effect" not in fit.summary()


def test_measured_responses_allow_no_check(frame):
    measured = pd.DataFrame({"_row": range(100), "y": frame.y[:100]})
    for name in ("check", "adjust_intercept"):
        with pytest.raises(kr.OptionError, match=f"{name} needs the responses"):
            kr.fit(frame, "y ~ x", measured=measured, **{name: True})
    with pytest.warns(kr.KeyrowsWarning, match="no weights"):
        assert "seed had no effect" in kr.fit(frame, "y ~ x", measured=measured, seed=1).summary()


def test_a_glms_efficiency_allows_for_its_curvature(frame):
    design = sm.add_constant(frame[["x", "z"]]).to_numpy()
    p = sm.Logit(frame.event, design).fit(disp=0).predict()
    weighted = design * np.sqrt(p * (1 - p))[:, None]
    methods = ("optimal", "uniform")
    picked = [
        kr.fit(frame, "event ~ x + z", 150, family="binomial", method=own, check=False).selection
        for own in methods
    ]
    best, plain = (np.linalg.det(weighted[own.rows].T @ weighted[own.rows]) for own in picked)
    assert picked[1].efficiency() / picked[0].efficiency() == pytest.approx(
        (plain / best) ** (1 / 3)
    )
    assert 0.8 < picked[0].efficiency() <= 1


@pytest.mark.parametrize(("model", "default"), [({}, "spread"), ({"quantile": 0.5}, "influence")])
def test_lost_rank_recommends_the_models_own_default(frame, model, default):
    def first(X, k, seed):
        return range(k)

    rare = frame.assign(last=frame.index > 2990)
    with pytest.raises(kr.RankError, match=rf"default method \({default}\)"):
        kr.fit(rare, "y ~ x + last", 50, method=first, **model)


def test_a_lone_column_of_weights_is_not_guessed_at(frame):
    parcels = frame[["x", "y"]].assign(_weight=np.exp(frame.z))
    with pytest.raises(kr.OptionError, match="sampling_weights='_weight'"):
        kr.fit(parcels, "y ~ x")
    plain = kr.fit(frame, "y ~ x").params
    for formula in ("y ~ x - _weight", "y ~ . - _weight"):
        assert_allclose(kr.fit(parcels, formula).params, plain)
    weighted = sm.WLS(frame.y, sm.add_constant(frame.x), parcels._weight).fit().params
    assert_allclose(kr.fit(parcels, "y ~ .", sampling_weights="_weight").params, weighted)


def test_a_tab_of_a_workbook_can_be_named(frame, tmp_path):
    book, sheet = tmp_path / "book.xlsx", tmp_path / "sheet.xlsx"
    first, second = frame[["x", "y"]][:60], frame[["x", "y"]][60:150]
    with pd.ExcelWriter(book, engine="xlsxwriter") as writer:
        for name, table in {"2023": first, "2024": second, "blank": pd.DataFrame()}.items():
            table.to_excel(writer, sheet_name=name, index=False)
    with pytest.raises(kr.FileError, match="--sheet '2023'"):
        kr.fit(book, "y ~ x")
    text = kr.TextFormat(sheet="2024")
    assert_allclose(kr.fit(book, "y ~ x", text=text).params, kr.fit(second, "y ~ x").params)

    kr.select(book, 30, formula="y ~ x", text=text).write(sheet)  # whose tab has another name
    assert kr.fit(book, "y ~ x", measured=sheet, text=text).nobs == 30
    for name, message in {"2O24": "Did you mean '2024'", "blank": "is empty"}.items():
        with pytest.raises(kr.FileError, match=message):
            kr.fit(book, "y ~ x", text=kr.TextFormat(sheet=name))
    for data in (frame, "examples/diamonds.parquet"):
        with pytest.raises(kr.OptionError, match="not an Excel workbook"):
            kr.fit(data, "y ~ x", text=text)


@pytest.mark.parametrize("name", ["refine", "screen", "main_effects", "intercept", "check"])
def test_text_is_not_taken_for_true(frame, name):
    with pytest.raises(kr.OptionError, match=f"{name} must be True or False, not 'no'"):
        kr.fit(frame, "y ~ x", 100, **{name: "no"})


def test_select_says_where_its_formula_goes(frame):
    with pytest.raises(kr.OptionError, match="formula='y ~ x'"):
        kr.select(frame, "y ~ x")
